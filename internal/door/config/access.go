package config

import (
	"errors"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

var (
	keyName = matching[api.KeyName](`^[\pL\pN][\pL\pM\pN ._@:/-]{0,63}$`,
		"a name of up to 64 letters, digits, dots and hyphens")
	keyToken = matching[Secret](`^[!-~]+$`, "a token of ASCII characters, with no blanks")
)

func (c *Config) readAPIKeys(v value) {
	nameLines := map[api.KeyName]int{}
	tokenLines := map[Secret]int{}
	for _, item := range v.items() {
		var key APIKey
		item.fields(fields{
			"name":   scalar(&key.Name, keyName),
			"token":  scalar(&key.Token, keyToken),
			"grants": list(&key.Scopes, oneOf(RunsWrite, IdentityWrite, IncidentWrite, AuditRead)),
		}, "name", "token", "grants")
		if line := nameLines[key.Name]; line != 0 && key.Name != "" {
			item.failf("the key on line %d has the same name", line)
		}
		if line := tokenLines[key.Token]; line != 0 && key.Token != "" {
			item.failf("the key on line %d has the same token", line)
		}
		nameLines[key.Name] = item.node.Line
		tokenLines[key.Token] = item.node.Line
		c.APIKeys = append(c.APIKeys, key)
	}
}

func (c *Config) readBindings(v value) {
	places := map[policy.Principal]value{}
	entries(v, policy.ParsePrincipal, func(principal policy.Principal, entry value) {
		b := Binding{Principal: principal}
		before := len(v.doc.faults)
		entry.fields(fields{
			"login":   scalar(&b.Login, policy.ParseLogin),
			"id":      scalar(&b.ID, positive),
			"aliases": list(&b.Aliases, policy.ParsePrincipal),
		}, "login")
		if len(v.doc.faults) > before {
			return
		}
		if err := b.Check(); err != nil {
			entry.failf("%v", err)
			return
		}
		c.Bindings = append(c.Bindings, b)
		places[principal] = entry
	})
	if conflict, ok := errors.AsType[*policy.BindingConflict](policy.CheckBindings(c.Bindings)); ok {
		places[conflict.Second].failf("%v", conflict)
	}
}

func (c *Config) readCallers(v value) {
	c.Callers = policy.Callers{}
	entries(v, policy.ParseSurface, func(surface policy.Surface, entry value) {
		rule := policy.SurfaceRule{Context: policy.QuoteNote}
		parseAllow := func(text string) (policy.Allow, error) { return policy.ParseAllow(surface, text) }
		given := entry.fields(fields{
			"allow":   list(&rule.Allow, parseAllow),
			"context": scalar(&rule.Context, oneOf(policy.QuoteAll, policy.QuoteAllowed, policy.QuoteNote)),
		})
		_, hasContext := given["context"]
		_, hasList := given["allow"]
		rule.Unlisted = hasContext && !hasList
		c.Callers[surface] = rule
	})
}
