package mirror

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/url"
	"os"
	"sync/atomic"
	"syscall"

	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
)

// Upstream is the git host, as far as a mirror needs it. [upstream.Client] is the real one.
type Upstream interface {
	// Upload sends one request to git-upload-pack and returns its response.
	Upload(ctx context.Context, target upstream.Target, request []byte, v2 bool) (io.ReadCloser, error)
}

// capabilities is the greeting that has git use protocol v2, in which each
// request stands alone, and so can travel as one HTTP call.
const capabilities = "000eversion 2\n" + "000cls-refs\n" + "000afetch\n" + gitwire.Flush

// serveFetch acts as the remote of one git fetch, until git hangs up. It
// returns only upstream's failures, since git reports its own when it exits.
func serveFetch(ctx context.Context, git io.ReadWriter, host Upstream, target upstream.Target) error {
	_, _ = io.WriteString(git, capabilities) // if git is gone, the next read says so
	requests := gitwire.NewReader(git)
	for {
		var request bytes.Buffer
		readErr, _ := copyMessage(&request, requests)
		if readErr != nil || request.String() == gitwire.Flush { // git says goodbye with an empty request
			return nil
		}
		response, err := host.Upload(ctx, target, request.Bytes(), true)
		if err != nil {
			return err
		}
		readErr, writeErr := copyMessage(git, gitwire.NewReader(response))
		if readErr == nil && writeErr == nil {
			_, _ = io.Copy(io.Discard, response) // reading to the end frees the connection for another call
		}
		response.Close()
		if readErr != nil {
			return &url.Error{Op: "fetch from", URL: "upstream", Err: readErr}
		}
		if writeErr != nil {
			return nil
		}
	}
}

// countWrites adds up the bytes that are written to git.
type countWrites struct {
	io.ReadWriter
	total *atomic.Uint64
}

func (c countWrites) Write(p []byte) (int, error) {
	c.total.Add(uint64(len(p)))
	return c.ReadWriter.Write(p)
}

// copyMessage copies one request or response of protocol v2. Each ends with its first flush packet.
func copyMessage(to io.Writer, from *gitwire.Reader) (readErr, writeErr error) {
	for {
		packet, err := from.Next()
		if errors.Is(err, io.EOF) {
			return io.ErrUnexpectedEOF, nil
		}
		if err != nil {
			return err, nil
		}
		if _, err := to.Write(packet); err != nil {
			return nil, err
		}
		if packet.Is(gitwire.Flush) {
			return nil, nil
		}
	}
}

// socketPair returns the two ends of a connection. Pipes would not do: several
// of git's processes inherit its end, and only a socket can be shut down by one of them.
func socketPair() (a, b *os.File, err error) {
	syscall.ForkLock.RLock() // so that no other child starts before both ends are close-on-exec
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	return os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket"), nil
}
