package upstream

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/policy"
)

// Advertise returns upload-pack's protocol v0 advertisement.
func (c *Client) Advertise(ctx context.Context, target Target) (io.ReadCloser, error) {
	response, err := body(c.Do(ctx, target, advertiseCall()))
	if err != nil {
		return nil, err
	}
	const untilFirstRef = 3 // the banner, a flush, and the ref that carries the capabilities
	return checkStart(target, response, untilFirstRef)
}

func advertiseCall() Call {
	return Call{Access: githubapp.Read, Path: "/info/refs?service=" + string(gitwire.UploadPack), Header: http.Header{}}
}

// Upload sends a request to upload-pack and returns its answer.
func (c *Client) Upload(ctx context.Context, target Target, request []byte, v2 bool) (io.ReadCloser, error) {
	call := rpcCall(gitwire.UploadPack, githubapp.Read, request)
	if v2 {
		call.Header.Set("Git-Protocol", "version=2")
	}
	return body(c.Do(ctx, target, call))
}

// LsRefs is Upload for a request that lists refs. It finds out why upstream lists none, if it does not.
func (c *Client) LsRefs(ctx context.Context, target Target, request []byte) (io.ReadCloser, error) {
	response, err := c.Upload(ctx, target, request, true)
	if err != nil {
		return nil, err
	}
	response, err = checkStart(target, response, 1)
	// A SHA-256 repository hangs up on a request that does not ask for that format.
	hungUp := errors.Is(err, io.ErrUnexpectedEOF) || statusOf(err) == http.StatusOK
	if hungUp && c.usesSHA256(ctx, target) {
		return nil, errSHA256(target.Name)
	}
	return response, err
}

// usesSHA256 reads the repository's capabilities. If it cannot, it reports false.
func (c *Client) usesSHA256(ctx context.Context, target Target) bool {
	call := advertiseCall()
	call.Header.Set("Git-Protocol", "version=2")
	response, err := body(c.Do(ctx, target, call))
	if err != nil {
		return false
	}
	defer response.Close()
	capabilities, _ := io.ReadAll(io.LimitReader(response, 4096))
	return bytes.Contains(capabilities, []byte(sha256Capability))
}

const sha256Capability = "object-format=sha256"

func errSHA256(name policy.RepoName) error {
	return api.Invalidf("%s has SHA-256 object ids, and the door serves only SHA-1 repositories", name)
}

// checkStart looks at a listing's first packets for a failure that comes in a 200.
// It returns the whole response, or closes it and returns the failure.
func checkStart(target Target, response io.ReadCloser, count int) (io.ReadCloser, error) {
	var start bytes.Buffer
	packets := gitwire.NewReader(io.TeeReader(response, &start))
	for range count {
		if err := checkPacket(target, packets); err != nil {
			response.Close()
			return nil, err
		}
	}
	return readCloser{io.MultiReader(&start, response), response}, nil
}

func checkPacket(target Target, packets *gitwire.Reader) error {
	packet, err := packets.Next()
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	if err != nil {
		return err
	}
	if text, ok := bytes.CutPrefix(packet.Line(), []byte("ERR ")); ok {
		return &StatusError{Status: http.StatusOK, Text: errorText(bytes.NewReader(text), "")}
	}
	_, capabilities, _ := bytes.Cut(packet.Line(), []byte{0})
	if bytes.Contains(capabilities, []byte(" "+sha256Capability)) {
		return errSHA256(target.Name)
	}
	return nil
}

type readCloser struct {
	io.Reader
	io.Closer
}
