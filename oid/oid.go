// Package oid holds the git object id that every other package passes around.
// It is go-git's hash with a strict text form, so that an id read from JSON or
// from the wire is either whole or an error.
package oid

import (
	"bytes"
	"encoding/hex"
	"fmt"

	"github.com/go-git/go-git/v5/plumbing"
)

// ID is a SHA-1 object id. The zero ID is git's "no object".
type ID plumbing.Hash

// HexLen is the length of an id written out.
const HexLen = 2 * len(ID{})

// Parse reads 40 hex digits, in either case.
func Parse[T string | []byte](text T) (ID, error) {
	var id ID
	if len(text) == HexLen {
		if _, err := hex.Decode(id[:], []byte(text)); err == nil {
			return id, nil
		}
	}
	return ID{}, fmt.Errorf("%.64q is not an object id of 40 hex digits", text)
}

// Sum returns the id of the object with this type and content.
func Sum(kind plumbing.ObjectType, content []byte) ID {
	return ID(plumbing.ComputeHash(kind, content))
}

// IsZero reports whether id names no object.
func (id ID) IsZero() bool { return id == ID{} }

func (id ID) String() string { return hex.EncodeToString(id[:]) }

// Short returns the first 12 digits, enough to name a commit to git or a reader.
func (id ID) Short() string { return id.String()[:12] }

// MarshalText writes the id as lower-case hex.
func (id ID) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, id[:]), nil }

// UnmarshalText is Parse.
func (id *ID) UnmarshalText(text []byte) (err error) {
	*id, err = Parse(text)
	return err
}

// Compare orders ids as git sorts them.
func Compare(a, b ID) int { return bytes.Compare(a[:], b[:]) }
