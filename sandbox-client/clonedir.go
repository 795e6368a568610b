package sandboxclient

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// claimedDir is the directory of a clone under way, which no other clone can have.
type claimedDir struct {
	dir  string   // absolute
	made []string // it and its parents, as far as they were absent; the deepest first
}

// scratch is where the clone is put together. It is inside the directory, which
// may be a mount point with no room beside it.
func (c claimedDir) scratch() string { return filepath.Join(c.dir, ".gitdoor-clone") }

// claimDir makes the directory if need be, and fails unless it is empty.
func claimDir(dir string) (c claimedDir, err error) {
	if dir == "" {
		return c, errors.New("the directory's name is empty")
	}
	for absent := dir; !exists(absent); absent = filepath.Dir(absent) {
		c.made = append(c.made, absent)
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return c, err
	}
	resolved, err := filepath.EvalSymlinks(dir) // or else Abs would read link/.. otherwise than the system does
	if err != nil {
		return c, err
	}
	c.dir, err = filepath.Abs(resolved)
	if err != nil {
		return c, err
	}
	// Making the scratch directory is the claim: of two clones at once, only one can.
	notEmpty := fmt.Errorf("%q already exists, and is not empty", dir)
	err = os.Mkdir(c.scratch(), 0o777)
	if errors.Is(err, fs.ErrExist) {
		return c, notEmpty
	}
	if err != nil {
		return c, err
	}
	entries, err := os.ReadDir(c.dir)
	if err != nil || len(entries) > 1 {
		return c, errors.Join(notEmpty, err, os.Remove(c.scratch()))
	}
	return c, nil
}

// giveUp removes the scratch directory, and those that claimDir made.
func (c claimedDir) giveUp() error {
	err := os.RemoveAll(c.scratch())
	for _, dir := range c.made {
		_ = os.Remove(dir) // it stays if someone else has put anything in it
	}
	return err
}

// empty removes a checkout that has failed.
func (c claimedDir) empty() error {
	entries, err := os.ReadDir(c.dir)
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(c.dir, entry.Name())))
	}
	return err
}
