package packfile_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/packfile"
	. "github.com/gitdoor/gitdoor/test/packtest"
)

const goldenDir = "../testdata/packs"

func goldenPack(t testing.TB, name string) []byte {
	pack, err := os.ReadFile(filepath.Join(goldenDir, name+".pack"))
	require.NoError(t, err)
	return pack
}

// goldenPacks reads the checked-in files, and does not ask the generator.
func goldenPacks(t testing.TB) []Golden {
	expected, err := os.ReadFile(filepath.Join(goldenDir, "expected.json"))
	require.NoError(t, err)
	var goldens []Golden
	require.NoError(t, json.Unmarshal(expected, &goldens))
	require.NotEmpty(t, goldens)
	for i := range goldens {
		goldens[i].Pack = goldenPack(t, goldens[i].Name)
	}
	return goldens
}

func outcomeOf(err error) Outcome {
	if _, ok := errors.AsType[*packfile.LimitError](err); ok {
		return LimitExceeded
	}
	if _, ok := errors.AsType[*packfile.MissingBaseError](err); ok {
		return MissingBase
	}
	if errors.Is(err, packfile.ErrMalformed) {
		return Malformed
	}
	return Outcome(err.Error())
}

func TestGoldenPacks(t *testing.T) {
	t.Parallel()
	for _, golden := range goldenPacks(t) {
		t.Run(golden.Name, func(t *testing.T) {
			t.Parallel()
			if golden.Outcome == Resolved {
				var objects []string
				for object := range requireResolvesAsGitDoes(t, golden.Pack).Objects() {
					objects = append(objects, fmt.Sprint(object.ID, " ", object.Type, " ", object.Size))
				}
				assert.Equal(t, golden.Objects, objects)
				return
			}
			mirror := newRepo(t, goldenPack(t, "base"))
			_, err := resolve(t, golden.Pack, packfile.Options{Bases: mirror.store()})
			require.ErrorContains(t, err, golden.Error)
			assert.Equal(t, golden.Outcome, outcomeOf(err))

			_, err = mirror.try(golden.Pack, "index-pack", "--stdin", "--fix-thin")
			assert.Equal(t, golden.GitAccepts, err == nil, "git: %v", err)
		})
	}
}
