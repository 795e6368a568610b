package auditpage

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
	"github.com/gitdoor/gitdoor/internal/audit/search"
	"github.com/gitdoor/gitdoor/internal/store"
)

const (
	maxItemsOnRecordPage = 20
	itemsPerRecordPage   = 200
	maxFieldBytes        = 16 << 10
)

// recordPage is one entry of the chain. For an outcome, it shows the record that this settles.
type recordPage struct {
	frame
	Seq            api.Seq
	Hash           string
	Previous, Next api.Seq // 0 at the ends of the log
	IsOutcome      bool
	Entry          entry
	Fields         []field
	Pager          pager
}

func (s *site) record(r *http.Request) (view, error) {
	ctx := r.Context()
	stored, err := s.findEntry(ctx, r.PathValue("seq"))
	if err != nil {
		return nil, err
	}
	p := &recordPage{
		frame:     newFrame(r, fmt.Sprint("Record ", stored.Seq), "record.html"),
		Seq:       stored.Seq,
		Hash:      audit.Head{Seq: stored.Seq, Hash: stored.Hash}.String(),
		Previous:  stored.Seq - 1,
		IsOutcome: stored.Settles != 0,
	}
	head, err := s.store.Head(ctx)
	if err != nil {
		return nil, err
	}
	if stored.Seq < head.Seq {
		p.Next = stored.Seq + 1
	}
	p.Entry, err = s.describeEntry(ctx, stored)
	if err != nil {
		return nil, err
	}

	layout := fieldView{maxItems: itemsPerRecordPage, maxBytes: maxFieldBytes}
	p.Fields = layout.fields(stored.Entry)
	longest := 0
	for _, f := range p.Fields {
		longest = max(longest, f.Total)
	}
	p.Pager, err = newPager(r.URL.Query().Get("page"), longest, itemsPerRecordPage)
	if p.Pager.Page > 1 {
		layout.page = p.Pager.Page - 1
		p.Fields = layout.fields(stored.Entry)
	}
	return p, err
}

// describeEntry returns the record itself, or the one that an outcome settles, if that is still stored.
func (s *site) describeEntry(ctx context.Context, stored search.Entry) (entry, error) {
	if stored.Settles != 0 {
		settled, err := s.store.Entry(ctx, stored.Settles)
		if errors.Is(err, store.ErrNotFound) {
			return entry{}, nil
		}
		if err != nil {
			return entry{}, err
		}
		stored = settled
	}
	entries, err := s.newEntries(ctx, []api.Record{stored.Record}, api.AuditFilter{}, maxItemsOnRecordPage)
	if err != nil {
		return entry{}, err
	}
	return entries[0], nil
}

// findEntry returns the entry with this number, or an error that says why there is none.
func (s *site) findEntry(ctx context.Context, number string) (search.Entry, error) {
	seq, err := strconv.ParseInt(number, 10, 64)
	if err != nil || seq < 1 {
		return search.Entry{}, notFound("%.40q is not a record's number", number)
	}
	entry, err := s.store.Entry(ctx, api.Seq(seq))
	if !errors.Is(err, store.ErrNotFound) {
		return entry, err
	}
	return entry, s.whyMissing(ctx, api.Seq(seq))
}

func (s *site) whyMissing(ctx context.Context, seq api.Seq) error {
	head, err := s.store.Head(ctx)
	if err != nil {
		return err
	}
	if seq > head.Seq {
		return notFound("there is no record %d yet: the log ends at %d", seq, head.Seq)
	}
	pruned, err := s.store.PrunedThrough(ctx)
	if err != nil {
		return err
	}
	if seq <= pruned {
		return notFound("record %d was pruned: it is in an archive, which the records of the kind prune name", seq)
	}
	return notFound("record %d is missing from the chain: run `gitdoor audit verify`", seq)
}
