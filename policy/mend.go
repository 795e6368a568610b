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

// Mend rebuilds each commit with a finding, and its descendants, parents first.
// It splices bytes: identities, foreign co-author lines, parent ids and voided
// signatures change, and nothing else. The result depends on the commits alone,
// so a dry run and a retry give the same ids. read returns a commit's bytes.
func (j *Judgement) Mend(read func(oid.ID) ([]byte, error)) ([]Mended, error) {
	if len(j.Others)+len(j.Malformed) > 0 {
		return nil, errors.New("the history holds commits that must not be rebuilt")
	}
	findings := map[oid.ID][]Finding{}
	for _, f := range j.Findings {
		findings[f.Commit] = append(findings[f.Commit], f)
	}
	used := Set{}
	for _, c := range j.history.Commits {
		used[c.ID] = true
	}
	var mended []Mended
	moved := map[oid.ID]oid.ID{}
	for _, c := range j.Judged {
		if findings[c.ID] == nil && !slices.ContainsFunc(c.Parents, func(p oid.ID) bool { return !moved[p].IsZero() }) {
			continue
		}
		raw, err := read(c.ID)
		if err != nil {
			return nil, err
		}
		text, err := splitCommit(raw)
		if err != nil {
			return nil, fmt.Errorf("commit %s: %w", c.ID, err)
		}
		text.mend(j.rule, j.carries[c.ID], moved)
		m := Mended{Old: c.ID, Findings: findings[c.ID]}
		// Two commits that differed only in an identity would become one, and
		// the history would change shape. A later commit date keeps them apart.
		for ; m.New.IsZero() || used[m.New]; text.committer.tick() {
			m.Raw = text.bytes()
			m.New = oid.Sum(plumbing.CommitObject, m.Raw)
		}
		moved[c.ID], used[m.New] = m.New, true
		mended = append(mended, m)
	}
	return mended, nil
}

func (t *commitText) mend(r *Rule, carries *Original, moved map[oid.ID]oid.ID) {
	if carries == nil && !r.Allows(t.author.Pair) {
		t.author.Pair = r.Author
	}
	t.committer.Pair = r.Bot
	t.message = dropCoAuthors(t.message, t.charset, func(p Pair) bool { return r.mayCoAuthor(p, carries) })
	voided := []string{"gpgsig ", "gpgsig-sha256 "}
	for i, parent := range t.Parents {
		if to, ok := moved[parent]; ok {
			t.Parents[i], voided = to, append(voided, "mergetag object "+parent.String())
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
	return fmt.Appendf(raw, "author %s\ncommitter %s\n%s%s%s", t.author, t.committer, strings.Join(t.extra, ""), t.separator, t.message)
}

// tick moves a well-formed date on by a second.
func (i *ident) tick() {
	seconds, zone, _ := strings.Cut(i.date, " ")
	n, _ := strconv.ParseInt(seconds, 10, 64) // dateForm has bounded it
	i.date = fmt.Sprintf("%d %s", n+1, zone)
}
