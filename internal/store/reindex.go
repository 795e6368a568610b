package store

import (
	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
)

// rebuildIndex is the migration step that fills audit_index and audit_identities anew from the chain.
func rebuildIndex(db session) error {
	for _, table := range []string{"audit_index", "audit_identities"} {
		if _, err := db.execCount(`DELETE FROM ` + table); err != nil {
			return err
		}
	}
	w, err := db.window(api.AuditFilter{})
	if err != nil {
		return err
	}
	for start := w.first / wordSize * wordSize; start <= w.last; start += wordSize {
		if err := db.reindexWord(start); err != nil {
			return err
		}
	}
	return nil
}

// reindexWord indexes the entries that share a word with the one at start.
func (s session) reindexWord(start api.Seq) error {
	bodies, err := list(s, plainColumn[[]byte],
		`SELECT body FROM audit WHERE seq >= $1 AND seq < $2 AND settles IS NULL ORDER BY seq`, start, start+wordSize)
	if err != nil {
		return err
	}
	words := map[term]uint64{}
	for _, body := range bodies {
		entry, err := audit.Decode(body)
		if err != nil {
			continue // A damaged record must not keep the door shut, and Verify names it.
		}
		for _, t := range termsOf(&entry.Record) {
			words[t] |= bitOf(entry.Seq)
		}
		if entry.Kind != api.KindPush {
			continue
		}
		for pair, commits := range identitiesOf(&entry.Record) {
			if _, err := s.execCount(countIdentity, sightingOf(&entry.Record, pair, commits)...); err != nil {
				return err
			}
		}
	}
	query, args := s.dialect.addToIndex(start, words)
	_, err = s.execCount(query, args...)
	return err
}
