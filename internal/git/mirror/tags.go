package mirror

import (
	"context"
	"strings"

	"github.com/gitdoor/gitdoor/oid"
)

// TagSet is a fingerprint of a set of annotated tags. Two values are equal if
// the same tags were added to them, in any order.
type TagSet struct {
	count int
	sum   [len(oid.ID{})]uint64
}

// Add adds a tag object.
func (t *TagSet) Add(id oid.ID) {
	t.count++
	for i, b := range id {
		t.sum[i] += uint64(b)
	}
}

// Tags returns the annotated tags that the mirror's refs name. They are cached until the next refresh.
func (m *Mirror) Tags(ctx context.Context) (TagSet, error) {
	m.mu.Lock()
	cached := m.tags
	m.mu.Unlock()
	if cached != nil {
		return *cached, nil
	}

	listing, err := m.git("for-each-ref", "--format=%(objecttype) %(objectname)", "refs/tags").Output(ctx)
	if err != nil {
		return TagSet{}, err
	}
	var tags TagSet
	for line := range strings.SplitSeq(listing, "\n") {
		name, annotated := strings.CutPrefix(line, "tag ")
		if !annotated {
			continue
		}
		id, err := oid.Parse(name)
		if err != nil {
			return TagSet{}, err
		}
		tags.Add(id)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tags = &tags
	return tags, nil
}
