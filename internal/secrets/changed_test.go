package secrets

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/oid"
)

// Whatever is not scanned again must have been there before, with the text around it.
func TestOnlyEditsAreScannedAgain(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(17, 4))
	lines := func(n int) (text []byte) {
		for range n {
			text = fmt.Appendf(text, "line %d\n", random.Uint64())
		}
		return text
	}
	files := scannedFiles{byPath: map[string]scannedFile{}}
	before := lines(2000)
	require.Equal(t, whole(before), files.replace("a", oid.ID{}, scannedFile{oid.ID{0}, before}))
	scanned, total := 0, 0
	for version := range byte(100) {
		after := bytes.Clone(before)
		for range 1 + random.IntN(4) {
			at := random.IntN(len(after) + 1)
			after = slices.Concat(after[:at], lines(random.IntN(3)), after[min(len(after), at+random.IntN(50)):])
		}
		start := 0
		for _, s := range append(files.replace("a", oid.ID{version}, scannedFile{oid.ID{version + 1}, after}), span{len(after), len(after)}) {
			if s.start > start {
				require.True(t, bytes.Contains(before, after[max(0, start-200):min(len(after), s.start+200)]), "version %d", version)
			}
			start = s.end
			scanned += s.end - s.start
		}
		total += len(after)
		before = after
	}
	assert.Less(t, scanned, total/5)
	assert.Equal(t, whole(before), files.replace("a", oid.ID{200}, scannedFile{oid.ID{201}, before}), "it is no child of the last version")
}
