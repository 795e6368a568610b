package secrets

import (
	"bytes"
	"crypto/sha512"
	"encoding/base64"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/secrettest"
)

func TestNoKeyIsMissed(t *testing.T) {
	t.Parallel()
	s := newScanner(t, config.Config{})
	random := rand.New(rand.NewPCG(24, 1))
	for _, surrounding := range secrettest.Surroundings() {
		for _, encoding := range slices.Concat(secrettest.Encodings(), secrettest.FileEncodings()) {
			for _, key := range secrettest.Keys(random) {
				if !key.Fits(surrounding) {
					continue
				}
				text := encoding.Put(surrounding.Put(key.Text))
				found, err := s.CheckText(t.Context(), Policy{}, text)
				if !assert.Error(t, err, "%s in %s: %q", key.Rule, encoding.Name, text) {
					continue
				}
				assert.NotContains(t, err.Error(), key.Value)
				named := slices.ContainsFunc(found.Secrets, func(f policy.SecretFinding) bool { return f.Rule == key.Rule })
				assert.True(t, named, "%s in %q: %v", key.Rule, text, found.Secrets)

				clean := s.Redact(t.Context(), text)
				assert.NotContains(t, strings.ReplaceAll(clean, "\x00", ""), key.Value[len(key.Value)-12:])
				_, err = s.CheckText(t.Context(), Policy{}, clean)
				assert.NoError(t, err, "%q", clean)
			}
		}
	}
}

func TestAnIDLetsOneValueThroughInAnyEncoding(t *testing.T) {
	t.Parallel()
	s := newScanner(t, config.Config{})
	random := rand.New(rand.NewPCG(24, 2))
	others := secrettest.Keys(random)
	for i, key := range secrettest.Keys(random) {
		ids, err := s.IDsIn(t.Context(), key.Text)
		require.NoError(t, err)
		require.Len(t, ids, 1, key.Rule)
		allowed := Policy{Allowed: ids}
		for _, encoding := range slices.Concat(secrettest.Encodings(), secrettest.FileEncodings()) {
			found, err := s.CheckText(t.Context(), allowed, encoding.Put(key.Text))
			if key.Rule == runTokenRule {
				assert.Error(t, err)
				continue
			}
			assert.NoError(t, err, "%s in %s", key.Rule, encoding.Name)
			assert.NotEmpty(t, found.AllowedSecrets)
			_, err = s.CheckText(t.Context(), allowed, encoding.Put(key.Text+"\n"+others[i].Text))
			assert.Error(t, err, "%s in %s", key.Rule, encoding.Name)
		}
	}
}

func TestWhatIsNoSecretPasses(t *testing.T) {
	t.Parallel()
	s := newScanner(t, config.Config{})
	random := rand.New(rand.NewPCG(24, 3))
	made := func(expression string) string { return sampleOf(t, random, expression) }
	claims := func(json string) string {
		return "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9." + base64.RawURLEncoding.EncodeToString([]byte(json)) + made(`\.[a-zA-Z0-9]{43}`)
	}
	texts := []string{
		made(`"integrity": "sha512-[A-Za-z0-9]{20}/BSA[A-Za-z]{29}/[A-Za-z0-9]{32}=="`),
		made(`example\.com/m v1\.0\.0 h1:BSA[A-Za-z0-9]{40}=`),
		made(`a/b\.py,sha256=hf_[A-Za-z]{34}-[a-z]{5},120`),
		made(`posthog\.init\("phc_[A-Za-z0-9]{43}"\)`),
		made(`MAPBOX_TOKEN=pk\.[a-z0-9]{60}\.[a-z0-9]{22}`),
		made(`BITBUCKET_CLIENT_ID=[a-z0-9]{32}`),
		claims(`{"iss":"supabase","ref":"acme","role":"anon"}`),
		claims(`{"sub":"1234567890","name":"John Doe"}`),
		made(`-----BEGIN RSA PRIVATE KEY----- MIIEpQIBAAKCAQEA[A-Za-z0-9]{48}\.\.\. -----END RSA PRIVATE KEY-----`),
		`validate("ibmDb2Settings",CfnEndpointIbmDb2SettingsPropertyValidator)`,
		"AccountName=devstoreaccount1;AccountKey=" + string(azuriteKey) + made(`[A-Za-z0-9]{66}==;`),
		"sk_test_" + "yourkeyhere123",
		"sk_live_" + "REPLACEWITHYOURS",
		"ghp_" + "1234567890abcdefghijklmnopqrstuvwxyz",
		"glpat-" + "put-the-access-token-here",
		"xoxb-" + "123456789012-1234567890123-AbCdEfGhIjKlMnOpQrStUvWx",
		"AKIA" + "IOSFODNN7EXAMPLE,wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY",
		"task_live_connections = network_prod_environment + clip_region_of_interest_size",
		"mongodb://root:" + "example@mongo:27017/",
		made(`postgres://app:[A-Za-z0-9]{20}@localhost/app redis://:[A-Za-z0-9]{20}@127\.0\.0\.1 amqp://a:[A-Za-z0-9]{20}@queue`),
		"postgres://app:${DB_PASSWORD}@db.acme.io postgres://user:password@db.acme.io https://x:%s@acme.io",
		"mysql://admin:mysecretpassword@db.acme.io https://ci:{{ .Token }}@acme.io https://acme.io:8443/a@b.c",
		`{"auth": "` + base64.StdEncoding.EncodeToString([]byte("username:password")) + `"}`,
		"kind: Config\nusers:\n- user:\n    token: REDACTED\n    password: some-password\n",
		"kind: Secret\ndata:\n  password: " + base64.StdEncoding.EncodeToString([]byte("changeme")),
		made(`(?:[ACGT]{1000})`) + strings.Repeat("GATATC", 20_000),
		string(secrettest.Log(random, 100<<10)),
	}
	var lockfile strings.Builder
	for n := range 5000 {
		sum := sha512.Sum512([]byte{byte(n), byte(n >> 8)})
		lockfile.WriteString(`"integrity": "sha512-` + base64.StdEncoding.EncodeToString(sum[:]) + "\",\n")
	}
	image := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(image)
	for _, text := range append(texts, lockfile.String(), string(image), base64.StdEncoding.EncodeToString(image)) {
		found, err := s.CheckText(t.Context(), Policy{}, text)
		assert.NoError(t, err, "%.200q: %v", text, found.Secrets)
	}
}

