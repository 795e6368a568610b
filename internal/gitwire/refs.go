package gitwire

import (
	"bytes"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Listed is one line of an advertisement or of an answer to ls-refs.
type Listed struct {
	Ref    policy.Ref
	ID     oid.ID     // zero for the HEAD of an empty repository
	Target policy.Ref // what a symbolic ref points at; protocol v2 only
	Tag    bool       // an annotated tag. Protocol v0 lists it again, peeled, with this set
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
	listed := Listed{Ref: policy.Ref(name), ID: id, Tag: peeled}
	for attribute := range bytes.SplitSeq(attributes, []byte(" ")) {
		if target, ok := bytes.CutPrefix(attribute, []byte("symref-target:")); ok {
			listed.Target = policy.Ref(target)
		}
		listed.Tag = listed.Tag || bytes.HasPrefix(attribute, []byte("peeled:"))
	}
	return listed, len(name) > 0
}

// EncodeLsRefs returns a protocol v2 request for the refs with these prefixes.
func EncodeLsRefs(prefixes []policy.Ref) []byte {
	request := append(Appendf(nil, "command=ls-refs\n"), Delim...)
	request = Appendf(Appendf(request, "symrefs\n"), "peel\n")
	for _, prefix := range prefixes {
		request = Appendf(request, "ref-prefix %s\n", prefix)
	}
	return append(request, Flush...)
}
