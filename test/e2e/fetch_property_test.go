package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/test/doortest"
)

// twins are two clones that get the same commands: one through the door, and one straight from upstream.
type twins struct {
	w       *doortest.World
	sandbox *doortest.Sandbox
	direct  *doortest.Checkout
	story   []string
}

func newTwins(w *doortest.World) *twins {
	url := strings.Replace(w.GitHub.GitURL, "://", "://ivy-dev:"+w.GitHub.PersonalToken("ivy-dev")+"@", 1)
	direct := w.NewCheckout([]string{"URL=" + url + "/acme/api.git"})
	return &twins{w: w, sandbox: reader(w), direct: direct}
}

// cloneState is a clone's refs, its shallow file, and its objects. Those that no ref reaches
// count too, but for tags: the door leaves out the tags that a clone with --no-tags would never use.
const cloneState = `git for-each-ref; cut -f1 .git/FETCH_HEAD; echo shallow; sort .git/shallow; echo objects
	git cat-file --batch-all-objects --batch-check | grep -v ' tag '`

// do runs a command line on both sides, and requires the same status and the same clone.
func (tw *twins) do(line string) {
	tw.w.T.Helper()
	tw.story = append(tw.story, line)
	script := fmt.Sprintf(`cd c 2>/dev/null; { %s; } >"$HOME/out" 2>&1; echo "status $?"
		cd "$HOME/work/c" 2>/dev/null && { %s; } 2>/dev/null; true`, line, cloneState)
	want := tw.direct.Shell(script)
	got := tw.sandbox.With("URL=" + tw.sandbox.RemoteURL).Shell(script)
	if got != want {
		const said = `cat "$HOME/out"`
		require.Equal(tw.w.T, want, got, "%s\ndirect:\n%s\nthrough the door:\n%s",
			strings.Join(tw.story, "\n"), tw.direct.Shell(said), tw.sandbox.Shell(said))
	}
}

func (tw *twins) clone(protocol int, flags string) {
	tw.w.T.Helper()
	tw.do(fmt.Sprintf(`cd "$HOME/work" && rm -rf c &&
		git clone --template= -n -c protocol.version=%d -c maintenance.auto=false %s "$URL" c`, protocol, flags))
}

// upstream runs a command line in upstream's repository. There, `grow REF FROM [PARENT]` puts
// two commits on top of FROM, a day apart, each with a file of its own.
func (tw *twins) upstream(line string) {
	tw.w.T.Helper()
	tw.story = append(tw.story, "upstream: "+line)
	const grow = `grow() {
		for day in $DAY $((DAY + 1)); do
			printf 'commit refs/new\ncommitter Maya <maya@example.com> %d +0000\ndata 0\n' $((EPOCH + day * 86400))
			if [ $day = $DAY ]; then echo "from $2^0"; [ -z "$3" ] || echo "merge $3^0"; fi
			printf 'M 644 inline dir/%d\ndata <<END\nday %d\nEND\n' $day $day
		done | git fast-import --quiet && git update-ref $1 refs/new && git update-ref -d refs/new
		DAY=$((DAY + 2))
	}
	`
	maya := tw.w.Maya.With("GIT_DIR="+tw.w.Repo.Dir, fmt.Sprint("EPOCH=", epoch), fmt.Sprint("DAY=", tw.day()))
	maya.Shell(grow + line)
}

// epoch is later than the first commit of a world, which is dated today.
const epoch = 4_000_000_000

func (tw *twins) day() int { return 10 * len(tw.story) }

const purge = "git reflog expire --expire=now --all && git repack -adq && git prune"

func TestUnshallowEndsAsADirectOneDoes(t *testing.T) {
	t.Parallel()
	for _, protocol := range []int{0, 2} {
		t.Run(fmt.Sprint("protocol ", protocol), func(t *testing.T) {
			t.Parallel()
			w := doortest.New(t)
			tw := newTwins(w)
			tw.upstream("grow refs/heads/main main; grow refs/heads/leak main; grow refs/pull/1/head main")

			tw.clone(protocol, "--depth 1")
			tw.upstream("grow refs/heads/main main")
			tw.sandbox.Git("clone", "-q", tw.sandbox.RemoteURL, "catches-the-mirror-up")
			tw.do("git fetch --unshallow")
			assert.Zero(t, fetches(w, "passed-through"), "the usual case is the mirror's")

			tw.clone(protocol, "--depth 1")
			tw.do("git fetch --depth 1 origin pull/1/head:pr")
			tw.do("git fetch --unshallow")
			tw.sandbox.Git("-C", "c", "merge-base", "pr", "main")

			leak := w.Tip("leak")
			tw.clone(protocol, "--depth 1 --no-single-branch")
			tw.upstream("git update-ref -d refs/heads/leak && " + purge)
			tw.do("git fetch --unshallow")
			_, err := tw.sandbox.Try("-C", "c", "cat-file", "-e", leak+"^")
			assert.Error(t, err)
		})
	}
}

