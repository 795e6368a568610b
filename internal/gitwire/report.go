package gitwire

import (
	"bytes"
	"cmp"
	"io"
	"strings"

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

// ReadReport reads the side-band answer to a push of one ref, and copies the
// text for the user to text.
func ReadReport(r io.Reader, ref policy.Ref, text io.Writer) (Status, error) {
	bands := sideband.NewDemuxer(sideband.Sideband64k, r)
	bands.Progress = text
	report, err := io.ReadAll(io.LimitReader(bands, 1<<20))
	status, reported := Status{Ref: ref}, false
	parseErr := NewReader(bytes.NewReader(report)).Section(func(p Packet) error {
		line := string(p.Line())
		if reason, failed := strings.CutPrefix(line, "ng "+string(ref)+" "); failed {
			status.Failure, reported = strings.TrimSuffix(cmp.Or(reason, "failed")+"; "+status.Failure, "; "), true
		} else if strings.HasPrefix(line, "unpack ") && line != "unpack ok" {
			status.Failure = line
		}
		reported = reported || line == "ok "+string(ref)
		return nil
	})
	switch {
	case parseErr == nil && reported: // the report is whole, even if the stream broke after it
		return status, nil
	case err != nil:
		return status, err
	}
	return status, protocolError("the answer holds no status for %s", ref)
}
