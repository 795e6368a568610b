package repair

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/gitdoor/gitdoor/internal/git/history"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Content is what the commits hold that they may not.
type Content struct {
	// Refusal is nil if there is nothing. ByHand are its hints for when fix cannot help.
	Refusal *policy.Refusal
	ByHand  []string

	SecretFiles    []string
	SecretMessages policy.Set
	Redact         policy.Edit           // cuts out the secrets that refuse
	Protected      map[string]policy.Set // for each path, the commits that may not change it
}

// ErrCannotClean says that taking out a secret or a protected path would lose more. The repair then declines.
var ErrCannotClean = errors.New("that cannot be taken out alone")

// maxRedactedBytes bounds a file from which a secret is cut.
const maxRedactedBytes = 32 << 20

// cleaner takes secrets and protected paths out of each commit's own tree, so it meets no conflict.
type cleaner struct {
	*repair
	*builder
	redacted map[[2]oid.ID][]byte // by the file upstream, and the one in a commit
}

func (r *repair) clean(ctx context.Context, b *builder) (oid.ID, string, error) {
	c := &cleaner{repair: r, builder: b, redacted: map[[2]oid.ID][]byte{}}
	upstream := map[oid.ID]oid.ID{} // for each commit, the newest one beneath it that is not judged
	for _, f := range r.judgement.History.Commits {
		if f.Settled || f.Standing != policy.Unpublished {
			continue
		}
		upstream[f.ID] = oid.ID{}
		if len(f.Parents) > 0 {
			beneath, isJudged := upstream[f.Parents[0]]
			if !isJudged {
				beneath = f.Parents[0]
			}
			upstream[f.ID] = beneath
		}
		err := c.cleanCommit(ctx, f.Commit, upstream[f.ID])
		if errors.Is(err, ErrCannotClean) {
			return oid.ID{}, "", r.stuck()
		}
		if err != nil {
			return oid.ID{}, "", err
		}
	}
	did := "cut the secret out of each commit; the old tip still has it, so do not push that"
	if r.content.Refusal.Code == policy.ProtectedPath {
		did = "restored " + count(len(r.content.Protected), "protected path") + " in each commit"
	}
	return b.now(r.result.Tip), did, nil
}

func (c *cleaner) cleanCommit(ctx context.Context, commit *policy.Commit, upstream oid.ID) (err error) {
	tree := commit.Tree
	for _, path := range c.content.SecretFiles {
		tree, err = c.withoutSecret(ctx, tree, commit.ID, upstream, path)
		if err != nil {
			return err
		}
	}
	for path, changers := range c.content.Protected {
		tree, err = c.withPathRestored(ctx, tree, commit, path, changers[commit.ID])
		if err != nil {
			return err
		}
	}
	var editMessage policy.Edit
	if c.content.SecretMessages[commit.ID] {
		editMessage = c.content.Redact
	}
	if tree == commit.Tree && editMessage == nil && slices.Equal(c.parentsNow(commit), commit.Parents) {
		return nil
	}
	return c.place(ctx, commit, tree, editMessage)
}

// withoutSecret redacts the lines of a file that upstream does not have.
func (c *cleaner) withoutSecret(ctx context.Context, tree, commit, upstream oid.ID, path string) (oid.ID, error) {
	var blobs [2]oid.ID
	var texts [2][]byte
	for i, id := range []oid.ID{upstream, commit} {
		var err error
		blobs[i], texts[i], err = c.readText(ctx, id, path)
		if err != nil {
			return tree, err
		}
	}
	if blobs[1].IsZero() || blobs[0] == blobs[1] {
		return tree, nil
	}
	if c.redacted[blobs] == nil {
		clean, err := history.ReplaceAdded(string(texts[0]), string(texts[1]), c.content.Redact)
		if err != nil {
			return tree, err
		}
		c.redacted[blobs] = []byte(clean)
	}
	return c.graph.WithContent(ctx, tree, path, c.redacted[blobs])
}

func (c *cleaner) readText(ctx context.Context, commit oid.ID, path string) (oid.ID, []byte, error) {
	blob, err := c.graph.BlobIn(ctx, commit, path)
	if err != nil {
		return blob, nil, err
	}
	if blob.IsZero() {
		return blob, nil, nil
	}
	size, err := c.graph.Size(blob)
	if err != nil {
		return blob, nil, err
	}
	if size > maxRedactedBytes {
		return blob, nil, history.ErrTooLarge
	}
	text, err := c.graph.Blob(blob)
	if bytes.IndexByte(text, 0) >= 0 {
		return blob, nil, history.ErrTooLarge // cutting bytes out would damage it
	}
	return blob, text, err
}

// withPathRestored gives a path what the commit's parents have there now, unless the commit changes it, and may.
func (c *cleaner) withPathRestored(
	ctx context.Context, tree oid.ID, commit *policy.Commit, path string, isAtFault bool,
) (oid.ID, error) {
	if isAtFault {
		isMove, err := c.graph.RenamesTo(ctx, commit.Links, path)
		if err != nil {
			return tree, err
		}
		if isMove {
			return tree, ErrCannotClean // to undo half of a move is to delete the file
		}
	}
	parents := c.parentsNow(commit)
	if len(parents) == 0 {
		parents = []oid.ID{{}}
	}
	if len(commit.Parents) == 1 && !isAtFault {
		changes, err := c.graph.DiffersAt(ctx, commit.Parents[0], commit.ID, path)
		if err != nil {
			return tree, err
		}
		if changes {
			return tree, nil
		}
	}
	plain, err := c.graph.MergeCommits(ctx, parents, commit.Tree)
	if err != nil {
		return tree, err
	}
	return c.graph.WithFileOf(ctx, tree, path, plain.Tree)
}
