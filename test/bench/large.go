package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/policy"
)

// advance adds commits to upstream's default branch, past the door.
func advance(repo *fakegithub.Repo, commits int) {
	var stream importer
	for n := range commits {
		stream.commit("refs/heads/main", raj, raj, int(time.Now().Unix())-1700000000+n)
		if n == 0 {
			stream.WriteString("from refs/heads/main^0\n")
		}
		stream.file("news.txt", fmt.Appendf(nil, "%x\n", noise(100)))
	}
	stream.run(repo.Dir)
}

// preparedClones times full clones with a checkout. The default branch moves before each round.
func preparedClones(o options) {
	r := newRig(o, false, "")
	defer r.close()
	tool := r.buildTool()
	heading("Full clone with checkout", "Direct", "`git clone` through the door", "`gitdoor-sandbox clone`",
		"The same after a restart")
	sources := []string{o.large(), withHistoryAside(o.dir, o.large())}
	if o.large() != o.repo { // they are generated
		sources = append(sources, o.repo, withManyBranches(o))
	}
	for n, source := range sources {
		name := policy.RepoName(fmt.Sprint("acme/repo", n))
		repo := r.add(name, source)
		sides := r.three(name)
		sides[1] = r.door(name)
		clone := func(side int) time.Duration {
			s := sides[side]
			check(os.RemoveAll(filepath.Join(s.dir, "clone")))
			if side == 2 {
				return timed(func() { command(s.dir, s.env, nil, tool, "clone", s.url, "clone") })
			}
			return timed(func() { s.git("clone", "-q", s.url, "clone") })
		}
		const served = `gitdoor_fetches_total{result="prepared"}`
		for before := r.metric(served); r.metric(served) == before; {
			clone(2)
		}
		advance(repo, 50)
		took := interleave(min(5, o.fewRounds()), len(sides), func(side int) time.Duration {
			advance(repo, 1)
			return clone(side)
		})
		r.restart()
		restarted := clone(2)
		git(filepath.Join(sides[2].dir, "clone"), nil, "fsck", "--connectivity-only")
		all := git(source, nil, "rev-list", "--count", "--all")
		onDefault := git(source, nil, "rev-list", "--count", "HEAD")
		row(all+" commits, "+onDefault+" of them on the default branch",
			ms(took[0]), ratio(took[1], took[0]), ratio(took[2], took[0]), ratio(restarted, took[0]))
	}
}

// withHistoryAside returns a copy of a repository whose default branch has only a tenth of the history.
func withHistoryAside(parent, source string) string {
	dir := must(os.MkdirTemp(parent, "aside-"))
	git(dir, nil, "clone", "-q", "--bare", "--single-branch", "--no-tags", must(filepath.Abs(source)), ".")
	line := strings.Fields(git(dir, nil, "rev-list", "--first-parent", "HEAD"))
	git(dir, nil, "branch", "develop", "HEAD")
	git(dir, nil, "update-ref", "HEAD", line[len(line)*9/10])
	return dir
}

func withManyBranches(o options) string {
	return generate(o.dir, shape{files: 1000, commits: 10_000, refs: 25_000})
}

func manyRefs(o options) {
	r := newRig(o, false, "")
	defer r.close()
	repo := r.add(repoName, withManyBranches(o))
	// The copy upstream has each ref once, so as many tags are added.
	tags := git(repo.Dir, nil, "for-each-ref", "--format=create refs/tags/%(refname:lstrip=2) %(objectname)", "refs/heads/copied")
	command(repo.Dir, nil, strings.NewReader(tags+"\n"), "git", "update-ref", "--stdin")
	git(repo.Dir, nil, "pack-refs", "--all")
	comparisonHeading()
	for _, flag := range []string{"--single-branch", "--no-single-branch"} {
		sides := r.three(repoName)
		for _, s := range sides {
			s.git("clone", "-q", "--no-checkout", flag, "-c", "maintenance.auto=false", s.url, ".")
		}
		comparison("One-commit fetch, 50,000 refs, cloned with "+flag, interleave(o.fewRounds(), len(sides), func(side int) time.Duration {
			advance(repo, 1)
			time.Sleep(3 * time.Second) // the mirror catches up after a fetch, and the next side must not pay for that
			return timed(func() { sides[side].git("fetch", "-q") })
		}))
	}
}

// coldPush clones a large repository five times at once while its mirror is cold, and pushes to another.
func coldPush(o options) {
	r := newRig(o, false, "")
	defer r.close()
	source := o.large()
	r.host("acme/cloned", source)
	r.GitHub.ResetRequests()
	var clones sync.WaitGroup
	for range 5 {
		s := r.door("acme/cloned")
		clones.Go(func() { s.git("clone", "-q", "--no-checkout", s.url, ".") })
	}
	clones.Wait()
	for r.metric("gitdoor_mirror_repack_seconds_count") == 0 {
		time.Sleep(50 * time.Millisecond)
	}
	heading("With a cold mirror", "Result")
	row("Downloads from upstream for five clones at once", fmt.Sprint(r.count(fakegithub.Fetch)))

	repo := r.host("acme/pushed", source)
	checkout := must(os.MkdirTemp(r.Dir, "checkout-"))
	git(checkout, nil, "clone", "-q", repo.Dir, ".")
	s := r.door("acme/pushed")
	git(checkout, s.env, "commit", "-q", "--allow-empty", "-m", "Work")
	push := exec.Command("git", "push", s.url, "HEAD:"+string(s.branch.Ref()))
	push.Dir = checkout
	push.Env = environment(checkout, s.env)
	messages := bufio.NewReader(must(push.StderrPipe()))
	start := time.Now()
	check(push.Start())
	must(messages.ReadString('\n'))
	row("A first push shows its first message after", ms(time.Since(start)))
	must(io.ReadAll(messages))
	check(push.Wait())
	row("It ends after", ms(time.Since(start)))
}
