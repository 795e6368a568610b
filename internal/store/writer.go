package store

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
)

// This file is the audit log's writer. Every entry gets its caller and is redacted by encode, and each record
// that a sandbox causes is paid from its run's share by one of these:
//
//   - AppendPending, before a write goes upstream, and then Settle;
//   - AppendGiven, before the door hands out a signature or mended commits;
//   - AppendRefusal.

// AppendPending stores the verdict on a sandbox's write upstream, whose outcome
// is then Unknown until it is settled. It refuses if the run was ended, or its token
// replaced, since the caller read it: no verdict is stored after either.
func (tx *Tx) AppendPending(run *Run, record api.Record) (api.Seq, error) {
	current, err := tx.Run(run.ID)
	if err != nil {
		return 0, err
	}
	if err := current.CheckToken(run.TokenHash, tx.Now); err != nil {
		return 0, err
	}
	if err := tx.store.shares.Spend(run.Payer(), record); err != nil {
		return 0, err
	}
	record.Steerers = current.Steerers
	record.Outcome = api.Unknown
	return tx.Append(record)
}

// Settle gives a pending record its outcome, even if ctx has ended.
func (s *Store) Settle(ctx context.Context, seq api.Seq, outcome api.Outcome, reason string) error {
	return s.Update(context.WithoutCancel(ctx), func(tx *Tx) error { return tx.SetOutcome(seq, outcome, reason) })
}

// AppendGiven stores the record of what a run is given or let do, with no outcome to wait for.
func (s *Store) AppendGiven(ctx context.Context, run *Run, record api.Record) error {
	if err := s.shares.Spend(run.Payer(), record); err != nil {
		return err
	}
	_, err := s.Append(ctx, record)
	return err
}

// AppendRefusal stores a refusal even if ctx has ended. Past the run's share, it only counts it.
func (s *Store) AppendRefusal(ctx context.Context, run *Run, record api.Record) error {
	if !s.shares.ChargeRefusal(run.Payer(), &record) {
		return nil
	}
	_, err := s.Append(context.WithoutCancel(ctx), record)
	return err
}

// encode returns an entry's stored bytes, with its caller, and with the secrets taken out of each text in it.
// The entry is changed to match, so that what is indexed is what is stored.
func (tx *Tx) encode(entry *audit.Entry) ([]byte, error) {
	// Whichever request comes by may settle an outcome, or find that the clock is wrong.
	if entry.Kind != audit.KindOutcome && entry.Kind != api.KindClock {
		entry.Origin = tx.caller.Origin
		entry.Key = cmp.Or(entry.Key, tx.caller.Key)
	}
	body, err := json.Marshal(entry)
	if err != nil {
		return nil, fmt.Errorf("encode audit record: %w", err)
	}
	clean, err := mapStrings(body, tx.store.opts.Redact)
	if err != nil {
		return nil, fmt.Errorf("redact audit record: %w", err)
	}
	if bytes.Equal(clean, body) {
		return body, nil
	}
	*entry, err = audit.Decode(clean)
	if err != nil {
		return nil, fmt.Errorf("redact audit record: %w", err)
	}
	return clean, nil
}

// mapStrings returns JSON with each string in it changed, so that no field can be forgotten.
func mapStrings(body []byte, change func(string) string) ([]byte, error) {
	var changed []byte
	copied := 0
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	for int(decoder.InputOffset()) < len(body) {
		before := int(decoder.InputOffset())
		token, err := decoder.Token()
		if err != nil {
			return nil, err
		}
		text, isString := token.(string)
		if !isString {
			continue
		}
		clean := change(text)
		if clean == text {
			continue
		}
		quoted, err := json.Marshal(clean)
		if err != nil {
			return nil, err
		}
		start := before + bytes.IndexByte(body[before:], '"')
		changed = append(append(changed, body[copied:start]...), quoted...)
		copied = int(decoder.InputOffset())
	}
	return append(changed, body[copied:]...), nil
}
