package fakegithub_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/fakegithub"
)

func TestLFSWithRealClient(t *testing.T) {
	if _, err := exec.LookPath("git-lfs"); err != nil {
		t.Skip("git-lfs is not installed")
	}
	w := newWorld(t, fakegithub.Options{})
	content := noise(100_000)
	w.git("lfs", "install")
	w.git("lfs", "track", "*.bin")
	w.commit("model.bin", content)
	w.git("remote", "add", "origin", w.url)
	w.git("push", "origin", "main")
	assert.FileExists(t, w.repo.LFSPath(fmt.Sprintf("%x", sha256.Sum256([]byte(content)))))

	clone := t.TempDir()
	w.git("clone", w.url, clone)
	got, err := os.ReadFile(filepath.Join(clone, "model.bin"))
	require.NoError(t, err)
	assert.True(t, content == string(got))
}

func TestLFSIsStrict(t *testing.T) {
	w := newWorld(t, fakegithub.Options{})
	writer, reader := basic(w.mint("")), basic(w.mint(`{"permissions": {"contents": "read"}}`))
	object := fmt.Sprintf(`{"oid": "%x", "size": 5}`, sha256.Sum256([]byte("hello")))
	batch := func(operation, authorization string) reply {
		return w.send("POST", w.GitURL+"/acme/api.git/info/lfs/objects/batch", authorization,
			strings.NewReader(`{"operation": "`+operation+`", "objects": [`+object+`]}`))
	}
	anonymous := batch("download", "")
	assert.Equal(t, 401, anonymous.status)
	assert.NotEmpty(t, anonymous.header.Get("LFS-Authenticate"))
	assert.Equal(t, 403, batch("upload", reader).status)
	assert.Contains(t, batch("download", reader).body, `"code":404`)

	var offer struct {
		Objects []struct {
			Actions map[string]struct {
				Href   string
				Header map[string]string
			}
		}
	}
	require.NoError(t, json.Unmarshal([]byte(batch("upload", writer).body), &offer))
	upload, verify := offer.Objects[0].Actions["upload"].Href, offer.Objects[0].Actions["verify"]
	assert.NotContains(t, upload, w.GitURL+"/")
	verified := func(authorization string) int {
		return w.send("POST", verify.Href, authorization, strings.NewReader(object)).status
	}
	assert.Equal(t, 400, w.send("PUT", upload, writer, strings.NewReader("hello")).status)
	assert.Equal(t, 403, w.send("PUT", upload+"0", "", strings.NewReader("hello")).status)
	assert.Equal(t, 411, w.send("PUT", upload, "", io.MultiReader(strings.NewReader("hello"))).status)
	assert.Equal(t, 400, w.send("PUT", upload, "", strings.NewReader("other")).status)
	assert.Equal(t, 404, verified(verify.Header["Authorization"]))
	assert.Equal(t, 200, w.send("PUT", upload, "", strings.NewReader("hello")).status)
	assert.Equal(t, 403, w.send("GET", upload, "", nil).status)
	assert.Equal(t, 401, verified(writer))
	assert.Equal(t, 200, verified(verify.Header["Authorization"]))
	assert.NotContains(t, batch("upload", writer).body, "actions")
}
