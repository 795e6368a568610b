package search

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// The audit index has a bitmap for each term, with a bit for each entry of the
// chain. A row of audit_index holds one 64-bit word of one bitmap:
//
//	part = seq / PartSize    word = seq % PartSize / wordSize    bit = seq % wordSize
//
// A search intersects bitmaps, so it reads at most one row for each 64 entries,
// even if its filters are common and never match together. A table of (term, seq)
// is too slow for that; docs/performance.md has the figures. The part comes first
// in the key, so that an append writes only to the newest part's pages, and so
// that Verify holds only one part in memory.
const (
	wordSize  = 64
	partWords = 256
	PartSize  = wordSize * partWords
)

func bitOf(seq api.Seq) uint64 { return 1 << (seq % wordSize) }

// term is something that a filter can ask for: a tag byte, then a commit's id or
// the hash of a text. Hashing gives texts of any length and content one size.
type term string

// noTerm stands for a field that is empty.
const noTerm term = ""

func textTerm(tag, text string) term {
	if text == "" {
		return noTerm
	}
	sum := sha256.Sum256([]byte(sqldb.ValidText(text)))
	return term(tag + string(sum[:16]))
}

// recordTerm is on every record. It tells records from the entries that hold outcomes.
const recordTerm term = "a"

func branchTerm(branch policy.Branch) term    { return textTerm("b", string(branch)) }
func codeTerm(code policy.Code) term          { return textTerm("d", string(code)) }
func personTerm(who policy.Principal) term    { return textTerm("s", sqldb.Lower(who)) }
func commitTerm(id oid.ID) term               { return term("c" + string(id[:])) }
func emailTerm(email string) term             { return textTerm("e", sqldb.Lower(email)) }
func repoIDTerm(id policy.RepoID) term        { return textTerm("i", strconv.FormatInt(int64(id), 10)) }
func kindTerm(kind api.Kind) term             { return textTerm("k", string(kind)) }
func repoNameTerm(name policy.RepoName) term  { return textTerm("n", sqldb.Lower(name)) }
func requesterTerm(who policy.Principal) term { return textTerm("p", string(who)) }
func keyTerm(key api.KeyName) term            { return textTerm("K", sqldb.Lower(key)) }
func requestTerm(id api.RequestID) term       { return textTerm("Q", string(id)) }
func runTerm(run api.RunID) term              { return textTerm("r", string(run)) }
func verdictTerm(verdict policy.Verdict) term { return textTerm("v", string(verdict)) }

// subjectTerm takes a freeze's id, or only "owner/name/pull/N" from the end of a pull request's address.
func subjectTerm(name string) term {
	segments := strings.Split(sqldb.Lower(name), "/")
	return textTerm("u", strings.Join(segments[max(0, len(segments)-4):], "/"))
}

// termsOf returns the terms that find a record, in order and once each. They are
// part of the stored format: changing them takes a migration.
func termsOf(r *api.Record) []term {
	terms := []term{
		recordTerm, kindTerm(r.Kind), verdictTerm(r.Verdict), keyTerm(r.Key), requestTerm(r.RequestID), runTerm(r.Run),
		requesterTerm(r.Requester), personTerm(r.Requester), personTerm(r.Sender), branchTerm(r.Branch),
		subjectTerm(r.PullRequest),
		keyTerm(api.KeyName(r.Subject)), // a search for a key takes its holder too
	}
	for _, steerer := range r.Steerers {
		terms = append(terms, personTerm(steerer.Principal))
	}
	for _, update := range r.Refs {
		if name, isBranch := strings.CutPrefix(string(update.Ref), "refs/heads/"); isBranch {
			terms = append(terms, branchTerm(policy.Branch(name)))
		}
	}
	if r.Freeze != nil && r.Action == "frozen" {
		terms = append(terms, subjectTerm(string(r.Freeze.ID)))
	}
	if r.RepoID != 0 {
		terms = append(terms, repoIDTerm(r.RepoID))
	} else {
		terms = append(terms, repoNameTerm(r.Repo))
	}
	for _, f := range r.Findings {
		terms = append(terms, emailTerm(f.Email))
	}
	terms = append(terms, lists.Map(codesOf(r), codeTerm)...)
	terms = append(terms, lists.Map(CommitsOf(r), commitTerm)...)
	slices.Sort(terms)
	return slices.DeleteFunc(slices.Compact(terms), func(t term) bool { return t == noTerm })
}

