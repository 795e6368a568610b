package httpx

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// MaxBody bounds a JSON request.
const MaxBody = 1 << 20

// ReadJSON decodes a request's body. An empty one is the zero value; an unknown
// field is an error, since a misspelt "dry_run" must not pass for none.
func ReadJSON[T any](w http.ResponseWriter, r *http.Request) (value T, err error) {
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, MaxBody))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&value); err != nil {
		return value, decodeError(err)
	}
	if _, err := decoder.Token(); err != nil {
		return value, decodeError(err)
	}
	return value, api.BadRequestf("the body holds more than one JSON value")
}

// decodeError turns the decoder's error into the API's. The end of the body is no error.
func decodeError(err error) error {
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	_, notJSON := errors.AsType[*json.SyntaxError](err)
	mistyped, isMistyped := errors.AsType[*json.UnmarshalTypeError](err)
	detail, fromDecoder := strings.CutPrefix(err.Error(), "json: ")
	switch {
	case errors.Is(err, io.EOF):
		return nil
	case tooLarge:
		return api.Errorf(http.StatusRequestEntityTooLarge, policy.LimitExceeded, "the body is over %d bytes", MaxBody)
	case isMistyped:
		return api.BadRequestf("%q cannot be a JSON %s", strings.TrimSuffix("body."+mistyped.Field, "."), mistyped.Value)
	case notJSON || fromDecoder || errors.Is(err, io.ErrUnexpectedEOF):
		return api.BadRequestf("the body is not the JSON that this call takes: %.200s", detail)
	}
	return api.Invalidf("%v", err) // a principal or an id that does not parse
}

// WriteJSON sends a value.
func WriteJSON[T any](w http.ResponseWriter, status int, value T) {
	if w.Header().Get("Content-Type") == "" {
		w.Header().Set("Content-Type", "application/json")
	}
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // only a client that left can fail it
}

// NameRequest adds the request's id to an error whose cause is only in the door's log. Few clients show a header.
func NameRequest(w http.ResponseWriter, problem api.Error) *api.Error {
	if problem.Code == policy.Unavailable {
		problem.Message += " (request " + w.Header().Get(api.RequestIDHeader) + ")"
	}
	return &problem
}

// WriteError sends an error.
func WriteError(w http.ResponseWriter, problem *api.Error) {
	WriteJSON(w, problem.Status, api.ErrorBody{Error: problem})
}
