package api

import "github.com/gitdoor/gitdoor/policy"

// MaxListed bounds each list of a [Content].
const MaxListed = 100

// Content is what a record says of the files and messages in a push, or of another text for GitHub.
type Content struct {
	// Paths are those that the run's own commits change, escaped and sorted.
	Paths     []string `json:"paths,omitempty"`
	MorePaths bool     `json:"more_paths,omitempty"`

	Protected []policy.ProtectedChange `json:"protected,omitempty"`
	Secrets   []policy.SecretFinding   `json:"secrets,omitempty"`
	// AllowedSecrets were let through by the run's allow_secrets.
	AllowedSecrets []policy.SecretFinding `json:"allowed_secrets,omitempty"`

	Unscanned      []policy.Unscanned `json:"unscanned,omitempty"`
	UnscannedCount int                `json:"unscanned_count,omitempty"` // with those past MaxListed
}

// HasSecrets reports whether a secret was found, whatever became of it.
func (c Content) HasSecrets() bool { return len(c.Secrets)+len(c.AllowedSecrets) > 0 }

// Verdict returns the verdict on what is sent with this content.
func (c Content) Verdict() policy.Verdict {
	if len(c.Secrets) > 0 {
		return policy.Observed
	}
	return policy.Accepted
}

// SecretReachedGitHub ends the outcome's reason of a push that GitHub's push protection refused.
const SecretReachedGitHub = "GitHub's push protection found a secret, so it reached GitHub: rotate it if it is real"
