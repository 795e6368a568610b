package sandboxclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// Setup stores the run's token, and gives git all that the run's env would, so that
// losing a part of the env loses nothing. The way to the door holds everywhere. The
// names, signing and the hook act only in checkouts of a repository that the token may
// write: the current one, if it is one, and the user's later clones. With withoutEnv
// it fails unless git finds those settings in every directory.
//
// It writes nothing in a work tree, and may be run again. It never writes to what
// is not a regular file, and says what it skipped. [Undo] takes it all away.
func (s *Sandbox) Setup(ctx context.Context, withoutEnv bool) error {
	if err := checkConfigEnv(); err != nil {
		return err
	}
	version, err := readGitVersion(ctx)
	if err != nil {
		return err
	}
	if version.before(gitWithConfigEnv) {
		return errors.New(version.shortfall(false))
	}
	own, err := s.Run(ctx)
	if err != nil {
		return err
	}
	in, err := newInstaller()
	if err != nil {
		return err
	}
	included, err := s.setUpHome(ctx, in, own, version)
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
	here, err := s.setUpCheckout(ctx, in, own)
	if err != nil {
		return err
	}
	warnings := s.detours(readGitSettings(ctx), own, setUpCure(ctx, here))
	if shortfall := version.shortfall(signs(own)); shortfall != "" && len(writeRuns(own)) > 0 {
		warnings = append(warnings, shortfall)
	}
	for _, warning := range warnings {
		s.sayf("warning: %s", policy.Escape(warning))
	}
	s.sayf("set up for run %s; %s", own.ID, describeReach(own, here, included))
	return nil
}

func describeReach(own api.OwnRun, here, included bool) string {
	runs := writeRuns(own)
	switch {
	case len(runs) == 0:
		return "it only reads, so no repository gets the hook"
	case here && included:
		return "this repository and later clones have the hook"
	case included:
		return fmt.Sprintf("later clones of %s get the hook; run setup in any that you have already", runs[0].Repo)
	case here:
		return "this repository has the hook, but later clones will not: run setup in each"
	}
	return "later clones will not have the hook: run setup in each"
}

func signs(own api.OwnRun) bool {
	runs := writeRuns(own)
	return len(runs) > 0 && runs[0].SigningKey != ""
}

// setUpHome writes setup's own files, and reports whether it could include them in the user's git config.
func (s *Sandbox) setUpHome(ctx context.Context, in installer, own api.OwnRun, version gitVersion) (bool, error) {
	if err := in.noteUnrecordedSetup(); err != nil {
		return false, err
	}
	if err := in.note(func(c *changes) { c.willCreate(filepath.Join(in.home, templateDirName)) }); err != nil {
		return false, err
	}
	if err := s.store(in.home, own); err != nil {
		return false, err
	}
	byRemote := canMatchByRemote(ctx, version)
	if err := s.writeConfigs(ctx, in, own, version, byRemote); err != nil {
		return false, err
	}
	if err := in.writeRelay(ctx); err != nil {
		return false, err
	}
	template, err := in.writeTemplate(ctx, byRemote)
	if err != nil {
		return false, err
	}
	userConfig := filepath.Join(in.home, userConfigFile)
	err = writeConfig(userConfig, []entry{
		{"init", "", "templateDir", template},
		{"include", "", "path", in.runConfig()},
		{"include", "", "path", VisitsConfig(in.home)},
	})
	if err != nil {
		return false, err
	}
	return s.includeGlobally(ctx, in, userConfig)
}

// includeGlobally includes a file in the user's git config, and reports whether
// it could. A harness often turns that config off by naming the null device.
func (s *Sandbox) includeGlobally(ctx context.Context, in installer, path string) (bool, error) {
	global := globalConfigPath(ctx)
	if global == "" || isSpecial(global) {
		s.sayf("skipped git's global config: %s is not a regular file", cmp.Or(global, "an empty path"))
		return false, nil
	}
	if !filepath.IsAbs(global) {
		dir, err := os.Getwd()
		if err != nil {
			return false, err
		}
		global = dir + "/" + global // not cleaned, since ".." must follow links as it does for git
	}
	err := in.note(func(c *changes) {
		c.willCreate(global)
		if !slices.Contains(c.GlobalConfigs, global) {
			c.GlobalConfigs = append(c.GlobalConfigs, global)
		}
	})
	if err != nil {
		return false, err
	}
	return true, setIncludes(global, in.isUserConfig, path)
}

// setUpCheckout sets the current repository up, and reports whether it is one that the token may write.
func (s *Sandbox) setUpCheckout(ctx context.Context, in installer, own api.OwnRun) (bool, error) {
	gitDir, err := commonGitDir(ctx)
	if err != nil {
		return false, nil //nolint:nilerr // git fails outside a repository
	}
	if err := checkRegular(filepath.Join(gitDir, "config")); err != nil {
		return false, err
	}
	settings := readGitSettings(ctx)
	runs := s.writeRunsHere(settings, own)
	if len(runs) == 0 {
		return false, s.passOver(ctx, in, gitDir, settings, own)
	}
	if err := s.enter(ctx, in, gitDir, settings, own, runs); err != nil {
		return false, err
	}
	hookHome, err := activeHookHome(ctx)
	if err != nil {
		return false, err
	}
	if hookHome == "" {
		origin := setting(ctx, "--show-origin", "core.hooksPath")
		return false, fmt.Errorf("the hook is overruled by this core.hooksPath: %q", origin)
	}
	return true, nil
}

// enter gives the hook and the names to a checkout that the token may write.
func (s *Sandbox) enter(
	ctx context.Context, in installer, gitDir string, settings gitSettings, own api.OwnRun, runs []api.OwnRun,
) error {
	if in.isVisitor(settings, gitDir) {
		return in.visit(gitDir, runs[0].RepoID, s.untrackedBranches(settings, own, runs))
	}
	if err := in.noteCheckout(gitDir); err != nil {
		return err
	}
	if err := in.install(gitDir, in.repoHooksConfig(runs[0].RepoID), in.ownHooksPath(ctx) != ""); err != nil {
		return err
	}
	return s.join(ctx, in, gitDir, own, runs)
}

// passOver leaves a checkout alone that the token may not write. One whose remote only misses
// the door, as by an ssh alias, gets what a later clone does: all idle until the remote is mended.
func (s *Sandbox) passOver(
	ctx context.Context, in installer, gitDir string, settings gitSettings, own api.OwnRun,
) error {
	runs := writeRuns(own)
	if len(runs) == 0 {
		return nil
	}
	for _, remote := range settings.named("remote", "url") {
		if slices.ContainsFunc(runs, isNamedBy(remote.value)) && !s.isBehindDoor(settings, own, remote.value) {
			s.sayf("warning: the remote %s does not lead to the door; `gitdoor-sandbox status` says how to mend it",
				policy.Escape(remote.subsection))
			if in.isVisitor(settings, gitDir) {
				return nil
			}
			if err := in.noteCheckout(gitDir); err != nil {
				return err
			}
			return in.install(gitDir, filepath.Join(in.home, hooksConfigFile), in.ownHooksPath(ctx) != "")
		}
	}
	s.sayf("left this repository alone, since it has no remote that the token may push to")
	return nil
}

// setUpCure says how to give git setup's settings in the current directory, which may be a writable checkout.
func setUpCure(ctx context.Context, writable bool) string {
	global := globalConfigPath(ctx)
	globalIsOff := global == "" || isSpecial(global)
	if globalIsOff && !writable {
		return "run `unset GIT_CONFIG_GLOBAL && gitdoor-sandbox setup`"
	}
	return "run `gitdoor-sandbox setup`"
}
