package upstream

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// List calls visit with each ref that has one of the prefixes, in one round trip.
func (c *Client) List(ctx context.Context, target Target, prefixes []policy.Ref, visit func(gitwire.Listed)) error {
	return c.list(ctx, target, gitwire.EncodeLsRefs(prefixes, true), visit)
}

func (c *Client) list(ctx context.Context, target Target, request []byte, visit func(gitwire.Listed)) error {
	answer, err := c.LsRefs(ctx, target, request)
	if err != nil {
		return fmt.Errorf("list the refs of %s: %w", target.Name, err)
	}
	defer answer.Close()
	err = gitwire.NewReader(answer).LastSection(func(p gitwire.Packet) error {
		listed, ok := gitwire.ParseListed(p.Line())
		if !ok {
			return fmt.Errorf("%w: %.100q lists no ref", gitwire.ErrProtocol, p.Line())
		}
		visit(listed)
		return nil
	})
	if err != nil {
		return fmt.Errorf("list the refs of %s: %w", target.Name, err)
	}
	return nil
}

// Branches is what upstream said of some branches at one moment.
type Branches struct {
	Default policy.Branch // empty in a repository with no default branch yet
	// Tips holds the default branch, and those asked for that exist.
	Tips map[policy.Branch]oid.ID
	// Symbolic holds those that are aliases: a push to one would move another.
	Symbolic map[policy.Branch]bool
	At       time.Time // when upstream was asked
}

// Branches asks upstream for its default branch and for these. Empty names are passed over.
func (c *Client) Branches(ctx context.Context, repo policy.Repo, names ...policy.Branch) (Branches, error) {
	var prefixes []policy.Ref
	for _, name := range names {
		if name != "" {
			prefixes = append(prefixes, name.Ref())
		}
	}
	return c.Survey(ctx, repo, prefixes, names, func(gitwire.Listed) {})
}

// BranchesAndTags are the prefixes of the refs that a mirror holds.
var BranchesAndTags = []policy.Ref{"refs/heads/", "refs/tags/"}

// Survey is List and Branches in one round trip, but marks no tag as annotated.
// The prefixes must cover the names.
func (c *Client) Survey(
	ctx context.Context, repo policy.Repo, prefixes []policy.Ref, names []policy.Branch, visit func(gitwire.Listed),
) (Branches, error) {
	found := Branches{Tips: map[policy.Branch]oid.ID{}, Symbolic: map[policy.Branch]bool{}, At: time.Now()}
	request := gitwire.EncodeLsRefs(append([]policy.Ref{"HEAD"}, prefixes...), false)
	err := c.list(ctx, Target{Repo: repo}, request, func(l gitwire.Listed) {
		if l.Ref != "HEAD" {
			visit(l)
		} else if name, ok := l.Target.Branch(); ok {
			found.Default = name
			found.Tips[name] = l.ID
		}
		if name, ok := l.Ref.Branch(); ok && slices.Contains(names, name) {
			found.Tips[name] = l.ID
			found.Symbolic[name] = l.Target != ""
		}
	})
	return found, err
}
