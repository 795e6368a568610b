package gitwire

import (
	"bytes"
	"encoding/hex"
	"io"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Listed is one line of an advertisement or of an answer to ls-refs.
type Listed struct {
	Ref    policy.Ref
	ID     oid.ID     // zero for the HEAD of an empty repository
	Target policy.Ref // what a symbolic ref points at; protocol v2 only
	Tag    bool       // an annotated tag; protocol v2 only
	Peeled bool       // what the annotated tag on the line above points at; protocol v0 only
}

// ParseListed reads a line that lists a ref, and reports false for any other.
func ParseListed(line []byte) (Listed, bool) {
	line, _, _ = bytes.Cut(line, []byte{0})
	first, rest, _ := bytes.Cut(line, []byte(" "))
	id, err := oid.Parse(first)
	if err != nil && string(first) != "unborn" {
		return Listed{}, false
	}
	name, attributes, _ := bytes.Cut(rest, []byte(" "))
	name, peeled := bytes.CutSuffix(name, []byte("^{}"))
	listed := Listed{Ref: policy.Ref(name), ID: id, Peeled: peeled}
	for attribute := range bytes.SplitSeq(attributes, []byte(" ")) {
		if target, ok := bytes.CutPrefix(attribute, []byte("symref-target:")); ok {
			listed.Target = policy.Ref(target)
		}
		listed.Tag = listed.Tag || bytes.HasPrefix(attribute, []byte("peeled:"))
	}
	return listed, len(name) > 0
}

// EncodeLsRefs returns a protocol v2 request for the refs with these prefixes.
// Peeling tells annotated tags from others, and makes upstream open objects.
func EncodeLsRefs(prefixes []policy.Ref, peel bool) []byte {
	request := append(Appendf(nil, "command=ls-refs\n"), Delim...)
	request = Appendf(request, "symrefs\n")
	if peel {
		request = Appendf(request, "peel\n")
	}
	for _, prefix := range prefixes {
		request = Appendf(request, "ref-prefix %s\n", prefix)
	}
	return append(request, Flush...)
}

// ReadAdvertisement calls visit with each packet of a protocol v0 advertisement
// after its banner, and reads on to the end, which frees the connection.
func ReadAdvertisement(r io.Reader, visit func(Packet) error) error {
	packets := NewReader(r)
	if err := packets.Section(func(Packet) error { return nil }); err != nil {
		return err
	}
	return packets.LastSection(visit)
}

// AppendRef appends a line of an advertisement. It avoids Appendf because there
// can be many thousands.
func AppendRef(dst []byte, id oid.ID, ref policy.Ref) []byte {
	start := len(dst)
	dst = append(dst, "0000"...) // room for the length
	dst = hex.AppendEncode(dst, id[:])
	dst = append(dst, ' ')
	dst = append(dst, ref...)
	dst = append(dst, '\n')
	return setLength(dst, start)
}
