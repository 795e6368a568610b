package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// conflictingRebase is a colleague's commits, each of which edits one line of one of some files of 500 lines.
// The base then edits the same line as every tenth of them, and another line of each file.
type conflictingRebase struct{ commits, files int }

func (c conflictingRebase) path(n int) string {
	return fmt.Sprintf("pkg%d/file%d.go", n%c.files%10, n%c.files)
}

// content returns the file of commit n, with her edits up to that one, and with the base's or without.
func (c conflictingRebase) content(n, upTo int, withBase bool) []byte {
	lines := make([]string, 500)
	for i := range lines {
		lines[i] = fmt.Sprintf("\tvalue%d := compute(%d, %d)", i, n%c.files, i)
	}
	for edit := n % c.files; edit < c.commits; edit += c.files {
		at := 10 + edit/c.files*20
		if edit <= upTo {
			lines[at] += " // hers"
		}
		if withBase && edit%10 == 0 {
			lines[at] += " // the base's"
		}
	}
	if withBase {
		lines[490] += " // the base's"
	}
	return []byte(strings.Join(lines, "\n") + "\n")
}

func (c conflictingRebase) writeBase(stream *importer, ref, parent string, withEdits bool) {
	fmt.Fprintf(stream, "commit %s\ncommitter Pat <pat@example.com> 1700000000 +0000\ndata 5\nBase\n", ref)
	if parent != "" {
		fmt.Fprintf(stream, "from %s\n", parent)
	}
	for n := range c.files {
		stream.file(c.path(n), c.content(n, -1, withEdits))
	}
}

func (c conflictingRebase) writeHers(stream *importer, ref, parent string, committer policy.Pair, withBase bool) {
	for n := range c.commits {
		message := fmt.Sprintf("Change %d\n", n)
		fmt.Fprintf(stream, "commit %s\nauthor Maya <maya@example.com> %d +0000\n", ref, 1700000000+n)
		fmt.Fprintf(stream, "committer %s 1800000000 +0000\ndata %d\n%s", committer, len(message), message)
		if n == 0 {
			fmt.Fprintf(stream, "from %s\n", parent)
		}
		stream.file(c.path(n), c.content(n, n, withBase))
	}
}

func (r *rig) rebaseWithConflicts(o options) {
	c := conflictingRebase{commits: 300, files: 60}
	var cpus []time.Duration
	for range o.fewRounds() {
		dir := must(os.MkdirTemp(o.dir, "rebase-"))
		git(dir, nil, "init", "-q", "--bare", "-b", "main")
		var stream importer
		c.writeBase(&stream, "refs/heads/release", "", false)
		c.writeHers(&stream, "refs/heads/main", "refs/heads/release", policy.Pair{Name: "Maya", Email: "maya@example.com"}, false)
		c.writeBase(&stream, "refs/heads/release", "", true)
		stream.run(dir)
		r.sides++
		repo := policy.RepoName(fmt.Sprint("acme/rebase", r.sides))
		r.add(repo, dir)
		lease := r.runOnRelease(repo, "copied/main")

		var copies importer
		c.writeHers(&copies, "refs/copies", "refs/heads/release^0", lease.Committer, true)
		copies.run(dir)
		pack, _ := command(dir, nil, strings.NewReader("refs/copies\n^release\n^main\n"),
			"git", "pack-objects", "-q", "--revs", "--thin", "--stdout")
		_, cpu := r.pushPack(lease, must(oid.Parse(git(dir, nil, "rev-parse", "refs/copies"))), pack)
		cpus = append(cpus, cpu)
	}
	heading("A rebase's push", "CPU time")
	row("300 of a colleague's commits, 30 with a conflict", ms(median(cpus)))
}
