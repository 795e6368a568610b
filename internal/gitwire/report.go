package gitwire

import (
	"cmp"
	"io"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"

	"github.com/gitdoor/gitdoor/policy"
)

// Status is the fate of one ref in a push.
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

// PushResponse is the side-band answer to a push of one ref.
type PushResponse struct {
	body  io.Reader
	bands io.Reader
}

// NewPushResponse returns an answer that copies the text for the user to text as it is read.
func NewPushResponse(body io.Reader, text io.Writer) PushResponse {
	bands := sideband.NewDemuxer(sideband.Sideband64k, body)
	bands.Progress = text
	return PushResponse{body, io.LimitReader(bands, 1<<20)}
}

// Report reads to the end of the report, and no further: upstream's hooks may run on after it.
func (a PushResponse) Report(ref policy.Ref) (Status, error) {
	status, reported := Status{Ref: ref}, false
	for lines := pktline.NewScanner(a.bands); ; {
		if !lines.Scan() {
			return status, cmp.Or(lines.Err(), io.ErrUnexpectedEOF)
		} else if len(lines.Bytes()) == 0 {
			break
		}
		line := strings.TrimSuffix(string(lines.Bytes()), "\n")
		if reason, failed := strings.CutPrefix(line, "ng "+string(ref)+" "); failed {
			status.Failure, reported = strings.TrimSuffix(cmp.Or(reason, "failed")+"; "+status.Failure, "; "), true
		} else if strings.HasPrefix(line, "unpack ") && line != "unpack ok" {
			status.Failure = line
		}
		reported = reported || line == "ok "+string(ref)
	}
	if !reported {
		return status, protocolError("the answer holds no status for %s", ref)
	}
	return status, nil
}

// Finish reads the text that follows the report. Reaching the end frees the connection for another call.
func (a PushResponse) Finish() { _, _ = io.Copy(io.Discard, io.MultiReader(a.bands, a.body)) }
