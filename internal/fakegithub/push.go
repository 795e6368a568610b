package fakegithub

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// ReceivedPush is what came before the pack in a push.
type ReceivedPush struct {
	Raw          []byte // the pkt-lines as sent
	Updates      []policy.Update
	Capabilities []string
	Options      []string
}

// LastPush returns the latest authorized push that had a command.
func (s *Server) LastPush() ReceivedPush {
	defer s.locked()()
	return s.lastPush
}

// readPush passes over a line that it cannot read: git is the judge of those.
func readPush(body io.Reader) (ReceivedPush, error) {
	var push ReceivedPush
	var raw bytes.Buffer
	lines := pktline.NewScanner(io.TeeReader(body, &raw))
	for lines.Scan() && len(lines.Bytes()) > 0 {
		command, capabilities, _ := strings.Cut(strings.TrimSuffix(string(lines.Bytes()), "\n"), "\x00")
		push.Capabilities = append(push.Capabilities, strings.Fields(capabilities)...)
		if words := strings.SplitN(command, " ", 3); len(words) == 3 {
			u := policy.Update{Ref: policy.Ref(words[2])}
			if u.Old.UnmarshalText([]byte(words[0])) == nil && u.New.UnmarshalText([]byte(words[1])) == nil {
				push.Updates = append(push.Updates, u)
			}
		}
	}
	for slices.Contains(push.Capabilities, "push-options") && lines.Scan() && len(lines.Bytes()) > 0 {
		push.Options = append(push.Options, strings.TrimSuffix(string(lines.Bytes()), "\n"))
	}
	push.Raw = raw.Bytes()
	return push, lines.Err()
}

func (r *Repo) receive(w http.ResponseWriter, req *http.Request, t *token) {
	s := r.server
	push, err := readPush(req.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	check := r.expect(push, t)
	var pack io.Reader = req.Body
	var refusals map[policy.Ref]refusal
	length := req.ContentLength
	if length < 0 || check.needed() {
		spool, size, err := s.spool(req.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		defer spool.Close()
		refusals = check.run(io.NewSectionReader(spool, 0, size))
		pack = io.NewSectionReader(spool, 0, size)
		length = int64(len(push.Raw)) + size
	}
	hasPack := slices.ContainsFunc(push.Updates, func(u policy.Update) bool { return !u.New.IsZero() })
	if hasPack && slices.Contains(push.Capabilities, "side-band-64k") {
		w = &nulFirst{ResponseWriter: w}
	}
	if len(refusals) > 0 {
		push.refuse(w, refusals)
		return
	}
	finish := r.announcePush(push, t.login)
	defer finish()
	r.backend(s.ctx, w, req, receivePack, io.MultiReader(bytes.NewReader(push.Raw), pack), length)
}

// nulFirst starts a response with a NUL on the band for text, as GitHub does once it has read a pack.
type nulFirst struct {
	http.ResponseWriter
	sent bool
}

func (w *nulFirst) Write(p []byte) (int, error) {
	if !w.sent {
		w.sent = true
		_, _ = io.WriteString(w.ResponseWriter, "0006\x02\x00")
	}
	return w.ResponseWriter.Write(p)
}

func (w *nulFirst) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// announcePush says who is about to move the push's branches. Call finish when git has ended.
func (r *Repo) announcePush(push ReceivedPush, login string) (finish func()) {
	defer r.server.locked()()
	var finishes []func()
	for _, u := range push.Updates {
		if branch, ok := u.Ref.Branch(); ok {
			finishes = append(finishes, r.announce(&move{branch: branch, before: u.Old, after: u.New, login: login}))
		}
	}
	return func() {
		defer r.server.locked()()
		for _, finish := range finishes {
			finish()
		}
		r.settle()
	}
}

// expect records a push, and returns what it must pass.
func (r *Repo) expect(push ReceivedPush, t *token) check {
	defer r.server.locked()()
	if len(push.Updates) > 0 {
		r.server.lastPush = push
		r.firstPushed, _ = push.Updates[0].Ref.Branch()
	}
	timesOut := len(push.Updates) > 0 && r.workflowTimeouts > 0
	if timesOut {
		r.workflowTimeouts--
	}
	return check{
		defaultBranch: r.defaultBranch,
		timesOut:      timesOut,
		repo:          r,
		updates:       push.Updates,
		rules:         r.rules,
		rulesURL:      r.url() + "/rules",
		workflows:     r.checkWorkflows && t.Permissions["workflows"] != "write",
	}
}

// spool copies a body to a file that has no name.
func (s *Server) spool(body io.Reader) (*os.File, int64, error) {
	file, err := os.CreateTemp(s.options.Dir, "spool-")
	if err != nil {
		return nil, 0, err
	}
	_ = os.Remove(file.Name())
	size, err := io.Copy(file, body)
	if err != nil {
		_ = file.Close()
	}
	return file, size, err
}

// refuse reports every ref as refused, as after a pre-receive hook.
func (p ReceivedPush) refuse(w http.ResponseWriter, refusals map[policy.Ref]refusal) {
	var text, report bytes.Buffer
	statuses := packp.ReportStatus{UnpackStatus: "ok"}
	for _, u := range p.Updates {
		why := refusals[u.Ref]
		text.WriteString(why.text)
		statuses.CommandStatuses = append(statuses.CommandStatuses, &packp.CommandStatus{
			ReferenceName: plumbing.ReferenceName(u.Ref),
			Status:        cmp.Or(why.reason, "pre-receive hook declined"),
		})
	}
	_ = statuses.Encode(&report)

	w.Header().Set("Content-Type", "application/x-git-receive-pack-result")
	if !slices.Contains(p.Capabilities, "side-band-64k") {
		_, _ = w.Write(report.Bytes())
		return
	}
	bands := sideband.NewMuxer(sideband.Sideband64k, w)
	_, _ = bands.WriteChannel(sideband.ProgressMessage, text.Bytes())
	_, _ = bands.Write(report.Bytes())
	_ = pktline.NewEncoder(w).Flush()
}

// refusedName reports whether GitHub refuses a branch or tag that git would take.
func refusedName(u policy.Update) bool {
	name, ok := strings.CutPrefix(string(u.Ref), "refs/heads/")
	if !ok {
		name, ok = strings.CutPrefix(name, "refs/tags/")
	}
	_, notID := oid.Parse(name)
	return ok && !u.New.IsZero() && (notID == nil || strings.HasPrefix(name, "refs/") || len(u.Ref) > 255)
}
