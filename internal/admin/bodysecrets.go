package admin

import (
	"reflect"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/httpx"
)

var (
	// proseFields are only ever shown, so a secret in one is redacted.
	proseFields = []string{"name", "requester_name", "reason"}
	// judgedElsewhere are never stored, or have a check of their own that knows the run's policy and grants.
	judgedElsewhere = []string{
		"text", "token", "metadata", "branch", "branch_prefix", "base", "title", "body", "labels", "reviewers",
	}
)

// readBody reads a request's JSON. It refuses a secret in any other field than those above,
// and anything outside the key's bounds.
func readBody[T any](s *Server, c *call) (T, error) {
	body, err := httpx.ReadJSON[T](c.w, c.Request)
	if err != nil {
		return body, err
	}
	if err := s.keepSecretsOut(c, "", reflect.ValueOf(&body)); err != nil {
		return body, err
	}
	return body, s.checkBodyBounds(c, body)
}

func (s *Server) keepSecretsOut(c *call, field string, value reflect.Value) error {
	if slices.Contains(judgedElsewhere, field) {
		return nil
	}
	switch value.Kind() {
	case reflect.Pointer:
		return s.keepSecretsOut(c, field, value.Elem())
	case reflect.Slice:
		for i := range value.Len() {
			if err := s.keepSecretsOut(c, field, value.Index(i)); err != nil {
				return err
			}
		}
	case reflect.Struct:
		for i := range value.NumField() {
			name, _, _ := strings.Cut(value.Type().Field(i).Tag.Get("json"), ",")
			if err := s.keepSecretsOut(c, name, value.Field(i)); err != nil {
				return err
			}
		}
	case reflect.String:
		clean := s.Secrets.Redact(c.Context(), value.String())
		if clean == value.String() {
			return nil
		}
		if !slices.Contains(proseFields, field) {
			return api.Invalidf("%s holds a secret; send the request without it, and rotate it if it is real", field)
		}
		value.SetString(clean)
	}
	return nil
}
