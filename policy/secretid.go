package policy

import (
	"errors"
	"slices"
)

// SecretID names a secret's value, which cannot be guessed from it. The grant allow_secrets takes these.
type SecretID string

var secretIDForm = lazyRegexp(`^sec_[a-z2-7]{16}$`)

// ParseSecretID does not quote what it refuses, since that may be the secret itself.
func ParseSecretID(text string) (SecretID, error) {
	if !secretIDForm().MatchString(text) {
		return "", errors.New("allow_secrets takes a secret's id, which a refusal gives as sec_ and 16 characters")
	}
	return SecretID(text), nil
}

// label names the rule, and the id if there is one.
func (f SecretFinding) label() string {
	if f.ID == "" {
		return f.Rule
	}
	return f.Rule + ", " + string(f.ID)
}

// GrantableSecrets returns the ids that would let the findings through, or nil if no grant would.
func GrantableSecrets(findings []SecretFinding) []SecretID {
	var ids []SecretID
	for _, finding := range findings {
		switch {
		case finding.Observed || slices.Contains(ids, finding.ID):
		case finding.ID == "":
			return nil
		default:
			ids = append(ids, finding.ID)
		}
	}
	return ids
}
