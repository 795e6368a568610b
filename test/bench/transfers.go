package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const (
	repoName = "acme/api"
	// everyCheck adds the one check that is off by default.
	everyCheck = "policy: {protected_paths: [.github/workflows/, .github/actions/, CODEOWNERS]}"
	bigFile    = 100e6
	roundTrip  = 50 * time.Millisecond
	// pause lets what the last step left running end, so that the next is not charged for it.
	pause = 10 * time.Millisecond
)

func (r *rig) editors() (all []*editor) {
	for _, s := range r.three(repoName) {
		all = append(all, s.checkOut())
	}
	return all
}

func comparePushes(editors []*editor, work string, rounds, commits, fileSize int) {
	comparison(work, interleave(rounds, len(editors), func(side int) time.Duration {
		e := editors[side]
		var big []byte
		if fileSize > 0 {
			big = noise(fileSize)
		}
		e.commit(commits, e.lease.Author, big)
		time.Sleep(pause)
		return timed(e.push)
	}))
}

func pushes(o options) {
	r := newRig(o, false, everyCheck)
	defer r.close()
	r.add(repoName, o.repo)
	editors := r.editors()
	comparisonHeading()
	comparePushes(editors, "Push of 1 commit", o.rounds, 1, 0)
	comparePushes(editors, "Push of 10 commits", o.rounds, 10, 0)
	comparePushes(editors, "Push of 300 commits", o.fewRounds(), 300, 0)
	for _, e := range editors {
		e.git("config", "core.bigFileThreshold", "50m") // or git's search for deltas would drown all else
	}
	comparePushes(editors, "Push of a 100 MB file", min(5, o.fewRounds()), 1, bigFile)
}

func farAway(o options) {
	r := newRig(o, true, everyCheck)
	defer r.close()
	r.add(repoName, o.repo)
	editors := r.editors()
	r.GitHub.SetDelay(roundTrip)
	comparisonHeading()
	comparePushes(editors, "Push of 1 commit, 50 ms and TLS to upstream", o.fewRounds(), 1, 0)
	comparePushes(editors, "Push of 10 commits, the same", o.fewRounds(), 10, 0)
	wall, _ := compareClones(r, o.fewRounds(), "--depth=1")
	comparison("Depth-1 clone, the same", wall)

	took := repeat(o.fewRounds(), func() time.Duration { return timed(func() { r.door(repoName) }) })
	heading("Work", "Time", "Round trips")
	row("Creating a run, 50 ms to upstream", ms(took), fmt.Sprintf("%.1f", took.Seconds()/roundTrip.Seconds()))
}

// compareClones returns the time that each side takes, and the CPU time behind the client.
func compareClones(r *rig, rounds int, flags ...string) (wall, cpu []time.Duration) {
	sides := r.three(repoName)
	served := make([][]time.Duration, len(sides))
	wall = interleave(rounds, len(sides), func(side int) time.Duration {
		s := sides[side]
		check(os.RemoveAll(filepath.Join(s.dir, "clone")))
		time.Sleep(pause)
		var client time.Duration
		before := cpuSoFar()
		took := timed(func() {
			_, client = command(s.dir, s.env, nil, "git", append([]string{"clone", "-q", s.url, "clone"}, flags...)...)
		})
		served[side] = append(served[side], cpuSoFar()-before-client)
		return took
	})
	for _, samples := range served {
		cpu = append(cpu, median(samples[1:]))
	}
	return wall, cpu
}

func clones(o options) {
	r := newRig(o, false, "")
	defer r.close()
	r.add(repoName, o.repo)
	comparisonHeading()
	wall, cpu := compareClones(r, o.fewRounds(), "--depth=1")
	comparison(fmt.Sprintf("Depth-1 clone of %d files", 1+strings.Count(git(o.repo, nil, "ls-tree", "-r", "HEAD"), "\n")), wall)
	comparison("Its CPU time, less the client's", cpu)
	wall, _ = compareClones(r, o.fewRounds(), "--depth=1", "--no-checkout")
	comparison("Depth-1 clone, no checkout", wall)
	wall, _ = compareClones(r, o.fewRounds(), "--no-checkout")
	comparison("Full clone, no checkout", wall)

	editors := r.editors()
	comparison("Fetch with nothing new", interleave(o.rounds, len(editors), func(side int) time.Duration {
		return timed(func() { editors[side].git("fetch", "-q") })
	}))
	// The floor: what the client needs for the same pack when it comes from a file.
	s := r.door(repoName)
	s.git("clone", "-q", "--depth=1", s.url, ".")
	pack := must(filepath.Glob(filepath.Join(s.dir, ".git/objects/pack/*.pack")))[0]
	heading("Work", "Time")
	row("The client's own part of a depth-1 clone: index-pack and checkout", ms(repeat(o.fewRounds(), func() time.Duration {
		dir := must(os.MkdirTemp(s.dir, ""))
		defer os.RemoveAll(dir)
		file := must(os.Open(pack))
		defer file.Close()
		tip := s.git("rev-parse", "HEAD")
		return timed(func() {
			git(dir, nil, "init", "-q")
			command(dir, nil, file, "git", "index-pack", "--stdin")
			git(dir, nil, "read-tree", "-mu", tip)
		})
	})))
}

func lfsTransfers(o options) {
	if _, err := exec.LookPath("git-lfs"); err != nil {
		fmt.Println("\nLFS is left out: git-lfs is not installed.")
		return
	}
	r := newRig(o, false, "")
	defer r.close()
	r.add(repoName, o.repo)
	editors := r.editors()
	comparisonHeading()
	for _, load := range []struct {
		name        string
		files, size int
	}{{"200 LFS files of 10 kB", 200, 10e3}, {"a 100 MB LFS file", 1, bigFile}} {
		downloads := make([][]time.Duration, len(editors))
		comparison("Upload of "+load.name, interleave(o.fewRounds(), len(editors), func(side int) time.Duration {
			e := editors[side]
			e.git("lfs", "install", "--local", "--skip-repo")
			e.git("read-tree", "--empty")
			check(os.WriteFile(filepath.Join(e.dir, ".gitattributes"), []byte("*.bin filter=lfs -text\n"), 0o600))
			for n := range load.files {
				check(os.WriteFile(filepath.Join(e.dir, fmt.Sprint(n, ".bin")), noise(load.size), 0o600))
			}
			e.git("add", "*.bin")
			e.git("-c", "user.name=Ivy", "-c", "user.email=ivy@example.com", "commit", "-qm", "Add files")
			syscall.Sync() // or else whichever side comes next would wait for these files to reach the disk
			up := timed(func() { e.git("lfs", "push", "origin", string(e.branch)) })
			check(os.RemoveAll(filepath.Join(e.dir, ".git/lfs/objects")))
			downloads[side] = append(downloads[side], timed(func() { e.git("lfs", "fetch", "origin", string(e.branch)) }))
			e.git("update-ref", "HEAD", "HEAD^")
			for _, file := range must(filepath.Glob(filepath.Join(e.dir, "*.bin"))) {
				check(os.Remove(file))
			}
			return up
		}))
		comparison("Download of the same", []time.Duration{median(downloads[0][1:]), median(downloads[1][1:]), median(downloads[2][1:])})
	}
}
