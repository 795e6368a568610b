package sandboxclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/shell"
	"github.com/gitdoor/gitdoor/policy"
)

// fallbackEmail can belong to no one. GitHub would link an invented address on
// its noreply domain to whoever holds that login.
const fallbackEmail = "sandbox@gitdoor.invalid"

// Setup stores the run's token, and gives git all that the run's env would, so that
// losing a part of the env loses nothing. It installs the hook in the current
// repository, if there is one, and in the user's later clones. With withoutEnv it
// fails unless git finds those settings in every directory.
//
// It writes nothing in a work tree, and may be run again. It never writes to what
// is not a regular file, and says what it skipped.
func (s *Sandbox) Setup(ctx context.Context, withoutEnv bool) error {
	if err := checkConfigEnv(); err != nil {
		return err
	}
	run, err := s.Run(ctx)
	if err != nil {
		return err
	}
	in, err := newInstaller()
	if err != nil {
		return err
	}
	if err := s.store(in.home, run); err != nil {
		return err
	}
	if err := s.writeRunConfig(in, run); err != nil {
		return err
	}
	if err := in.writeRelay(ctx); err != nil {
		return err
	}
	userConfig, err := in.writeUserConfig(ctx)
	if err != nil {
		return err
	}
	included, err := s.includeGlobally(ctx, userConfig)
	if err != nil {
		return err
	}
	if withoutEnv && !included {
		return errors.New("without a global config git cannot find the token; " +
			"set GIT_CONFIG_GLOBAL to a regular file, and run setup again")
	}
	if err := s.setUpGH(ctx, in); err != nil {
		s.sayf("skipped gh: %v", err) // git works without it
	}
	gitDir, err := runGit(ctx, "rev-parse", "--path-format=absolute", "--git-common-dir")
	inRepository := err == nil
	if inRepository {
		if err := in.installAndCheck(ctx, gitDir); err != nil {
			return err
		}
	}
	for _, detour := range s.detours(ctx, run) {
		s.sayf("warning: %s", policy.Escape(detour))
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

// writeRunConfig writes the settings that stand in for the run's env. They hold no token.
func (s *Sandbox) writeRunConfig(in installer, own api.OwnRun) error {
	door, err := url.Parse(s.URL)
	if err != nil {
		return err
	}
	helper := fmt.Sprintf("!%s=%s %s credential", envHome, shell.Quote(in.home), shell.Quote(in.program))
	entries := []entry{
		// cargo's git library looks for a helper under the host alone, whatever the port.
		{"credential", door.Scheme + "://" + strings.TrimSuffix(door.Host, ":"+door.Port()), "helper", helper},
		{"credential", s.prefix(), "helper", ""}, // no other helper is asked, or handed the token to keep
		{"credential", s.prefix(), "helper", helper},
	}
	for _, prefix := range own.UpstreamPrefixes {
		entries = append(entries, entry{"url", s.prefix(), "insteadOf", prefix})
	}
	// These beat user.name and user.email, which agents set out of habit.
	if runs := writeRuns(own); len(runs) > 0 {
		entries = append(entries,
			entry{"author", "", "name", runs[0].Author.Name},
			entry{"author", "", "email", runs[0].Author.Email},
			entry{"committer", "", "name", runs[0].Committer.Name},
			entry{"committer", "", "email", runs[0].Committer.Email})
	}
	signing, err := s.signingEntries(in, own)
	if err != nil {
		return err
	}
	return writeConfig(in.runConfig(), append(entries, signing...))
}

// writeUserConfig writes the settings that are for every repository, and returns their file.
func (in installer) writeUserConfig(ctx context.Context) (string, error) {
	template, err := in.writeTemplate(ctx)
	if err != nil {
		return "", err
	}
	entries := []entry{
		{"init", "", "templateDir", template},
		{"include", "", "path", in.runConfig()},
	}
	email := setting(ctx, "--global", "user.email")
	onGitHub := strings.HasSuffix(email, "github.com") || strings.Contains(email, "@users.noreply.")
	if email == "" || email == fallbackEmail || onGitHub {
		entries = append(entries,
			entry{"user", "", "name", "gitdoor sandbox"},
			entry{"user", "", "email", fallbackEmail})
	}
	path := filepath.Join(in.home, "user.config")
	return path, writeConfig(path, entries)
}
