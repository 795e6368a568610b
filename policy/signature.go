package policy

import (
	"bytes"
	"slices"
	"strings"
)

// SignFunc returns the armored signature of a commit that has none. It must give
// one payload the same signature each time, or a retry would give other ids.
type SignFunc func(payload []byte) (string, error)

// AttachSignature returns a commit with its signature as the last header, where git puts it.
func AttachSignature(payload []byte, armored string) []byte {
	end := len(payload)
	if blankLine := bytes.Index(payload, []byte("\n\n")); blankLine >= 0 {
		end = blankLine + 1
	}
	header := "gpgsig " + strings.ReplaceAll(strings.TrimSuffix(armored, "\n"), "\n", "\n ") + "\n"
	return slices.Concat(payload[:end], []byte(header), payload[end:])
}

// HasSignature reports whether a commit has a signature header, whoever made it.
func HasSignature(raw []byte) bool {
	headers, _, _ := bytes.Cut(raw, []byte("\n\n"))
	return bytes.Contains(headers, []byte("\ngpgsig"))
}

// apply returns the commit signed, or as it is if sign is nil.
func (sign SignFunc) apply(payload []byte) ([]byte, error) {
	if sign == nil {
		return payload, nil
	}
	armored, err := sign(payload)
	return AttachSignature(payload, armored), err
}

// hasSigned reports whether a commit has the very signature that sign would give it.
func (sign SignFunc) hasSigned(raw []byte) (bool, error) {
	if !HasSignature(raw) {
		return false, nil
	}
	payload, err := Reparent(raw, nil)
	if err != nil {
		return false, err
	}
	signed, err := sign.apply(payload)
	return bytes.Equal(signed, raw), err
}

// About returns the judgement with only what it says against one commit.
func (j *Judgement) About(commit *Commit) *Judgement {
	about := *j
	elsewhere := func(f Finding) bool { return f.Commit != commit.ID }
	about.Judged = []*Commit{commit}
	about.Findings = slices.DeleteFunc(slices.Clone(j.Findings), elsewhere)
	about.Observed = slices.DeleteFunc(slices.Clone(j.Observed), elsewhere)
	about.Carried = slices.DeleteFunc(slices.Clone(j.Carried), func(c Carried) bool { return c.Commit != commit.ID })
	about.Others = slices.DeleteFunc(slices.Clone(j.Others), func(o Other) bool { return o.ID != commit.ID })
	about.Malformed = slices.DeleteFunc(slices.Clone(j.Malformed), func(c *Commit) bool { return c.ID != commit.ID })
	return &about
}
