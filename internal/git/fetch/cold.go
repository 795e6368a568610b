package fetch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/policy"
)

// download copies upstream's answer to a clone in protocol v2. It fails unless the answer
// is whole and reports no failure, since equal clones get the same one from the cache.
func (s *Service) download(ctx context.Context, repo policy.Repo, request *gitwire.Fetch, out io.Writer) error {
	response, err := s.Upstream.Upload(ctx, upstream.Target{Repo: repo}, request.Encode(), true)
	if err != nil {
		return err
	}
	defer response.Close()
	packets := gitwire.NewReader(response)
	whole := false
	for {
		packet, err := packets.Next()
		if errors.Is(err, io.EOF) && whole {
			return nil
		}
		if err != nil {
			return fmt.Errorf("read upstream's pack: %w", err)
		}
		if isFailure(packet) {
			return fmt.Errorf("upstream could not send its pack: %.200q", packet.Line())
		}
		if _, err := out.Write(packet); err != nil {
			return err
		}
		whole = packet.Is(gitwire.Flush)
	}
}

func isFailure(packet gitwire.Packet) bool {
	const errorBand = "\x03"
	return bytes.HasPrefix(packet.Line(), []byte("ERR ")) || bytes.HasPrefix(packet.Line(), []byte(errorBand))
}
