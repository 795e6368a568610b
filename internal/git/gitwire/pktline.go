// Package gitwire reads and writes what git's smart HTTP protocol sends: push
// commands, reports, ref listings and fetch requests. Whatever a sandbox sends
// is parsed strictly and encoded anew, so upstream reads what the door read.
//
// git describes the protocol in three pages:
//
//   - https://github.com/git/git/blob/v2.39.5/Documentation/gitprotocol-http.txt
//   - https://github.com/git/git/blob/v2.39.5/Documentation/gitprotocol-pack.txt
//   - https://github.com/git/git/blob/v2.39.5/Documentation/gitprotocol-v2.txt
package gitwire

import (
	"bufio"
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
)

// The packets that carry no data.
const (
	Flush = "0000"
	Delim = "0001"
)

// Service is a git program that answers over HTTP.
type Service string

// The services.
const (
	UploadPack  Service = "git-upload-pack"
	ReceivePack Service = "git-receive-pack"
)

// ContentType returns the type of the service's "advertisement", "request" or "result".
func (s Service) ContentType(part string) string { return "application/x-" + string(s) + "-" + part }

// Banner opens the service's advertisement.
func (s Service) Banner() []byte { return append(Appendf(nil, "# service=%s\n", s), Flush...) }

// ErrProtocol marks bytes that are not git's protocol.
var ErrProtocol = errors.New("not git's protocol")

func protocolError(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrProtocol, fmt.Sprintf(format, args...))
}

// Packet is one pkt-line as sent, length included. It is valid until the next read.
type Packet []byte

// Is reports whether the packet is Flush or Delim.
func (p Packet) Is(marker string) bool { return string(p) == marker }

// Data returns what the packet carries.
func (p Packet) Data() []byte { return p[4:] }

// Line returns the data less its last newline.
func (p Packet) Line() []byte { return bytes.TrimSuffix(p.Data(), []byte("\n")) }

// Reader reads pkt-lines. go-git's scanner cannot: it refuses protocol v2's Delim.
type Reader struct {
	*bufio.Reader
	packet Packet
}

// NewReader returns a Reader, which can also read on past the last packet.
func NewReader(r io.Reader) *Reader {
	return &Reader{Reader: bufio.NewReader(r), packet: make(Packet, 0, 256)}
}

// Next returns the next packet, or io.EOF if the input ends before it.
func (r *Reader) Next() (Packet, error) {
	r.packet = r.packet[:4]
	if _, err := io.ReadFull(r.Reader, r.packet); err != nil {
		return nil, err
	}
	var size [2]byte
	_, err := hex.Decode(size[:], r.packet)
	n := int(size[0])<<8 | int(size[1])
	isLength := err == nil && n != 2 && n != 3 && n <= pktline.MaxPayloadSize+4
	switch {
	case !isLength:
		return nil, protocolError("%q is no packet length", []byte(r.packet))
	case n < 4:
		return r.packet, nil
	}
	r.packet = append(r.packet, make([]byte, n-4)...)
	_, err = io.ReadFull(r.Reader, r.packet[4:])
	return r.packet, unexpectedEOF(err)
}

// Section calls visit with each packet up to the next Flush or Delim.
func (r *Reader) Section(visit func(Packet) error) error {
	for {
		packet, err := r.Next()
		if err != nil {
			return unexpectedEOF(err)
		}
		if packet.Is(Flush) || packet.Is(Delim) {
			return nil
		}
		if err := visit(packet); err != nil {
			return err
		}
	}
}

// LastSection is Section, and then reads to the end, which frees an HTTP connection for another call.
func (r *Reader) LastSection(visit func(Packet) error) error {
	if err := r.Section(visit); err != nil {
		return err
	}
	_, _ = io.Copy(io.Discard, r.Reader) // the section is complete, so a failure here loses nothing
	return nil
}

func unexpectedEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// Appendf appends one packet, which must fit.
func Appendf(dst []byte, format string, args ...any) []byte {
	start := len(dst)
	return setLength(fmt.Appendf(append(dst, Flush...), format, args...), start)
}

// appendLines appends one packet for each line, with a newline.
func appendLines(dst []byte, lines ...string) []byte {
	for _, line := range lines {
		dst = Appendf(dst, "%s\n", line)
	}
	return dst
}

// setLength fills in the length of the packet that runs from start to the end.
func setLength(dst []byte, start int) []byte {
	size := len(dst) - start
	hex.Encode(dst[start:], []byte{byte(size >> 8), byte(size)})
	return dst
}
