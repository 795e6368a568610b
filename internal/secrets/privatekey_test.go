package secrets

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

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

func keysOfEachKind(t *testing.T) []*pem.Block {
	rsaKey, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	_, edKey, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(t, err)
	blocks := []*pem.Block{{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(rsaKey)}}
	keys := []crypto.PrivateKey{rsaKey, edKey}
	for _, curve := range []elliptic.Curve{elliptic.P256(), elliptic.P384(), elliptic.P521()} {
		key, err := ecdsa.GenerateKey(curve, rand.Reader)
		require.NoError(t, err)
		der, err := x509.MarshalECPrivateKey(key)
		require.NoError(t, err)
		blocks = append(blocks, &pem.Block{Type: "EC PRIVATE KEY", Bytes: der})
		keys = append(keys, key)
	}
	for _, key := range keys {
		der, err := x509.MarshalPKCS8PrivateKey(key)
		require.NoError(t, err)
		openSSH, err := ssh.MarshalPrivateKey(key, "")
		require.NoError(t, err)
		blocks = append(blocks, &pem.Block{Type: "PRIVATE KEY", Bytes: der}, openSSH)
	}
	return blocks
}

func TestAnyOneSignOfAKeyIsEnough(t *testing.T) {
	t.Parallel()
	s := newScanner(t, config.Config{})
	_, _, public := newPEM(t)
	for _, block := range keysOfEachKind(t) {
		text := string(pem.EncodeToMemory(block))
		lines := strings.SplitAfter(strings.TrimSpace(text), "\n")
		last := len(lines) - 1
		ids, err := s.IDsIn(t.Context(), text)
		require.NoError(t, err)
		complete := []string{
			strings.Join(lines[1:], ""), strings.Join(lines[:last], ""), strings.Join(lines[1:last], ""),
			"# " + strings.Join(lines[1:last], "# "), "KEY=" + inBase64(string(block.Bytes)) + "\nPUBLIC=" + public,
		}
		truncated := []string{strings.Join(lines[:min(4, last)], ""), strings.Join(lines[max(1, last-3):], "")}
		if len(lines) > 4 {
			truncated = append(truncated, text[:len(lines[0])+150], strings.Join(lines[1:4], ""))
		}
		for i, form := range append(complete, truncated...) {
			form = "Found this:\n" + form + "\nAsk Raj.\n"
			found, err := s.CheckText(t.Context(), Policy{}, form)
			require.ErrorContains(t, err, keyRule, form)
			require.Len(t, found.Secrets, 1, form)
			if i < len(complete) && strings.Contains(block.Type, "RSA") {
				assert.Equal(t, ids[0], found.Secrets[0].ID, form)
			}
			clean := mustCut(t, s, form)
			assert.NotRegexp(t, `[\w+/]{12}`, strings.Replace(clean, public, "", 1))
			assert.Equal(t, strings.Contains(form, public), strings.Contains(clean, public))
			assert.Regexp(t, `(?s)^Found this:\n.*\nAsk Raj.\n$`, clean)
		}
		if !strings.HasPrefix(block.Type, "OPENSSH") {
			found, err := s.CheckText(t.Context(), Policy{Allowed: ids}, "\x7fELF\x00"+string(block.Bytes)+"\x00more")
			assert.NoError(t, err)
			assert.Len(t, found.AllowedSecrets, 1, "DER has the id of its PEM")
		}
	}
}

func TestAKeysNumbersAreFoundAndCut(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("openssl"); err != nil {
		t.Skip("openssl is not installed")
	}
	s := newScanner(t, config.Config{})
	for _, block := range keysOfEachKind(t) {
		if block.Type != "PRIVATE KEY" {
			continue
		}
		openssl := func(flags ...string) string {
			cmd := exec.Command("openssl", append([]string{"pkey"}, flags...)...)
			cmd.Stdin = bytes.NewReader(pem.EncodeToMemory(block))
			out, err := cmd.Output()
			require.NoError(t, err)
			return string(out)
		}
		private := privateBytes(block.Bytes)
		for _, text := range []string{openssl("-text"), openssl("-text", "-noout")} {
			clean := mustCut(t, s, text)
			assert.NotContains(t, strings.NewReplacer(":", "", " ", "", "\n", "").Replace(clean), fmt.Sprintf("%x", private[4:12]))
			assert.NotRegexp(t, `(?:priv|privateExponent|prime\d|exponent\d|coefficient):\s+(?:\[redacted\]\s+)*[0-9a-f]{2}\b`, clean)
		}
		_, err := cut(t, s, openssl()+fmt.Sprintf("%x", block.Bytes))
		assert.ErrorIs(t, err, ErrCannotCut, "the key is left in hex")
		_, err = s.CheckText(t.Context(), Policy{}, openssl("-pubout", "-text")+openssl("-pubout", "-outform", "DER"))
		assert.NoError(t, err)

		jwk := `{"d": "%s", "kty": "EC", "x": "` + strings.Repeat("Ab3", 15) + `"}`
		assert.Equal(t, fmt.Sprintf(jwk, redacted), mustCut(t, s, fmt.Sprintf(jwk, base64.RawURLEncoding.EncodeToString(private))))
	}
}
