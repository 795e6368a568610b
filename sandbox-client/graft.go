package sandboxclient

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/packfile"
	"github.com/gitdoor/gitdoor/policy"
)

// graft is a local history with the door's commits in place of those they replaced.
type graft struct {
	tip      oid.ID
	pack     []byte // the commits that got new parents
	unpushed int
}

// planGraft pairs commits by what a rewrite keeps, not by the old tip, which a
// checkout that was behind never had and upstream no longer serves.
func planGraft(ctx context.Context, tip, rewritten oid.ID, base policy.Branch) (graft, error) {
	local, err := readCommits(ctx, tip, rewritten, base)
	if err != nil {
		return graft{}, err
	}
	theirs, err := readCommits(ctx, rewritten, tip, base)
	if err != nil {
		return graft{}, err
	}
	twins := map[likeness][]commit{}
	for _, c := range theirs {
		twins[c.likeness()] = append(twins[c.likeness()], c)
	}
	var rebuilt []packfile.Entry
	moved := map[oid.ID]oid.ID{tip: tip}
	for _, c := range local {
		parents := slices.Clone(c.parents)
		for i, parent := range parents {
			if to, ok := moved[parent]; ok {
				parents[i] = to
			}
		}
		like := c.likeness()
		// At the edge of a shallow clone git lists no parents.
		i := slices.IndexFunc(twins[like], func(twin commit) bool { return len(parents) == 0 || slices.Equal(twin.parents, parents) })
		if i >= 0 {
			moved[c.id] = twins[like][i].id
			twins[like] = slices.Delete(twins[like], i, i+1)
		} else if !slices.Equal(parents, c.parents) {
			raw := c.reparent(moved)
			moved[c.id] = oid.Sum(plumbing.CommitObject, raw)
			rebuilt = append(rebuilt, packfile.Entry{Type: plumbing.CommitObject, Content: raw})
		}
	}
	var pack bytes.Buffer
	if len(rebuilt) > 0 {
		err = packfile.Write(&pack, rebuilt)
	}
	return graft{moved[tip], pack.Bytes(), len(rebuilt)}, err
}

type commit struct {
	id               oid.ID
	parents          []oid.ID
	headers, message string
}

// readCommits returns what a tip reaches and neither the other nor the base does, parents first.
func readCommits(ctx context.Context, tip, other oid.ID, base policy.Branch) ([]commit, error) {
	listed, err := runGit(ctx, "rev-list", "--topo-order", "--reverse", "--parents", tip.String(), "--not", other.String(), "--remotes=*/"+string(base), "--")
	if err != nil || listed == "" {
		return nil, err
	}
	objects, err := feedGit(ctx, []string{listed}, "cat-file", "--buffer", "--batch=%(objectsize) %(objectname) %(rest)")
	var all []commit
	for err == nil && objects != "" {
		line, rest, _ := strings.Cut(objects, "\n")
		length, family, _ := strings.Cut(line, " ")
		size, notSize := strconv.Atoi(length)
		if notSize != nil || size > len(rest) {
			return nil, fmt.Errorf("git cat-file answered %.100q", line)
		}
		var ids []oid.ID
		for word := range strings.FieldsSeq(family) {
			id, err := oid.Parse(word)
			if err != nil {
				return nil, err
			}
			ids = append(ids, id)
		}
		headers, message, _ := strings.Cut(rest[:size], "\n\n")
		all, objects = append(all, commit{ids[0], ids[1:], headers, message}), strings.TrimPrefix(rest[size:], "\n")
	}
	return all, err
}

// likeness is what a rewrite keeps of a commit.
type likeness struct{ tree, authorDate, message string }

func (c commit) likeness() likeness {
	tree, _, _ := strings.Cut(c.headers, "\n")
	_, author, _ := strings.Cut(c.headers, "\nauthor ")
	author, _, _ = strings.Cut(author, "\n")
	return likeness{tree, author[strings.LastIndexByte(author, '>')+1:], withoutCoAuthors(c.message)}
}

func withoutCoAuthors(message string) string {
	return policy.DropCoAuthors(message, func(policy.Pair) bool { return false })
}

// reparent returns the commit's bytes with moved parents, less the signatures that this voids.
func (c commit) reparent(moved map[oid.ID]oid.ID) []byte {
	var raw []byte
	voided := false
	for line := range strings.SplitSeq(c.headers, "\n") {
		if key, value, _ := strings.Cut(line, " "); key != "" { // else it continues the last header
			id, _ := oid.Parse(strings.TrimPrefix(value, "object "))
			to, isMoved := moved[id]
			if voided = strings.HasPrefix(key, "gpgsig") || key == "mergetag" && isMoved; key == "parent" && isMoved {
				line = "parent " + to.String()
			}
		}
		if !voided {
			raw = append(raw, line+"\n"...)
		}
	}
	return append(raw, "\n"+c.message...)
}
