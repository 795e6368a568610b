package gitwire

import (
	"bytes"
	"cmp"
	"io"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"

	"github.com/gitdoor/gitdoor/policy"
)

// Status says what became of one ref in a push.
type Status struct {
	Ref     policy.Ref
	Failure string // empty if the ref moved
}

// EncodeReport returns a push's report, before any side-band framing.
func EncodeReport(statuses []Status) []byte {
	report := Appendf(nil, "unpack ok\n")
	for _, s := range statuses {
		if s.Failure == "" {
			report = Appendf(report, "ok %s\n", s.Ref)
		} else {
			report = Appendf(report, "ng %s %.4000s\n", s.Ref, s.Failure)
		}
	}
	return append(report, Flush...)
}

// PushResponse is the side-band answer to a push.
type PushResponse struct {
	body  io.Reader
	bands io.Reader
}

// NewPushResponse returns an answer that copies the text for the user to text as it is read.
func NewPushResponse(body io.Reader, text io.Writer) PushResponse {
	bands := sideband.NewDemuxer(sideband.Sideband64k, body)
	if text != nil {
		bands.Progress = withoutNUL{text}
	}
	return PushResponse{body, io.LimitReader(bands, 1<<20)}
}

// withoutNUL drops NUL bytes. GitHub sends one as text with every push that has a
// pack: it is how index-pack tells receive-pack that it has read the pack.
type withoutNUL struct{ io.Writer }

func (w withoutNUL) Write(p []byte) (int, error) {
	text := bytes.ReplaceAll(p, []byte{0}, nil)
	if len(text) == 0 {
		return len(p), nil
	}
	_, err := w.Writer.Write(text)
	return len(p), err
}

// Report is Reports for a push of one ref.
func (r PushResponse) Report(ref policy.Ref) (Status, error) {
	statuses, err := r.Reports([]policy.Ref{ref})
	if err != nil {
		return Status{Ref: ref}, err
	}
	return statuses[0], nil
}

// Reports returns each ref's status. It reads to the end of the report, and no
// further: upstream's hooks may run on after it.
func (r PushResponse) Reports(refs []policy.Ref) ([]Status, error) {
	failures := map[policy.Ref]string{}
	unpackFailure := ""
	lines := pktline.NewScanner(r.bands)
	for {
		if !lines.Scan() {
			return nil, cmp.Or(lines.Err(), io.ErrUnexpectedEOF)
		}
		if len(lines.Bytes()) == 0 {
			break
		}
		line := strings.TrimSuffix(string(lines.Bytes()), "\n")
		word, rest, _ := strings.Cut(line, " ")
		switch {
		case word == "ng":
			ref, reason, _ := strings.Cut(rest, " ")
			// Why the pack could not be unpacked, if it could not, follows the reason.
			failures[policy.Ref(ref)] = strings.TrimSuffix(cmp.Or(reason, "failed")+"; "+unpackFailure, "; ")
		case word == "ok":
			failures[policy.Ref(rest)] = cmp.Or(failures[policy.Ref(rest)], unpackFailure)
		case word == "unpack" && rest != "ok":
			unpackFailure = line
		}
	}
	var statuses []Status
	for _, ref := range refs {
		failure, reported := failures[ref]
		if !reported {
			return nil, protocolError("the answer holds no status for %s", ref)
		}
		statuses = append(statuses, Status{ref, failure})
	}
	return statuses, nil
}

// Finish reads the text that follows the report. Reaching the end frees the connection for another call.
func (r PushResponse) Finish() { _, _ = io.Copy(io.Discard, io.MultiReader(r.bands, r.body)) }
