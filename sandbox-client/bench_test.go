package sandboxclient_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/test/doortest"
)

// grow adds commits to the checkout's branch, each changing one file.
func grow(c *doortest.Checkout, n int, author, committer string) {
	var stream strings.Builder
	ref, from := c.Git("symbolic-ref", "HEAD"), "from "+c.Head()+"\n"
	for i := range n {
		fmt.Fprintf(&stream, "commit %s\nauthor %s %[3]d +0000\ncommitter %[4]s %[3]d +0000\ndata <<.\nChange %[3]d\n.\n%[5]sM 644 inline f%[6]d\ndata <<.\n%[2]s %[3]d\n.\n",
			ref, author, time.Now().Unix()-int64(n-i), committer, from, i%16)
		from = ""
	}
	c.Input(stream.String()).Git("fast-import", "--quiet")
	c.Git("reset", "-q", "--hard")
}

// BenchmarkCommands times each command beside the git command that it stands next to, in turns.
func BenchmarkCommands(b *testing.B) {
	for _, size := range []struct{ history, foreign int }{{1, 1}, {100_000, 1}, {100_000, 300}} {
		b.Run(fmt.Sprintf("history=%d/foreign=%d", size.history, size.foreign), func(b *testing.B) {
			w := doortest.New(b)
			grow(w.Maya, size.history, "Maya <maya@example.com>", "Maya <maya@example.com>")
			w.Maya.Git("push", "-q", "origin", "main")
			s := w.Sandbox("w")
			do(s, "setup")
			grow(s.Checkout, size.foreign, "Raj <raj@example.com>", s.Committer.String())
			tip, spent := s.Head(), map[string]time.Duration{}
			timed := func(name string, do func()) {
				start := time.Now()
				do()
				spent[name] += time.Since(start)
			}
			exits(1, s.Checkout, "check") // fills the mirror
			for b.Loop() {
				timed("refused-push", func() { _, _ = s.Try("push", "origin", "w") })
				timed("check", func() { exits(1, s.Checkout, "check") })
				timed("fix", func() { do(s, "fix") })
				s.Git("reset", "--soft", tip)
			}
			for name, total := range spent {
				b.ReportMetric(total.Seconds()*1000/float64(b.N), name+"-ms")
			}
		})
	}
}

// BenchmarkHook compares the CPU time of a commit with the hook and without, in turns.
// Before each, read-tree makes git look at every file again.
func BenchmarkHook(b *testing.B) {
	for _, files := range []int{1, 4000} {
		b.Run(fmt.Sprint("files=", files), func(b *testing.B) {
			w := doortest.New(b)
			for i := range files {
				w.Maya.Write(fmt.Sprintf("d%d/f%d", i%64, i), fmt.Sprintln("file", i))
			}
			w.Maya.Shell("git add . && git commit -qm Files && git push -q origin main")
			sides := map[string]*doortest.Sandbox{"plain": w.Sandbox("v"), "hooked": w.Sandbox("w")}
			do(sides["hooked"], "setup")
			spent := map[string]time.Duration{}
			for b.Loop() {
				for name, s := range sides {
					s.Git("read-tree", "HEAD")
					commit := s.Command("git", "commit", "-q", "--allow-empty", "-m", "Work")
					require.NoError(b, commit.Run())
					spent[name] += commit.ProcessState.UserTime() + commit.ProcessState.SystemTime()
				}
			}
			for name, total := range spent {
				b.ReportMetric(total.Seconds()*1000/float64(b.N), name+"-cpu-ms")
			}
			b.ReportMetric(spent["hooked"].Seconds()/spent["plain"].Seconds(), "ratio")
		})
	}
}
