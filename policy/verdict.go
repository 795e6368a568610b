package policy

import (
	"cmp"

	"github.com/gitdoor/gitdoor/oid"
)

// Code names the reason for a refusal. Codes are stable: agents match on them.
type Code string

// The reasons for which a push is refused.
const (
	DefaultBranch    Code = "default-branch"
	RefNotAllowed    Code = "ref-not-allowed"
	ReadOnly         Code = "read-only"
	ForeignAuthor    Code = "foreign-author"
	ForeignCommitter Code = "foreign-committer"
	ForeignTrailer   Code = "foreign-trailer"
	OthersCommit     Code = "others-commit"
	MalformedCommit  Code = "malformed-commit"
	MalformedPack    Code = "malformed-pack"
	StrayObject      Code = "stray-object"
	MissingObject    Code = "missing-object"
	SiblingRefused   Code = "sibling-refused"
	LimitExceeded    Code = "limit-exceeded"
	BaseGone         Code = "base-gone"
	RunEnded         Code = "run-ended"
	Frozen           Code = "frozen"
	CallerRefused    Code = "caller-refused"
	Unavailable      Code = "unavailable"
)

// PushCodes lists every Code that a push can be refused with.
func PushCodes() []Code {
	return []Code{
		DefaultBranch, RefNotAllowed, ReadOnly, ForeignAuthor, ForeignCommitter, ForeignTrailer,
		OthersCommit, MalformedCommit, MalformedPack, StrayObject, MissingObject, SiblingRefused,
		LimitExceeded, BaseGone, RunEnded, Frozen, Unavailable, SecretFound, ProtectedPath, CallerRefused,
	}
}

// Refusal is a decided "no". It travels as an error, and is told from a failure
// to decide by its type. Its texts are already escaped.
type Refusal struct {
	Code    Code     `json:"code"`
	Reason  string   `json:"reason"`            // one line
	Details []string `json:"details,omitempty"` // a line for each offence
	Hints   []string `json:"hints,omitempty"`   // the way out
}

func (r *Refusal) Error() string { return string(r.Code) + ": " + r.Reason }

// Verdict is what the door decided about a push or a request.
type Verdict string

// The verdicts. Recorded and Observed are pushes let through with foreign
// identities in them; only a recorded one is rewritten later.
const (
	Accepted Verdict = "accepted"
	Recorded Verdict = "recorded"
	Observed Verdict = "observed"
	Refused  Verdict = "refused"
)

// Field is a place in a commit that shows an identity.
type Field string

// The fields. Trailer is a line such as Co-authored-by.
const (
	Author    Field = "author"
	Committer Field = "committer"
	Trailer   Field = "trailer"
)

// Fields lists every Field, the gravest first.
func Fields() []Field { return []Field{Author, Committer, Trailer} }

// Finding is one foreign identity in one commit. Its pair is escaped.
type Finding struct {
	Commit oid.ID `json:"commit"`
	Field  Field  `json:"field"`
	Pair
	Key      TrailerKey `json:"key,omitempty"`      // of a trailer other than Co-authored-by
	Observed bool       `json:"observed,omitempty"` // its field is only observed
}

// Role says what the identity is in the commit: "author", "co-author", "Signed-off-by"...
func (f Finding) Role() string {
	if f.Field == Trailer {
		return cmp.Or(string(f.Key), "co-author")
	}
	return string(f.Field)
}

// Mode says what a push does about a foreign identity.
type Mode string

// The modes. Anything but RecordMode and ObserveMode rejects.
const (
	RejectMode  Mode = "reject"
	RecordMode  Mode = "record"  // forward it, and rewrite it before a pull request
	ObserveMode Mode = "observe" // forward it, and only audit it
)

// Modes holds the mode of each field. The zero value rejects in all.
type Modes struct {
	Author    Mode `json:"author"`
	Committer Mode `json:"committer"`
	Trailer   Mode `json:"trailer"`
}

// Of returns the mode of a field.
func (m Modes) Of(field Field) Mode {
	switch field {
	case Author:
		return m.Author
	case Committer:
		return m.Committer
	default:
		return m.Trailer
	}
}

// Rejects reports whether a finding in the field refuses a push.
func (m Modes) Rejects(field Field) bool {
	return m.Of(field) != RecordMode && m.Of(field) != ObserveMode
}

// WithoutRecordMode returns the modes with RejectMode in place of RecordMode.
func (m Modes) WithoutRecordMode() Modes {
	strict := func(mode Mode) Mode {
		if mode == ObserveMode {
			return ObserveMode
		}
		return RejectMode
	}
	return Modes{strict(m.Author), strict(m.Committer), strict(m.Trailer)}
}
