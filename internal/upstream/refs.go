package upstream

import (
	"context"
	"fmt"
	"time"

	"github.com/gitdoor/gitdoor/internal/gitwire"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// List calls visit with each ref that has one of the prefixes, in one round trip.
func (c *Client) List(ctx context.Context, target Target, prefixes []policy.Ref, visit func(gitwire.Listed)) error {
	answer, err := c.Upload(ctx, target, gitwire.EncodeLsRefs(prefixes), true)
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
	found := Branches{Tips: map[policy.Branch]oid.ID{}, Symbolic: map[policy.Branch]bool{}, At: time.Now()}
	prefixes, asked := []policy.Ref{"HEAD"}, map[policy.Ref]policy.Branch{}
	for _, name := range names {
		if name != "" {
			prefixes, asked[name.Ref()] = append(prefixes, name.Ref()), name
		}
	}
	err := c.List(ctx, Target{Repo: repo}, prefixes, func(l gitwire.Listed) {
		if name, ok := asked[l.Ref]; ok {
			found.Tips[name], found.Symbolic[name] = l.ID, l.Target != ""
		} else if name, ok := l.Target.Branch(); ok && l.Ref == "HEAD" {
			found.Default, found.Tips[name] = name, l.ID
		}
	})
	return found, err
}
