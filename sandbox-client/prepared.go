package sandboxclient

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/api"
)

var errNothingPrepared = errors.New("the door has no pack ready")

// downloadPrepared puts the door's prepared pack in the reference repository, whose refs then reach all of it.
func (c *cloning) downloadPrepared(ctx context.Context) error {
	routed, err := c.git.run(ctx, "ls-remote", "--get-url", "--", c.url)
	if err != nil {
		return err
	}
	repo, behindDoor := strings.CutPrefix(routed, c.sandbox.prefix())
	if !behindDoor {
		return errNothingPrepared
	}
	response, err := c.sandbox.door().do(ctx, http.MethodGet, "/"+strings.TrimRight(repo, "/")+api.PreparedPath, nil, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errNothingPrepared // if this is a refusal, git will get it too
	}
	// git takes a directory with these for a repository.
	for _, dir := range []string{"refs", "objects/pack", "objects/info"} {
		if err := os.MkdirAll(filepath.Join(c.reference(), dir), 0o777); err != nil {
			return err
		}
	}
	if err := os.WriteFile(filepath.Join(c.reference(), "HEAD"), []byte("ref: refs/heads/main\n"), 0o666); err != nil {
		return err
	}
	var body io.Reader = response.Body
	if terminal := c.git.stderr; terminal != nil {
		body = io.TeeReader(body, &meter{terminal: terminal, total: response.ContentLength})
		defer fmt.Fprintln(terminal)
	}
	return unpackPrepared(body, c.reference())
}

// preparedTips returns the ids that the reference repository's refs name.
func (c *cloning) preparedTips() ([]string, error) {
	packedRefs, err := os.ReadFile(filepath.Join(c.reference(), "packed-refs"))
	if err != nil {
		return nil, err
	}
	var tips []string
	for line := range strings.Lines(string(packedRefs)) {
		id, _, _ := strings.Cut(line, " ")
		tips = append(tips, id)
	}
	return tips, nil
}

// preparedFile matches all that the door may put in a repository.
var preparedFile = regexp.MustCompile(
	`^(packed-refs|objects/pack/pack-[0-9a-f]{40}\.(pack|idx|rev)|objects/info/commit-graph)$`)

func unpackPrepared(from io.Reader, gitDir string) error {
	archive := tar.NewReader(from)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if !preparedFile.MatchString(header.Name) {
			continue
		}
		file, err := os.OpenFile(filepath.Join(gitDir, header.Name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o444)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, archive)
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
	}
}

// meter shows on a terminal how many bytes have been written to it.
type meter struct {
	terminal    io.Writer
	done, total int64
	shown       time.Time
}

func (m *meter) Write(p []byte) (int, error) {
	const mebibyte = 1 << 20
	m.done += int64(len(p))
	if m.done == m.total || time.Since(m.shown) > 100*time.Millisecond {
		m.shown = time.Now()
		fmt.Fprintf(m.terminal, "Receiving the prepared pack: %3d%% of %.1f MiB\r",
			100*m.done/m.total, float64(m.total)/mebibyte)
	}
	return len(p), nil
}
