package secrets

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/door/config"
)

// newPEM returns a key, the lines of its base64, and its public half.
func newPEM(t *testing.T) (block string, lines []string, public string) {
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	require.NoError(t, err)
	block = string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
	lines = strings.Split(block, "\n")
	return block, lines[1 : len(lines)-2], inBase64(string(x509.MarshalPKCS1PublicKey(&key.PublicKey)))
}

func TestAKeyIsTheSameHoweverItIsQuoted(t *testing.T) {
	t.Parallel()
	block, _, _ := newPEM(t)
	file := filepath.Join(t.TempDir(), "app.pem")
	require.NoError(t, os.WriteFile(file, []byte(block), 0o600))
	owner, other := newScanner(t, config.Config{}, file), newScanner(t, config.Config{})
	ids, err := other.IDsIn(t.Context(), block)
	require.NoError(t, err)
	texts := []string{strings.ReplaceAll(block, "\n", " "), strings.ReplaceAll(block, "\n", ""), inBase64(block)}
	for _, frame := range []string{
		"LINE\r", "> LINE", "# LINE", "+LINE", "-LINE", "10:11:NZ LINE", "door-1  | LINE", `  "LINE\n",`, `"LINE" +`,
		`{"log":"LINE\n","time":"N"}`,
	} {
		var text string
		for i, line := range strings.Split(strings.TrimSpace(block), "\n") {
			text += strings.NewReplacer("LINE", line, "N", fmt.Sprint(i)).Replace(frame) + "\n"
		}
		texts = append(texts, text)
	}
	for _, text := range texts {
		found, err := other.CheckText(t.Context(), Policy{Allowed: ids}, text)
		assert.NoError(t, err, text)
		assert.Len(t, found.AllowedSecrets, 1, text)

		found, err = owner.CheckText(t.Context(), Policy{}, text)
		assert.Error(t, err)
		for _, finding := range found.Secrets {
			assert.Empty(t, finding.ID, text)
		}
	}
}

func TestCutTakesAllOfAKeyAndNoMore(t *testing.T) {
	t.Parallel()
	s := newScanner(t, config.Config{})
	block, lines, public := newPEM(t)
	body := strings.Join(lines, "")
	for _, copied := range []string{body, regexp.MustCompile(`.{50}\B`).ReplaceAllString(body, "$0\n  ")} {
		assert.Equal(t, "[redacted]\nKEY=[redacted]\n"+public, mustCut(t, s, block+"KEY="+copied+"\n"+public))
	}
	_, err := cut(t, s, block+inBase64("x"+string(decodePEM(block))))
	assert.ErrorIs(t, err, ErrCannotCut, "the key is left in another form")

	log := "api-1 | -----BEGIN RSA PRIVATE KEY-----\n"
	want := log
	for _, line := range lines {
		log += "api-1 | " + line + "\nweb-1 | ERROR order failed\nweb-1 | done\n"
		want += "api-1 | [redacted]\nweb-1 | ERROR order failed\nweb-1 | done\n"
	}
	const end = "api-1 | -----END RSA PRIVATE KEY-----\n"
	assert.Equal(t, want+end, mustCut(t, s, log+end))
	_, err = cut(t, s, strings.Replace(log, "done", "trace "+public[40:90], 1)+end)
	assert.ErrorIs(t, err, ErrCannotCut, "the trace may be a line of the key")
}

func decodePEM(text string) []byte {
	block, _ := pem.Decode([]byte(text))
	return block.Bytes
}
