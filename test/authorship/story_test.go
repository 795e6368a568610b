package authorship

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/push/signing"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// story is one seed's world.
type story struct {
	*rand.Rand
	features
	ledger
	t          *testing.T
	seed       uint64
	toolDir    string
	transcript bytes.Buffer
	events     []string // for the tally
	broken     promise

	world   *doortest.World
	config  []string
	library *fakegithub.Repo
	people  *doortest.Checkout // everyone who works past the door shares it
	sandbox *doortest.Sandbox
	agent   *doortest.Checkout

	branches []*branch          // the run's, oldest first
	current  *branch            // the one that the agent works on
	upstream *view              // as of the last step that could change it
	seen     map[string]*commit // every commit that any view has had, by id
	picks    []string           // commits that people have published, for the agent to copy
	fork     int                // the number of a fork's pull request, once it is open
}

// features are what a seed turns on.
type features struct {
	record, prefix, signs, setup bool
	base                         string
}

// branch is one that the run may push.
type branch struct {
	name      string
	local     string         // its name in the sandbox
	protected map[*work]bool // what no push may take off it
	pull      int
}

func pick[T any](s *story, choices ...T) T { return choices[s.IntN(len(choices))] }

func (s *story) oneIn(n int) bool { return s.IntN(n) == 0 }

// installTools returns a directory with gitdoor-sandbox and git, and nothing else.
func installTools(t *testing.T) string {
	dir := filepath.Dir(doortest.BuildSandboxTool(t))
	git, err := exec.LookPath("git")
	require.NoError(t, err)
	require.NoError(t, os.Symlink(git, filepath.Join(dir, "git")))
	return dir
}

func newStory(t *testing.T, seed uint64, toolDir string) *story {
	s := &story{
		Rand:    rand.New(rand.NewPCG(seed, 23)),
		ledger:  newLedger(),
		t:       t,
		seed:    seed,
		toolDir: toolDir,
		seen:    map[string]*commit{},
	}
	s.record = s.oneIn(3)
	s.prefix = s.oneIn(3)
	s.signs = s.oneIn(5)
	s.setup = s.oneIn(3)
	s.base = pick(s, "main", "main", "release")
	s.sayf("seed %d: %+v", seed, s.features)
	s.world = doortest.NewWithoutDoor(t)
	t.Cleanup(s.printTranscript)
	return s
}

// begin sets the scene, up to the agent's first commit.
func (s *story) begin() {
	s.makeRepositories()
	s.startDoor()
	first := &branch{name: "w", local: pick(s, "w", "w", "work")}
	if s.prefix {
		first = &branch{name: branchPrefix + "a", local: branchPrefix + "a"}
	}
	s.branches = []*branch{first}
	s.publish("main", s.colleague())
	s.publish("topic", s.colleague())
	if !s.prefix && s.oneIn(2) {
		for range 1 + s.IntN(2) {
			s.publish(first.name, pick(s, hana, pat, ivy))
		}
	}
	s.startRun()
	s.commit()
	if !s.oneIn(4) {
		s.push()
	}
}

func (s *story) makeRepositories() {
	var err error
	s.library, err = s.world.GitHub.AddRepo(libraryName)
	require.NoError(s.t, err)
	s.world.Repo.SetRole(ivy.name, "write")
	s.library.SetRole(ivy.name, "write")

	s.people = s.world.Maya.With(gitOptions...)
	// With upstream's objects at hand, nobody has to fetch.
	s.people.Write(".git/objects/info/alternates", filepath.Join(s.world.Repo.Dir, "objects")+"\n")
	s.people.Write(sharedFile, "start\n")
	s.people.Write(notesFile, "start\n")
	s.people.Write(longFile, longFileText())
	s.people.Shell("git add . && git commit -qm Share && git push -q origin main main:release main:topic")
	s.upstream = s.readUpstream()
}

func (s *story) startDoor() {
	mode := "reject"
	if s.record {
		mode = "record"
	}
	s.config = []string{
		fmt.Sprintf("policy: {author: %s, committer: %[1]s, trailer: %[1]s, protected_paths: [%s]}", mode, protectedDir),
	}
	if s.signs {
		s.world.GitHub.AddUser("acme-agent", 7007)
		keyFile := filepath.Join(s.world.Dir, "agent.key")
		_, err := signing.WriteNewKey(keyFile)
		require.NoError(s.t, err)
		s.config = append(s.config, fmt.Sprintf("signing: {login: acme-agent, key_file: %q}", keyFile))
	}
	s.world.Start(s.config...)
}
