// Package audit holds the forms that an audit record takes outside the API: the
// bytes that are chained ([Entry], [Link]), the log line ([Log]) and the exports
// ([NewJSONL], [NewCSV]). It knows no database.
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
}

// Link returns the hash of an entry, from its predecessor's and its stored bytes.
// The first entry's predecessor is all zeros.
func Link(previous [sha256.Size]byte, body []byte) [sha256.Size]byte {
	sum := sha256.New()
	sum.Write(previous[:])
	sum.Write(body)
	return [sha256.Size]byte(sum.Sum(nil))
}

// verbatim is a principal that is read as it was written.
type verbatim string

// Decode reads an entry's stored bytes. It does not check principals, as decoding
// an api.Record does: a record can never be mended, so it must always be readable.
func Decode(body []byte) (Entry, error) {
	var stored struct {
		Entry
		Requester verbatim `json:"requester"`
		Sender    verbatim `json:"sender"`
		Steerers  []struct {
			Principal verbatim `json:"principal"`
			Name      string   `json:"name"`
		} `json:"steerers"`
		Binding *struct {
			api.Binding
			Principal verbatim   `json:"principal"`
			Aliases   []verbatim `json:"aliases"`
		} `json:"binding"`
	}
	if err := json.Unmarshal(body, &stored); err != nil {
		return Entry{}, err
	}
	entry := stored.Entry
	entry.Requester, entry.Sender = policy.Principal(stored.Requester), policy.Principal(stored.Sender)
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

// Log writes an entry as one line with the message "audit": the fields of its
// stored bytes, at its own time, and its hash, which is then the chain's head.
func Log(ctx context.Context, log *slog.Logger, at time.Time, body []byte, hash [sha256.Size]byte) {
	if !log.Enabled(ctx, slog.LevelInfo) {
		return
	}
	line := slog.NewRecord(at, slog.LevelInfo, "audit", 0)
	fields := json.NewDecoder(bytes.NewReader(body))
	for _, err := fields.Token(); err == nil && fields.More(); {
		var value json.RawMessage
		token, _ := fields.Token()
		err = fields.Decode(&value)
		if key, _ := token.(string); key != slog.TimeKey {
			line.AddAttrs(slog.Any(key, value))
		}
	}
	line.AddAttrs(slog.String("hash", hex.EncodeToString(hash[:])))
	_ = log.Handler().Handle(ctx, line)
}
