package sandboxclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// Setup stores the run's token, and gives git all that the run's env would, so that
// losing a part of the env loses nothing. The way to the door holds everywhere. The
// names, signing and the hook act only in checkouts of a repository that the token may
// write: the current one, if it is one, and the user's later clones. With withoutEnv
// it fails unless git finds those settings in every directory.
//
// It writes no file that git would commit, and may be run again. It never writes to what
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
	inLaterClones, err := s.setUpHome(ctx, in, own, version)
	if err != nil {
		return err
	}
	if withoutEnv && isOff(globalConfigPath(ctx)) {
		return errors.New("without a global config git cannot find the token; " +
			"set GIT_CONFIG_GLOBAL to a regular file, and run setup again")
	}
	if err := s.setUpGH(in); err != nil {
		s.sayf("skipped gh: %v", err) // git works without it
	}
	here, err := s.join(ctx, in, own)
	if err != nil {
		return err
	}
	s.warnAfterSetup(ctx, in, own, version, here)
	s.sayf("set up for run %s; %s", own.ID, describeReach(own, here, inLaterClones))
	return nil
}

func (s *Sandbox) warnAfterSetup(ctx context.Context, in installer, own api.OwnRun, version gitVersion, here bool) {
	settings := readGitSettings(ctx)
	warnings := s.detours(settings, own, setUpCure(ctx, here))
	if len(writeRuns(own)) > 0 {
		warnings = append(warnings, version.shortfall(signs(own)))
		gitDir, err := commonGitDir(ctx)
		if err == nil && !here {
			s.sayf("left this repository alone, since no remote leads through the door to one that the token may " +
				"push to; if one should, `gitdoor-sandbox status` says how to mend it")
		}
		if fault := in.hookFault(ctx, gitDir, settings, version); here && fault != "" {
			warnings = append(warnings, "the hook is "+fault)
		}
	}
	for _, warning := range warnings {
		if warning != "" {
			s.sayf("warning: %s", policy.Escape(warning))
		}
	}
}

func describeReach(own api.OwnRun, here, inLaterClones bool) string {
	runs := writeRuns(own)
	switch {
	case len(runs) == 0:
		return "it only reads, so no repository gets the hook"
	case here && inLaterClones:
		return "this repository and later clones have its settings"
	case inLaterClones:
		return fmt.Sprintf("later clones of %s get the hook; run setup in any that you have already", runs[0].Repo)
	case here:
		return "this repository has its settings, but later clones need setup too"
	}
	return "later clones will not have the hook: run setup in each"
}

func signs(own api.OwnRun) bool {
	runs := writeRuns(own)
	return len(runs) > 0 && runs[0].SigningKey != ""
}

// setUpHome writes setup's own files, includes them in the user's git config, and reports whether they will
// reach a later clone.
func (s *Sandbox) setUpHome(ctx context.Context, in installer, own api.OwnRun, version gitVersion) (bool, error) {
	if err := s.store(in, own); err != nil {
		return false, err
	}
	byRemote := canMatchByRemote(ctx, version)
	if err := s.writeConfigs(ctx, in, own, version, byRemote); err != nil {
		return false, err
	}
	global := change{Kind: included, Path: globalConfigPath(ctx)}
	if isOff(global.Path) {
		s.sayf("skipped git's global config: %s is not a regular file", cmp.Or(global.Path, "an empty path"))
		return false, nil
	}
	runConfig := include(in.path(runConfigFile))
	configIsEnough := byRemote && !version.before(gitWithConfigHooks)
	template := cmp.Or(os.Getenv("GIT_TEMPLATE_DIR"), setting(ctx, "init.templateDir"))
	hasOwnTemplate := template != "" && filepath.Base(template) != templateDir
	if configIsEnough || hasOwnTemplate || len(writeRuns(own)) == 0 {
		return configIsEnough, in.includeIn(global, runConfig)
	}
	if err := in.writeTemplate(ctx); err != nil {
		return false, err
	}
	// This is in the user's own file, so that a template which they set later replaces it.
	return true, in.includeIn(global, entry{"init", "", "templateDir", in.path(templateDir)}, runConfig)
}

// setUpCure says how to give git setup's settings in the current directory, which may be a writable checkout.
func setUpCure(ctx context.Context, writable bool) string {
	if isOff(globalConfigPath(ctx)) && !writable {
		return "run `unset GIT_CONFIG_GLOBAL && gitdoor-sandbox setup`"
	}
	return "run `gitdoor-sandbox setup`"
}
