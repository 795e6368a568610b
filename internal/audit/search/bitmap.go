package search

import (
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
)

// window is the entries from first to last, both included.
type window struct{ first, last api.Seq }

func (w window) empty() bool { return w.first > w.last }

// bitmap is a set of entries. Its words cover whole parts of the index.
type bitmap struct {
	start api.Seq // the entry of the first word's lowest bit
	words []uint64
}

func newBitmap(w window) bitmap {
	if w.empty() {
		return bitmap{}
	}
	parts := w.last/PartSize - w.first/PartSize + 1
	return bitmap{start: w.first / PartSize * PartSize, words: make([]uint64, parts*partWords)}
}

// within returns a copy that has only the entries in the window.
func (b bitmap) within(w window) bitmap {
	words := slices.Clone(b.words)
	for i := range words {
		lowest := b.start + api.Seq(i*wordSize)
		words[i] &= ^uint64(0) << max(0, w.first-lowest)
		words[i] &= ^uint64(0) >> max(0, lowest+wordSize-1-w.last)
	}
	return bitmap{b.start, words}
}

func (b bitmap) count() int {
	count := 0
	for _, word := range b.words {
		count += bits.OnesCount64(word)
	}
	return count
}

// take returns the first n entries, from the oldest or from the newest.
func (b bitmap) take(n int, oldestFirst bool) []api.Seq {
	words := slices.Backward(b.words)
	firstBit := func(word uint64) int { return bits.Len64(word) - 1 }
	if oldestFirst {
		words = slices.All(b.words)
		firstBit = bits.TrailingZeros64
	}
	var seqs []api.Seq
	for i, word := range words {
		for word != 0 && len(seqs) < n {
			bit := firstBit(word)
			seqs = append(seqs, b.start+api.Seq(i*wordSize+bit))
			word &^= 1 << bit
		}
	}
	return seqs
}

// all returns every entry, oldest first.
func (b bitmap) all() []api.Seq { return b.take(b.count(), true) }

// match returns the entries of the window that meet all the conditions. With none, that is every record.
func (s session) match(w window, conditions []condition) (bitmap, error) {
	if len(conditions) == 0 {
		conditions = []condition{anyOf(recordTerm)}
	}
	found := newBitmap(w)
	var parts []api.Seq
	for i := range len(found.words) / partWords {
		parts = append(parts, found.start/PartSize+api.Seq(i))
	}
	for _, terms := range conditions[0] {
		if err := s.readParts(found, parts, terms); err != nil {
			return bitmap{}, err
		}
	}
	return s.narrow(found.within(w), conditions[1:]...)
}

// narrow returns those of the entries that meet all the conditions. It reads only
// the parts in which some are left, or only their words if those are few.
func (s session) narrow(entries bitmap, conditions ...condition) (bitmap, error) {
	// To look a word up costs about as much as to read this many in a row.
	const lookupCost = 4
	for _, c := range conditions {
		parts, words := entries.occupied()
		met := bitmap{entries.start, make([]uint64, len(entries.words))}
		for _, terms := range c {
			var err error
			if terms.first == terms.last && len(words)*lookupCost < len(parts)*partWords {
				err = s.readWords(met, words, terms.first)
			} else {
				err = s.readParts(met, parts, terms)
			}
			if err != nil {
				return bitmap{}, err
			}
		}
		for i, word := range entries.words {
			met.words[i] &= word
		}
		entries = met
	}
	return entries, nil
}

// occupied returns the parts and the words that hold an entry, both counted from the chain's start.
func (b bitmap) occupied() (parts, words []api.Seq) {
	for i, word := range b.words {
		if word != 0 {
			lowest := b.start + api.Seq(i*wordSize)
			parts = append(parts, lowest/PartSize)
			words = append(words, lowest/wordSize)
		}
	}
	return slices.Compact(parts), words
}

// readParts adds the entries of these parts that have a term in the range. The database
// joins a part's words into one text, because a row for each takes longer to receive.
func (s session) readParts(into bitmap, parts []api.Seq, terms termRange) error {
	if len(parts) == 0 {
		return nil
	}
	var part api.Seq
	var text string
	return s.Each(`SELECT n, COALESCE((SELECT string_agg(word || ':' || bits, ' ') FROM audit_index
			WHERE part = n AND term BETWEEN $2 AND $3), '') FROM `+s.Numbers(),
		[]any{sqldb.JSONOf(parts), []byte(terms.first), []byte(terms.last)}, []any{&part, &text},
		func() error { return into.addPart(part, text) })
}

func (b bitmap) addPart(part api.Seq, text string) error {
	words := b.words[(part*PartSize-b.start)/wordSize:]
	for row := range strings.FieldsSeq(text) {
		wordText, bitsText, _ := strings.Cut(row, ":")
		word, wordErr := strconv.ParseInt(wordText, 10, 64)
		set, bitsErr := strconv.ParseInt(bitsText, 10, 64)
		if wordErr != nil || bitsErr != nil {
			return sqldb.Failed(fmt.Errorf("audit_index holds %.60q where two numbers belong", row))
		}
		if inPart(word) {
			words[word] |= uint64(set)
		}
	}
	return nil
}

// readWords adds the entries of these words that have the term.
func (s session) readWords(into bitmap, words []api.Seq, t term) error {
	var word api.Seq
	var set int64
	return s.Each(`SELECT n, COALESCE((SELECT bits FROM audit_index
			WHERE part = n / $3 AND term = $2 AND word = n % $3), 0) FROM `+s.Numbers(),
		[]any{sqldb.JSONOf(words), []byte(t), partWords}, []any{&word, &set},
		func() error {
			into.words[word-into.start/wordSize] |= uint64(set)
			return nil
		})
}
