package main

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/internal/push/signing"
)

// goTool runs the go command under the user's own env, which names their module proxy.
func goTool(dir string, args ...string) []byte {
	cmd := exec.Command("go", args...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	cmd.Stderr = os.Stderr
	return must(cmd.Output())
}

// addFiles adds the regular files under a directory that keep says to, up to so many bytes.
func (i *importer) addFiles(root, prefix string, maxBytes int, keep func(path string) bool, suffix string) {
	check(filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if !entry.Type().IsRegular() || maxBytes <= 0 || !keep(path) {
			return nil
		}
		content := append(must(os.ReadFile(path)), suffix...)
		maxBytes -= len(content)
		i.file(prefix+must(filepath.Rel(root, path)), content)
		return nil
	}))
}

func isSource(path string) bool {
	return strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") && !strings.Contains(path, "testdata")
}

// scanning times pushes of real source, Go's own, since a scanner's speed depends on the words that it meets.
func scanning(o options) {
	source := filepath.Join(strings.TrimSpace(string(goTool("", "env", "GOROOT"))), "src")
	repo := must(os.MkdirTemp(o.dir, "source-"))
	git(repo, nil, "init", "-q", "--bare", "-b", "main")
	var stream importer
	stream.commit("refs/heads/main", raj, raj, 0)
	stream.addFiles(filepath.Join(source, "net"), "net/", 10e6, isSource, "")
	stream.addFiles(filepath.Join(source, "crypto"), "crypto/", 10e6, isSource, "")
	stream.run(repo)

	r := newRig(o, false, everyCheck)
	defer r.close()
	r.add(repoName, repo)
	editors := r.editors()
	editors = []*editor{editors[0], editors[2]}
	heading("Push, with scanning on", "Direct", "Door", "The same in CPU time", "The scan's own time")
	compare := func(work string, rounds int, prepare func(*editor)) {
		cpu := make([][]time.Duration, len(editors))
		var scans []time.Duration
		wall := interleave(rounds, len(editors), func(side int) time.Duration {
			prepare(editors[side])
			time.Sleep(pause)
			scannedBefore := r.metric("gitdoor_scan_seconds_sum")
			before := cpuSoFar()
			took := timed(editors[side].push)
			time.Sleep(pause) // for the pack to move into the mirror
			cpu[side] = append(cpu[side], cpuSoFar()-before)
			if side == 1 {
				scans = append(scans, time.Duration((r.metric("gitdoor_scan_seconds_sum")-scannedBefore)*1e9))
			}
			return took
		})
		row(work, ms(wall[0]), ratio(wall[1], wall[0]), ratio(median(cpu[1][1:]), median(cpu[0][1:])), ms(median(scans[1:])))
	}
	compare("1 commit", o.rounds, func(e *editor) { e.commit(1, e.lease.Author, nil) })
	compare("300 commits that edit real files", o.fewRounds(), func(e *editor) { e.commit(300, e.lease.Author, nil) })
	if _, err := exec.LookPath("gitleaks"); err == nil {
		var cpu time.Duration
		took := repeat(min(3, o.fewRounds()), func() time.Duration {
			return timed(func() {
				_, cpu = command(editors[1].dir, nil, nil, "gitleaks", "git", "--exit-code=0", "--log-opts=-300 HEAD")
			})
		})
		row("`gitleaks git` on those 300 commits", "", "", ms(cpu), ms(took))
	}
	compare("10 MB of new source", min(5, o.fewRounds()), func(e *editor) {
		// Each round replaces the branch, so that git has no earlier copy to send deltas against.
		e.git("update-ref", "HEAD", "origin/main")
		e.git("push", "-q", "--force", "origin", string(e.branch))
		e.made++
		var stream importer
		stream.commit(e.branch.Ref(), e.lease.Author, e.lease.Committer, e.made)
		fmt.Fprintf(&stream, "from %s^0\n", e.branch.Ref())
		stream.addFiles(filepath.Join(source, "cmd"), "cmd/", 10e6, isSource, fmt.Sprintf("// %s %d\n", e.branch, e.made))
		// git leaves a new commit's files loose, and compresses them again as it pushes.
		command(e.dir, nil, &stream, "git", "-c", "fastimport.unpackLimit=100000", "fast-import", "--quiet", "--force")
	})
	compare("A 100 MB binary", min(3, o.fewRounds()), func(e *editor) {
		e.git("config", "core.bigFileThreshold", "50m")
		e.commit(1, e.lease.Author, noise(bigFile))
	})
}

func signingCost(o options) {
	keyFile := filepath.Join(o.dir, "agent.key")
	must(signing.WriteNewKey(keyFile))
	r := newRig(o, false, fmt.Sprintf("signing: {login: raj, key_file: %q}", keyFile))
	defer r.close()
	r.add(repoName, generate(o.dir, shape{files: 100, commits: 1}))
	tool := r.buildTool()
	e := r.door(repoName).checkOut()
	command(e.dir, e.env, nil, tool, "setup")
	cpu := make([][]time.Duration, 2)
	wall := interleave(o.rounds, 2, func(side int) time.Duration {
		flag := []string{"--no-gpg-sign", "--gpg-sign"}[side]
		before := cpuSoFar()
		took := timed(func() { e.git("commit", "-q", "--allow-empty", "-m", "Work", flag) })
		cpu[side] = append(cpu[side], cpuSoFar()-before)
		return took
	})
	e.git("verify-commit", e.git("log", "-1", "--format=%H", "--skip", fmt.Sprint(o.rounds%2)))
	heading("In the sandbox", "Unsigned", "Signing adds", "In CPU time, with the door's")
	row("`git commit`", ms(wall[0]), ms(wall[1]-wall[0]), ms(median(cpu[1])-median(cpu[0])))
}
