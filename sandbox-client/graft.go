package sandboxclient

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/packfile"
	"github.com/gitdoor/gitdoor/policy"
)

// graft is a local history with the door's commits in place of those they replaced.
type graft struct {
	tip      oid.ID
	pack     []byte   // the commits that got new parents
	unpushed []oid.ID // those commits, by their old ids
}

// commit is a commit of the checkout.
type commit struct {
	id      oid.ID
	parents []oid.ID // none at the edge of a shallow clone
	raw     []byte
	content content
}

// content is what a rewrite keeps of a commit.
type content struct {
	tree       oid.ID
	authoredAt int64
	message    string // without foreign trailers
}

// planGraft pairs commits by what a rewrite keeps, not by the old tip, which a
// checkout that was behind never had and upstream no longer serves.
func planGraft(ctx context.Context, run api.Run, tip, rewritten oid.ID) (graft, error) {
	local, err := readCommits(ctx, run, tip, rewritten)
	if err != nil {
		return graft{}, err
	}
	upstream, err := readCommits(ctx, run, rewritten, tip)
	if err != nil {
		return graft{}, err
	}
	replacements := map[content][]commit{}
	for _, c := range upstream {
		replacements[c.content] = append(replacements[c.content], c)
	}
	var rebuilt []packfile.Entry
	var unpushed []oid.ID
	moved := map[oid.ID]oid.ID{tip: tip}
	for _, c := range local {
		parents := replaceMoved(c.parents, moved)
		candidates := replacements[c.content]
		i := slices.IndexFunc(candidates, func(candidate commit) bool {
			return len(parents) == 0 || slices.Equal(candidate.parents, parents)
		})
		if i >= 0 {
			moved[c.id] = candidates[i].id
			replacements[c.content] = slices.Delete(candidates, i, i+1)
			continue
		}
		if slices.Equal(parents, c.parents) {
			continue
		}
		raw, err := policy.Reparent(c.raw, moved)
		if err != nil {
			return graft{}, fmt.Errorf("move commit %s: %w", c.id.Short(), err)
		}
		moved[c.id] = oid.Sum(plumbing.CommitObject, raw)
		unpushed = append(unpushed, c.id)
		rebuilt = append(rebuilt, packfile.Entry{Type: plumbing.CommitObject, Content: raw})
	}
	if len(rebuilt) == 0 {
		return graft{tip: moved[tip]}, nil
	}
	var pack bytes.Buffer
	err = packfile.Write(&pack, rebuilt)
	return graft{tip: moved[tip], pack: pack.Bytes(), unpushed: unpushed}, err
}

func replaceMoved(ids []oid.ID, moved map[oid.ID]oid.ID) []oid.ID {
	replaced := slices.Clone(ids)
	for i, id := range ids {
		if to, ok := moved[id]; ok {
			replaced[i] = to
		}
	}
	return replaced
}

// readCommits returns what a tip reaches and neither the other nor the run's base does, parents first.
func readCommits(ctx context.Context, run api.Run, tip, other oid.ID) ([]commit, error) {
	listed, err := runGit(ctx, "rev-list", "--topo-order", "--reverse", "--parents",
		tip.String(), "--not", other.String(), "--remotes=*/"+string(run.Base), "--")
	if err != nil {
		return nil, err
	}
	if listed == "" {
		return nil, nil
	}
	// cat-file passes the parents that rev-list gave through as %(rest).
	const format = "--batch=%(objectsize) %(objectname) %(rest)"
	batch, err := feedGit(ctx, []string{listed}, "cat-file", "--buffer", format)
	if err != nil {
		return nil, err
	}
	rule := ruleOf(run)
	var all []commit
	for batch != "" {
		header, rest, _ := strings.Cut(batch, "\n")
		sizeText, idsText, _ := strings.Cut(header, " ")
		size, err := strconv.Atoi(sizeText)
		if err != nil || size > len(rest) {
			return nil, fmt.Errorf("git cat-file answered %.100q", header)
		}
		c, err := parseCommit(rule, idsText, rest[:size])
		if err != nil {
			return nil, err
		}
		all = append(all, c)
		batch = strings.TrimPrefix(rest[size:], "\n")
	}
	return all, nil
}

// parseCommit takes a commit's line from `rev-list --parents`, and its text.
func parseCommit(rule *policy.Rule, line, text string) (commit, error) {
	var ids []oid.ID
	for word := range strings.FieldsSeq(line) {
		id, err := oid.Parse(word)
		if err != nil {
			return commit{}, err
		}
		ids = append(ids, id)
	}
	c := commit{id: ids[0], parents: ids[1:], raw: []byte(text)}
	parsed, err := rule.ParseCommit(c.id, c.raw)
	if err != nil {
		return commit{}, fmt.Errorf("read commit %s: %w", c.id.Short(), err)
	}
	_, message, _ := strings.Cut(text, "\n\n")
	c.content = content{parsed.Tree, parsed.AuthoredAt().Unix(), rule.DropTrailers(message)}
	return c, nil
}
