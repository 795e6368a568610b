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
	"github.com/gitdoor/gitdoor/oid"
)

var errNothingPrepared = errors.New("the door has no pack ready")

// downloadPrepared puts the door's prepared pack in the reference repository, and returns the pack's tip.
func (c *cloning) downloadPrepared(ctx context.Context) (oid.ID, error) {
	routed, err := c.git.run(ctx, "ls-remote", "--get-url", "--", c.url)
	if err != nil {
		return oid.ID{}, err
	}
	repo, behindDoor := strings.CutPrefix(routed, c.sandbox.prefix())
	if !behindDoor {
		return oid.ID{}, errNothingPrepared
	}
	response, err := c.sandbox.door().do(ctx, http.MethodGet, "/"+strings.TrimRight(repo, "/")+api.PreparedPath, nil, nil)
	if err != nil {
		return oid.ID{}, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return oid.ID{}, errNothingPrepared // if this is a refusal, git will get it too
	}
	tip, err := oid.Parse(response.Header.Get(api.PreparedTipHeader))
	if err != nil {
		return oid.ID{}, err
	}

	_, err = runGit(ctx, "init", "--quiet", "--bare", "--template=", "--object-format=sha1", c.reference())
	if err != nil {
		return oid.ID{}, err
	}
	var body io.Reader = response.Body
	if terminal := c.git.stderr; terminal != nil {
		body = io.TeeReader(body, &meter{terminal: terminal, total: response.ContentLength})
		defer fmt.Fprintln(terminal)
	}
	if err := unpackObjects(body, filepath.Join(c.reference(), "objects")); err != nil {
		return oid.ID{}, err
	}
	inReference := git{config: []string{"--git-dir=" + c.reference()}}
	// git tells the door that it has whatever the reference's refs reach.
	_, err = inReference.run(ctx, "update-ref", "refs/heads/prepared", tip.String())
	return tip, err
}

// objectsFile matches all that the door may put in a repository.
var objectsFile = regexp.MustCompile(`^(pack/pack-[0-9a-f]{40}\.(pack|idx|rev)|info/commit-graph)$`)

func unpackObjects(from io.Reader, objects string) error {
	archive := tar.NewReader(from)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if !objectsFile.MatchString(header.Name) {
			continue
		}
		file, err := os.OpenFile(filepath.Join(objects, header.Name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o444)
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
