package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/packfile"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// drafted is a generated commit, and what a rewrite must make of it.
type drafted struct {
	id      string
	parents []string
	tree    string
	author  string // with its date
	message string

	wantAuthor, wantMessage string
	foreign                 []policy.Field
}

// generator writes histories object by object, so that it can spell what git would not.
type generator struct {
	*rand.Rand
	objects []packfile.Entry
	commits map[string]*drafted
}

func pick[T any](g *generator, from ...T) T { return from[g.IntN(len(from))] }

func (g *generator) object(kind plumbing.ObjectType, content string) oid.ID {
	g.objects = append(g.objects, packfile.Entry{Type: kind, Content: []byte(content)})
	return oid.Sum(kind, []byte(content))
}

// date is anywhere in the century after the run began, whatever the commit's place in the history.
func (g *generator) date() string {
	return fmt.Sprintf("%d %s", time.Now().Unix()+g.Int64N(3e9), pick(g, "+0000", "-0000", "+0530", "-0030", "+1400"))
}

func (g *generator) commit(d *drafted, committer, headers string) string {
	blob := g.object(plumbing.BlobObject, fmt.Sprintln(g.Uint64()))
	d.tree = g.object(plumbing.TreeObject, "100644 file\x00"+string(blob[:])).String()
	raw := "tree " + d.tree + "\n"
	for _, parent := range d.parents {
		raw += "parent " + parent + "\n"
	}
	d.id = g.object(plumbing.CommitObject, fmt.Sprintf("%sauthor %s\ncommitter %s %s\n%s\n%s", raw, d.author, committer, g.date(), headers, d.message)).String()
	g.commits[d.id] = d
	return d.id
}

// byMaya returns a colleague's commit, which has a co-author of its own.
func (g *generator) byMaya(parents ...string) string {
	const maya = "Maya <maya@example.com>"
	return g.commit(&drafted{parents: parents, author: maya + " " + g.date(),
		message: fmt.Sprintf("Hers %d\n\nCo-authored-by: Pat <pat@example.com>\n", g.Uint32())}, maya, "")
}

// coAuthor returns a line in one of the spellings that some reader takes.
func (g *generator) coAuthor(pair string) string {
	name, address, _ := strings.Cut(pair, " <")
	return fmt.Sprintf(pick(g,
		"Co-authored-by: %s <%s\n", "co-authored-by:%s<%s\n", "CO-AUTHORED-BY \t:  %s   <%s \r\n",
		"    Co-Authored-By: %s <%s\n", "Co-authored-by: %s\n\t<%s\n", "Co-authored-by:\n %s\n <%s\n", "* Co-authored-by: %s <%s\n",
	), name, address)
}

// byRun returns a commit of the run, which carries original if that is not nil.
func (g *generator) byRun(run api.Run, original *drafted, parents ...string) string {
	strangers := []string{"Raj <raj@example.com>", "Ren\xe9 <rene@example.com>", run.Author.Name + " <raj@example.com>", "Raj <" + run.Author.Email + ">"}
	sometimes := func(field policy.Field, d *drafted, usual ...string) (pair string, foreign bool) {
		if g.IntN(5) > 0 {
			return pick(g, usual...), false
		}
		if !slices.Contains(d.foreign, field) {
			d.foreign = append(d.foreign, field)
		}
		return pick(g, strangers...), true
	}
	d, headers := &drafted{parents: parents}, ""
	if original != nil {
		d.author, d.wantAuthor, d.message = original.author, original.author, original.message
	} else {
		pair, foreign := sometimes(policy.Author, d, run.Author.String(), run.Committer.String())
		date := " " + g.date()
		if d.author, d.wantAuthor = pair+date, pair+date; foreign {
			d.wantAuthor = run.Author.String() + date
		}
		d.message = fmt.Sprintf("Work %d\n\nCaf\xe9, and prose about Co-authored-by: lines.  \n\n", g.Uint32())
		headers = pick(g, "", "encoding ISO-8859-1\n", "encoding windows-1252\nx-note kept\n too\n")
	}
	committer, _ := sometimes(policy.Committer, d, run.Committer.String())
	d.wantMessage = d.message
	for range g.IntN(4) {
		pair, foreign := sometimes(policy.Trailer, d, run.Author.String(), run.Committer.String())
		line := g.coAuthor(pair)
		if d.message += line; !foreign {
			d.wantMessage += line
		}
		if original == nil && g.IntN(3) == 0 {
			const between = "Reported-by: Raj <raj@example.com>\n\n"
			d.message, d.wantMessage = d.message+between, d.wantMessage+between
		}
	}
	return g.commit(d, committer, headers+pick(g, "", "", "gpgsig -----BEGIN PGP SIGNATURE-----\n \n c2ln\n -----END PGP SIGNATURE-----\n"))
}

// store puts the objects so far in a checkout.
func (g *generator) store(c *doortest.Checkout) {
	var pack strings.Builder
	require.NoError(c.T, packfile.Write(&pack, g.objects))
	c.Input(pack.String()).Git("index-pack", "--stdin")
}

// some returns up to most different commits of the pool; now and then none, for another root.
func (g *generator) some(pool []string, most int) []string {
	pool = slices.Clone(pool)
	g.Shuffle(len(pool), func(i, j int) { pool[i], pool[j] = pool[j], pool[i] })
	return pool[:min(len(pool), pick(g, 0, 1, 1, 1, 1, 2, 2, most))]
}

// heads returns the commits of the pool that no other of it has as a parent.
func (g *generator) heads(pool []string) []string {
	return slices.DeleteFunc(slices.Clone(pool), func(id string) bool {
		return slices.ContainsFunc(pool, func(child string) bool { return slices.Contains(g.commits[child].parents, id) })
	})
}
