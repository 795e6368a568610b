package api

import (
	"time"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Grants is the body of POST /v1/runs/{id}/grants. Each list adds to the run's.
type Grants struct {
	// Sources are history that the run may bring as it is, or copy with the same patch.
	Sources []policy.Source `json:"sources,omitempty"`
	// Carry are commits that the run may copy even through a conflict.
	Carry []oid.ID `json:"carry,omitempty"`
	// Drop are other people's commits that the run may take off its branch. It may then credit their authors.
	Drop []oid.ID `json:"drop,omitempty"`
	// AllowPaths are protected paths that the run may change.
	AllowPaths []policy.PathPattern `json:"allow_paths,omitempty"`
	// AllowSecrets are the ids of findings whose values the run may send.
	AllowSecrets []policy.SecretID `json:"allow_secrets,omitempty"`
	// ReadRepos are other repositories that the run may read.
	ReadRepos []policy.RepoPattern `json:"read_repos,omitempty"`
	// Admit are the URLs of issues, pull requests, comments and reviews that the run may read as they now stand.
	Admit []string `json:"admit,omitempty"`
}

// EscapedCommit is a recorded commit that a person has merged to another branch,
// where no rewrite can reach it.
type EscapedCommit struct {
	Commit       oid.ID        `json:"commit"`
	Branch       policy.Branch `json:"branch"` // where it was found
	Since        time.Time     `json:"since"`
	Acknowledged bool          `json:"acknowledged"`
}

// Acknowledge is the body of POST /v1/runs/{id}/acknowledge.
type Acknowledge struct {
	Reason string `json:"reason"`
}

// Empty reports whether nothing is granted.
func (g Grants) Empty() bool { return !g.ForPushes() && len(g.ReadRepos)+len(g.Admit) == 0 }

// ForPushes reports whether something is granted that only a run which writes can use.
func (g Grants) ForPushes() bool {
	return len(g.Sources)+len(g.Carry)+len(g.Drop)+len(g.AllowPaths)+len(g.AllowSecrets) > 0
}
