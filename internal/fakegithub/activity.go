package fakegithub

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/go-github/v66/github"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

const (
	// PusherEnv is the environment variable that names who pushes straight to
	// Repo.Dir. A login that ends in "[bot]" is a bot's.
	PusherEnv = "FAKEGITHUB_PUSHER"
	// DefaultPerson is the login of whoever acts without being named.
	DefaultPerson = "a-person"

	directLog = "direct-pushes.log"
	// directHook is the pre-receive hook of a push straight to Repo.Dir.
	directHook = `#!/bin/sh
now=$(date +%s)
while read -r command; do
	echo "$command $now ${` + PusherEnv + `:-` + DefaultPerson + `}"
done >>` + directLog + "\n"
)

// move is a change of one branch.
type move struct {
	branch        policy.Branch
	before, after oid.ID
	login         string
	time          time.Time
	kind          string // activity_type; empty until it is first asked for
	direct        bool   // pushed straight to Repo.Dir
}

// activity is a repository's record of who moved its branches.
//
// A push announces its moves before git applies them. When a branch is next seen
// at another tip, the announcement that fits says who moved it. So the record is
// right whenever a client can see the new tip, and a push over HTTP needs no hook.
type activity struct {
	moves      []*move // oldest first
	tips       map[policy.Branch]oid.ID
	announced  map[policy.Branch][]*move
	logOffset  int // how much of directLog has been read
	withholds  bool
	visible    int // how many moves are listed while withholds is set
	hideActors bool
}

// WithholdActivity makes the activity API lag: moves from now on are not listed until release is called.
func (r *Repo) WithholdActivity() (release func()) {
	defer r.server.locked()()
	r.observeAll()
	r.activity.withholds = true
	r.activity.visible = len(r.activity.moves)
	return func() {
		defer r.server.locked()()
		r.activity.withholds = false
	}
}

// HideActors makes the activity API give null for every actor, or stops that.
func (r *Repo) HideActors(hide bool) {
	defer r.server.locked()()
	r.activity.hideActors = hide
}

// hooksDir holds the hooks of direct pushes. Repo.Dir/hooks is for pushes over HTTP.
func (s *Server) hooksDir() string { return filepath.Join(s.options.Dir, "direct-hooks") }

func (s *Server) installHook() error {
	if err := os.MkdirAll(s.hooksDir(), 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(s.hooksDir(), "pre-receive"), []byte(directHook), 0o700)
}

// announce says who is about to move a branch. Call finish when git has applied or refused the move.
func (r *Repo) announce(m *move) (finish func()) {
	m.time = time.Now()
	r.observe(m.branch)
	announced := r.activity.announced
	announced[m.branch] = append(announced[m.branch], m)
	return func() {
		r.observe(m.branch)
		announced[m.branch] = slices.DeleteFunc(announced[m.branch], func(other *move) bool { return other == m })
	}
}

// observe brings the record of a branch up to its tip.
func (r *Repo) observe(branch policy.Branch) {
	tip := r.tip(branch)
	// A direct push may come between the two reads.
	for r.readDirectLog() {
		tip = r.tip(branch)
	}
	r.activity.see(branch, tip)
}

func (r *Repo) observeAll() {
	r.readDirectLog()
	for branch := range r.activity.tips {
		r.observe(branch)
	}
	for _, branch := range r.branches() {
		r.observe(branch)
	}
}

// readDirectLog takes in what directHook has written, and reports whether there was anything new.
func (r *Repo) readDirectLog() bool {
	log, _ := os.ReadFile(filepath.Join(r.Dir, directLog)) // absent until the first direct push
	a := &r.activity
	start := a.logOffset
	for line := range strings.Lines(string(log[min(start, len(log)):])) {
		a.logOffset += len(line)
		var before, after, ref string
		var seconds int64
		m := &move{direct: true}
		must(fmt.Sscan(line, &before, &after, &ref, &seconds, &m.login))
		branch, isBranch := policy.Ref(ref).Branch()
		if !isBranch {
			continue
		}
		m.branch = branch
		m.before = must(oid.Parse(before))
		m.after = must(oid.Parse(after))
		m.time = time.Unix(seconds, 0)
		a.see(branch, m.before)
		a.announced[branch] = append(a.announced[branch], m)
	}
	return a.logOffset > start
}

// see records how a branch got from where it was last seen to tip.
func (a *activity) see(branch policy.Branch, tip oid.ID) {
	for a.tips[branch] != tip {
		m := a.explain(branch, tip)
		a.moves = append(a.moves, m)
		a.tips[branch] = m.after
		delete(a.announced, branch) // the others began at a tip that is gone
	}
}

// explain returns the next move of a branch that is now at tip.
func (a *activity) explain(branch policy.Branch, tip oid.ID) *move {
	last := a.tips[branch]
	// Something other than a push, such as `git update-ref`, announces nothing.
	likeliest := &move{branch: branch, before: last, after: tip, login: DefaultPerson, time: time.Now()}
	for _, m := range a.announced[branch] {
		switch {
		case m.before != last:
			continue
		case m.after == tip:
			return m
		case m.direct:
			likeliest = m // no rule refuses a direct push, so it came first
		}
	}
	return likeliest
}

type activityJSON struct {
	ID        int          `json:"id"`
	Ref       policy.Ref   `json:"ref"`
	Before    string       `json:"before"`
	After     string       `json:"after"`
	Type      string       `json:"activity_type"`
	Timestamp time.Time    `json:"timestamp"`
	Actor     *github.User `json:"actor"`
}

// listActivity lists moves newest first. A page's cursor is the id of its last entry.
func listActivity(c *call) answer {
	r := c.repo
	query := c.URL.Query()
	branch := policy.Branch(strings.TrimPrefix(query.Get("ref"), "refs/heads/"))
	if branch == "" {
		r.observeAll()
	} else {
		r.observe(branch)
	}
	moves := r.activity.moves
	if r.activity.withholds {
		moves = moves[:r.activity.visible]
	}
	if cursor := query.Get("after"); cursor != "" {
		id, err := strconv.Atoi(cursor)
		if err != nil || id < 1 {
			return failure(http.StatusUnprocessableEntity, "Invalid cursor")
		}
		moves = moves[:min(id-1, len(moves))]
	}
	entries := []activityJSON{}
	for i, m := range slices.Backward(moves) {
		if branch != "" && m.branch != branch {
			continue
		}
		if len(entries) == c.pageSize() {
			c.link("next", "after", entries[len(entries)-1].ID)
			break
		}
		entries = append(entries, r.activityJSON(i+1, m))
	}
	return ok(entries)
}

func (r *Repo) activityJSON(id int, m *move) activityJSON {
	if m.kind == "" {
		m.kind = r.kindOf(m)
	}
	entry := activityJSON{
		ID:        id,
		Ref:       m.branch.Ref(),
		Before:    m.before.String(),
		After:     m.after.String(),
		Type:      m.kind,
		Timestamp: m.time.UTC().Truncate(time.Second),
	}
	if !r.activity.hideActors {
		entry.Actor = r.server.ensureAccount(m.login).json()
	}
	return entry
}

func (r *Repo) kindOf(m *move) string {
	switch {
	case m.before.IsZero():
		return "branch_creation"
	case m.after.IsZero():
		return "branch_deletion"
	case r.isAncestor(m.before, m.after):
		return "push"
	}
	return "force_push"
}