func TestRedactCutsOnlyTheSecret(t *testing.T) {
	t.Parallel()
	s := newScanner(t, config.Config{})
	random := rand.New(rand.NewPCG(24, 4))
	token := sampleOf(t, random, `ghp_[0-9a-zA-Z]{36}`)
	filler := string(secrettest.Log(random, 3*chunkBytes))
	for _, c := range [][2]string{
		{"postgres://app:" + token[4:] + "@db.acme.io/app", "postgres://app:[redacted]@db.acme.io/app"},
		{`{"a":"b\n` + token + `\n"}`, `{"a":"b\n[redacted]\n"}`},
		{"a: " + base64.StdEncoding.EncodeToString([]byte("k="+token+"\n")) + "\nb: c\n", "a: [redacted]\nb: c\n"},
		{secrettest.InUTF16("名 " + token + "\r\n"), secrettest.InUTF16("名 [redacted]\r\n")},
		{filler + token + "\n" + filler, filler + "[redacted]\n" + filler},
	} {
		assert.True(t, c[1] == s.Redact(t.Context(), c[0]), "%.200q", c[0])
	}
	assert.NotContains(t, s.RedactField(strings.Repeat(" ", 4<<10-30)+token), token[:20])
}

// A key must be found, and none of it handed on, wherever the end of a chunk falls.
func TestAnUploadStopsBeforeItsSecret(t *testing.T) {
	t.Parallel()
	s := newScanner(t, config.Config{})
	random := rand.New(rand.NewPCG(24, 5))
	log := secrettest.Log(random, 3*chunkBytes)
	encodings := secrettest.Encodings()
	for i, key := range secrettest.Keys(random)[:len(encodings)] {
		planted := "\n" + encodings[i].Put(key.Text) + "\n"
		edges := []int{chunkBytes, chunkBytes + margin, chunkBytes + 2*margin}
		at := edges[random.IntN(len(edges))] - random.IntN(len(planted))
		content := slices.Concat(log[:at], []byte(planted), log[:chunkBytes+margin])
		upload, err := s.NewUpload(t.Context(), Policy{}, bytes.NewReader(content), int64(len(content)))
		require.NoError(t, err)
		passed, err := io.ReadAll(upload)
		require.ErrorContains(t, err, key.Rule)
		assert.LessOrEqual(t, len(passed), at)
		assert.False(t, upload.Complete())
		line := upload.Found().Secrets[0].Line - bytes.Count(log[:at], []byte("\n"))
		assert.True(t, 2 <= line && line <= 2+strings.Count(planted, "\n"), "%s on line %d", key.Rule, line)
	}
	upload, err := s.NewUpload(t.Context(), Policy{}, bytes.NewReader(log), int64(len(log)))
	require.NoError(t, err)
	passed, err := io.ReadAll(upload)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(log, passed))
	assert.True(t, upload.Complete())
}
