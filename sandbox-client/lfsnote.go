package sandboxclient

import (
	"context"
	"os"
	"path/filepath"
)

// noteLFS keeps a verdict on commits from being taken for one on the LFS files that they point to.
func (s *Sandbox) noteLFS(ctx context.Context) {
	gitDir, err := runGit(ctx, "rev-parse", "--path-format=absolute", "--git-common-dir")
	if err != nil {
		return
	}
	if objects, _ := os.ReadDir(filepath.Join(gitDir, "lfs", "objects")); len(objects) > 0 {
		s.sayf("this leaves out what LFS files hold: a push scans that, and a secret there must be taken out by hand")
	}
}
