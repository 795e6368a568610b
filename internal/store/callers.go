package store

import (
	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
)

func keyTerm(key api.KeyName) term      { return textTerm("K", lower(key)) }
func requestTerm(id api.RequestID) term { return textTerm("Q", string(id)) }

// callerTerms returns the terms that find a record by who asked for it.
func callerTerms(key api.KeyName, request api.RequestID) []term {
	var terms []term
	if request != "" {
		terms = append(terms, requestTerm(request))
	}
	if key != "" {
		terms = append(terms, keyTerm(key))
	}
	return terms
}

// indexKeys is the step to format 3 that lets the earlier records be found by their API key.
func indexKeys(db session) error {
	const selectBodies = `SELECT body FROM audit WHERE seq >= $1 AND seq < $2 AND body LIKE '%"key":%'`
	head, err := db.readHead()
	if err != nil {
		return err
	}
	for start := api.Seq(0); start <= head.Seq; start += wordSize {
		bodies, err := list(db, plainColumn[[]byte], selectBodies, start, start+wordSize)
		if err != nil {
			return err
		}
		words := map[term]uint64{}
		for _, body := range bodies {
			entry, err := audit.Decode(body)
			if err != nil {
				continue // A damaged record must not keep the door shut, and Verify names it.
			}
			if entry.Key != "" {
				words[keyTerm(entry.Key)] |= bitOf(entry.Seq)
			}
		}
		if len(words) == 0 {
			continue
		}
		query, args := db.dialect.addToIndex(start, words)
		if _, err := db.execCount(query, args...); err != nil {
			return err
		}
	}
	return nil
}
