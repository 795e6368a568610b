package selftest

import (
	"bytes"
	"context"
	"fmt"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/git/gitcmd"
	"github.com/gitdoor/gitdoor/policy"
)

const firstFile = "first.txt"

// pushNewBranch pushes two commits to a new branch.
func (s *session) pushNewBranch(ctx context.Context, purpose string, commitFlags ...string) (*branch, error) {
	b, err := s.newBranch(ctx, purpose)
	if err != nil {
		return nil, err
	}
	for _, file := range []string{firstFile, "second.txt"} {
		if _, err := b.commitText(ctx, file, commitFlags...); err != nil {
			return nil, err
		}
	}
	if err := s.push(ctx, b); err != nil {
		return nil, err
	}
	return b, s.requireTip(ctx, b, b.tip, "the push")
}

func (s *session) checkPush(ctx context.Context) (finding, error) {
	b, err := s.pushNewBranch(ctx, "push")
	if err != nil {
		return finding{}, err
	}
	s.pushed = b
	return foundf("pushed 2 commits to a new branch, now at %s", short(b.tip)), nil
}

// checkStaleLease ends with the same update under the right lease. That shows that
// GitHub refused the stale one for its lease, and not for some rule.
func (s *session) checkStaleLease(ctx context.Context) (finding, error) {
	b, err := s.pushNewBranch(ctx, "lease")
	if err != nil {
		return finding{}, err
	}
	next, err := b.commitText(ctx, "third.txt")
	if err != nil {
		return finding{}, err
	}
	var pack bytes.Buffer
	packObjects := gitcmd.Command{
		Dir:    b.dir,
		Args:   []string{"pack-objects", "--quiet", "--revs", "--stdout"},
		Stdin:  strings.NewReader(fmt.Sprintf("%s\n^%s\n", next, b.tip)),
		Stdout: &pack,
	}
	if err := packObjects.Run(ctx); err != nil {
		return finding{}, err
	}
	ref := b.name.Ref()
	stale := b.commits[0]
	staleUpdate := policy.Update{Ref: ref, Old: stale, New: next}
	if err := s.requireRefusal(ctx, b, "update", staleUpdate, pack.Bytes()); err != nil {
		return finding{}, err
	}
	if err := s.requireRefusal(ctx, b, "deletion", policy.Update{Ref: ref, Old: stale}, nil); err != nil {
		return finding{}, err
	}
	refusal, err := s.pushPastDoor(ctx, policy.Update{Ref: ref, Old: b.tip, New: next}, pack.Bytes())
	if err != nil {
		return finding{}, err
	}
	if refusal != "" {
		return finding{}, fmt.Errorf("GitHub refused the right lease too, so nothing is proved: %s", refusal)
	}
	if err := s.requireTip(ctx, b, next, "an update with the right lease"); err != nil {
		return finding{}, err
	}
	return foundf("GitHub refused a stale update and a stale deletion, and took the right lease"), nil
}

func (s *session) requireRefusal(ctx context.Context, b *branch, kind string, update policy.Update, pack []byte) error {
	refusal, err := s.pushPastDoor(ctx, update, pack)
	if err != nil {
		return err
	}
	if refusal == "" {
		return fmt.Errorf("GitHub took a stale %s, so the door could overwrite a colleague's push", kind)
	}
	return s.requireTip(ctx, b, b.tip, "refusing a stale "+kind)
}

func (s *session) checkRewrite(ctx context.Context) (finding, error) {
	b, err := s.pushNewBranch(ctx, "rewrite", "--author=Nobody <nobody@example.invalid>")
	if err != nil {
		return finding{}, err
	}
	// A dry run gives the same ids, so the cleanup knows the new tip even if the rewrite's answer is lost.
	planned, err := s.door.Rewrite(ctx, b.lease.ID, api.RewriteRequest{ExpectedTip: b.tip, DryRun: true})
	if err != nil {
		return finding{}, err
	}
	b.commits = append(b.commits, planned.Tip)
	rewrite, err := s.door.Rewrite(context.WithoutCancel(ctx), b.lease.ID, api.RewriteRequest{ExpectedTip: b.tip})
	if err != nil {
		return finding{}, explainRefusal(err)
	}
	if err := s.requireTip(ctx, b, planned.Tip, "the rewrite"); err != nil {
		return finding{}, err
	}
	if _, err := b.git(ctx, "fetch", "--quiet", "origin", string(b.name.Ref())); err != nil {
		return finding{}, err
	}
	authors, err := b.git(ctx, "log", "--max-count=2", "--format=%an <%ae>", "FETCH_HEAD")
	if err != nil {
		return finding{}, err
	}
	if want := b.lease.Author.String(); authors != want+"\n"+want {
		return finding{}, fmt.Errorf("after the rewrite the authors are %q, not %s", authors, want)
	}
	if _, err := b.git(ctx, "diff", "--quiet", "HEAD", "FETCH_HEAD"); err != nil {
		return finding{}, fmt.Errorf("the files differ after the rewrite: %w", err)
	}
	return foundf("%d commits by a stranger are now by %s", len(rewrite.Rewritten), s.requester.Login), nil
}

func explainRefusal(err error) error {
	if api.CodeOf(err) != api.UpstreamRefusal {
		return err
	}
	return fmt.Errorf("%w; if a ruleset blocks force pushes, give a --branch-prefix that it leaves out", err)
}
