package api

import (
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// What a sandbox may ask on the git listener, with its run's token. Neither changes anything upstream.
const (
	// OwnRunPath answers GET with an OwnRun.
	OwnRunPath = "/-/run"
	// CheckPath answers POST with a Check. The query's "tip" is the commit to
	// judge, and the body a pack of what upstream lacks. With "all=true" the
	// commits already pushed are judged too, as the rewrite judges them. "fix=true"
	// says that the caller will take the mended commits, and leaves an audit record of that.
	// With "repair=true" it will also take a [Repair], which "take_out=true", "mine", "after" and "onto" steer.
	// Where the token reaches several runs, "repo" and "branch" pick one.
	CheckPath = "/-/check"
)

const (
	// PreparedPath follows a repository's URL, and needs the right to fetch it. GET answers with a tar of
	// packed-refs, a pack, its index and a commit graph, laid out as in .git; or with 204 if none is ready.
	PreparedPath = "/info/prepared"
	// PreparedTipHeader names the commit of the default branch whose history that pack holds.
	PreparedTipHeader = "Gitdoor-Tip"
)

// OwnRun is a run as its sandbox sees it.
type OwnRun struct {
	Run
	// Group is the other live runs that the token reaches.
	Group []OwnRun `json:"group,omitempty"`
	// Rewrites are the tips that the door replaced on the branch, oldest first.
	Rewrites []Move `json:"rewrites,omitempty"`
	// UpstreamPrefixes start the URLs that git should send to the door.
	UpstreamPrefixes []string `json:"upstream_prefixes"`
}

// Move is a branch's tip before and after a rewrite.
type Move struct {
	Old oid.ID `json:"old"`
	New oid.ID `json:"new"`
}

// Check is the verdict that a push would get now.
type Check struct {
	Verdict  policy.Verdict   `json:"verdict"`
	Commits  int              `json:"commits"`
	Findings []policy.Finding `json:"findings,omitempty"`
	// Refusal says why the push would be refused, or what would be recorded.
	Refusal *policy.Refusal `json:"refusal,omitempty"`
	// Mend is set if rebuilding commits is enough to make the push clean.
	Mend *Rewrite `json:"mend,omitempty"`
	// Repair is set in place of Mend if it takes more than that. The rest then describes the repaired commits.
	Repair *Repair `json:"repair,omitempty"`
	// Pack holds the new objects of either.
	Pack []byte `json:"pack,omitempty"`
}

// Repair is a history that passes, made of one that did not. Its files may differ.
type Repair struct {
	Tip   oid.ID   `json:"tip"`
	Steps []string `json:"steps"` // what was done
	// Needs are the commits that it stands on, which the sandbox may have to fetch.
	Needs []oid.ID `json:"needs"`
}
