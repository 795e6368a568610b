package selftest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

func (s *session) checkLFS(ctx context.Context) (finding, error) {
	if _, err := exec.LookPath("git-lfs"); err != nil {
		return finding{}, skip("git-lfs is not installed")
	}
	b, err := s.newBranch(ctx, "lfs")
	if err != nil {
		return finding{}, err
	}
	if err := b.enableLFS(ctx); err != nil {
		return finding{}, err
	}
	const file = "object.bin"
	if err := b.write(".gitattributes", file+" filter=lfs -text\n"); err != nil {
		return finding{}, err
	}
	content := strings.Repeat(rand.Text(), 40) // GitHub cannot have it already
	commit, err := b.commit(ctx, file, content)
	if err != nil {
		return finding{}, err
	}
	pointer, err := b.git(ctx, "cat-file", "blob", "HEAD:"+b.path(file))
	if err != nil {
		return finding{}, err
	}
	if pointer == content {
		return finding{}, errors.New("git committed the file itself, and not an LFS pointer")
	}
	if _, err := b.git(ctx, "lfs", "push", "origin", commit.String()); err != nil {
		return finding{}, fmt.Errorf("upload: %w", err)
	}
	if err := s.push(ctx, b); err != nil {
		return finding{}, err
	}
	downloaded, err := s.downloadLFS(ctx, b, file)
	if err != nil {
		return finding{}, fmt.Errorf("download: %w", err)
	}
	if downloaded != content {
		return finding{}, fmt.Errorf("the file came back as %.80q", downloaded)
	}
	return foundf("uploaded %d bytes, and another clone got them back", len(content)), nil
}

// downloadLFS checks one file out in a new clone, and returns its content.
func (s *session) downloadLFS(ctx context.Context, b *branch, file string) (string, error) {
	work, err := s.cloneBranch(ctx, b, "--no-checkout")
	if err != nil {
		return "", err
	}
	if err := work.enableLFS(ctx); err != nil {
		return "", err
	}
	if _, err := work.git(ctx, "checkout", "--quiet", "HEAD", "--", b.folder); err != nil {
		return "", err
	}
	content, err := os.ReadFile(filepath.Join(work.dir, b.path(file)))
	return string(content), err
}

// enableLFS sets git-lfs up for one clone. It overrides all in the repository's
// .lfsconfig that could name another server, or leave the file out.
func (c checkout) enableLFS(ctx context.Context) error {
	for key, value := range map[string]string{
		"filter.lfs.process":      "git-lfs filter-process",
		"filter.lfs.required":     "true",
		"lfs.url":                 c.remote + "/info/lfs",
		"lfs.pushurl":             c.remote + "/info/lfs",
		"lfs.fetchinclude":        "",
		"lfs.fetchexclude":        "",
		"lfs.transfer.maxretries": "1",
	} {
		if _, err := c.git(ctx, "config", "--local", key, value); err != nil {
			return err
		}
	}
	return nil
}
