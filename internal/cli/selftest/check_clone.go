package selftest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

func (s *session) checkCloneV2(ctx context.Context) (finding, error) { return s.checkClone(ctx, 2) }

func (s *session) checkCloneV0(ctx context.Context) (finding, error) { return s.checkClone(ctx, 0) }

func (s *session) checkClone(ctx context.Context, protocol int) (finding, error) {
	lease, err := s.door.CreateRun(ctx, api.CreateRun{Repo: s.repo.Name, Requester: requester, Access: api.Read})
	if err != nil {
		return finding{}, fmt.Errorf("create a run: %w", err)
	}
	work, err := s.newCheckout(lease)
	if err != nil {
		return finding{}, err
	}
	tracePath := work.dir + ".trace"
	traced := work.with("GIT_TRACE_PACKET=" + tracePath)
	if err := traced.clone(ctx, "--no-checkout", fmt.Sprint("--config=protocol.version=", protocol)); err != nil {
		return finding{}, err
	}
	trace, err := os.ReadFile(tracePath)
	if err != nil {
		return finding{}, err
	}
	// git falls back to version 0 without a word.
	if strings.Contains(string(trace), "< version 2\n") != (protocol == 2) {
		return finding{}, fmt.Errorf("git asked for protocol version %d, and was answered in another", protocol)
	}
	head, err := work.git(ctx, "symbolic-ref", "HEAD")
	if err != nil {
		return finding{}, err
	}
	if policy.Ref(head) != s.defaultBranch.Ref() {
		return finding{}, fmt.Errorf("the clone is on %s, and the default branch is %s", head, s.defaultBranch)
	}
	tip, err := work.revParse(ctx, "HEAD")
	if err != nil {
		return finding{}, err
	}
	return foundf("cloned %s at %s", s.defaultBranch, short(tip)), nil
}

func (s *session) checkShallowClone(ctx context.Context) (finding, error) {
	work, err := s.cloneBranch(ctx, s.pushed, "--no-checkout", "--depth=1")
	if err != nil {
		return finding{}, err
	}
	if err := requireCommits(ctx, work, "1", "--depth=1"); err != nil {
		return finding{}, err
	}
	if _, err := work.git(ctx, "fetch", "--quiet", "--deepen=1"); err != nil {
		return finding{}, err
	}
	if err := requireCommits(ctx, work, "2", "--deepen=1"); err != nil {
		return finding{}, err
	}
	return foundf("1 commit at --depth=1, and 2 after --deepen=1"), nil
}

func requireCommits(ctx context.Context, work checkout, want, flag string) error {
	count, err := work.git(ctx, "rev-list", "--count", "HEAD")
	if err != nil {
		return err
	}
	if count != want {
		return fmt.Errorf("after %s the clone's depth is %s, not %s", flag, count, want)
	}
	return nil
}

func (s *session) checkPartialClone(ctx context.Context) (finding, error) {
	b := s.pushed
	work, err := s.cloneBranch(ctx, b, "--no-checkout", "--filter=blob:none")
	if err != nil {
		return finding{}, err
	}
	blob, err := b.revParse(ctx, "HEAD:"+b.path(firstFile))
	if err != nil {
		return finding{}, err
	}
	objects, err := work.git(ctx, "rev-list", "--objects", "--missing=print", "--max-count=1", "HEAD")
	if err != nil {
		return finding{}, err
	}
	if !strings.Contains(objects, "?"+blob.String()) {
		return finding{}, errors.New("the clone has its blobs in spite of --filter=blob:none")
	}
	content, err := work.git(ctx, "cat-file", "blob", blob.String())
	if err != nil {
		return finding{}, err
	}
	if content != b.text(firstFile) {
		return finding{}, fmt.Errorf("the blob that was fetched holds %.80q", content)
	}
	return foundf("left a blob out, and fetched it on demand"), nil
}
