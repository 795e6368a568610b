package config

import (
	"errors"

	"github.com/gitdoor/gitdoor/policy"
)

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
