package store

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// The audit index is a bitmap for each term, with a bit for each entry, so that
// any mix of filters costs at most a row per 64 entries, however badly they
// overlap. It is cut into parts along the chain: an append touches only the
// newest part's pages, and a search or a check holds one part in memory.
const (
	wordSize  = 64
	partWords = 256
	partSize  = wordSize * partWords
)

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
		terms, commits = append(terms, emailTerm(f.Email)), append(commits, f.Commit)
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

// namesRepo reports whether a record tells which repository a name stood for.
func namesRepo(r *api.Record) bool { return r.Repo != "" && r.RepoID != 0 }

func (tx *Tx) index(r *api.Record) error {
	var terms []string
	for _, t := range termsOf(r) {
		terms = append(terms, hex.EncodeToString([]byte(t)))
	}
	err := tx.exec(`INSERT INTO audit_index SELECT $1, unhex(value), $2, $3 FROM json_each($4) WHERE true
		ON CONFLICT (part, term, word) DO UPDATE SET bits = audit_index.bits | excluded.bits`,
		r.Seq/partSize, r.Seq%partSize/wordSize, int64(1)<<(r.Seq%wordSize), jsonOf(terms))
	if err != nil || !namesRepo(r) {
		return err
	}
	return tx.exec(`INSERT INTO audit_repos VALUES ($1, $2) ON CONFLICT DO NOTHING`, []byte(repoNameTerm(r.Repo)), r.RepoID)
}

// span is the terms from first to last.
type span struct{ first, last term }

func only(t term) span { return span{t, t} }

// eachWord visits the rows of one part of the index whose terms are in the span.
// It scans each row's term into found, unless that is nil: a search needs none.
func (s session) eachWord(part api.Seq, terms span, found *[]byte, visit func(word int, bits uint64)) error {
	var word, bits int64
	columns, dest := "word, bits", []any{&word, &bits}
	if found != nil {
		columns, dest = columns+", term", append(dest, found)
	}
	return s.each(`SELECT `+columns+` FROM audit_index WHERE part = $1 AND term BETWEEN $2 AND $3`,
		[]any{part, []byte(terms.first), []byte(terms.last)}, dest,
		func() error {
			if 0 <= word && word < partWords {
				visit(int(word), uint64(bits))
			}
			return nil
		})
}
