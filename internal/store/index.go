package store

import (
	"crypto/sha256"
	"encoding/hex"
	"math/bits"
	"slices"
	"strconv"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// The audit index has a bitmap for each term, with a bit for each entry of the
// chain. A row of audit_index holds one 64-bit word of one bitmap:
//
//	part = seq / partSize    word = seq % partSize / wordSize    bit = seq % wordSize
//
// A search intersects bitmaps, so it reads at most one row for each 64 entries,
// even if its filters are common and never match together. A table of (term, seq)
// is too slow for that; docs/performance.md has the figures. The part comes first
// in the key, so that an append writes only to the newest part's pages, and so
// that a search or Verify holds only one part in memory.
const (
	wordSize  = 64
	partWords = 256
	partSize  = wordSize * partWords
)

// bitmap has a bit for each entry of one part.
type bitmap [partWords]uint64

func (b *bitmap) has(seq api.Seq) bool {
	return b[seq%partSize/wordSize]&(1<<(seq%wordSize)) != 0
}

func (b *bitmap) intersect(other *bitmap) {
	for i := range b {
		b[i] &= other[i]
	}
}

// seqs returns the entries whose bits are set, oldest first.
func (b *bitmap) seqs(part api.Seq) []api.Seq {
	var seqs []api.Seq
	for word, set := range b {
		for ; set != 0; set &= set - 1 { // Each round clears the lowest bit.
			seqs = append(seqs, part*partSize+api.Seq(word*wordSize+bits.TrailingZeros64(set)))
		}
	}
	return seqs
}

// term is something that a filter can ask for: a tag byte, then a commit's id or
// the hash of a text. Hashing gives texts of any length and content one size.
type term string

func textTerm(tag, text string) term {
	sum := sha256.Sum256([]byte(validText(text)))
	return term(tag + string(sum[:16]))
}

func commitTerm(id oid.ID) term               { return term("c" + string(id[:])) }
func emailTerm(email string) term             { return textTerm("e", lower(email)) }
func repoIDTerm(id policy.RepoID) term        { return textTerm("i", strconv.FormatInt(int64(id), 10)) }
func kindTerm(kind api.Kind) term             { return textTerm("k", string(kind)) }
func repoNameTerm(name policy.RepoName) term  { return textTerm("n", lower(name)) }
func requesterTerm(who policy.Principal) term { return textTerm("p", string(who)) }
func runTerm(run api.RunID) term              { return textTerm("r", string(run)) }
func verdictTerm(verdict policy.Verdict) term { return textTerm("v", string(verdict)) }

// termsOf returns the terms that find a record, in order and once each. They are
// part of the stored format: changing them takes a migration.
func termsOf(r *api.Record) []term {
	terms := []term{kindTerm(r.Kind)}
	if r.Run != "" {
		terms = append(terms, runTerm(r.Run))
	}
	if r.Requester != "" {
		terms = append(terms, requesterTerm(r.Requester))
	}
	if r.Verdict != "" {
		terms = append(terms, verdictTerm(r.Verdict))
	}
	if r.RepoID != 0 {
		terms = append(terms, repoIDTerm(r.RepoID))
	} else if r.Repo != "" {
		terms = append(terms, repoNameTerm(r.Repo))
	}
	commits := slices.Clone(r.Commits)
	for _, f := range r.Findings {
		terms = append(terms, emailTerm(f.Email))
		commits = append(commits, f.Commit)
	}
	for _, u := range r.Refs {
		commits = append(commits, u.New)
	}
	for _, c := range r.Carried {
		commits = append(commits, c.Commit, c.Original)
	}
	for _, m := range r.Rewritten {
		commits = append(commits, m.Old, m.New)
	}
	for _, id := range commits {
		if !id.IsZero() {
			terms = append(terms, commitTerm(id))
		}
	}
	slices.Sort(terms)
	return slices.Compact(terms)
}

// hasRepoNameAndID reports whether a record belongs in audit_repos, which maps each
// name to its ids so that a filter also finds the records from before a rename.
func hasRepoNameAndID(r *api.Record) bool { return r.Repo != "" && r.RepoID != 0 }

func (tx *Tx) index(r *api.Record) error {
	var terms []string
	for _, t := range termsOf(r) {
		terms = append(terms, hex.EncodeToString([]byte(t)))
	}
	// SQLite needs a WHERE here, or it reads ON CONFLICT as part of a join.
	err := tx.exec(`INSERT INTO audit_index
		SELECT $1, `+tx.dialect.unhexValue+`, $2, $3 FROM `+tx.dialect.jsonEach+`($4) WHERE true
		ON CONFLICT (part, term, word) DO UPDATE SET bits = audit_index.bits | excluded.bits`,
		r.Seq/partSize, r.Seq%partSize/wordSize, int64(1)<<(r.Seq%wordSize), jsonOf(terms))
	if err != nil || !hasRepoNameAndID(r) {
		return err
	}
	return tx.exec(`INSERT INTO audit_repos VALUES ($1, $2) ON CONFLICT DO NOTHING`,
		[]byte(repoNameTerm(r.Repo)), r.RepoID)
}

// termRange is the terms from first to last, both included.
type termRange struct{ first, last term }

func exactly(t term) termRange { return termRange{t, t} }

// inPart reports whether a row's word is valid. Searches and Verify both ignore
// any other row, which only someone who edits the database could have added.
func inPart(word int64) bool { return 0 <= word && word < partWords }

// readBitmap returns the entries of a part that have a term in any of the ranges.
func (s session) readBitmap(part api.Seq, ranges []termRange) (*bitmap, error) {
	var found bitmap
	var word, set int64
	for _, terms := range ranges {
		err := s.each(`SELECT word, bits FROM audit_index WHERE part = $1 AND term BETWEEN $2 AND $3`,
			[]any{part, []byte(terms.first), []byte(terms.last)}, []any{&word, &set},
			func() error {
				if inPart(word) {
					found[word] |= uint64(set)
				}
				return nil
			})
		if err != nil {
			return nil, err
		}
	}
	return &found, nil
}
