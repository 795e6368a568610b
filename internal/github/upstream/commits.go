package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"

	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/oid"
)

// Wants are the commits that IDs reach and Haves do not.
type Wants struct {
	IDs, Haves []oid.ID
	Depth      int  // how many commits beneath each id, itself included; 0 is all
	WithFiles  bool // their trees and blobs too
}

// ErrNoSuchObject says that upstream does not give out an object that was asked for.
var ErrNoSuchObject = errors.New("upstream has no such object")

// FetchCommits returns a pack of the commits.
func (c *Client) FetchCommits(ctx context.Context, target Target, wants Wants) (io.ReadCloser, error) {
	request := gitwire.Appendf(nil, "command=fetch\n")
	request = append(request, gitwire.Delim...)
	request = gitwire.Appendf(request, "no-progress\n")
	request = gitwire.Appendf(request, "ofs-delta\n")
	if !wants.WithFiles {
		request = gitwire.Appendf(request, "filter tree:0\n")
	}
	if wants.Depth > 0 {
		request = gitwire.Appendf(request, "deepen %d\n", wants.Depth)
	}
	for _, id := range wants.IDs {
		request = gitwire.Appendf(request, "want %s\n", id)
	}
	for _, id := range wants.Haves {
		request = gitwire.Appendf(request, "have %s\n", id)
	}
	request = append(gitwire.Appendf(request, "done\n"), gitwire.Flush...)

	response, err := c.Upload(ctx, target, request, true)
	if err != nil {
		return nil, fmt.Errorf("fetch commits of %s: %w", target.Name, err)
	}
	reader := gitwire.NewReader(response)
	for {
		packet, err := reader.Next()
		if err == nil && bytes.Contains(packet.Line(), []byte("not our ref")) {
			err = ErrNoSuchObject
		}
		if err != nil {
			response.Close()
			return nil, fmt.Errorf("fetch commits of %s: %w", target.Name, err)
		}
		if string(packet.Line()) == "packfile" {
			return readCloser{sideband.NewDemuxer(sideband.Sideband64k, reader), response}, nil
		}
	}
}
