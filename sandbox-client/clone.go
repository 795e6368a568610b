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
)

// Clone makes the clone that `git clone URL DIR` would, sooner. It starts from a pack
// that the door has indexed already, if there is one, and checks out on every core.
//
// The directory must be empty or absent, and is left so after a failure. Progress goes to
// terminal, unless that is nil. Call [Sandbox.Setup] in the directory next.
func (s *Sandbox) Clone(ctx context.Context, url, dir string, terminal io.Writer) error {
	if err := errors.Join(checkConfigEnv(), checkNoRepositoryEnv()); err != nil {
		return err
	}
	run, err := s.Run(ctx)
	if err != nil {
		return err
	}
	target, err := claimDir(dir)
	if err != nil {
		return err
	}
	c := &cloning{sandbox: s, git: s.routedGit(run), url: url, scratch: target.scratch()}
	c.git.stderr = terminal
	if err := c.fetchHistory(ctx); err != nil {
		return errors.Join(err, target.giveUp())
	}
	if err := os.Rename(c.gitDir(), filepath.Join(target.dir, ".git")); err != nil {
		return errors.Join(err, target.giveUp())
	}
	if err := errors.Join(os.RemoveAll(c.scratch), c.checkOut(ctx, target.dir)); err != nil {
		return errors.Join(err, target.empty(), target.giveUp())
	}
	return nil
}

// checkNoRepositoryEnv keeps the steps of a clone from changing another repository, as they would in a hook.
func checkNoRepositoryEnv() error {
	for _, name := range []string{"GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"} {
		if _, isSet := os.LookupEnv(name); isSet {
			return fmt.Errorf("%s is set, and would lead git to another repository; unset it", name)
		}
	}
	return nil
}

// CloneDir returns the directory that git would choose for a clone of the URL.
func CloneDir(url string) string {
	url = strings.TrimSuffix(strings.TrimRight(url, "/"), "/.git")
	return strings.TrimSuffix(path.Base(strings.ReplaceAll(url, ":", "/")), ".git")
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
	// The scratch directory itself stays, since it keeps other clones out.
	if err := errors.Join(os.RemoveAll(c.workTree()), os.RemoveAll(c.reference())); err != nil {
		return err
	}
	return c.clone(ctx)
}

func (c *cloning) clone(ctx context.Context, flags ...string) error {
	args := append([]string{"clone", "--no-checkout", c.progressFlag()}, flags...)
	_, err := c.git.run(ctx, append(args, "--", c.url, c.workTree())...)
	return err
}

func (c *cloning) progressFlag() string {
	if c.git.stderr == nil {
		return "--quiet"
	}
	return "--progress"
}

// cloneWithPrepared has git itself make the clone, so that its refs and config are git's own.
// git borrows the prepared objects from a reference repository, and then the clone takes them over.
func (c *cloning) cloneWithPrepared(ctx context.Context) error {
	if err := c.downloadPrepared(ctx); err != nil {
		return err
	}
	tips, err := c.preparedTips()
	if err != nil {
		return err
	}
	if err := c.clone(ctx, "--reference", c.reference()); err != nil {
		return err
	}
	inClone := git{dir: c.workTree(), stdin: linesReader(tips)}
	unreached, err := inClone.run(ctx, "rev-list", "--objects", "--max-count=1", "--stdin", "--not", "--all")
	if err != nil {
		return err
	}
	if unreached != "" {
		return errors.New("a branch or tag was rewritten during the download")
	}
	objects := filepath.Join(c.gitDir(), "objects")
	if err := moveFiles(filepath.Join(c.reference(), "objects"), objects); err != nil {
		return err
	}
	return os.Remove(filepath.Join(objects, "info", "alternates"))
}

// moveFiles moves each file beneath one directory to the same place beneath another.
func moveFiles(from, to string) error {
	return fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() {
			return nil
		}
		return os.Rename(filepath.Join(from, name), filepath.Join(to, name))
	})
}

func (c *cloning) checkOut(ctx context.Context, dir string) error {
	g := c.git
	g.dir = dir
	// Left to find the repository by itself, git would decline a directory that another user owns.
	g.config = append(g.config, "--git-dir=.git", "-c", "checkout.workers=0") // a worker for each core
	branches, err := g.run(ctx, "for-each-ref", "refs/heads/")
	if err != nil {
		return err
	}
	if branches == "" { // an empty repository has nothing to check out
		return nil
	}
	_, err = g.run(ctx, "checkout", "--force", "--no-recurse-submodules", c.progressFlag())
	return err
}
