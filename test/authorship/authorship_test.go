package authorship

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

func TestNamesStayWithTheirWork(t *testing.T) {
	t.Parallel()
	seeds, err := strconv.ParseUint(cmp.Or(os.Getenv("GITDOOR_SEEDS"), "4"), 10, 64)
	require.NoError(t, err, "GITDOOR_SEEDS is a count")
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			s := newStory(t, seed)
			s.commitOwn()
			if s.IntN(4) > 0 {
				s.push()
			}
			turns := s.turns()
			for range 14 {
				pick(s, turns...)()
			}
			s.ship()
		})
	}
}

// story is one seed's world, with a ledger of who really did what.
type story struct {
	*rand.Rand
	t       *testing.T
	world   *doortest.World
	sandbox *doortest.Sandbox
	base    policy.Branch

	works   map[string]*work // by name
	commits []string         // those that people have published, for the sandbox to pick
	mergers map[string]bool  // the people who have made a merge commit
	sources map[string]bool  // the places from which the run may bring commits
	fork    int              // the number of the fork's pull request, once it is open
	pull    int              // the same for the run's branch
}

// work is one change. Its name, such as W7, is in its subject, and is the name of
// a file that it adds. Some also append to sharedFile, and so conflict.
type work struct {
	name     string
	author   string   // empty for the run's own work
	vouchers []string // who really gave it a trailer
	place    string   // where it was published
	granted  bool     // the bot has listed it in carry
	mustStay bool     // a person pushed it to the branch during the run
}

const sharedFile = "shared.txt"

func pick[T any](s *story, choices ...T) T { return choices[s.IntN(len(choices))] }

func newStory(t *testing.T, seed uint64) *story {
	s := &story{
		Rand: rand.New(rand.NewPCG(seed, 12)),
		t:    t,
		works: map[string]*work{
			"Begin": {author: "Maya", place: "main"},
			"Share": {author: "Maya", place: "main"},
		},
		mergers: map[string]bool{},
	}
	s.world = doortest.New(t, []string{"", doortest.RecordAll}[seed%2])
	resolveConflicts(s.world.Maya)
	s.world.Maya.Shell("echo 0 > " + sharedFile + " && git add . && git commit -qm Share && " +
		"git push -q origin main main:release main:topic")
	s.base = pick[policy.Branch](s, "main", "main", "release")
	s.sources = map[string]bool{"main": true, string(s.base): true, "w": true}
	for range s.IntN(3) {
		s.publish(pick(s, "main", "release", "topic"))
	}
	if s.IntN(2) == 0 {
		s.world.Upstream("branch", "w", string(s.base))
		for range 1 + s.IntN(2) {
			s.publish("w")
		}
	}
	s.startRun()
	return s
}

func (s *story) startRun() {
	s.sandbox = s.world.SandboxFor(api.CreateRun{Repo: "acme/api", Branch: "w", Base: s.base, Requester: stage.Ivy})
	resolveConflicts(s.sandbox.Checkout)
}

// resolveConflicts has git keep both sides of a conflict, as a person or an agent would.
func resolveConflicts(c *doortest.Checkout) {
	c.Write(filepath.Join(".git", "info", "attributes"), sharedFile+" merge=union\n")
}

// turns lists what can happen next. The likelier turns are listed more than once.
func (s *story) turns() []func() {
	return slices.Concat(
		slices.Repeat([]func(){s.push}, 5),
		slices.Repeat([]func(){s.cherryPick, s.rebase, s.advanceBase, s.review, s.bringAndAmend}, 2),
		[]func(){
			s.commitOwn, s.commitForged, s.merge, s.pullBranch, s.amend, s.reword, s.dropLast,
			s.publishElsewhere, s.publishInFork, s.mergeTopic, s.updateBranch, s.suggest, s.runWorkflow,
			s.rebaseAsPerson, s.nextRun,
		},
	)
}

// newWork enters a change in the ledger, and returns the commands that stage it.
func (s *story) newWork(author, place string) (w *work, commands string) {
	w = &work{name: fmt.Sprintf("W%d", len(s.works)+1), author: author, place: place}
	s.works[w.name] = w
	commands = fmt.Sprintf("echo %s > %[1]s", w.name)
	if s.IntN(3) == 0 {
		commands += fmt.Sprintf(" && echo %s >> %s", w.name, sharedFile)
	}
	return w, commands + " && git add ."
}

// commitCommand gives each change an author date of its own, after the run began.
func (s *story) commitCommand(message string) string {
	date := time.Now().Add(time.Duration(len(s.works)) * time.Hour).Unix()
	return fmt.Sprintf("git commit -q --date=@%d -m '%s'", date, message)
}

func identity(name string) string { return name + " <" + strings.ToLower(name) + "@example.com>" }
