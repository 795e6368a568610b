package selftest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/git/gitcmd"
	"github.com/gitdoor/gitdoor/oid"
)

// gitConfig takes the place of the user's. Maintenance in the background would outlive the directory.
const gitConfig = "[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n"

func (s *session) gitConfigPath() string { return filepath.Join(s.dir, "gitconfig") }

// checkout is a directory in which git runs as in a run's sandbox.
type checkout struct {
	dir    string
	env    []string
	remote string
}

// newCheckout returns an empty directory with the run's env.
func (s *session) newCheckout(lease api.Lease) (checkout, error) {
	dir, err := os.MkdirTemp(s.dir, "checkout-")
	if err != nil {
		return checkout{}, err
	}
	env := []string{"HOME=" + s.dir, "GIT_CONFIG_GLOBAL=" + s.gitConfigPath()}
	for name, value := range lease.Env {
		env = append(env, name+"="+value)
	}
	return checkout{dir: dir, env: env, remote: lease.RemoteURL}, nil
}

// with returns the checkout with one more variable.
func (c checkout) with(variable string) checkout {
	c.env = slices.Concat(c.env, []string{variable})
	return c
}

func (c checkout) clone(ctx context.Context, flags ...string) error {
	_, err := c.git(ctx, slices.Concat([]string{"clone", "--quiet"}, flags, []string{"--", c.remote, "."})...)
	return err
}

// git returns what git printed, less the last newline.
func (c checkout) git(ctx context.Context, args ...string) (string, error) {
	out, err := gitcmd.Command{Dir: c.dir, Args: args, Env: c.env}.Output(ctx)
	if err != nil {
		return "", newGitError(err)
	}
	return out, nil
}

func (c checkout) revParse(ctx context.Context, revision string) (oid.ID, error) {
	out, err := c.git(ctx, "rev-parse", "--verify", revision)
	if err != nil {
		return oid.ID{}, err
	}
	return oid.Parse(out)
}

// gitError is a failure of git, with its output apart so that it can be shown line by line.
type gitError struct {
	summary string
	output  []string
}

func (e *gitError) Error() string { return e.summary }

// noise matches empty lines, and git-lfs's pointers to a log that is removed with the checkout.
var noise = regexp.MustCompile(`^(remote:)?$|^Errors logged to |git lfs logs last`)

// newGitError takes apart an error of gitcmd, which ends with git's output in quotes.
func newGitError(err error) error {
	summary, quoted, _ := strings.Cut(err.Error(), `: "`)
	output, unquoteErr := strconv.Unquote(`"` + quoted)
	if unquoteErr != nil {
		return err
	}
	failure := &gitError{summary: summary}
	for line := range strings.Lines(output) {
		line = strings.TrimSpace(line)
		if !noise.MatchString(line) {
			failure.output = append(failure.output, line)
		}
	}
	return failure
}

func gitOutput(err error) []string {
	if failure, ok := errors.AsType[*gitError](err); ok {
		return failure.output
	}
	return nil
}

func short(id oid.ID) string {
	if id.IsZero() {
		return "nothing"
	}
	return fmt.Sprintf("%.12s", id.String())
}
