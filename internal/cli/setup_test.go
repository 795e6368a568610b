package cli_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// serve starts a door, and puts the port that its admin listener took in its config file.
func (o operator) serve() (door *process, adminURL string) {
	door = start(o.T, nil, o.args("serve")...)
	door.await("the door is open")
	for line := range strings.Lines(door.out.String()) {
		if url, ok := decode[map[string]any](o.T, line)["admin_url"].(string); ok {
			adminURL = url
		}
	}
	_, address, _ := strings.Cut(adminURL, "://")
	fails(o.T, "add --admin-url", o.args("health")...)
	write(o.T, o.file, strings.Replace(read(o.T, o.file), `admin_listen: "127.0.0.1:0"`, "admin_listen: "+address, 1))
	require.Eventually(o.T, func() bool { status, _, _ := try(o.args("health")...); return status == 0 }, time.Minute, 10*time.Millisecond)
	return door, adminURL
}

func initialized(t *testing.T) operator {
	w := doortest.NewWithOptions(t, fakegithub.Options{Permissions: map[string]string{
		"contents": "write", "pull_requests": "write", "actions": "read", "checks": "read", "issues": "read", "statuses": "read",
	}})
	w.Repo.SetRole("ivy-dev", "write")
	w.Repo.SetRole("raj", "write")
	o := operator{w, filepath.Join(w.Dir, "gitdoor.yaml")}
	write(t, filepath.Join(w.Dir, "app.pem"), string(w.GitHub.PrivateKey))
	o.do(fmt.Sprintf("init --app-id %d --api-url %s --git-url %s --noreply-domain users.noreply.example.com "+
		"--listen 127.0.0.1:0 --admin-listen 127.0.0.1:0", w.GitHub.AppID, w.GitHub.APIURL, w.GitHub.GitURL))
	return o
}

const pushOne = `git clone -q "$GITDOOR_URL/acme/api" . && git commit -q --allow-empty -m One && git push -q origin HEAD:w`

func TestFromNothingToAGuardedRepository(t *testing.T) {
	t.Parallel()
	o := initialized(t)
	assert.NotContains(t, o.do("doctor"), "to mend")
	door, _ := o.serve()
	o.do("binding set slack:UIVY ivy-dev")
	assert.Contains(t, o.exec(nil, "", pushOne+" && git push origin HEAD:main").exits(1), "default-branch")
	assert.Equal(t, "4242+ivy-dev@users.noreply.example.com", o.Upstream("log", "-1", "--format=%ae", "w"))
	const whereTo = "git ls-remote --get-url https://github.com/acme/api" // prints the URL, and calls nothing
	assert.Contains(t, o.exec(nil, "", whereTo).exits(0), "https://github.com/acme/api")
	assert.NotContains(t, o.do("doctor"), "to mend")
	write(t, o.file, strings.Replace(read(t, o.file), "requester_needs: permission", "requester_needs: nothing", 1))
	assert.Contains(t, o.do("doctor"), "slack is in use and has no list")
	fails(t, "to mend: on the App's page", o.args("doctor --repo acme/none")...)
	assert.Contains(t, door.signal(syscall.SIGTERM).exits(0), "the door is closed")
	fails(t, "connection refused", o.args("health")...)
}

func TestAMistypedLoginStopsOnlyThatPersonsRuns(t *testing.T) {
	t.Parallel()
	o := initialized(t)
	write(t, o.file, read(t, o.file)+"bindings: {slack:UIVY: {login: ivy-dve}, slack:URAJ: {login: raj}}\n")
	const cause = "GitHub has no user with the login ivy-dve"
	fails(t, cause, o.args("doctor")...)
	door, _ := o.serve()
	door.await(cause)
	const create = "run create --repo acme/api --requester "
	assert.Contains(t, o.do(create+"slack:URAJ --branch r"), "5150+raj@")
	fails(t, cause, o.args(create+"slack:UIVY --branch i")...)
	door.signal(syscall.SIGTERM).exits(0)

	text := strings.Replace(read(t, o.file), "ivy-dve", "ivy-dev", 1)
	write(t, o.file, regexp.MustCompile(`admin_listen: \S+`).ReplaceAllString(text, `admin_listen: "127.0.0.1:0"`))
	o.serve()
	assert.Contains(t, o.do(create+"slack:UIVY --branch i"), "4242+ivy-dev@")

	o.GitHub.RenameUser("raj", "raj-new")
	assert.Contains(t, o.do("doctor"), "which is raj-new")
	o.GitHub.AddUser("zoe", 7)
	o.do("binding set slack:UZOE zoe")
	write(t, o.file, strings.Replace(read(t, o.file), "login: raj", "login: zoe", 1))
	fails(t, "claimed by both", o.args("doctor")...)
}

