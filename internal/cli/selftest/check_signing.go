package selftest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
	sandboxclient "github.com/gitdoor/gitdoor/sandbox-client"
)

// checkVerified uses a door of its own, since signing changes the committer and the rewrite that other checks look at.
func (s *session) checkVerified(ctx context.Context) (finding, error) {
	if !s.Config.Signing.Enabled() {
		return finding{}, skip("the config sets no signing")
	}
	signingDoor, err := startDoor(ctx, s.Config, s.Config.Signing, filepath.Join(s.dir, "signing"), s.requester)
	if err != nil {
		return finding{}, fmt.Errorf("start a door that signs: %w", err)
	}
	usualDoor := s.door
	s.door = signingDoor
	defer func() {
		signingDoor.stop()
		s.door = usualDoor
	}()
	b, err := s.newBranch(ctx, "signed")
	if err != nil {
		return finding{}, err
	}
	if err := b.commitSigned(ctx); err != nil {
		return finding{}, err
	}
	if err := s.push(ctx, b); err != nil {
		return finding{}, err
	}
	var verification githubapp.Verification
	_, err = s.await(ctx, b.pushedAt, func() (err error) {
		verification, err = s.app.Verification(ctx, s.repo, b.tip)
		if errors.Is(err, githubapp.ErrNotFound) {
			return notYetf("GitHub's API does not know the commit %s", short(b.tip))
		}
		return err
	})
	if err != nil {
		return finding{}, err
	}
	if !verification.Verified {
		return finding{}, fmt.Errorf("GitHub does not verify the commit, for the reason %q; "+
			"`gitdoor doctor` checks that %s has the key", verification.Reason, s.Config.Signing.Login)
	}
	return foundf("GitHub verifies a commit by %s, signed as %s", b.lease.Author.Name, b.lease.Committer.Name), nil
}

// commitSigned makes a commit, and has the door sign it as it would for git.
func (b *branch) commitSigned(ctx context.Context) error {
	unsigned, err := b.commitText(ctx, "signed.txt")
	if err != nil {
		return err
	}
	text, err := b.git(ctx, "cat-file", "commit", unsigned.String())
	if err != nil {
		return err
	}
	payload := []byte(text + "\n")
	sandbox := sandboxclient.Sandbox{URL: b.lease.Env[api.EnvURL], Token: b.lease.Token}
	armored, err := sandbox.Sign(ctx, payload)
	if err != nil {
		return err
	}
	file := filepath.Join(b.dir, ".git", "signed-commit")
	if err := os.WriteFile(file, policy.AttachSignature(payload, armored), 0o600); err != nil {
		return err
	}
	hex, err := b.git(ctx, "hash-object", "-w", "-t", "commit", file)
	if err != nil {
		return err
	}
	signed, err := oid.Parse(hex)
	b.commits = append(b.commits, signed)
	return err
}
