// Package audit holds the forms that an audit record takes outside the API: the
// bytes that are chained ([Entry], [Link]), the log line ([Log]) and the exports
// ([NewJSONL], [NewCSV]). It runs no query.
//
// Beneath it, chain writes the log, search and rollup read it, caveat says what a reading may lack, verify proves it,
// and prune shortens it.
package audit

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"log/slog"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// KindOutcome is the kind of an entry that settles an earlier record.
const KindOutcome api.Kind = "outcome"

// Entry is one link of the chain: a record, or the outcome of an earlier one.
type Entry struct {
	api.Record
	Settles api.Seq `json:"settles,omitempty"`
	Prune   *Prune  `json:"prune,omitempty"`
}

// Prune is the part of a prune's record that proves what is left of the entries before it.
type Prune struct {
	Through string `json:"through"` // the last entry that is archived, as SEQ:HASH
	Kept    string `json:"kept"`    // the SHA-256 of the list of archived entries that stay in the database
}

// Link returns the hash of an entry, from its predecessor's and its stored bytes.
// The first entry's predecessor is all zeros.
func Link(previous [sha256.Size]byte, body []byte) [sha256.Size]byte {
	sum := sha256.New()
	sum.Write(previous[:])
	sum.Write(body)
	return [sha256.Size]byte(sum.Sum(nil))
}

// uncheckedPrincipal decodes any text, where policy.Principal refuses an invalid one.
type uncheckedPrincipal string

// Decode reads an entry's stored bytes. Unlike decoding an api.Record, it does not
// check principals: a stored record cannot be corrected, so it must stay readable.
func Decode(body []byte) (Entry, error) {
	var stored struct {
		Entry
		Requester uncheckedPrincipal `json:"requester"`
		Sender    uncheckedPrincipal `json:"sender"`
		Steerers  []struct {
			Principal uncheckedPrincipal `json:"principal"`
			Name      string             `json:"name"`
		} `json:"steerers"`
		Binding *struct {
			api.Binding
			Principal uncheckedPrincipal   `json:"principal"`
			Aliases   []uncheckedPrincipal `json:"aliases"`
		} `json:"binding"`
	}
	if err := json.Unmarshal(body, &stored); err != nil {
		return Entry{}, err
	}
	entry := stored.Entry
	entry.Requester = policy.Principal(stored.Requester)
	entry.Sender = policy.Principal(stored.Sender)
	for _, s := range stored.Steerers {
		entry.Steerers = append(entry.Steerers, policy.Person{Principal: policy.Principal(s.Principal), Name: s.Name})
	}
	if b := stored.Binding; b != nil {
		entry.Binding = &b.Binding
		entry.Binding.Principal = policy.Principal(b.Principal)
		for _, alias := range b.Aliases {
			entry.Binding.Aliases = append(entry.Binding.Aliases, policy.Principal(alias))
		}
	}
	return entry, nil
}

// Log writes an entry as one line with the message "audit". The line has the entry's
// time, the fields of its stored bytes in their order, and its hash.
func Log(ctx context.Context, log *slog.Logger, at time.Time, body []byte, hash [sha256.Size]byte) {
	if !log.Enabled(ctx, slog.LevelInfo) {
		return
	}
	line := slog.NewRecord(at, slog.LevelInfo, "audit", 0)
	line.AddAttrs(fieldsOf(body)...)
	line.AddAttrs(slog.String("hash", hex.EncodeToString(hash[:])))
	_ = log.Handler().Handle(WithCaller(ctx, Caller{}), line) // The entry names its caller itself.
}

// fieldsOf returns the fields of a JSON object, except the time, which a log line has already.
func fieldsOf(object []byte) []slog.Attr {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if _, err := decoder.Token(); err != nil { // This is the opening brace.
		return nil
	}
	var fields []slog.Attr
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			break
		}
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			break
		}
		key, _ := token.(string)
		if key != slog.TimeKey {
			fields = append(fields, slog.Any(key, value))
		}
	}
	return fields
}
