package sqldb

import (
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/oid"
)

// Plain tells List and One that a row is a single value.
func Plain[T any](v *T) []any { return []any{v} }

// JSON is Plain for a value that is stored as JSON.
func JSON[T any](v *T) []any { return []any{asJSON[T]{v}} }

// ID is Plain for an object's id.
func ID(id *oid.ID) []any { return []any{(*StoredID)(id)} }

// storable makes every text argument one that both databases take: PostgreSQL
// fails a whole query for a NUL or for bytes that are not UTF-8.
func storable(args []any) []any {
	out := make([]any, len(args))
	for i, arg := range args {
		out[i] = arg
		if v := reflect.ValueOf(arg); v.Kind() == reflect.String {
			out[i] = StorableText(v.String())
		}
	}
	return out
}

// StorableText returns a text as it is once it has been stored.
func StorableText(text string) string {
	return strings.ReplaceAll(ValidText(text), "\x00", "\uFFFD")
}

// ValidText replaces each byte that is not UTF-8 with U+FFFD, as JSON encoding does.
func ValidText(text string) string { return strings.Map(func(r rune) rune { return r }, text) }

// Lower changes only ASCII letters. Unicode's case tables change between Go
// releases, and stored keys must stay the same.
func Lower[T ~string](text T) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, string(text))
}

// asJSON stores a value as JSON text.
type asJSON[T any] struct{ v *T }

// JSONOf is an argument that is stored as JSON.
func JSONOf[T any](v T) driver.Valuer { return asJSON[T]{&v} }

func (j asJSON[T]) Value() (driver.Value, error) {
	text, err := json.Marshal(j.v)
	return string(text), err
}

func (j asJSON[T]) Scan(src any) error {
	text, _ := src.(string)
	return json.Unmarshal([]byte(text), j.v)
}

// ReadableJSON encodes a value and checks that it decodes again. Some types, such
// as a principal, refuse a bad value only when decoded, which would be too late.
func ReadableJSON[T any](v T) (string, error) {
	text, err := json.Marshal(v)
	if err != nil {
		return "", err
	}
	return string(text), json.Unmarshal(text, new(T))
}

// Hash is a SHA-256 sum. The zero Hash stands for none.
type Hash [32]byte

// Value stores the zero Hash as NULL, so that no lookup can match it.
func (h Hash) Value() (driver.Value, error) {
	if h == (Hash{}) {
		return nil, nil
	}
	return h[:], nil
}

// Scan reads what Value wrote.
func (h *Hash) Scan(src any) error {
	if src == nil {
		*h = Hash{}
		return nil
	}
	return scanBytes(h[:], src)
}

// StoredID scans an object's id.
type StoredID oid.ID

func (id *StoredID) Scan(src any) error { return scanBytes(id[:], src) }

func scanBytes(dest []byte, src any) error {
	stored, _ := src.([]byte)
	if len(stored) != len(dest) {
		return fmt.Errorf("found %d bytes where %d belong", len(stored), len(dest))
	}
	copy(dest, stored)
	return nil
}

// StoredTime is a time that is stored as microseconds since 1970.
type StoredTime time.Time

func (t *StoredTime) Scan(src any) error {
	micros, ok := src.(int64)
	if !ok {
		return fmt.Errorf("found %T where a time belongs", src)
	}
	*t = StoredTime(time.UnixMicro(micros).UTC())
	return nil
}
