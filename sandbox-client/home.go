package sandboxclient

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gitdoor/gitdoor/api"
)

// The files in the home, the directory in which [Sandbox.Setup] keeps things.
const (
	credentialFile = "credential.json"
	runFile        = "run.json"
)

// EnvHome names the home, in place of gitdoor in the user's config directory.
// The credential helper is given it, since a harness may give git another HOME.
const EnvHome = "GITDOOR_HOME"

func home() (string, error) {
	if dir := os.Getenv(EnvHome); dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "gitdoor"), err
}

// installer makes setup's changes, and notes them for Undo.
type installer struct {
	home    string // where setup keeps its files
	program string // the path of gitdoor-sandbox
}

func newInstaller() (installer, error) {
	dir, err := home()
	if err != nil {
		return installer{}, err
	}
	program, err := os.Executable()
	return installer{home: dir, program: program}, err
}

func (in installer) path(name string) string { return filepath.Join(in.home, name) }

// credential is the run's token as it is stored.
type credential struct {
	URL   string `json:"url"`
	Token string `json:"token"`
	// Replaced has the hashes of the run's earlier tokens. A process that began
	// before a rotation still has one of them in its env.
	Replaced []string `json:"replaced,omitempty"`
}

func hashToken(token string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(token))) }

func readCredential(dir string) (credential, error) {
	var stored credential
	err := readJSON(filepath.Join(dir, credentialFile), &stored)
	return stored, err
}

func readRun(dir string) (api.OwnRun, error) {
	var run api.OwnRun
	err := readJSON(filepath.Join(dir, runFile), &run)
	return run, err
}

func holdsRun(dir string, id api.RunID) bool {
	stored, err := readRun(dir)
	return err == nil && stored.ID == id
}

// store keeps the run and the token with which the door has just shown it.
func (s *Sandbox) store(in installer, run api.OwnRun) error {
	next := credential{URL: s.URL, Token: s.Token}
	previous, err := readCredential(in.home)
	if err == nil && holdsRun(in.home, run.ID) {
		next.Replaced = previous.Replaced
		if previous.Token != s.Token {
			next.Replaced = append(next.Replaced, hashToken(previous.Token))
		}
	}
	if err := writeJSON(in, credentialFile, next); err != nil {
		return err
	}
	return writeJSON(in, runFile, run)
}

// refresh brings what setup stored up to date, if that is the same run.
func (s *Sandbox) refresh(run api.OwnRun) {
	dir, err := home()
	if err == nil && holdsRun(dir, run.ID) {
		// A harness may make the home read-only, which must not stop a command that has its token.
		_ = s.store(installer{home: dir}, run)
	}
}

func readJSON[T any](path string, into *T) error {
	if isSpecial(path) {
		return errors.New(path + " is not a regular file")
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, into); err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	return nil
}

func writeJSON[T any](in installer, name string, value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return in.write(in.path(name), string(text))
}
