package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/gitdoor/gitdoor/internal/push/signing"
	"github.com/gitdoor/gitdoor/policy"
)

func (d *demo) guardingContent(ctx context.Context) error {
	d.heading("A secret does not leave, even if a later commit removes it. Here it is the run's own token.")
	run, s, err := d.sandbox(ctx, strict, "debug-retry")
	if err != nil {
		return err
	}
	s.quietly("clone", run.RemoteURL, ".")
	s.quietly("switch", "-c", "debug-retry")
	s.write("retries = 0\ntimeout = 5s\ntoken = " + run.Token + "\n")
	s.git("commit", "-qam", "Log the token")
	s.write("retries = 1\ntimeout = 5s\n")
	s.git("commit", "-qam", "Stop logging it")
	s.refused(policy.SecretFound, "push", "origin", "debug-retry")
	if s.err != nil {
		return s.err
	}

	d.heading("A protected path changes only once the bot allows it for the run.")
	s.quietly("reset", "--hard", "origin/main")
	s.git("mv", "retry.conf", "CODEOWNERS")
	s.git("commit", "-qm", "Change who reviews")
	s.refused(policy.ProtectedPath, "push", "origin", "debug-retry")
	s.gitdoor("bot", d.BotKey, "run", "grant", string(run.ID), "--allow-path", "CODEOWNERS")
	s.git("push", "origin", "debug-retry")
	if s.err != nil {
		return s.err
	}
	return d.door.Bot.EndRun(ctx, run.ID)
}

// signing has a door of its own, since a door that signs has another committer.
func (d *demo) signing(ctx context.Context) (err error) {
	d.heading("With signing set, a machine user commits and the door signs. The key never enters the sandbox.")
	d.GitHub.AddUser("acme-agent", 7007)
	keyFile := filepath.Join(d.Dir, "agent.key")
	if _, err := signing.WriteNewKey(keyFile); err != nil {
		return err
	}
	files, err := d.Configure("signing", "", "", fmt.Sprintf("signing: {login: acme-agent, key_file: %q}", keyFile))
	if err != nil {
		return err
	}
	second := *d
	second.door, err = d.Serve(files, io.Discard)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, second.door.Stop()) }()
	run, s, err := second.sandbox(ctx, strict, "signed-retry")
	if err != nil {
		return err
	}
	s.quietly("clone", run.RemoteURL, ".")
	s.quietly("switch", "-c", "signed-retry")
	s.write("retries = 5\ntimeout = 5s\n")
	s.git("commit", "-qam", "Retry five times")
	s.git("push", "-q", "origin", "signed-retry")
	s.gitdoor("bot", d.BotKey, "run", "rewrite", string(run.ID))
	s.git("fetch", "-q")
	s.git("cat-file", "commit", "origin/signed-retry")
	commit := s.upstream(strict, "cat-file", "commit", "signed-retry")
	s.require(strings.Contains(commit, "\ngpgsig -----BEGIN SSH SIGNATURE-----"), "the commit upstream is not signed")
	d.say("\n   After `gitdoor-sandbox setup`, git has each commit signed as it is made, and no id changes.")
	return s.err
}
