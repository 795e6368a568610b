package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"

	"github.com/gitdoor/gitdoor/policy"
)

type shape struct {
	files, commits, refs int
	moreEdits            int // files that a commit edits beyond its one
}

// text returns lines that compress about as source code does.
func text(random *rand.Rand, lines int) []byte {
	words := strings.Fields("if err != nil return func for range := ctx context value len append string int error struct { } ( ) the a of")
	var out []byte
	for range lines {
		for range 2 + random.IntN(6) {
			out = append(append(out, words[random.IntN(len(words))]...), ' ')
		}
		out = fmt.Appendf(out, "name%x\n", random.IntN(1<<14))
	}
	return out
}

// importer writes a stream for git fast-import.
type importer struct{ bytes.Buffer }

func (i *importer) commit(ref policy.Ref, author, committer policy.Pair, n int) {
	message := fmt.Sprintf("Change %d\n", n)
	fmt.Fprintf(i, "commit %s\nmark :%d\nauthor %s %d +0000\ncommitter %s %[4]d +0000\ndata %[6]d\n%[7]s", ref, n+1, author, 1700000000+n, committer, len(message), message)
}

func (i *importer) file(path string, content []byte) {
	fmt.Fprintf(i, "M 100644 inline %s\ndata %d\n%s\n", path, len(content), content)
}

func (i *importer) run(dir string) { command(dir, nil, i, "git", "fast-import", "--quiet", "--force") }

// generate makes a packed, bare repository in which each commit after the first edits a file, or a few.
func generate(parent string, s shape) string {
	dir := must(os.MkdirTemp(parent, "generated-"))
	git(dir, nil, "init", "-q", "--bare", "-b", "main")
	random, maya := rand.New(rand.NewPCG(1, uint64(s.commits))), policy.Pair{Name: "Maya", Email: "maya@example.com"}
	path := func(n int) string { return fmt.Sprintf("part%d/package%d/file%d.go", n%16, n%256, n) }
	files := make([][]byte, s.files)
	var stream importer
	stream.commit("refs/heads/main", maya, maya, 0)
	for n := range files {
		files[n] = text(random, 20+random.IntN(400))
		stream.file(path(n), files[n])
	}
	for n := 1; n < s.commits; n++ {
		stream.commit("refs/heads/main", maya, maya, n)
		for range 1 + s.moreEdits {
			edited := random.IntN(s.files)
			files[edited] = append(files[edited], text(random, 1)...)
			stream.file(path(edited), files[edited])
		}
	}
	for n := range s.refs {
		fmt.Fprintf(&stream, "reset refs/heads/topic/%d\nfrom :%d\n", n, 1+random.IntN(s.commits))
	}
	stream.run(dir)
	git(dir, nil, "repack", "-adfq")
	return dir
}

// editor adds commits to one branch of a checkout, each of which edits files that are there.
// All editors pick the same files, so that they do equal work, and write other words, so that
// upstream holds none of one's objects from another.
type editor struct {
	*side
	picks *rand.Rand
	words *rand.Rand
	files map[string][]byte
	paths []string
	made  int
}

func newEditor(s *side) *editor {
	e := &editor{side: s, picks: rand.New(rand.NewPCG(2, 0)), words: rand.New(rand.NewPCG(3, rand.Uint64())), files: map[string][]byte{}}
	all := strings.Split(git(s.dir, nil, "ls-tree", "-r", "--format=%(objectmode) %(path)", "HEAD"), "\n")
	for range 60 {
		if path, ok := strings.CutPrefix(all[e.picks.IntN(len(all))], "100644 "); ok && !strings.HasPrefix(path, `"`) && !strings.HasPrefix(path, ".github/") {
			e.paths = append(e.paths, path)
			e.files[path], _ = command(s.dir, nil, nil, "git", "cat-file", "blob", "HEAD:"+path)
		}
	}
	return e
}

// commit adds commits by this author, each with two edits, or else with the given file.
func (e *editor) commit(count int, author policy.Pair, big []byte) {
	var stream importer
	for n := range count {
		e.made++
		if stream.commit(e.branch.Ref(), author, e.lease.Committer, e.made); n == 0 {
			fmt.Fprintf(&stream, "from %s^0\n", e.branch.Ref())
		}
		for i := 0; i < 2 && big == nil; i++ {
			path := e.paths[e.picks.IntN(len(e.paths))]
			e.files[path] = append(e.files[path], text(e.words, 3)...)
			stream.file(path, e.files[path])
		}
		if big != nil {
			stream.file("big.bin", big)
		}
	}
	stream.run(e.dir)
}

func noise(size int) []byte {
	var seed [32]byte
	for i := range seed {
		seed[i] = byte(rand.Uint32())
	}
	data := make([]byte, size)
	must(rand.NewChaCha8(seed).Read(data))
	return data
}
