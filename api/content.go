package api

import "github.com/gitdoor/gitdoor/policy"

// MaxListed bounds each list of a [Content].
const MaxListed = 100

// Content is what a record says of the files and messages in a push.
type Content struct {
	// Paths are those that the run's own commits change, escaped and sorted.
	Paths     []string `json:"paths,omitempty"`
	MorePaths bool     `json:"more_paths,omitempty"`

	Protected []policy.ProtectedChange `json:"protected,omitempty"`
	Secrets   []policy.SecretFinding   `json:"secrets,omitempty"`

	Unscanned      []policy.Unscanned `json:"unscanned,omitempty"`
	UnscannedCount int                `json:"unscanned_count,omitempty"` // with those past MaxListed
}
