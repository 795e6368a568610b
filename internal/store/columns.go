package store

import (
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/oid"
)

// These tell list and one how to scan a row of a single column.
func plainColumn[T any](v *T) []any { return []any{v} }
func jsonColumn[T any](v *T) []any  { return []any{asJSON[T]{v}} }
func idColumn(id *oid.ID) []any     { return []any{(*storedID)(id)} }

// storable makes every text argument one that both databases take: PostgreSQL
// fails a whole query for a NUL or for bytes that are not UTF-8.
func storable(args []any) []any {
	out := make([]any, len(args))
	for i, arg := range args {
		out[i] = arg
		if v := reflect.ValueOf(arg); v.Kind() == reflect.String {
			out[i] = storableText(v.String())
		}
	}
	return out
}

func storableText(text string) string {
	return strings.ReplaceAll(validText(text), "\x00", "\uFFFD")
}

// validText replaces each byte that is not UTF-8 with U+FFFD, as JSON encoding does.
func validText(text string) string { return strings.Map(func(r rune) rune { return r }, text) }

// lower changes only ASCII letters. Unicode's case tables change between Go
// releases, and stored keys must stay the same.
func lower[T ~string](text T) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, string(text))
}

// asJSON stores a value as JSON text.
type asJSON[T any] struct{ v *T }

func jsonOf[T any](v T) asJSON[T] { return asJSON[T]{&v} }

func (j asJSON[T]) Value() (driver.Value, error) {
	text, err := json.Marshal(j.v)
	return string(text), err
}

func (j asJSON[T]) Scan(src any) error {
	text, _ := src.(string)
	return json.Unmarshal([]byte(text), j.v)
}

// readableJSON encodes a value and checks that it decodes again. Some types, such
// as a principal, refuse a bad value only when decoded, which would be too late.
func readableJSON[T any](v T) (string, error) {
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

type storedID oid.ID

func (id *storedID) Scan(src any) error { return scanBytes(id[:], src) }

func scanBytes(dest []byte, src any) error {
	stored, _ := src.([]byte)
	if len(stored) != len(dest) {
		return fmt.Errorf("found %d bytes where %d belong", len(stored), len(dest))
	}
	copy(dest, stored)
	return nil
}

// storedTime is a time that is stored as microseconds since 1970.
type storedTime time.Time

func (t *storedTime) Scan(src any) error {
	micros, ok := src.(int64)
	if !ok {
		return fmt.Errorf("found %T where a time belongs", src)
	}
	*t = storedTime(time.UnixMicro(micros).UTC())
	return nil
}
