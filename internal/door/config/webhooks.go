package config

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/httpx"
)

// Webhook is a receiver of audit records.
type Webhook struct {
	Name   WebhookName
	URL    Secret // many hold a token
	Secret Secret
	Events []api.EventType // nil for all
}

// WebhookName is the name under which the store keeps a receiver's place in the log.
type WebhookName string

var webhookName = matching[WebhookName](`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`,
	"a name of up to 64 letters, digits, dots and hyphens")

func (c *Config) readWebhooks(v value) {
	lines := map[WebhookName]int{}
	for _, item := range v.items() {
		var hook Webhook
		before := len(v.doc.faults)
		item.fields(fields{
			"name":   scalar(&hook.Name, webhookName),
			"url":    scalar(&hook.URL, webhookURL),
			"secret": scalar(&hook.Secret, webhookSecret),
			"events": list(&hook.Events, eventType),
		}, "url", "secret")
		if len(v.doc.faults) > before {
			continue
		}
		item.refuseEmpty("events")
		sum := sha256.Sum256([]byte(hook.URL))
		hook.Name = cmp.Or(hook.Name, WebhookName(fmt.Sprintf("url-%x", sum[:4])))
		if line := lines[hook.Name]; line != 0 {
			item.failf("the webhook on line %d has the same name or url; give each a name of its own", line)
		}
		lines[hook.Name] = item.node.Line
		c.Webhooks = append(c.Webhooks, hook)
	}
}

func eventType(text string) (api.EventType, error) {
	event, err := oneOf(api.EventTypes()...)(text)
	if err != nil {
		return "", expected("a kind of record or a type of event, as in push, push.refused or action.parked")
	}
	return event, nil
}

func webhookURL(text string) (Secret, error) {
	if httpx.WebURL(text) == nil {
		return "", expected("an http:// or https:// URL with no user or password")
	}
	return Secret(text), nil
}

// WebhookSecretPrefix may stand before the base64 of a webhook's secret.
const WebhookSecretPrefix = "whsec_"

func webhookSecret(text string) (Secret, error) {
	const minBytes = 24 // as Standard Webhooks asks
	const want = expected("24 or more bytes in base64, as from: echo whsec_$(openssl rand -base64 32)")
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(text, WebhookSecretPrefix))
	if err != nil {
		return "", want
	}
	if len(key) < minBytes {
		return "", want
	}
	return Secret(text), nil
}
