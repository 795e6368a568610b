package doortest

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/policy"
)

// AsRaj is the flag that makes a commit with a foreign author.
const AsRaj = "--author=Raj <raj@example.com>"

// Zero is the id of no object.
const Zero = "0000000000000000000000000000000000000000"

// Sandbox is a run, and a checkout under its env.
type Sandbox struct {
	*Checkout
	api.Lease
	Env   []string // the lease's, as NAME=value
	world *World
}

// Sandbox creates Ivy's run on a branch of acme/api, and clones through the door.
func (w *World) Sandbox(branch policy.Branch, cloneFlags ...string) *Sandbox {
	w.T.Helper()
	return w.SandboxFor(api.CreateRun{Repo: "acme/api", Branch: branch, Requester: stage.Ivy}, cloneFlags...)
}

// SandboxFor creates a run, clones through the door, and checks its branch out.
func (w *World) SandboxFor(request api.CreateRun, cloneFlags ...string) *Sandbox {
	w.T.Helper()
	s := w.EmptySandbox(request)
	start := s.Base
	if !s.StartTip.IsZero() {
		start = s.Branch
	}
	if start != "" {
		cloneFlags = append([]string{"--branch", string(start)}, cloneFlags...)
	}
	s.Git(append(append([]string{"clone", "-q"}, cloneFlags...), s.RemoteURL, ".")...)
	if start != s.Branch {
		s.Git("checkout", "-q", "-b", string(s.Branch))
	}
	return s
}

// EmptySandbox creates a run, and an empty directory under its env.
func (w *World) EmptySandbox(request api.CreateRun) *Sandbox {
	w.T.Helper()
	lease, err := w.Bot.CreateRun(w.T.Context(), request)
	require.NoError(w.T, err)
	var env []string
	for name, value := range lease.Env {
		env = append(env, name+"="+value)
	}
	return &Sandbox{w.NewCheckout(env), lease, env, w}
}

// End ends the run.
func (s *Sandbox) End() {
	s.T.Helper()
	require.NoError(s.T, s.world.Bot.EndRun(s.T.Context(), s.ID))
}

func (s *Sandbox) pushArgs(args []string) []string {
	for _, arg := range args {
		if arg == "origin" {
			return append([]string{"push"}, args...)
		}
	}
	return append(append([]string{"push"}, args...), "origin", string(s.Branch))
}

// Push requires a push to succeed, and returns what git printed. Unless the
// arguments name origin, they are flags for a push of the run's branch.
func (s *Sandbox) Push(args ...string) string {
	s.T.Helper()
	out, err := s.Try(s.pushArgs(args)...)
	require.NoError(s.T, err, out)
	return out
}

// Refused requires a push, given as to Push, to be refused with this code and to
// leave no trace but its audit record. It returns what git printed.
func (s *Sandbox) Refused(code policy.Code, args ...string) (out string) {
	s.T.Helper()
	s.LeavesNoTrace(code, func() {
		var err error
		out, err = s.Try(s.pushArgs(args)...)
		require.Error(s.T, err, out)
		require.Contains(s.T, out, "remote: gitdoor: "+string(code)+": ")
		require.Contains(s.T, out, "[remote rejected]")
		require.Contains(s.T, out, "("+string(code)+": ")
		require.NotContains(s.T, out, "Everything up-to-date")
	})
	return out
}

// LeavesNoTrace requires that push is audited as refused, sends nothing upstream,
// and leaves nothing in the quarantine or the mirror.
func (s *Sandbox) LeavesNoTrace(code policy.Code, push func()) {
	s.T.Helper()
	w := s.world
	objects := func(c *Checkout) string {
		return c.Git("cat-file", "--batch-all-objects", "--batch-check=%(objectname)")
	}
	held, refs, pushes := objects(w.bare()), w.Upstream("for-each-ref"), w.Count(fakegithub.Push)
	push()
	record := w.Last(api.KindPush)
	require.Equal(s.T, []string{string(s.ID), "refused", string(code), "not-forwarded"},
		[]string{string(record.Run), string(record.Verdict), string(record.Code), string(record.Outcome)}, record.Reason)
	require.Equal(s.T, pushes, w.Count(fakegithub.Push), "upstream got a push")
	require.Equal(s.T, refs, w.Upstream("for-each-ref"))
	require.Equal(s.T, held, objects(w.bare()))
	require.Eventually(s.T, func() bool { return len(w.Quarantined()) == 0 }, 5*time.Second, time.Millisecond)
	if dir := w.Mirror(); dir != "" {
		mirrored, _ := (&Checkout{T: s.T, Dir: dir}).Try("cat-file", "--batch-all-objects", "--batch-check=%(objectname)")
		for _, id := range objectID.FindAllString(mirrored, -1) {
			require.True(s.T, strings.Contains(held, id), "the mirror holds %s, which upstream does not", id)
		}
	}
}

var objectID = regexp.MustCompile(`(?m)^[0-9a-f]{40}$`)

// Follow runs the command of the refusal's hint that begins with these words.
func (s *Sandbox) Follow(refusal, words string) {
	s.T.Helper()
	command := regexp.MustCompile("hint: " + regexp.QuoteMeta(words) + "[^`\n]*`([^`]+)`").FindStringSubmatch(refusal)
	require.NotNil(s.T, command, "no hint %q in\n%s", words, refusal)
	s.Shell(command[1])
}

// Pack returns a pack of the objects that the arguments of git rev-list name.
func (s *Sandbox) Pack(revisions ...string) []byte {
	s.T.Helper()
	return s.Input(strings.Join(revisions, "\n")+"\n").Bytes("pack-objects", "-q", "--revs", "--stdout")
}

// RawPush posts one command for the run's branch with any bytes as its pack, and returns the answer.
func (s *Sandbox) RawPush(from, to string, pack []byte) string {
	s.T.Helper()
	commands := gitwire.Appendf(nil, "%s %s %s\x00 report-status side-band-64k", from, to, s.Branch.Ref())
	status, answer := s.Post(gitwire.ReceivePack, fmt.Appendf(commands, "0000%s", pack))
	require.Equal(s.T, http.StatusOK, status, answer)
	return answer
}

// Post sends any bytes to one of git's services, with the run's token.
func (s *Sandbox) Post(service gitwire.Service, body []byte, headers ...string) (status int, answer string) {
	s.T.Helper()
	return s.world.HTTP(http.MethodPost, s.RemoteURL+"/"+string(service), s.Token, body,
		append(headers, "Content-Type", service.ContentType("request"))...)
}
