package gitwire

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/oid"
)

// FetchCapabilities is the protocol v2 advertisement: what GitHub and a mirror
// can both do. It leaves out whatever would send a client to another host.
func FetchCapabilities() []byte {
	advertisement := appendLines(nil,
		"version 2", "agent=gitdoor", "ls-refs=unborn", "fetch=shallow wait-for-done filter",
		"server-option", "object-format=sha1")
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
	Haves      []oid.ID // what the client says that it has; none in a clone
	Filtered   bool     // it is a partial clone's
	// Plain is set if the answer depends on objects alone, and on no ref but the tags.
	// Any copy of the repository can give it, if it agrees on the wants, the haves and [Fetch.Unshallows].
	Plain bool

	wantOrder []oid.ID // as they came: on that it depends whether a filter spares a wanted blob
	shallows  []oid.ID // where the client's history is cut off
	unshallow bool     // it asks for all of the history
	narrowed  bool     // it has haves, a depth or a filter
	options   []string // sorted
	arguments []byte   // encoded, in order
}

// unshallowLine is how git asks for all of the history. A larger depth may overflow to this one, so it is not plain.
const unshallowLine = "deepen 2147483647"

var (
	// plainOption matches the options that change the answer, and that a mirror can honour.
	plainOption = anyOf("thin-pack", "ofs-delta", "side-band", "side-band-64k", "multi_ack", "multi_ack_detailed",
		"no-done", "shallow", "filter", "deepen-since", "deepen-not", "wait-for-done")
	// ignoredOption matches the options that do not change which objects are sent.
	ignoredOption = anyOf("command=fetch", "agent=.*", "session-id=.*", "object-format=sha1", "no-progress",
		"allow-(tip|reachable)-sha1-in-want")
	// plainArgument matches the arguments that name no ref.
	plainArgument = anyOf("(have|shallow) [0-9a-f]{40}", "done",
		"deepen [1-9][0-9]{0,8}", unshallowLine, "deepen-since [1-9][0-9]{0,11}",
		"filter blob:none", "filter blob:limit=[0-9]{1,12}[kmg]?", "filter tree:[0-9]{1,4}")
)

func anyOf(patterns ...string) *regexp.Regexp {
	return regexp.MustCompile("^(" + strings.Join(patterns, "|") + ")$")
}

// ParseFetch reads the body of a POST to upload-pack.
func ParseFetch(body []byte, v2 bool) (*Fetch, error) {
	f := &Fetch{V2: v2, Wants: map[oid.ID]bool{}, Plain: true}
	hasPrefixes := false
	packets := NewReader(bytes.NewReader(body))
	for {
		packet, err := packets.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		line := string(packet.Line())
		key, value, _ := strings.Cut(line, " ")
		f.Filtered = f.Filtered || key == "filter"
		switch {
		case packet.Is(Flush) && !v2:
			f.arguments = append(f.arguments, Flush...)
		case packet.Is(Flush) || packet.Is(Delim):
			continue
		case key == "want":
			if err := f.addWant(value); err != nil {
				return nil, err
			}
		case line == "command=ls-refs":
			f.LsRefs = v2
			f.Plain = false
		case key == "ref-prefix":
			const everyTag = "refs/tags/"
			hasPrefixes = true
			f.ListsTags = f.ListsTags || strings.HasPrefix(everyTag, value)
		case plainArgument.MatchString(line):
			f.addArgument(line)
		default:
			f.addOption(line)
		}
	}
	slices.Sort(f.options)
	f.options = slices.Compact(f.options)
	f.ListsTags = f.ListsTags || !hasPrefixes
	f.Plain = f.Plain && len(f.Wants) > 0
	return f, nil
}

// IsFullClone reports whether a Plain request is for all that its wants reach.
func (f *Fetch) IsFullClone() bool { return !f.narrowed }

// Unshallows returns the commits whose history the request asks for beside that of its wants. A depth
// counts from the wants alone. With no depth, a server completes each shallow commit that it happens to hold.
func (f *Fetch) Unshallows() []oid.ID {
	if !f.unshallow {
		return nil
	}
	return f.shallows
}

// addArgument takes a line that matches plainArgument.
func (f *Fetch) addArgument(line string) {
	key, value, _ := strings.Cut(line, " ")
	id, _ := oid.Parse(value) // the pattern has checked it, where there is one
	switch key {
	case "shallow":
		f.shallows = append(f.shallows, id)
	case "have":
		f.Haves = append(f.Haves, id)
	}
	f.unshallow = f.unshallow || line == unshallowLine
	f.narrowed = f.narrowed || key != "done"
	f.arguments = appendLines(f.arguments, line)
}

// addWant reads an object id, which in protocol v0 may be followed by options.
func (f *Fetch) addWant(value string) error {
	text, options, _ := strings.Cut(value, " ")
	id, err := oid.Parse(text)
	if err != nil {
		return protocolError("%v", err)
	}
	if !f.Wants[id] {
		f.wantOrder = append(f.wantOrder, id)
	}
	f.Wants[id] = true
	for option := range strings.FieldsSeq(options) {
		f.addOption(option)
	}
	return nil
}

func (f *Fetch) addOption(option string) {
	switch {
	case option == "include-tag":
		f.IncludeTag = true
	case plainOption.MatchString(option):
		f.options = append(f.options, option)
	case !ignoredOption.MatchString(option):
		f.Plain = false
	}
}

// Encode returns a Plain request in one form, whichever git sent it.
func (f *Fetch) Encode() []byte {
	options := append(slices.Clone(f.options), "no-progress")
	if f.IncludeTag {
		options = append(options, "include-tag")
	}
	order := f.wantOrder
	if !f.Filtered {
		order = slices.SortedFunc(slices.Values(order), oid.Compare)
	}
	var wants []string
	for _, id := range order {
		wants = append(wants, "want "+id.String())
	}
	if f.V2 {
		return slices.Concat(
			appendLines(nil, "command=fetch"), []byte(Delim),
			appendLines(nil, options...), appendLines(nil, wants...), f.arguments, []byte(Flush))
	}
	// In protocol v0 the options follow the first want.
	if len(wants) > 0 {
		wants[0] += " " + strings.Join(options, " ")
	}
	return append(appendLines(nil, wants...), f.arguments...)
}
