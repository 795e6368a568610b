package upstream

import (
	"context"
	"fmt"
	"io"

	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"

	"github.com/gitdoor/gitdoor/internal/gitwire"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// FetchCommits returns a pack of the commits that wants reach and haves do not,
// up to depth beneath each want. It holds no trees and no blobs.
func (c *Client) FetchCommits(
	ctx context.Context, repo policy.Repo, wants, haves []oid.ID, depth int,
) (io.ReadCloser, error) {
	request := gitwire.Appendf(nil, "command=fetch\n")
	request = append(request, gitwire.Delim...)
	for _, line := range []string{"no-progress", "ofs-delta", "filter tree:0", fmt.Sprint("deepen ", depth)} {
		request = gitwire.Appendf(request, "%s\n", line)
	}
	for _, id := range wants {
		request = gitwire.Appendf(request, "want %s\n", id)
	}
	for _, id := range haves {
		request = gitwire.Appendf(request, "have %s\n", id)
	}
	request = append(gitwire.Appendf(request, "done\n"), gitwire.Flush...)

	response, err := c.Upload(ctx, Target{Repo: repo}, request, true)
	if err != nil {
		return nil, fmt.Errorf("fetch commits of %s: %w", repo.Name, err)
	}
	reader := gitwire.NewReader(response)
	for {
		packet, err := reader.Next()
		if err != nil {
			response.Close()
			return nil, fmt.Errorf("fetch commits of %s: %w", repo.Name, err)
		}
		if string(packet.Line()) == "packfile" {
			return readCloser{sideband.NewDemuxer(sideband.Sideband64k, reader), response}, nil
		}
	}
}
