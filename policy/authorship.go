package policy

import (
	"bytes"
	"hash/crc64"
	"strings"
)

// SearchKey finds candidates for a commit's original. It proves nothing: different commits can share one.
type SearchKey uint64

// SearchKeys are a commit's keys. A copy has at least one of its original's.
type SearchKeys struct {
	Dated  SearchKey // of the author's address and the second of the author date: a reword keeps it
	Titled SearchKey // of that address and the subject: --ignore-date keeps it
	// Address is of the author's address alone. It is no key of a copy, and finds all of a person's commits.
	Address SearchKey
}

// AddressKey returns the [SearchKeys.Address] of a person's commits.
func AddressKey(email string) SearchKey { return SearchKey(crc64.Checksum([]byte(email), sumTable)) }

// AnyIn reports whether the set has either key.
func (k SearchKeys) AnyIn(set map[SearchKey]bool) bool { return set[k.Dated] || set[k.Titled] }

var sumTable = crc64.MakeTable(crc64.ISO)

// SearchKeysOf reads a commit object's author header and subject, and nothing else.
func SearchKeysOf(raw []byte) SearchKeys {
	_, rest, _ := bytes.Cut(raw, []byte("\nauthor "))
	header, _, _ := bytes.Cut(rest, []byte("\n"))
	_, addressAndDate, _ := bytes.Cut(header, []byte("<"))
	address, _, _ := bytes.Cut(addressAndDate, []byte(">"))
	zone := max(0, bytes.LastIndexByte(addressAndDate, ' '))
	_, message, _ := bytes.Cut(rest, []byte("\n\n"))
	return SearchKeys{
		Dated:   SearchKey(crc64.Checksum(addressAndDate[:zone], sumTable)),
		Titled:  SearchKey(crc64.Update(subjectSum(message), sumTable, address)),
		Address: SearchKey(crc64.Checksum(address, sumTable)),
	}
}

// subjectSum leaves out a leading "[tag]", as `git am` does.
func subjectSum(message []byte) uint64 {
	subject, _, _ := bytes.Cut(bytes.TrimSpace(message), []byte("\n"))
	for bytes.HasPrefix(subject, []byte("[")) && bytes.Contains(subject, []byte("]")) {
		subject = bytes.TrimSpace(subject[bytes.IndexByte(subject, ']')+1:])
	}
	return crc64.Checksum(bytes.TrimSpace(subject), sumTable)
}

// Work tells a piece of work again after a rebase, a cherry-pick or `git am`: by its author, date and subject.
type Work struct {
	dated   SearchKey
	subject uint64
}

// Work returns the commit's.
func (c *Commit) Work() Work { return Work{c.Keys.Dated, c.Subject} }

// CopyKey is the same for a commit object and for a rebase of it, unless that
// changes its author or a word of its message. Keys are stored, so changing this
// changes the store's format.
func CopyKey(raw []byte) Digest {
	text, _ := splitCommit(raw) // what git cannot read has no copies
	seconds, _, _ := strings.Cut(text.author.date, " ")
	return digest(text.author.Name, text.author.Email, seconds, strings.Join(strings.Fields(text.message), " "))
}
