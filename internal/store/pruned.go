package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
)

// pruneState is what the newest prune left. It is zero in a log that was never pruned.
type pruneState struct {
	record  api.Seq // the prune's own
	through Head    // the last entry that is archived
	start   Head    // the last entry that has been swept; it reaches through when the prune is done
	kept    []keptEntry
}

// keptEntry vouches for an entry that has lost its neighbours on the chain. The
// list of these is stored in the order of Seq, with each field in big-endian bytes.
type keptEntry struct {
	Seq api.Seq
	Sum Hash // of its hash followed by its body
	// Leaving marks one that an earlier prune kept and this one removes. It may be gone already.
	Leaving bool
}

func (p pruneState) findKept(seq api.Seq) (keptEntry, bool) {
	i, found := slices.BinarySearchFunc(p.kept, seq, func(k keptEntry, seq api.Seq) int {
		return cmp.Compare(k.Seq, seq)
	})
	if !found {
		return keptEntry{}, false
	}
	return p.kept[i], true
}

func (p pruneState) keeps(seq api.Seq) bool {
	kept, found := p.findKept(seq)
	return found && !kept.Leaving
}

func keptSum(encoded []byte) string {
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:])
}

// prunePosition is enough of a pruneState to notice that another prune has moved on.
type prunePosition struct {
	record api.Seq
	start  Head
}

func (p pruneState) position() prunePosition { return prunePosition{p.record, p.start} }

func (s session) readPrunePosition() (prunePosition, error) {
	var p prunePosition
	err := s.row(`SELECT p.seq, s.seq, s.hash FROM audit_prune p, audit_start s`, nil,
		&p.record, &p.start.Seq, &p.start.Hash)
	if errors.Is(err, ErrNotFound) {
		return p, nil
	}
	return p, err
}

// readPruneState checks the two tables against the prune's record, which the caller proves with the chain.
func (s session) readPruneState() (pruneState, error) {
	position, err := s.readPrunePosition()
	if err != nil {
		return pruneState{}, err
	}
	if position == (prunePosition{}) {
		return pruneState{}, nil
	}
	p := pruneState{record: position.record, start: position.start}
	var body, kept []byte
	err = s.row(`SELECT (SELECT body FROM audit WHERE seq = p.seq), kept FROM audit_prune p`, nil, &body, &kept)
	if err != nil {
		return p, err
	}
	entry, err := audit.Decode(body)
	if err != nil || entry.Prune == nil {
		return p, broken(p.record, "should account for the pruned records, and was changed or removed")
	}
	p.through, err = ParseHead(entry.Prune.Through)
	switch {
	case err != nil || p.through.Seq >= p.record:
		return p, broken(p.record, "does not say which records it pruned")
	case p.start.Seq < 0 || p.start.Seq > p.through.Seq:
		return p, broken(p.through.Seq+1, "was removed, and no prune accounts for it")
	case keptSum(kept) != entry.Prune.Kept:
		return p, broken(p.record, "does not match the list of kept records in audit_prune")
	}
	p.kept = make([]keptEntry, len(kept)/binary.Size(keptEntry{}))
	_, err = binary.Decode(kept, binary.BigEndian, p.kept)
	return p, err
}

// PrunedThrough returns the last entry that a prune has archived, or zero.
func (s *Store) PrunedThrough(ctx context.Context) (api.Seq, error) {
	var through api.Seq
	err := s.snapshot(ctx, func(db session) error {
		pruned, err := db.readPruneState()
		through = pruned.through.Seq
		return err
	})
	return through, err
}