// codesOf returns a record's own code, and that of each thing that it holds. A push is refused for one reason only.
func codesOf(r *api.Record) []policy.Code {
	codes := []policy.Code{r.Code}
	if r.Content.HasSecrets() {
		codes = append(codes, policy.SecretFound)
	}
	if len(r.Content.Protected) > 0 {
		codes = append(codes, policy.ProtectedPath)
	}
	if quota.MayBeCut(r) {
		codes = append(codes, quota.CutCode)
	}
	for _, f := range r.Findings {
		codes = lists.AppendNew(codes, f.Field.Code())
	}
	return codes
}

// CommitsOf returns the commits by which a record is found. Some may be there twice.
func CommitsOf(r *api.Record) []oid.ID {
	commits := slices.Clone(r.Commits)
	for _, f := range r.Findings {
		commits = append(commits, f.Commit)
	}
	for _, u := range r.Refs {
		commits = append(commits, u.New)
	}
	for _, c := range r.Carried {
		commits = append(commits, c.Commit, c.Original)
	}
	for _, secret := range r.Content.Secrets {
		commits = append(commits, secret.Commit)
	}
	for _, change := range r.Content.Protected {
		commits = append(commits, change.Commit)
	}
	for _, m := range r.Rewritten {
		commits = append(commits, m.Old, m.New)
	}
	return slices.DeleteFunc(commits, oid.ID.IsZero)
}

// RepoKey is a row of audit_repos, which maps each name to its ids so that a filter
// also finds the records from before a rename.
type RepoKey struct {
	Term term
	ID   policy.RepoID
}

// RepoKeyOf returns the row that a record needs, if it has both a name and an id.
func RepoKeyOf(r *api.Record) (key RepoKey, isNamed bool) {
	return RepoKey{repoNameTerm(r.Repo), r.RepoID}, r.Repo != "" && r.RepoID != 0
}

// Index takes records in the order of their numbers.
func Index(db sqldb.Session, records ...*api.Record) error {
	words := map[term]uint64{}
	var lastRepo RepoKey
	for i, r := range records {
		for _, t := range termsOf(r) {
			words[t] |= bitOf(r.Seq)
		}
		endsWord := i+1 == len(records) || records[i+1].Seq/wordSize != r.Seq/wordSize
		if endsWord {
			if err := setBits(db, r.Seq, words); err != nil {
				return err
			}
			clear(words)
		}
		repo, isNamed := RepoKeyOf(r)
		if !isNamed || repo == lastRepo {
			continue
		}
		lastRepo = repo
		err := db.Exec(`INSERT INTO audit_repos VALUES ($1, $2) ON CONFLICT DO NOTHING`, []byte(repo.Term), repo.ID)
		if err != nil {
			return err
		}
	}
	return nil
}

// setBits sets bits in each term's word, the one that holds seq.
func setBits(db sqldb.Session, seq api.Seq, words map[term]uint64) error {
	// Each row travels as one text: 20 characters for its bits, and then its term in hex.
	rows := make([]string, 0, len(words))
	for _, t := range slices.Sorted(maps.Keys(words)) {
		rows = append(rows, fmt.Sprintf("%020d%x", int64(words[t]), string(t)))
	}
	// SQLite needs a WHERE here, or it reads ON CONFLICT as part of a join.
	return db.Exec(`INSERT INTO audit_index SELECT $1, `+db.Dialect.UnhexValue+`, $2, CAST(digits AS BIGINT)
		FROM (SELECT substr(value, 1, 20) AS digits, substr(value, 21) AS value
			FROM `+db.Dialect.JSONEach+`($3)) AS added
		WHERE true ON CONFLICT (part, term, word) DO UPDATE SET bits = audit_index.bits | excluded.bits`,
		seq/PartSize, seq%PartSize/wordSize, sqldb.JSONOf(rows))
}

// inPart reports whether a row's word is valid. Searches and Verify both ignore
// any other row, which only someone who edits the database could have added.
func inPart(word int64) bool { return 0 <= word && word < partWords }
