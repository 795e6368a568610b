package verify

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
)

// PruneState is what the newest prune left. It is zero in a log that was never pruned.
type PruneState struct {
	Record  api.Seq    // the prune's own
	Through audit.Head // the last entry that is archived
	Start   audit.Head // the last entry that has been swept; it reaches through when the prune is done
	Kept    []KeptEntry
}

// KeptEntry vouches for an entry that has lost its neighbours on the chain. The
// list of these is stored in the order of Seq, with each field in big-endian bytes.
type KeptEntry struct {
	Seq api.Seq
	Sum sqldb.Hash // of its hash followed by its body
	// Leaving marks one that an earlier prune kept and this one removes. It may be gone already.
	Leaving bool
}

func (p PruneState) findKept(seq api.Seq) (KeptEntry, bool) {
	i, found := slices.BinarySearchFunc(p.Kept, seq, func(k KeptEntry, seq api.Seq) int {
		return cmp.Compare(k.Seq, seq)
	})
	if !found {
		return KeptEntry{}, false
	}
	return p.Kept[i], true
}

// Keeps reports whether an archived entry stays in the database.
func (p PruneState) Keeps(seq api.Seq) bool {
	kept, found := p.findKept(seq)
	return found && !kept.Leaving
}

// KeptSum is what a prune's record holds of its list of kept entries.
func KeptSum(encoded []byte) string {
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:])
}

// PrunePosition is enough of a PruneState to notice that another prune has moved on.
type PrunePosition struct {
	Record api.Seq
	Start  audit.Head
}

// Position returns how far the prune has come.
func (p PruneState) Position() PrunePosition { return PrunePosition{p.Record, p.Start} }

// ReadPrunePosition returns zero for a log that was never pruned.
func ReadPrunePosition(s sqldb.Session) (PrunePosition, error) {
	var p PrunePosition
	err := s.Row(`SELECT p.seq, s.seq, s.hash FROM audit_prune p, audit_start s`, nil,
		&p.Record, &p.Start.Seq, &p.Start.Hash)
	if errors.Is(err, sqldb.ErrNotFound) {
		return p, nil
	}
	return p, err
}

// ReadPruneState checks the two tables against the prune's record, which the caller proves with the chain.
func ReadPruneState(s sqldb.Session) (PruneState, error) {
	position, err := ReadPrunePosition(s)
	if err != nil {
		return PruneState{}, err
	}
	if position == (PrunePosition{}) {
		return PruneState{}, nil
	}
	p := PruneState{Record: position.Record, Start: position.Start}
	var body, kept []byte
	err = s.Row(`SELECT (SELECT body FROM audit WHERE seq = p.seq), kept FROM audit_prune p`, nil, &body, &kept)
	if err != nil {
		return p, err
	}
	entry, err := audit.Decode(body)
	if err != nil || entry.Prune == nil {
		return p, broken(p.Record, "should account for the pruned records, and was changed or removed")
	}
	p.Through, err = audit.ParseHead(entry.Prune.Through)
	switch {
	case err != nil || p.Through.Seq >= p.Record:
		return p, broken(p.Record, "does not say which records it pruned")
	case p.Start.Seq < 0 || p.Start.Seq > p.Through.Seq:
		return p, broken(p.Through.Seq+1, "was removed, and no prune accounts for it")
	case KeptSum(kept) != entry.Prune.Kept:
		return p, broken(p.Record, "does not match the list of kept records in audit_prune")
	}
	p.Kept = make([]KeptEntry, len(kept)/binary.Size(KeptEntry{}))
	_, err = binary.Decode(kept, binary.BigEndian, p.Kept)
	return p, err
}
