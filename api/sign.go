package api

import (
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// SignPath answers POST with a Signature, on the git listener. The body is a commit
// that has no signature. If that cannot be judged alone, as with a copy of someone's
// commit, the answer is NeedsHistory. Then the query's "tip" is that commit's id, and
// the body a pack, as for CheckPath.
const SignPath = "/-/sign"

// KindSign is the kind of record for a signature that a sandbox asked for.
const KindSign Kind = "sign"

// The codes with which the door declines to sign, besides a push's.
const (
	NeedsHistory policy.Code = "needs-history"
	NotSignable  policy.Code = "not-signable"
)

// Signature is the door's signature of a commit.
type Signature struct {
	Armored string `json:"signature"`
	Commit  oid.ID `json:"commit"` // the id with the signature attached
}
