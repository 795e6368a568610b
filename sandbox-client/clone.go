package sandboxclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/oid"
)

// Clone makes the clone that `git clone URL DIR` would, sooner. It starts from a pack
// that the door has indexed already, if there is one, and checks out on every core.
//
// The directory must be empty or absent, and is left so after a failure. Progress goes to
// terminal, unless that is nil. Call [Sandbox.Setup] in the directory next.
func (s *Sandbox) Clone(ctx context.Context, url, dir string, terminal io.Writer) (err error) {
	if err := checkConfigEnv(); err != nil {
		return err
	}
	run, err := s.Run(ctx)
	if err != nil {
		return err
	}
	dir, err = filepath.Abs(dir)
	if err != nil {
		return err
	}
	undo, err := claimDir(dir)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, undo())
		}
	}()

	c := &cloning{sandbox: s, git: s.routedGit(run), url: url, scratch: filepath.Join(dir, ".gitdoor-clone")}
	c.git.stderr = terminal
	if err := c.fetchHistory(ctx); err != nil {
		return err
	}
	if err := os.Rename(c.gitDir(), filepath.Join(dir, ".git")); err != nil {
		return err
	}
	if err := os.RemoveAll(c.scratch); err != nil {
		return err
	}
	return c.checkOut(ctx, dir)
}

// CloneDir returns the directory that git would choose for a clone of the URL.
func CloneDir(url string) string {
	url = strings.TrimSuffix(strings.TrimRight(url, "/"), "/.git")
	return strings.TrimSuffix(path.Base(strings.ReplaceAll(url, ":", "/")), ".git")
}

// claimDir makes the directory if need be, and returns the way to leave all as it was.
func claimDir(dir string) (undo func() error, err error) {
	entries, err := os.ReadDir(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return makeDir(dir)
	case err != nil:
		return nil, err
	case len(entries) > 0:
		return nil, fmt.Errorf("%q already exists, and is not empty", dir)
	}
	return func() error { return emptyDir(dir) }, nil
}

// makeDir makes a directory and its missing parents, and returns the way to remove them.
func makeDir(dir string) (undo func() error, err error) {
	var parents []string
	for parent := filepath.Dir(dir); !exists(parent); parent = filepath.Dir(parent) {
		parents = append(parents, parent)
	}
	undo = func() error {
		err := os.RemoveAll(dir)
		for _, parent := range parents {
			_ = os.Remove(parent) // it stays if another clone has come into it
		}
		return err
	}
	return undo, os.MkdirAll(dir, 0o777)
}

func emptyDir(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
	}
	return err
}

// routedGit returns a git that sends GitHub's URLs to the door, even before Setup.
func (s *Sandbox) routedGit(run api.OwnRun) git {
	g := s.authenticatedGit()
	for _, prefix := range run.UpstreamPrefixes {
		g.config = append(g.config, "-c", "url."+s.prefix()+".insteadOf="+prefix)
	}
	return g
}

// cloning is one clone under way.
type cloning struct {
	sandbox *Sandbox
	git     git
	url     string
	// scratch is inside the clone's directory, which may be a mount point with no room beside it.
	scratch string
}

func (c *cloning) workTree() string  { return filepath.Join(c.scratch, "clone") }
func (c *cloning) gitDir() string    { return filepath.Join(c.workTree(), ".git") }
func (c *cloning) reference() string { return filepath.Join(c.scratch, "reference.git") }

// fetchHistory leaves a clone with no files in scratch.
func (c *cloning) fetchHistory(ctx context.Context) error {
	err := c.cloneWithPrepared(ctx)
	if err == nil || ctx.Err() != nil {
		return err
	}
	if !errors.Is(err, errNothingPrepared) {
		c.sandbox.sayf("cloning without the door's prepared pack: %v", err)
	}
	if err := os.RemoveAll(c.scratch); err != nil {
		return err
	}
	return c.clone(ctx)
}

func (c *cloning) clone(ctx context.Context, flags ...string) error {
	args := append([]string{"clone", "--no-checkout", "--quiet"}, flags...)
	if c.git.stderr != nil {
		args = append(args, "--progress")
	}
	_, err := c.git.run(ctx, append(args, "--", c.url, c.workTree())...)
	return err
}

// cloneWithPrepared has git itself make the clone, so that its refs and config are git's own.
// git borrows the prepared objects from a reference repository, and then the clone takes them over.
func (c *cloning) cloneWithPrepared(ctx context.Context) error {
	tip, err := c.downloadPrepared(ctx)
	if err != nil {
		return err
	}
	if err := c.clone(ctx, "--reference", c.reference()); err != nil {
		return err
	}
	if !c.reaches(ctx, tip) {
		return errors.New("the default branch was rewritten during the download")
	}
	objects := filepath.Join(c.gitDir(), "objects")
	if err := moveFiles(filepath.Join(c.reference(), "objects"), objects); err != nil {
		return err
	}
	return os.Remove(filepath.Join(objects, "info", "alternates"))
}

// reaches reports whether the clone's HEAD has the commit in its history.
func (c *cloning) reaches(ctx context.Context, commit oid.ID) bool {
	_, err := git{dir: c.workTree()}.run(ctx, "merge-base", "--is-ancestor", commit.String(), "HEAD")
	return err == nil
}

// moveFiles moves each file beneath one directory to the same place beneath another.
func moveFiles(from, to string) error {
	return fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		return os.Rename(filepath.Join(from, name), filepath.Join(to, name))
	})
}

func (c *cloning) checkOut(ctx context.Context, dir string) error {
	if _, err := (git{dir: dir}).run(ctx, "rev-parse", "--quiet", "--verify", "HEAD"); err != nil {
		return ctx.Err() // an empty repository has nothing to check out
	}
	g := c.git
	g.dir = dir
	g.config = append(g.config, "-c", "checkout.workers=0") // one for each core
	progress := "--quiet"
	if g.stderr != nil {
		progress = "--progress"
	}
	_, err := g.run(ctx, "checkout", "--force", progress)
	return err
}
