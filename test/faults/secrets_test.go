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

// location is somewhere that no secret may be.
type location string

const (
	toSandbox    location = "an answer to a sandbox"
	toBot        location = "an answer of the admin API"
	inMonitoring location = "a metric or a health check"
	inArguments  location = "an argument list"
)

var runToken = regexp.MustCompile(`gdr_[0-9a-z]{20,}`)

// outputs is all that the doors have shown, and the credentials that passed the balancers.
type outputs struct {
	mu          sync.Mutex
	texts       map[string]location
	credentials map[string]bool
}

func (e *outputs) add(where location, text string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.texts == nil {
		e.texts = map[string]location{}
	}
	e.texts[text] = where
}

func (e *outputs) addCredential(credential string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.credentials == nil {
		e.credentials = map[string]bool{}
	}
	e.credentials[credential] = true
}

func (c *cluster) secrets() []string {
	secrets := slices.AppendSeq([]string{c.BotKey, c.AdminKey, c.AuditKey}, maps.Keys(c.outputs.credentials))
	for _, token := range c.GitHub.Tokens() {
		secrets = append(secrets, token, base64.StdEncoding.EncodeToString([]byte("x-access-token:"+token)))
	}
	for line := range strings.Lines(string(c.GitHub.PrivateKey)) {
		if len(line) > 60 {
			secrets = append(secrets, strings.TrimSpace(line))
		}
	}
	if database, err := url.Parse(c.database); err == nil {
		// A password such as "postgres" would be found in innocent text.
		if password, _ := database.User.Password(); len(password) >= 16 {
			secrets = append(secrets, password)
		}
	}
	return secrets
}

// leaks returns the places that hold a secret.
func (c *cluster) leaks() (found []location) {
	c.outputs.mu.Lock()
	defer c.outputs.mu.Unlock()
	var pairs []string
	for _, secret := range c.secrets() {
		pairs = append(pairs, secret, "")
	}
	withoutSecrets := strings.NewReplacer(pairs...) // it looks for all of them in one pass
	search := func(where location, text string) {
		if withoutSecrets.Replace(text) != text {
			found = append(found, where)
		}
	}
	for text, where := range c.outputs.texts {
		search(where, text)
	}
	for _, n := range c.nodes {
		search(location(n.name+"'s log"), n.log())
		dir := filepath.Dir(n.Config)
		for path := range files(dir) {
			if text, err := os.ReadFile(path); err == nil && path != n.Config && path != filepath.Join(dir, "app.pem") {
				search(location(path), string(text))
			}
		}
	}
	return found
}

func (c *cluster) checkSecrets() { assert.Empty(c.T, c.leaks(), "these hold a secret") }

// The search that ends every proof must itself be able to fail.
func TestSearchForSecretsSeesEveryPlace(t *testing.T) {
	t.Parallel()
	c := startCluster(t, options{process: true})
	s := c.Sandbox("w")
	s.Commit("Work")
	s.Push()
	_, err := c.rewrite(s)
	require.NoError(t, err)
	n := c.nodes[0]
	n.stop()

	searched := map[location]string{}
	for text, where := range c.outputs.texts {
		searched[where] += text
	}
	assert.Contains(t, searched[toSandbox], "ok refs/heads/w")
	assert.Contains(t, searched[toBot], "nothing to rewrite")
	assert.Contains(t, searched[inMonitoring], "gitdoor_pushes_total")
	assert.Contains(t, searched[inArguments], "remote-fd")

	planted := filepath.Join(n.DataDir, "planted")
	for _, secret := range []string{s.Token, c.BotKey, c.GitHub.Tokens()[0], string(c.GitHub.PrivateKey)} {
		require.NoError(t, os.WriteFile(planted, []byte("before "+secret+" after"), 0o600))
		assert.Equal(t, []location{location(planted)}, c.leaks())
	}
	require.NoError(t, os.Remove(planted))
}

func TestRaceReportIsFoundAfterAKill(t *testing.T) {
	t.Parallel()
	n := startCluster(t, options{process: true}).nodes[0]
	n.kill()
	n.start()
	require.Empty(t, n.raceReport())

	log := n.logOf(1)
	report := "==================\nWARNING: DATA RACE\nWrite at 0x00c000012345 by goroutine 7:\n"
	require.NoError(t, os.WriteFile(n.logPath(1), []byte(log+report), 0o600))
	assert.Contains(t, n.raceReport(), "Write at")
	require.NoError(t, os.WriteFile(n.logPath(1), []byte(log), 0o600))
}
