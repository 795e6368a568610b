package packtest

import (
	"bytes"
	"encoding/json"
	"flag"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite testdata/packs from the generator")

const goldenDir = "../../testdata/packs"

func TestGoldenFilesAreWhatTheGeneratorMakes(t *testing.T) {
	goldens := GoldenPacks()
	expected, err := json.MarshalIndent(goldens, "", "  ")
	require.NoError(t, err)
	files := map[string][]byte{filepath.Join(goldenDir, "expected.json"): append(expected, '\n')}
	for _, golden := range goldens {
		path := filepath.Join(goldenDir, golden.Name+".pack")
		require.Nil(t, files[path], "two packs are named %s", golden.Name)
		files[path] = golden.Pack
	}

	const hint = "if the change is meant, run: go test ./test/packtest -update"
	for _, path := range slices.Sorted(maps.Keys(files)) {
		if *update {
			require.NoError(t, os.WriteFile(path, files[path], 0o644))
		}
		stored, err := os.ReadFile(path)
		require.NoError(t, err, hint)
		assert.True(t, bytes.Equal(files[path], stored), "%s differs from the generator's; %s", path, hint)
	}

	packs, err := filepath.Glob(filepath.Join(goldenDir, "*.pack"))
	require.NoError(t, err)
	for _, path := range packs {
		_, generated := files[path]
		assert.True(t, generated, "the generator does not make %s; delete it", path)
	}
}