func TestAnEarlierCommandsListingProvesNothing(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	tw := newTwins(w)
	tw.upstream("grow refs/heads/leak main")
	leak := w.Tip("leak")
	tw.sandbox.Git("clone", "-q", tw.sandbox.RemoteURL, "catches-the-mirror-up")
	tw.clone(2, "--single-branch")
	tw.do("git ls-remote origin")
	tw.upstream("git update-ref -d refs/heads/leak && " + purge)
	tw.do("git fetch --no-tags origin " + leak)
	assert.False(t, w.Holds(leak))
}

func TestFetchesEndAsDirectOnesDo(t *testing.T) {
	t.Parallel()
	seeds := uint64(4)
	if more, err := strconv.ParseUint(os.Getenv("GITDOOR_FETCH_SEEDS"), 10, 32); err == nil {
		seeds = more
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			w := doortest.New(t)
			f := fetcher{twins: newTwins(w), Rand: rand.New(rand.NewPCG(seed, 2))}
			f.upstream("grow refs/heads/main main; grow refs/heads/a main; grow refs/heads/b a; grow refs/pull/1/head main")
			for round := range 4 {
				f.clone(2*(round%2), f.cloneFlags())
				for range 5 {
					if f.IntN(2) == 0 {
						f.changeUpstream()
					}
					f.do("git fetch " + f.fetchArguments())
				}
			}
			assert.Positive(t, fetches(w, "computed"), "the mirror must have had its part")
		})
	}
}

// fetcher draws the commands of a story.
type fetcher struct {
	*twins
	*rand.Rand
	pastTips []string
}

func (f *fetcher) oneOf(choices ...string) string { return choices[f.IntN(len(choices))] }

func (f *fetcher) since() string {
	return fmt.Sprintf("--shallow-since='@%d +0000'", epoch+f.IntN(f.day())*86400/2)
}

func (f *fetcher) cloneFlags() string {
	return strings.Join([]string{
		f.oneOf("", "--depth 1", "--depth 1", "--depth 1", "--depth 3", fmt.Sprint("--shallow-since=@", epoch)),
		f.oneOf("--single-branch", "--no-single-branch"),
		f.oneOf("", "", "", "--no-tags"),
		f.oneOf("", "", "", "", "--filter=blob:none", "--filter=tree:0"),
	}, " ")
}

func (f *fetcher) fetchArguments() string {
	refs := []string{"", "", "", "+a:refs/remotes/origin/a", "+b:refs/remotes/origin/b", "+pull/1/head:pr", "+pull/1/head:pr"}
	if len(f.pastTips) > 0 {
		refs = append(refs, f.oneOf(f.pastTips...))
	}
	ref := f.oneOf(refs...)
	depth := f.oneOf("", "--depth 1", "--depth 1", "--depth 3", "--deepen 1", "--shallow-exclude a", f.since())
	if ref == "" && f.IntN(2) == 0 {
		depth = "--unshallow"
	}
	return strings.Join([]string{depth, f.oneOf("", "", "--prune", "--no-tags", "--tags --force"), "origin", ref}, " ")
}

func (f *fetcher) changeUpstream() {
	ref := f.oneOf("refs/heads/a", "refs/heads/b", "refs/pull/1/head")
	if tip := f.w.Upstream("for-each-ref", "--format=%(objectname)", ref); tip != "" {
		f.pastTips = append(f.pastTips, tip)
	}
	from := fmt.Sprintf("$(git rev-parse -q --verify %s || echo main)", ref)
	tag := f.oneOf("v1", "v2")
	change := f.oneOf(
		"grow refs/heads/main main",
		"grow refs/heads/main main "+from,
		"grow refs/heads/main main~1",
		"grow "+ref+" "+from,
		"grow "+ref+" main~1",
		"git update-ref -d "+ref,
		"git update-ref -d "+ref,
		"git tag -f -a -m Release "+tag+" "+from+"~1",
		"git tag -f "+tag+" "+from,
		"git update-ref -d refs/tags/"+tag,
	)
	f.upstream(change + f.oneOf("", " && "+purge))
	if f.IntN(2) == 0 { // otherwise the mirror is behind
		f.sandbox.Shell("rm -rf other && git clone -q --template= --bare " + f.sandbox.RemoteURL + " other")
	}
}
