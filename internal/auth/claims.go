package auth

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/policy"
)

// claims is the JSON of an ID token, with its numbers as they are written.
type claims map[string]any

// text returns a claim that is one string, number or boolean, and "" for any other.
func (c claims) text(name string) string { return textOf(c[name]) }

func textOf(value any) string {
	switch value.(type) {
	case string, json.Number, bool:
		return fmt.Sprint(value)
	}
	return ""
}

// values returns a claim's one value, or each of a list such as groups.
func (c claims) values(name string) []string {
	// Many issuers let anyone type in an address.
	if name == "email" && c.text("email_verified") == "false" {
		return nil
	}
	items, isList := c[name].([]any)
	if !isList {
		items = []any{c[name]}
	}
	var values []string
	for _, item := range items {
		if text := textOf(item); text != "" {
			values = append(values, text)
		}
	}
	return values
}

// mismatches returns the names of the wanted claims that the token has with no wanted value.
func (c claims) mismatches(wanted config.Claims) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		isWanted := func(value string) bool { return slices.Contains(wanted[name], value) }
		if !slices.ContainsFunc(c.values(name), isWanted) {
			names = append(names, name)
		}
	}
	return names
}

// describe says what the token has as a claim.
func (c claims) describe(name string) string {
	values := c.values(name)
	switch {
	case c[name] == nil:
		return "it has no claim " + name
	case name == "email" && values == nil:
		return "its email is not verified"
	case len(values) == 1:
		return fmt.Sprintf("its claim %s is %.200q", name, values[0])
	}
	return fmt.Sprintf("its claim %s is %.60q", name, values[:min(len(values), 10)])
}

// subject names the token's holder: a person by their address, and a pod by its account and its own name.
func (c claims) subject() api.Subject {
	name := c.text("sub")
	if addresses := c.values("email"); len(addresses) == 1 {
		name = addresses[0]
	}
	cluster, _ := c["kubernetes.io"].(map[string]any)
	pod, _ := cluster["pod"].(map[string]any)
	if podName := textOf(pod["name"]); podName != "" {
		name += "/" + podName
	}
	return subjectOf(name)
}

func subjectOf(name string) api.Subject {
	return api.Subject(policy.Escape(fmt.Sprintf("%.300s", name)))
}
