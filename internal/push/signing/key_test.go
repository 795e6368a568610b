package signing_test

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"github.com/gitdoor/gitdoor/internal/push/signing"
)

func TestLoadKeyReadsAFileAsSavedOrNamesItsFault(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "agent.key")
	key, err := signing.WriteNewKey(path)
	require.NoError(t, err)
	clean, err := os.ReadFile(path)
	require.NoError(t, err)
	other, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	otherBlock, err := ssh.MarshalPrivateKey(other, "")
	require.NoError(t, err)
	locked, err := ssh.MarshalPrivateKeyWithPassphrase(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)), "", []byte("x"))
	require.NoError(t, err)

	for fault, text := range map[string][]byte{
		"":                      append([]byte("\ufeff"), bytes.ReplaceAll(clean, []byte("\n"), []byte("\r\n"))...),
		"is a public key":       []byte(key.Public()),
		"has a passphrase":      pem.EncodeToMemory(locked),
		"is of the type ecdsa":  pem.EncodeToMemory(otherBlock),
		"is no SSH private key": nil,
	} {
		require.NoError(t, os.WriteFile(path, text, 0o600))
		loaded, err := signing.LoadKey(path)
		if fault != "" {
			assert.ErrorContains(t, err, fault)
			continue
		}
		require.NoError(t, err)
		assert.Equal(t, key.Public(), loaded.Public())
	}
}
