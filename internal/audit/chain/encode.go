package chain

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
)

// encode returns an entry's stored bytes, with its caller, and with the secrets taken out of each text in it.
// The entry is changed to match, so that what is indexed is what is stored.
func (w *Writer) encode(entry *audit.Entry) ([]byte, error) {
	// Whichever request comes by may settle an outcome, or find that the clock is wrong.
	if entry.Kind != audit.KindOutcome && entry.Kind != api.KindClock {
		entry.Origin = w.caller.Origin
		entry.Key = cmp.Or(entry.Key, w.caller.Key)
		entry.Subject = w.caller.Subject
	}
	body, err := json.Marshal(entry)
	if err != nil {
		return nil, fmt.Errorf("encode audit record: %w", err)
	}
	clean, err := mapStrings(body, w.redact)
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
