package selftest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// branch is a branch of the session's own, with a run and a checkout.
//
// A write to GitHub is never cut short by an interrupt: GitHub could apply it
// after the cleanup has looked.
type branch struct {
	checkout
	name   policy.Branch
	lease  api.Lease
	folder string // holds the files that it commits

	// commits are all that the session made for it, oldest first. The cleanup
	// deletes the branch only if its tip is one of them.
	commits   []oid.ID
	tip       oid.ID // as last pushed
	pushedAt  time.Time
	mayAppear bool   // GitHub never answered the push that would create it
	pullTitle string // set before a pull request is asked for
}

// newBranch starts a branch from the default one. Nothing is pushed yet.
func (s *session) newBranch(ctx context.Context, purpose string) (*branch, error) {
	name := policy.Branch(s.branchStem() + "-" + purpose)
	lease, err := s.door.CreateRun(ctx, api.CreateRun{
		Repo:      s.repo.Name,
		Branch:    name,
		Base:      s.defaultBranch,
		Requester: requester,
		Class:     policy.Trusted,
	})
	if err != nil {
		return nil, fmt.Errorf("create a run: %w", err)
	}
	if !lease.StartTip.IsZero() {
		return nil, fmt.Errorf("the branch %s exists already", name)
	}
	work, err := s.newCheckout(lease)
	if err != nil {
		return nil, err
	}
	if err := work.clone(ctx, "--single-branch", "--no-tags"); err != nil {
		return nil, err
	}
	b := &branch{checkout: work, name: name, lease: lease, folder: s.id}
	s.branches = append(s.branches, b)
	return b, os.Mkdir(filepath.Join(b.dir, b.folder), 0o700)
}

// cloneBranch makes a second clone of a branch that has been pushed.
func (s *session) cloneBranch(ctx context.Context, b *branch, flags ...string) (checkout, error) {
	work, err := s.newCheckout(b.lease)
	if err != nil {
		return checkout{}, err
	}
	return work, work.clone(ctx, append(flags, "--single-branch", "--branch="+string(b.name))...)
}

func (b *branch) path(file string) string { return b.folder + "/" + file }

func (b *branch) write(file, content string) error {
	return os.WriteFile(filepath.Join(b.dir, b.path(file)), []byte(content), 0o600)
}

// commit commits a new file, and any others that were written.
func (b *branch) commit(ctx context.Context, file, content string, flags ...string) (oid.ID, error) {
	if err := b.write(file, content); err != nil {
		return oid.ID{}, err
	}
	if _, err := b.git(ctx, "add", "--force", "--", b.folder); err != nil {
		return oid.ID{}, err
	}
	args := append([]string{"commit", "--quiet", "--message=Add " + b.path(file)}, flags...)
	if _, err := b.git(ctx, args...); err != nil {
		return oid.ID{}, err
	}
	id, err := b.revParse(ctx, "HEAD")
	if err != nil {
		return oid.ID{}, err
	}
	b.commits = append(b.commits, id)
	return id, nil
}

// commitText commits a small text file that no other session has.
func (b *branch) commitText(ctx context.Context, file string, flags ...string) (oid.ID, error) {
	return b.commit(ctx, file, b.text(file), flags...)
}

func (b *branch) text(file string) string { return "This is " + file + " on " + string(b.name) }

// push pushes the last commit through the door, leased on the previous push or on there being no such branch.
func (s *session) push(ctx context.Context, b *branch) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	next := b.commits[len(b.commits)-1]
	lease := fmt.Sprintf("--force-with-lease=%s:", b.name.Ref())
	if !b.tip.IsZero() {
		lease += b.tip.String()
	}
	refspec := fmt.Sprintf("%s:%s", next, b.name.Ref())
	if _, err := b.git(ctx, "push", "--quiet", lease, "origin", refspec); err != nil {
		b.mayAppear = b.tip.IsZero() && s.door.mayYetApply(ctx, b.lease.ID)
		return err
	}
	b.tip = next
	b.pushedAt = time.Now()
	return nil
}

// tipOnGitHub returns zero if there is no such branch.
func (s *session) tipOnGitHub(ctx context.Context, name policy.Branch) (oid.ID, error) {
	branches, err := s.upstream.Branches(ctx, s.repo, name)
	return branches.Tips[name], err
}

// requireTip fails unless GitHub has the branch at this commit, after the event that is named.
func (s *session) requireTip(ctx context.Context, b *branch, want oid.ID, event string) error {
	tip, err := s.tipOnGitHub(ctx, b.name)
	if err != nil {
		return err
	}
	if tip != want {
		return fmt.Errorf("after %s, GitHub lists %s for the branch, not %s", event, short(tip), short(want))
	}
	return nil
}

// pushPastDoor sends one update straight to GitHub, and returns GitHub's reason if it refuses.
// git would not send a stale old id, and the cleanup must work after the door has stopped.
func (s *session) pushPastDoor(ctx context.Context, update policy.Update, pack []byte) (refusal string, err error) {
	if err := ctx.Err(); err != nil {
		return "", err
	}
	request := slices.Concat(gitwire.EncodePush(update, true), pack)
	service := gitwire.ReceivePack
	response, err := s.upstream.Do(context.WithoutCancel(ctx), upstream.Target{Repo: s.repo}, upstream.Call{
		Access: githubapp.Write,
		Path:   "/" + string(service),
		Header: http.Header{"Content-Type": {service.ContentType("request")}, "Accept": {service.ContentType("result")}},
		Body:   func() io.Reader { return bytes.NewReader(request) },
		Length: int64(len(request)),
	})
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer := gitwire.NewPushResponse(response.Body, io.Discard)
	defer answer.Finish()
	status, err := answer.Report(update.Ref)
	return status.Failure, err
}
