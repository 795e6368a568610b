package sandboxclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/shell"
)

// fallbackEmail can belong to no one. GitHub would link an invented address on
// its noreply domain to whoever holds that login.
const fallbackEmail = "sandbox@gitdoor.invalid"

// Setup installs the hook in the current repository, if there is one, and in the
// user's later clones. With store it also keeps the token, and gives git all that
// the run's env would. It writes nothing in a work tree, and may be run again.
// It never writes to what is not a regular file, and says what it skipped.
func (s *Sandbox) Setup(ctx context.Context, store bool) error {
	run, err := s.Run(ctx)
	if err != nil {
		return err
	}
	in, err := newInstaller()
	if err != nil {
		return err
	}
	// A token that an earlier setup stored is kept up to date.
	credential := filepath.Join(in.home, credentialFile)
	keepToken := store || exists(credential)
	if keepToken {
		if err := writeJSON(credential, s); err != nil {
			return err
		}
	}
	if err := writeJSON(filepath.Join(in.home, runFile), run.Run); err != nil {
		return err
	}
	if err := in.writeRelay(ctx); err != nil {
		return err
	}
	userConfig, err := s.writeUserConfig(ctx, in, run, keepToken)
	if err != nil {
		return err
	}
	included, err := s.includeGlobally(ctx, userConfig)
	if err != nil {
		return err
	}
	if store && !included {
		return errors.New("without a global config git cannot find the token; " +
			"set GIT_CONFIG_GLOBAL to a regular file, and run setup again")
	}
	gitDir, err := runGit(ctx, "rev-parse", "--path-format=absolute", "--git-common-dir")
	inRepository := err == nil
	if inRepository {
		if err := in.installAndCheck(ctx, gitDir); err != nil {
			return err
		}
	}
	switch {
	case inRepository && included:
		s.sayf("set up for run %s; this repository and later clones have the hook", run.ID)
	case included:
		s.sayf("set up for run %s; later clones get the hook", run.ID)
	case inRepository:
		s.sayf("set up for run %s; this repository has the hook, but later clones will not: run setup in each", run.ID)
	default:
		s.sayf("set up for run %s, but later clones will not have the hook: run setup in each", run.ID)
	}
	return nil
}

// includeGlobally includes a file in the user's git config, and reports whether
// it could. A harness often turns that config off by naming the null device.
func (s *Sandbox) includeGlobally(ctx context.Context, path string) (bool, error) {
	global := globalConfigPath(ctx)
	if global == "" || isSpecial(global) {
		s.sayf("skipped git's global config: %s is not a regular file", cmp.Or(global, "an empty path"))
		return false, nil
	}
	return true, editConfig(ctx, global, "--fixed-value", "--replace-all", "include.path", path, path)
}

// installAndCheck gives the current repository the hook, and fails unless git would run it.
func (in installer) installAndCheck(ctx context.Context, gitDir string) error {
	if err := in.install(ctx, gitDir, in.ownHooksPath(ctx) != ""); err != nil {
		return err
	}
	active, err := hookIsActive(ctx)
	if err != nil {
		return err
	}
	if !active {
		origin := setting(ctx, "--show-origin", "core.hooksPath")
		return fmt.Errorf("the hook is overruled by this core.hooksPath: %q", origin)
	}
	return nil
}

// writeUserConfig writes the settings that are for every repository, and returns their file.
func (s *Sandbox) writeUserConfig(ctx context.Context, in installer, run api.OwnRun, store bool) (string, error) {
	template, err := in.writeTemplate(ctx)
	if err != nil {
		return "", err
	}
	entries := []entry{
		{"init", "", "templateDir", template},
		{"credential", s.prefix(), "helper", ""}, // no other helper is asked, or handed the token to keep
		{"credential", s.prefix(), "helper", "!" + shell.Quote(in.program) + " credential"},
	}
	email := setting(ctx, "--global", "user.email")
	onGitHub := strings.HasSuffix(email, "github.com") || strings.Contains(email, "@users.noreply.")
	if email == "" || email == fallbackEmail || onGitHub {
		entries = append(entries,
			entry{"user", "", "name", "gitdoor sandbox"},
			entry{"user", "", "email", fallbackEmail})
	}
	if store {
		for _, prefix := range run.UpstreamPrefixes {
			entries = append(entries, entry{"url", s.prefix(), "insteadOf", prefix})
		}
	}
	if store && run.Access == api.Write {
		entries = append(entries,
			entry{"author", "", "name", run.Author.Name},
			entry{"author", "", "email", run.Author.Email},
			entry{"committer", "", "name", run.Committer.Name},
			entry{"committer", "", "email", run.Committer.Email})
	}
	path := filepath.Join(in.home, "user.config")
	return path, writeConfig(path, entries)
}
