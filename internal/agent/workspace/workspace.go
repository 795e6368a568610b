// Package workspace is the directory in which one command works: its clone, its home and its temporary files.
// Start at [New]. The command may have written anything there, so nothing in it is followed, run or
// shown to git before it has been disarmed.
package workspace

import (
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/gitdoor/gitdoor/api"
)

// Beneath the root, a workspace is in one of these.
const (
	liveDir = "live"
	keptDir = "kept" // it has work that is not pushed
	// recentDir has the newest of the others, since even an ignored file or a dropped commit may be work.
	recentDir = "recent"
	maxRecent = 5
)

// Workspace is locked for as long as its process lives.
type Workspace struct {
	Dir  string
	lock *flock.Flock
}

// Clone is the command's checkout.
func (w *Workspace) Clone() string { return filepath.Join(w.Dir, "clone") }

// Beside holds what the command makes next to its checkout, such as a worktree.
func (w *Workspace) Beside() string { return filepath.Join(w.Dir, "beside") }

// Home is the command's home.
func (w *Workspace) Home() string { return filepath.Join(w.Dir, "home") }

// Temp is the command's /tmp. It is on disk, since work may be left there too.
func (w *Workspace) Temp() string { return filepath.Join(w.Dir, "tmp") }

// SharedMemory is the command's /dev/shm, on disk for the same reason.
func (w *Workspace) SharedMemory() string { return filepath.Join(w.Dir, "shm") }

// runFile names the run. It is out of the command's reach.
func (w *Workspace) runFile() string { return filepath.Join(w.Dir, "run") }

func at(dir string) *Workspace {
	return &Workspace{Dir: dir, lock: flock.New(dir, flock.SetFlag(os.O_RDONLY))}
}

// New makes an empty workspace for a run, beneath the root.
func New(root string, run api.Run) (*Workspace, error) {
	name := run.Repo.Name() + "-" + strings.ToLower(rand.Text()[:6])
	w := at(filepath.Join(root, liveDir, name))
	for _, dir := range []string{w.Clone(), w.Beside(), w.Home(), w.Temp(), w.SharedMemory()} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
	}
	if err := w.lock.Lock(); err != nil {
		return nil, err
	}
	// Only now could Abandoned take it.
	return w, os.WriteFile(w.runFile(), []byte(run.ID), 0o600)
}

// Abandoned returns the workspaces whose process was killed, locked for the caller.
func Abandoned(root string) []*Workspace {
	var abandoned []*Workspace
	names, _ := os.ReadDir(filepath.Join(root, liveDir))
	for _, name := range names {
		w := at(filepath.Join(root, liveDir, name.Name()))
		if w.Run() == "" {
			continue
		}
		if locked, _ := w.lock.TryLock(); locked {
			abandoned = append(abandoned, w)
		}
	}
	return abandoned
}

// Run returns the run for which the workspace was made.
func (w *Workspace) Run() api.RunID {
	id, _ := os.ReadFile(w.runFile())
	return api.RunID(id)
}

// DisarmWhenAbandoned waits until the workspace at dir has no process, and disarms it if it is still there.
// credentials are the files and directories of its home that must not be kept.
func DisarmWhenAbandoned(dir string, credentials []string) error {
	const timeToDie = 200 * time.Millisecond // the kernel ends the command just after its gitdoor
	w := at(dir)
	defer w.lock.Close()
	if err := w.lock.Lock(); err != nil {
		return err
	}
	if w.Run() == "" {
		return nil
	}
	time.Sleep(timeToDie)
	_, err := w.disarm(credentials)
	return err
}

// Close puts the workspace away, less the credentials of its home. If it has work that is not pushed, it returns where.
// The lease is nil if the run is over.
func (w *Workspace) Close(ctx context.Context, lease *api.Lease, credentials []string) (kept string, err error) {
	defer w.lock.Close()
	hasOtherWork, err := w.disarm(credentials)
	if err != nil {
		return "", err
	}
	if hasOtherWork || !w.isAllPushed(ctx, lease) {
		return w.moveTo(keptDir)
	}
	moved, err := w.moveTo(recentDir)
	if err != nil {
		return "", err
	}
	recent, _ := os.ReadDir(filepath.Dir(moved)) // the oldest first
	for _, old := range recent[:max(0, len(recent)-maxRecent)] {
		_ = os.RemoveAll(filepath.Join(filepath.Dir(moved), old.Name())) // another process may be at it too
	}
	return "", nil
}

func (w *Workspace) moveTo(name string) (string, error) {
	dir := filepath.Join(w.Dir, "..", "..", name)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	moved := filepath.Join(dir, time.Now().UTC().Format("20060102-150405-")+filepath.Base(w.Dir))
	return moved, os.Rename(w.Dir, moved)
}
