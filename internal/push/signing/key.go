package signing

import (
	"bytes"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"
)

// Key is an Ed25519 SSH key. No other kind will do: the rewrite and fix rely on
// one commit getting one signature each time.
type Key struct{ signer ssh.Signer }

// LoadKey reads a private key, as ssh-keygen writes it.
func LoadKey(path string) (Key, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return Key{}, fmt.Errorf("signing.key_file: %w", err)
	}
	signer, err := ssh.ParsePrivateKey(bytes.TrimPrefix(text, []byte("\ufeff")))
	_, hasPassphrase := errors.AsType[*ssh.PassphraseMissingError](err)
	var fault string
	switch {
	case hasPassphrase:
		fault = "has a passphrase; remove it with ssh-keygen -p"
	case bytes.HasPrefix(text, []byte("ssh-")):
		fault = "is a public key; name the file without .pub"
	case err != nil:
		fault = "is no SSH private key; make one with ssh-keygen -t ed25519"
	case signer.PublicKey().Type() != ssh.KeyAlgoED25519:
		fault = "is of the type " + signer.PublicKey().Type() + "; make one with ssh-keygen -t ed25519"
	default:
		return Key{signer}, nil
	}
	return Key{}, fmt.Errorf("signing.key_file: %s %s", path, fault)
}

// WriteNewKey makes a key in a file, for the demo and for tests.
func WriteNewKey(path string) (Key, error) {
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return Key{}, err
	}
	block, err := ssh.MarshalPrivateKey(private, "")
	if err != nil {
		return Key{}, err
	}
	if err := os.WriteFile(path, pem.EncodeToMemory(block), 0o600); err != nil {
		return Key{}, err
	}
	return LoadKey(path)
}

// Public returns the public key as GitHub lists it: its type, a blank, and base64.
func (k Key) Public() string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(k.signer.PublicKey())))
}

// Sign returns an armored signature, as `ssh-keygen -Y sign -n git` would.
func (k Key) Sign(payload []byte) (string, error) {
	signature, err := sshsig.Sign(bytes.NewReader(payload), k.signer, sshsig.HashSHA512, "git")
	if err != nil {
		return "", fmt.Errorf("sign a commit: %w", err)
	}
	return string(sshsig.Armor(signature)), nil
}
