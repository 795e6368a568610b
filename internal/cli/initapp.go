package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/cli/browser"
	"github.com/spf13/cobra"

	"github.com/gitdoor/gitdoor/internal/cli/doctor"
	"github.com/gitdoor/gitdoor/internal/cli/newapp"
	"github.com/gitdoor/gitdoor/internal/door"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/policy"
)

// appSetup is gitdoor init with no --app-id. Once the config exists, it only waits and checks, so it can be run again.
type appSetup struct {
	cmd       *cobra.Command
	path      string
	values    config.TemplateValues
	org       string
	noBrowser bool
}

func (s *appSetup) run() error {
	s.noBrowser = s.noBrowser || os.Getenv("SSH_CONNECTION") != ""
	next := "gitdoor agent --config " + policy.ShellQuote(s.path) + " -- claude"
	if s.path == "" {
		own, err := ownDir()
		if err != nil {
			return err
		}
		s.path = filepath.Join(own, defaultConfig)
		next = "gitdoor agent -- claude"
	}
	if exists(s.path) {
		s.say("%s exists, so init goes on with its App. For another App, give another file with --config.", s.path)
	} else if err := s.createApp(); err != nil {
		return err
	}
	if err := s.awaitInstallation(s.cmd.Context()); err != nil {
		return err
	}
	if err := examine(s.cmd, s.path, doctor.Options{Branch: exampleBranch}); err != nil {
		return err
	}
	s.say("\nAll is ready. In a checkout, run:\n\n  %s", next)
	return nil
}

func (s *appSetup) createApp() error {
	if s.org != "" && s.values.Login == "" {
		return errors.New("add --login with your own GitHub login: GitHub does not say who made an organization's App")
	}
	site, err := s.rehearse()
	if err != nil {
		return err
	}
	code, err := s.askBrowser(site.GitURL)
	if err != nil {
		return err
	}
	// No signal may come between GitHub's answer and the files.
	held := make(chan os.Signal, 1)
	signal.Notify(held, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	defer signal.Stop(held)
	app, err := newapp.Claim(site.APIURL, code, filepath.Dir(s.path))
	if err != nil {
		return err
	}
	s.values.AppID = app.ID
	s.values.PrivateKeyFile = filepath.Base(app.KeyFile)
	s.values.Login = cmp.Or(s.values.Login, app.Owner)
	if _, err := writeConfig(s.path, s.values); err != nil {
		return fmt.Errorf("%w. The App's key is safe, so go on with: gitdoor init --app-id %d --private-key-file %s",
			err, app.ID, policy.ShellQuote(app.KeyFile))
	}
	s.say("Made App %d of %s. Wrote its key and %s, in which %s is %s.",
		app.ID, app.Owner, s.path, config.Me, s.values.Login)
	return nil
}

// rehearse writes the config under another name and removes it, so that any fault shows before there is an App.
func (s *appSetup) rehearse() (config.GitHub, error) {
	if err := os.MkdirAll(filepath.Dir(s.path), 0o700); err != nil {
		return config.GitHub{}, err
	}
	values := s.values
	values.AppID = 1
	trial := s.path + "." + rand.Text()[:6]
	cfg, err := writeConfig(trial, values)
	if err != nil {
		return config.GitHub{}, err
	}
	return cfg.GitHub, os.Remove(trial)
}

func (s *appSetup) askBrowser(gitURL string) (code string, err error) {
	page, err := newapp.Listen(gitURL, s.org)
	if err != nil {
		return "", err
	}
	defer page.Close()
	if s.org == "" {
		s.say("The App will serve your own repositories. For an organization's, start again with --org and --login.")
	}
	const paste = "paste here the address of the page that fails to load after GitHub's."
	if s.noBrowser {
		s.say("\nPaste this into the address bar of a browser on any machine:\n\n%s\n\nThen %s", page.DataURL(), paste)
	} else {
		s.say("\nConfirm the App in your browser:\n\n  %s\n\nIf GitHub has made one already, %s", page.URL, paste)
		s.open(page.URL)
	}
	return page.Code(s.cmd.Context(), s.cmd.InOrStdin(), func() { s.say("That address has no code= in it.") })
}

func (s *appSetup) awaitInstallation(ctx context.Context) error {
	cfg, err := config.Load(s.path)
	if err != nil {
		return err
	}
	app, err := door.NewApp(cfg.GitHub)
	if err != nil {
		return err
	}
	defer app.Close()
	info, err := app.Info(ctx)
	if err != nil {
		return fmt.Errorf("%w; run gitdoor init again to go on", err)
	}
	for isFirst := true; ; isFirst = false {
		repos, err := app.Installed(ctx, 1)
		if err != nil {
			return fmt.Errorf("%w; run gitdoor init again to go on", err)
		}
		if len(repos) > 0 {
			return nil
		}
		if isFirst {
			address := info.URL + "/installations/new"
			s.say("\nInstall the App on the repositories that agents work on:\n\n  %s\n", address)
			s.open(address)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(2 * time.Second):
		}
	}
}

// open does not wait, and may fail: the address has been printed.
func (s *appSetup) open(address string) {
	if !s.noBrowser {
		go func() { _ = browser.OpenURL(address) }()
	}
}

func init() { browser.Stdout = io.Discard }

func (s *appSetup) say(format string, args ...any) {
	fmt.Fprintln(s.cmd.OutOrStdout(), printableLines(fmt.Sprintf(format, args...)))
}
