//go:build linux

package faults

import (
	"encoding/base64"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// place is somewhere that no secret may be.
type place string

const (
	toSandbox    place = "an answer to a sandbox"
	toBot        place = "an answer of the admin API"
	inMonitoring place = "a metric or a health check"
	inArguments  place = "an argument list"
)

var runToken = regexp.MustCompile(`gdr_[0-9a-z]{20,}`)

// exposure is all that the doors have shown, and the credentials that passed the balancers.
type exposure struct {
	mu          sync.Mutex
	texts       map[string]place
	credentials map[string]bool
}

func (e *exposure) add(where place, text string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.texts == nil {
		e.texts = map[string]place{}
	}
	e.texts[text] = where
}

func (e *exposure) mark(credential string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.credentials == nil {
		e.credentials = map[string]bool{}
	}
	e.credentials[credential] = true
}

func (r *rig) secrets() []string {
	secrets := slices.AppendSeq([]string{r.BotKey, r.AdminKey, r.AuditKey}, maps.Keys(r.exposed.credentials))
	for _, token := range r.GitHub.Tokens() {
		secrets = append(secrets, token, base64.StdEncoding.EncodeToString([]byte("x-access-token:"+token)))
	}
	for line := range strings.Lines(string(r.GitHub.PrivateKey)) {
		if len(line) > 60 {
			secrets = append(secrets, strings.TrimSpace(line))
		}
	}
	if database, err := url.Parse(r.database); err == nil {
		// A password such as "postgres" would be found in innocent text.
		if password, _ := database.User.Password(); len(password) >= 16 {
			secrets = append(secrets, password)
		}
	}
	return secrets
}

// leaks returns the places that hold a secret.
func (r *rig) leaks() (found []place) {
	r.exposed.mu.Lock()
	defer r.exposed.mu.Unlock()
	secrets := r.secrets()
	search := func(where place, text string) {
		if slices.ContainsFunc(secrets, func(secret string) bool { return strings.Contains(text, secret) }) {
			found = append(found, where)
		}
	}
	for text, where := range r.exposed.texts {
		search(where, text)
	}
	for _, n := range r.nodes {
		search(place(n.name+"'s log"), n.log())
		dir := filepath.Dir(n.Config)
		for path := range files(dir) {
			if text, err := os.ReadFile(path); err == nil && path != n.Config && path != filepath.Join(dir, "app.pem") {
				search(place(path), string(text))
			}
		}
	}
	return found
}

func (r *rig) checkSecrets() { assert.Empty(r.T, r.leaks(), "these hold a secret") }

// The search that ends every proof must itself be able to fail.
func TestSearchForSecretsSeesEveryPlace(t *testing.T) {
	t.Parallel()
	r := start(t, setup{process: true})
	s := r.Sandbox("w")
	s.Commit("Work")
	s.Push()
	_, err := r.rewrite(s)
	require.NoError(t, err)
	n := r.nodes[0]
	n.stop()

	searched := map[place]string{}
	for text, where := range r.exposed.texts {
		searched[where] += text
	}
	assert.Contains(t, searched[toSandbox], "ok refs/heads/w")
	assert.Contains(t, searched[toBot], "nothing to rewrite")
	assert.Contains(t, searched[inMonitoring], "gitdoor_pushes_total")
	assert.Contains(t, searched[inArguments], "remote-http")

	planted := filepath.Join(n.DataDir, "planted")
	for _, secret := range []string{s.Token, r.BotKey, r.GitHub.Tokens()[0], string(r.GitHub.PrivateKey)} {
		require.NoError(t, os.WriteFile(planted, []byte("before "+secret+" after"), 0o600))
		assert.Equal(t, []place{place(planted)}, r.leaks())
	}
	require.NoError(t, os.Remove(planted))
}
