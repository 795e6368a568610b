package proxy

import (
	"bufio"
	"io"
	"net/http"
)

// stream is a response that holds back its start, so that an early failure can still be told in words.
type stream struct {
	*bufio.Writer
	started bool
}

func newStream(w io.Writer) *stream {
	s := &stream{}
	s.Writer = bufio.NewWriterSize(writerFunc(func(p []byte) (int, error) {
		s.started = true
		return w.Write(p)
	}), 32<<10)
	return s
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// end sends the rest. After a failure it returns that if nothing was sent, and
// else cuts the connection, so that no client takes a part for the whole.
func (s *stream) end(err error) error {
	if err == nil {
		_ = s.Flush() // only a client that left can fail it
		return nil
	}
	if s.started {
		panic(http.ErrAbortHandler)
	}
	return err
}
