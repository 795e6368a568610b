package authorship

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

const stepsPerSeed = 14

func TestNobodysWorkIsLostOrRenamed(t *testing.T) {
	first := numberFromEnv(t, "GITDOOR_FIRST_SEED", "0")
	count := numberFromEnv(t, "GITDOOR_SEEDS", "8")
	toolDir := installTools(t)
	results := &tally{broken: map[promise][]uint64{}, events: map[string]int{}}
	t.Cleanup(func() { t.Log(results) })
	for seed := first; seed < first+count; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			s := newStory(t, seed, toolDir)
			defer results.add(s)
			s.begin()
			for range stepsPerSeed {
				s.takeStep()
			}
			s.pushAndShip()
			s.spreadFalseNames()
		})
	}
}

// step is something that can happen next. One that makes no sense just then does and
// says nothing, and another is drawn.
type step struct {
	name   string
	weight int
	take   func(*story)
}

var steps = []step{
	{"the agent commits", 4, (*story).commit},
	{"the agent commits under a false name", 3, (*story).commitForged},
	{"the agent commits a secret", 1, (*story).commitSecret},
	{"the agent changes a protected path", 1, (*story).commitProtectedPath},
	{"the agent deletes someone's file", 1, (*story).deleteFile},
	{"the agent amends", 2, (*story).amend},
	{"the agent rewords", 1, (*story).reword},
	{"the agent resets the author", 1, (*story).resetAuthor},
	{"the agent squashes", 2, (*story).squash},
	{"the agent drops its last commit", 1, (*story).dropLast},
	{"the agent starts over", 1, (*story).startOver},
	{"the agent rebases", 4, (*story).rebase},
	{"the agent pulls", 3, (*story).pull},
	{"the agent merges", 2, (*story).merge},
	{"the agent merges with -s ours", 1, (*story).mergeOurs},
	{"the agent cherry-picks", 3, (*story).cherryPick},
	{"the agent applies a patch", 2, (*story).applyPatch},
	{"the agent takes from the library", 2, (*story).takeFromLibrary},
	{"the agent brings a commit and amends it", 3, (*story).bringAndAmend},
	{"the agent changes branch", 5, (*story).changeBranch},

	{"the agent pushes", 14, (*story).push},
	{"the agent pushes from another branch", 3, (*story).pushFromElsewhere},
	{"the agent pushes with uncommitted work", 2, (*story).pushWithUncommittedWork},
	{"the agent pushes all its branches", 3, (*story).pushAll},
	{"the agent pushes a tag", 1, (*story).pushTag},
	{"the agent deletes its branch", 1, (*story).deleteBranch},

	{"a person adds to the base", 2, (*story).advanceBase},
	{"a person adds to another branch", 1, (*story).publishElsewhere},
	{"a person merges topic into main", 1, (*story).mergeTopic},
	{"a person adds to the run's branch", 5, (*story).review},
	{"a person amends the run's branch", 3, (*story).amendAsPerson},
	{"a person merges the base, with a fix", 2, (*story).mergeAsPerson},
	{"a person rebases the run's branch", 1, (*story).rebaseAsPerson},
	{"a person takes a commit back", 1, (*story).withdraw},
	{"a person clicks Update branch", 1, (*story).updateBranch},
	{"a person commits a suggestion", 1, (*story).suggest},
	{"a workflow pushes", 2, (*story).runWorkflow},

	{"the bot ships", 2, (*story).ship},
	{"the bot starts the next run", 2, (*story).nextRun},
	{"the door restarts", 2, (*story).restart},
	{"the repository is frozen", 1, (*story).freeze},
}

func (s *story) takeStep() {
	var lots []step
	for _, each := range steps {
		lots = append(lots, slices.Repeat([]step{each}, each.weight)...)
	}
	for {
		next := pick(s, lots...)
		start := s.transcript.Len()
		s.sayf("\n== %s", next.name)
		afterHeading := s.transcript.Len()
		next.take(s)
		if s.transcript.Len() > afterHeading {
			return
		}
		s.transcript.Truncate(start)
	}
}

func numberFromEnv(t *testing.T, name, otherwise string) uint64 {
	number, err := strconv.ParseUint(cmp.Or(os.Getenv(name), otherwise), 10, 64)
	require.NoError(t, err, "%s is a number", name)
	return number
}

// tally sums the seeds up: which broke what, and how often the door had something to do.
type tally struct {
	mu     sync.Mutex
	broken map[promise][]uint64
	events map[string]int
}

func (t *tally) add(s *story) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s.t.Failed() {
		broken := cmp.Or(s.broken, "the simulation could go on")
		t.broken[broken] = append(t.broken[broken], s.seed)
	}
	for _, event := range s.events {
		t.events[event]++
	}
}

func (t *tally) String() string {
	lines := []string{"over all seeds:"}
	for _, event := range slices.Sorted(maps.Keys(t.events)) {
		lines = append(lines, fmt.Sprintf("%5d %s", t.events[event], event))
	}
	for _, broken := range slices.Sorted(maps.Keys(t.broken)) {
		seeds := slices.Sorted(slices.Values(t.broken[broken]))
		lines = append(lines, fmt.Sprintf("%5d seeds broke %q: %v", len(seeds), broken, seeds))
	}
	return strings.Join(lines, "\n")
}
