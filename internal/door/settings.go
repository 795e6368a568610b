package door

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
)

// auditSettings appends a record if the settings differ from the last ones in the chain. It goes by
// the chain, and not by what this door had, so that a change is found across a restart too.
func (s *services) auditSettings(ctx context.Context, action string, settings config.Settings) error {
	last, err := s.store.Audit(ctx, api.AuditFilter{Kind: api.KindConfig, Limit: 1})
	if err != nil {
		return fmt.Errorf("read the last settings from the audit log: %w", err)
	}
	change := api.ConfigChange{Settings: s.showSettings(settings)}
	if len(last.Records) > 0 {
		change.Changes = s.changesSince(last.Records[0].Config.Settings, change.Settings)
		if len(change.Changes) == 0 {
			return nil
		}
	}
	if _, err := s.store.Append(ctx, api.Record{Kind: api.KindConfig, Action: action, Config: change}); err != nil {
		return fmt.Errorf("record the settings in the audit log: %w", err)
	}
	return nil
}

// showSettings gives each value that a record cannot show whole a mark, which changes when the value does.
func (s *services) showSettings(settings config.Settings) map[string]string {
	shown := map[string]string{"github.private_key": s.mark("")}
	for name, setting := range settings {
		text := setting.Text
		isWhole := setting.Hidden == "" && s.secrets.RedactField(text) == text
		if !isWhole {
			text = strings.TrimSpace(s.mark(text+setting.Hidden.Reveal()) + " " + text)
		}
		shown[s.secrets.RedactField(name)] = text
	}
	return shown
}

// mark is keyed with the App's private key, so that a reader of the log cannot try guesses at a weak secret.
func (s *services) mark(text string) string {
	mac := hmac.New(sha256.New, s.appKey)
	mac.Write([]byte("setting " + text))
	return fmt.Sprintf("[hidden %x]", mac.Sum(nil)[:6])
}

func (s *services) changesSince(stored, now map[string]string) []api.SettingChange {
	all := maps.Clone(now)
	maps.Copy(all, stored)
	var changes []api.SettingChange
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if stored[name] != s.secrets.RedactField(now[name]) {
			changes = append(changes, api.SettingChange{Setting: name, Old: stored[name], New: now[name]})
		}
	}
	return changes
}
