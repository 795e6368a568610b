package sandboxclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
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
	store = store || exists(credential)
	if store {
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
	if err := s.configureUser(ctx, in, run, store); err != nil {
		return err
	}
	gitDir, err := runGit(ctx, "rev-parse", "--path-format=absolute", "--git-common-dir")
	if err != nil { // this is no repository
		s.sayf("set up for run %s; later clones get the hook", run.ID)
		return nil
	}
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
	s.sayf("set up for run %s; this repository and later clones have the hook", run.ID)
	return nil
}

// configureUser writes one file, and includes it in the user's git config.
func (s *Sandbox) configureUser(ctx context.Context, in installer, run api.OwnRun, store bool) error {
	template, err := in.writeTemplate(ctx)
	if err != nil {
		return err
	}
	entries := []entry{
		{"init", "", "templateDir", template},
		{"credential", s.prefix(), "helper", ""}, // no other helper is asked, or handed the token to keep
		{"credential", s.prefix(), "helper", "!" + shell.Quote(in.program) + " credential"},
	}
	email := setting(ctx, "--global", "user.email")
	if email == "" || email == fallbackEmail || strings.HasSuffix(email, "github.com") {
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
	if err := writeConfig(path, entries); err != nil {
		return err
	}
	_, err = runGit(ctx, "config", "--global", "--fixed-value", "--replace-all", "include.path", path, path)
	return err
}

// entry is one setting in a git config file.
type entry struct{ section, subsection, key, value string }

func writeConfig(path string, entries []entry) error {
	quote := func(text string) string {
		return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(text) + `"`
	}
	var text strings.Builder
	for _, e := range entries {
		if e.subsection != "" {
			e.section += " " + quote(e.subsection)
		}
		fmt.Fprintf(&text, "[%s]\n\t%s = %s\n", e.section, e.key, quote(e.value))
	}
	return writeFile(path, text.String(), 0o600)
}

func writeJSON[T any](path string, value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return writeFile(path, string(text), 0o600)
}

// writeFile replaces a file atomically, since git may be reading or running it.
func writeFile(path, text string, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".gitdoor-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(text)
	if err := errors.Join(err, file.Chmod(mode), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
