package gitwire

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/oid"
)

// FetchCapabilities is the protocol v2 advertisement: what GitHub and a mirror
// can both do. It leaves out whatever would send a client to another host.
func FetchCapabilities() []byte {
	var advertisement []byte
	for _, line := range []string{"version 2", "agent=gitdoor", "ls-refs=unborn", "fetch=shallow wait-for-done filter", "object-format=sha1"} {
		advertisement = Appendf(advertisement, "%s\n", line)
	}
	return append(advertisement, Flush...)
}

// Fetch is a request to upload-pack, without what cannot change its answer:
// the client's version, its session, and its wish for progress.
type Fetch struct {
	V2     bool
	LsRefs bool // the request is for refs, not objects
	// ListsTags is set if an ls-refs request covers every tag.
	ListsTags bool

	Wants      map[oid.ID]bool
	IncludeTag bool
	// Plain is set if the answer depends on objects alone, and on no ref but the
	// tags, so that any copy of the repository can give it.
	Plain bool

	options   []string // sorted
	arguments []byte   // encoded, in order
}

var (
	plainOption   = regexp.MustCompile(`^(thin-pack|ofs-delta|side-band|side-band-64k|multi_ack|multi_ack_detailed|no-done|shallow|filter|deepen-since|deepen-not|wait-for-done)$`)
	idleOption    = regexp.MustCompile(`^(command=fetch|agent=.*|session-id=.*|server-option=.*|object-format=sha1|no-progress|allow-(tip|reachable)-sha1-in-want)$`)
	plainArgument = regexp.MustCompile(`^((have|shallow) [0-9a-f]{40}|done|deepen(-since)? [1-9][0-9]{0,11}|filter (blob:none|blob:limit=[0-9]{1,12}[kmg]?|tree:[0-9]{1,4}))$`)
)

// ParseFetch reads the body of a POST to upload-pack.
func ParseFetch(body []byte, v2 bool) (*Fetch, error) {
	f := &Fetch{V2: v2, Wants: map[oid.ID]bool{}, Plain: true}
	prefixed := false
	for r := NewReader(bytes.NewReader(body)); ; {
		packet, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		line := string(packet.Line())
		switch key, value, _ := strings.Cut(line, " "); {
		case packet.Is(Flush) && !v2:
			f.arguments = append(f.arguments, Flush...)
		case packet.Is(Flush) || packet.Is(Delim):
		case key == "want":
			text, options, _ := strings.Cut(value, " ")
			id, err := oid.Parse(text)
			if err != nil {
				return nil, protocolError("%v", err)
			}
			f.Wants[id] = true
			for option := range strings.FieldsSeq(options) {
				f.choose(option)
			}
		case line == "command=ls-refs":
			f.LsRefs, f.Plain = v2, false
		case key == "ref-prefix":
			const everyTag = "refs/tags/"
			prefixed, f.ListsTags = true, f.ListsTags || strings.HasPrefix(everyTag, value)
		case plainArgument.MatchString(line):
			f.arguments = Appendf(f.arguments, "%s\n", line)
		default:
			f.choose(line)
		}
	}
	slices.Sort(f.options)
	f.options, f.ListsTags, f.Plain = slices.Compact(f.options), f.ListsTags || !prefixed, f.Plain && len(f.Wants) > 0
	return f, nil
}

func (f *Fetch) choose(option string) {
	switch {
	case option == "include-tag":
		f.IncludeTag = true
	case plainOption.MatchString(option):
		f.options = append(f.options, option)
	case !idleOption.MatchString(option):
		f.Plain = false
	}
}

// Encode returns a Plain request in one form, whichever git sent it.
func (f *Fetch) Encode() []byte {
	options := append(slices.Clone(f.options), "no-progress")
	if f.IncludeTag {
		options = append(options, "include-tag")
	}
	var request []byte
	suffix := " " + strings.Join(options, " ")
	if f.V2 {
		request, suffix = append(Appendf(nil, "command=fetch\n"), Delim...), ""
		for _, option := range options {
			request = Appendf(request, "%s\n", option)
		}
	}
	for _, id := range slices.SortedFunc(maps.Keys(f.Wants), oid.Compare) {
		request, suffix = Appendf(request, "want %s%s\n", id, suffix), ""
	}
	if request = append(request, f.arguments...); f.V2 {
		request = append(request, Flush...)
	}
	return request
}
