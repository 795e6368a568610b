package policy

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/gitdoor/gitdoor/oid"
)

// Mended is a commit rebuilt to pass the rule.
type Mended struct {
	Old, New oid.ID
	Raw      []byte
	Findings []Finding // none if only a parent changed
}

// Mendable reports whether the history is free of commits that must not be rebuilt.
func (j *Judgement) Mendable() bool { return len(j.Others)+len(j.Malformed)+len(j.History.Lost) == 0 }

// Mend rebuilds each commit with a finding, and its descendants, parents first.
// It splices bytes: identities, foreign trailers, parent ids and voided
// signatures change, and nothing else. A person's commit above a mended one keeps
// its author and trailers, as in a rebase. The result depends on the commits
// alone, so a dry run and a retry give the same ids. read returns a commit's bytes.
func (j *Judgement) Mend(read func(oid.ID) ([]byte, error)) ([]Mended, error) {
	return j.MendAndSign(read, nil)
}

// MendAndSign is Mend, and also rebuilds each of the run's own commits that sign has
// not signed. It signs all that it rebuilds. With a nil sign it is just Mend.
func (j *Judgement) MendAndSign(read func(oid.ID) ([]byte, error), sign SignFunc) ([]Mended, error) {
	if !j.Mendable() {
		return nil, errors.New("the history holds commits that must not be rebuilt")
	}
	findings := map[oid.ID][]Finding{}
	for _, f := range j.Findings {
		findings[f.Commit] = append(findings[f.Commit], f)
	}
	unsigned, err := j.unsigned(read, sign)
	if err != nil {
		return nil, err
	}
	used := Set{}
	facts := map[oid.ID]Facts{}
	for _, f := range j.History.Commits {
		used[f.ID] = true
		facts[f.ID] = f
	}
	moved := map[oid.ID]oid.ID{}
	hasMoved := func(parent oid.ID) bool { return !moved[parent].IsZero() }
	var mended []Mended
	for _, c := range j.Judged {
		if findings[c.ID] == nil && !unsigned[c.ID] && !slices.ContainsFunc(c.Parents, hasMoved) {
			continue
		}
		raw, err := read(c.ID)
		if err != nil {
			return nil, err
		}
		text, err := splitWellFormed(raw)
		if err != nil {
			return nil, fmt.Errorf("commit %s: %w", c.ID, err)
		}
		j.mendIdentities(&text, facts[c.ID], findings[c.ID])
		text.reparent(moved)
		id, raw, err := text.withUnusedID(used, sign)
		if err != nil {
			return nil, err
		}
		used[id] = true
		moved[c.ID] = id
		mended = append(mended, Mended{Old: c.ID, New: id, Raw: raw, Findings: findings[c.ID]})
	}
	return mended, nil
}

// unsigned returns those of the run's own commits that lack sign's signature.
func (j *Judgement) unsigned(read func(oid.ID) ([]byte, error), sign SignFunc) (Set, error) {
	unsigned := Set{}
	for _, c := range j.Own() {
		// Another committer is a finding already, or else is only observed and must stay.
		if sign == nil || c.Committer != j.rule.Bot {
			continue
		}
		raw, err := read(c.ID)
		if err != nil {
			return nil, err
		}
		signed, err := sign.hasSigned(raw)
		if err != nil {
			return nil, err
		}
		unsigned[c.ID] = !signed
	}
	return unsigned, nil
}

func (j *Judgement) mendIdentities(text *commitText, c Facts, findings []Finding) {
	r := j.rule
	has := func(field Field) bool {
		return slices.ContainsFunc(findings, func(f Finding) bool { return f.Field == field })
	}
	text.committer.Pair = r.Bot
	if has(Author) {
		text.author.Pair = r.Author
	}
	if has(Trailer) {
		inherits := c.inheritsFrom(j.carries[c.ID])
		keep := func(line TrailerLine) bool {
			return r.allowsTrailer(line) || inherits(line) || r.credits(line) || c.hasFromPerson(line)
		}
		text.message = r.keys.drop(text.message, text.charset, keep)
	}
	for _, line := range c.fromPeople() {
		if line.Key == CoAuthoredBy && !slices.Contains(CoAuthors(text.message), line.Pair) {
			text.message = AddTrailer(text.message, string(line.Key)+": "+line.Pair.String())
		}
	}
}

// withUnusedID returns the commit's id and bytes. Two commits that differed only
// in an identity would become one, and the history would change shape, so a
// later commit date keeps them apart.
func (t *commitText) withUnusedID(used Set, sign SignFunc) (oid.ID, []byte, error) {
	for {
		raw, err := sign.apply(t.bytes())
		id := oid.Sum(plumbing.CommitObject, raw)
		if err != nil {
			return id, raw, err
		}
		if !used[id] {
			return id, raw, nil
		}
		seconds, zone, _ := strings.Cut(t.committer.date, " ")
		n, _ := strconv.ParseInt(seconds, 10, 64) // dateForm has bounded it
		t.committer.date = fmt.Sprintf("%d %s", n+1, zone)
	}
}

// Reparent returns a commit's bytes with its moved parents replaced, and without
// the signatures that this voids.
func Reparent(raw []byte, moved map[oid.ID]oid.ID) ([]byte, error) {
	text, err := splitWellFormed(raw)
	if err != nil {
		return nil, err
	}
	text.reparent(moved)
	return text.bytes(), nil
}

// splitWellFormed fails for a commit that could not be put together again as it was.
func splitWellFormed(raw []byte) (commitText, error) {
	text, err := splitCommit(raw)
	if err != nil {
		return text, err
	}
	if text.fault != "" {
		return text, &Refusal{
			Code:   MalformedCommit,
			Reason: "a commit that would have to be rebuilt could be read in two ways: " + text.fault,
			Hints:  []string{malformedHint},
		}
	}
	return text, nil
}

func (t *commitText) reparent(moved map[oid.ID]oid.ID) {
	voided := []string{"gpgsig"}
	for i, parent := range t.Parents {
		if to, ok := moved[parent]; ok {
			t.Parents[i] = to
			voided = append(voided, "mergetag object "+parent.String())
		}
	}
	t.extra = slices.DeleteFunc(t.extra, func(header string) bool {
		return slices.ContainsFunc(voided, func(prefix string) bool { return strings.HasPrefix(header, prefix) })
	})
}

func (t *commitText) bytes() []byte {
	raw := fmt.Appendf(nil, "tree %s\n", t.Tree)
	for _, parent := range t.Parents {
		raw = fmt.Appendf(raw, "parent %s\n", parent)
	}
	raw = fmt.Appendf(raw, "author %s\ncommitter %s\n", t.author, t.committer)
	return append(raw, strings.Join(t.extra, "")+t.separator+t.message...)
}