func TestInitWritesFreshKeysPrivatelyAndOnce(t *testing.T) {
	t.Parallel()
	tokens := map[config.Secret]bool{}
	path := ""
	for range 2 {
		path = filepath.Join(t.TempDir(), "door.yaml")
		fails(t, "nothing was written", "init", "--config", path, "--app-id", "1", "--listen", "nowhere")
		gitdoor(t, "init", "--config", path, "--app-id", "1", "--noreply-domain", "users.noreply.example.com",
			"--api-url", "http://127.0.0.1:1", "--git-url", "http://127.0.0.1:1")
		cfg, err := config.Load(path)
		require.NoError(t, err)
		for _, key := range cfg.APIKeys {
			tokens[key.Token] = true
		}
	}
	assert.Len(t, tokens, 8)
	file, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), file.Mode())
	before := read(t, path)
	fails(t, "never overwrites", "init", "--config", path, "--app-id", "2")
	assert.Equal(t, before, read(t, path))
}

// init only writes a file: it calls none of these hosts.
func TestInitDerivesOrRequiresTheNoreplyDomain(t *testing.T) {
	t.Parallel()
	initAt := func(gitURL string) []string {
		path := filepath.Join(t.TempDir(), "door.yaml")
		return []string{"init", "--config", path, "--app-id", "1", "--git-url", gitURL}
	}
	assert.Contains(t, gitdoor(t, initAt("https://git.example.com")...), "@users.noreply.git.example.com")
	tenant := initAt("https://octo.ghe.com")
	fails(t, "--noreply-domain", tenant...)
	assert.Contains(t, gitdoor(t, append(tenant, "--noreply-domain", "example.com")...), "@example.com")
}

// certify writes NAME.crt and NAME.key, signed by an authority whose certificate it returns.
func certify(t *testing.T, dir, name string, leaf x509.Certificate) (caFile string) {
	save := func(file, kind string, der []byte, err error) string {
		require.NoError(t, err)
		return write(t, filepath.Join(dir, file), string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	caKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	ca := x509.Certificate{Subject: pkix.Name{CommonName: "CA"}, IsCA: true, BasicConstraintsValid: true, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour)}
	leaf.Subject.CommonName, leaf.NotBefore, leaf.NotAfter = name, ca.NotBefore, ca.NotAfter
	der, err := x509.MarshalPKCS8PrivateKey(key)
	save(name+".key", "PRIVATE KEY", der, err)
	der, err = x509.CreateCertificate(rand.Reader, &leaf, &ca, key.Public(), caKey)
	save(name+".crt", "CERTIFICATE", der, err)
	der, err = x509.CreateCertificate(rand.Reader, &ca, &ca, caKey.Public(), caKey)
	return save(name+"-ca.crt", "CERTIFICATE", der, err)
}

func TestTLSOnEitherListener(t *testing.T) {
	t.Parallel()
	loopback := x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	with := func(t *testing.T, key string, leaf x509.Certificate) (o operator, caFile, adminURL string) {
		t.Parallel()
		o = initialized(t)
		caFile = certify(t, o.Dir, "door", leaf)
		write(t, o.file, read(t, o.file)+key+": {cert_file: door.crt, key_file: door.key}\nbindings: {slack:UIVY: {login: ivy-dev}}\n")
		_, adminURL = o.serve()
		return o, caFile, adminURL
	}
	t.Run("git", func(t *testing.T) {
		o, caFile, _ := with(t, "tls", loopback)
		assert.Contains(t, o.exec(nil, "", pushOne).exits(128), "certificate")
		o.exec([]string{"GIT_SSL_CAINFO=" + caFile}, "", pushOne).exits(0)
		assert.NotEmpty(t, o.Tip("w"))
		assert.Contains(t, o.do("doctor"), "its certificate expires on")
	})
	t.Run("admin", func(t *testing.T) {
		o, caFile, adminURL := with(t, "admin_tls", loopback)
		fails(t, "certificate", "health", "--admin-url", adminURL)
		gitdoor(t, "health", "--admin-url", adminURL, "--ca-file", caFile)
		start(t, []string{"GITDOOR_ADMIN_URL=" + adminURL, "GITDOOR_CA_FILE=" + caFile}, "health").exits(0)
		o.exec(nil, "", pushOne).exits(0)
	})
	t.Run("admin, certified for another name", func(t *testing.T) {
		o, _, _ := with(t, "admin_tls", x509.Certificate{DNSNames: []string{"*.example.com"}})
		assert.Contains(t, o.do("run list"), "RUN")
	})
}
