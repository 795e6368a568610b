package secrets

import (
	"errors"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// Policy says what becomes of the secrets that one run would send. Its zero value refuses all.
type Policy struct {
	Mode    policy.SecretMode
	Allowed []policy.SecretID // the run's allow_secrets
}

// findings collects what one scan finds, and is the one place that applies a [Policy].
type findings struct {
	scanner *Scanner
	policy  Policy

	content  api.Content
	reported map[placedValue]bool // so that a secret is named once for each place
	refusing []match              // those of content.Secrets that forbid sending
	hidden   []string             // each piece of a listed secret, and what stands for it
}

type placedValue struct {
	place policy.SecretFinding // with no line
	id    policy.SecretID
}

func (s *Scanner) newFindings(p Policy) *findings {
	return &findings{scanner: s, policy: p, reported: map[placedValue]bool{}}
}

// errEnough ends a scan that has found all that a refusal can list.
var errEnough = errors.New("the scan has found enough")

func unlessEnough(err error) error {
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// add notes a match at a place.
func (f *findings) add(m match, finding policy.SecretFinding) error {
	key := placedValue{finding, f.scanner.idOf(m)}
	key.place.Line = 0
	if m.rule.id == ownKeyRule { // each line of it is a match
		key.id = ""
	}
	if f.reported[key] {
		return nil
	}
	finding.Rule = m.rule.id
	if !m.rule.isOwn { // with no id, no grant can name it
		finding.ID = key.id
	}
	list := &f.content.Secrets
	refuses := false
	switch {
	case !m.rule.isOwn && slices.Contains(f.policy.Allowed, finding.ID):
		list = &f.content.AllowedSecrets
	case !m.rule.isOwn && f.policy.Mode == policy.ObserveSecrets:
		finding.Observed = true
	case len(f.refusing) == api.MaxListed:
		return errEnough
	default:
		refuses = true
		f.refusing = append(f.refusing, m)
	}
	if refuses || len(*list) < api.MaxListed { // past that the scan goes on, for what would refuse
		f.reported[key] = true
		*list = append(*list, finding)
		for _, piece := range m.pieces {
			f.hidden = append(f.hidden, piece, redacted)
		}
	}
	return nil
}

// refusal returns why the findings forbid sending, or nil. wayOut says how to do without the secret.
func (f *findings) refusal(wayOut string) *policy.Refusal {
	if len(f.refusing) == 0 {
		return nil
	}
	why, _ := policy.ExplainSecrets(f.content.Secrets)
	why.Hints = []string{wayOut}
	if len(policy.GrantableSecrets(f.content.Secrets)) > 0 {
		why.Hints = append(why.Hints, "if it is no real secret, ask the bot to grant allow_secrets for its id")
	}
	return why
}
