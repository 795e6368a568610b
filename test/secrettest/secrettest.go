// Package secrettest makes up keys, so that no file of this repository holds one, and puts them in text as accidents do.
package secrettest

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"unicode/utf16"
)

// Key is a made-up secret.
type Key struct {
	Rule  string // that finds it
	Text  string
	Value string // a part of it that must be shown nowhere
	// IsDocument is set if the text has a syntax of its own, so that a letter beside it would change its meaning.
	IsDocument bool
}

const (
	digits  = "0123456789"
	hex     = digits + "abcdef"
	upper   = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	letters = upper + "abcdefghijklmnopqrstuvwxyz"
	base62  = letters + digits
	urlSafe = base62 + "-_"
)

// Keys returns one key of each kind.
func Keys(random *rand.Rand) []Key {
	of := func(alphabet string, n int) string {
		text := make([]byte, n)
		for i := range text {
			text[i] = alphabet[random.IntN(len(alphabet))]
		}
		return string(text)
	}
	token := func(rule, prefix, value, suffix string) Key { return Key{rule, prefix + value + suffix, value, false} }
	document := func(rule, format, value string) Key { return Key{rule, fmt.Sprintf(format, value), value, true} }
	private := func() string {
		der, _ := x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed([]byte(of(base62, ed25519.SeedSize))))
		return strings.TrimSpace(string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})))
	}
	pemKey := private()
	claims := base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"HS256"}`)) + "." +
		base64.RawURLEncoding.EncodeToString([]byte(`{"sub":"deploy","iss":"acme"}`)) + "."
	awsID := "AKIA" + of(upper+"234567", 16)
	const kubeconfig = "apiVersion: v1\ncurrent-context: prod\nkind: Config\nusers:\n- name: admin\n  user:\n    "
	return []Key{
		token("anthropic-api-key", "sk-ant-api03-", of(urlSafe, 93), "AA"),
		token("anthropic-oauth-token", "sk-ant-oat01-", of(urlSafe, 93), "AA"),
		token("openai-api-key", "sk-proj-", of(urlSafe, 74), "T3BlbkFJ"+of(urlSafe, 74)),
		token("stripe-access-token", "sk_live_", of(base62, 24), ""),
		token("github-pat", "ghp_", of(base62, 36), ""),
		token("github-oauth", "gho_", of(base62, 36), ""),
		token("github-app-token", "ghs_", of(base62, 36), ""),
		token("github-fine-grained-pat", "github_pat_"+of(base62, 22)+"_", of(base62, 59), ""),
		token("gitlab-pat", "glpat-", of(base62, 20), ""),
		token("npm-access-token", "npm_", of(base62, 36), ""),
		token("pypi-upload-token", "pypi-AgEIcHlwaS5vcmc", of(urlSafe, 150), ""),
		token("slack-bot-token", "xoxb-"+of(digits, 12)+"-"+of(digits, 13)+"-", of(base62, 24), ""),
		token("slack-webhook-url", "https://hooks.slack.com/services/T"+of(upper, 10)+"/B"+of(upper, 10)+"/",
			of(base62, 24), ""),
		token("gcp-api-key", "AIzaSy", of(urlSafe, 33), ""),
		token("sendgrid-api-token", "SG."+of(urlSafe, 22)+".", of(urlSafe, 43), ""),
		token("huggingface-access-token", "hf_", of(letters, 34), ""),
		token("groq-api-key", "gsk_", of(base62, 52), ""),
		token("openrouter-api-key", "sk-or-v1-", of(hex, 64), ""),
		token("xai-api-key", "xai-", of(base62, 80), ""),
		token("digitalocean-pat", "dop_v1_", of(hex, 64), ""),
		token("databricks-api-token", "dapi", of(hex, 32), ""),
		token("dockerhub-personal-access-token", "dckr_pat_", of(urlSafe, 27), ""),
		token("shopify-access-token", "shpat_", of(hex, 32), ""),
		token("linear-api-key", "lin_api_", of(base62, 40), ""),
		token("brave-search-api-key", "BSA", of(base62, 28), ""),
		token("jwt", claims, of(urlSafe, 43), ""),
		token("gitdoor-run-token", "gdr_", of(hex, 64), ""),
		{"private-key", pemKey, strings.Split(pemKey, "\n")[1], false},
		document("datadog-api-key", "DATADOG_API_KEY=%s", of(base62, 32)),
		document("url-password", "postgres://app:%s@db.acme.io:5432/app", of(base62, 20)),
		document("url-password", "mongodb+srv://app:%s@cluster0.acme.net/app", of(base62, 9)+"%40"+of(base62, 9)),
		document("aws-access-token", "Access key ID,Secret access key\n"+awsID+",%s", of(base62+"+/", 40)),
		document("aws-secret-key", "AWS_SECRET_ACCESS_KEY=%s", of(base62+"+/", 40)),
		document("registry-password", `{"auths": {"registry.acme.io": {"auth": "%s"}}}`, inBase64("ci:"+of(base62, 24))),
		document("kubeconfig-credential", kubeconfig+"token: %s\n", of(base62, 32)),
		document("kubernetes-secret-yaml", "kind: Secret\ndata:\n  username: YWRtaW5pc3RyYXRvcg==\n  password: %s\n",
			inBase64(of(base62, 20))),
	}
}

// Setting is a way in which a key can stand in a text.
type Setting struct {
	Name string
	Put  func(key string) string
	// Glues is set if it puts a letter, or what a name can hold, right beside the key.
	Glues bool
}

func between(before, after string, glues bool) Setting {
	put := func(key string) string { return before + key + after }
	return Setting{fmt.Sprintf("between %q and %q", before, after), put, glues}
}

// Surroundings are what can stand beside a key.
func Surroundings() []Setting {
	return []Setting{
		between("", "", false),
		between("The key is ", ".", false),
		between("a,", ",b", false),
		between("(", ")", false),
		between("<td>", "</td>", false),
		between("[", "]", false),
		between("?key=", "&page=2", false),
		between("“", "”", false),
		between("**", "**", false),
		between("|", "|", false),
		between("log:\n", "\r\n", false),
		between("\x1b[1;32m", "\x1b[0m", false),
		between(`C:\`, `\notes`, true),
		between("keys/", "/old", true),
		between("old_", "_copy", true),
		between("-", "-", true),
		between("Bearer", "Next", true),
		between("100%", "%", true),
	}
}

// Encodings are the forms that a text takes on its way into a file.
func Encodings() []Setting {
	return []Setting{
		{Name: "plain", Put: func(text string) string { return text }},
		{Name: "JSON", Put: inJSON},
		{Name: "JSON in JSON", Put: func(text string) string { return inJSON(inJSON(text)) }},
		{Name: "JSON as PHP writes it", Put: func(text string) string { return strings.ReplaceAll(inJSON(text), "/", `\/`) }},
		{Name: "percent codes", Put: func(text string) string { return "q=" + percentCodes(text) }},
		{Name: "colour codes", Put: highlighted},
		{Name: "colour codes in JSON", Put: func(text string) string { return inJSON(highlighted(text)) }},
		{Name: "base64", Put: func(text string) string { return "data: " + inBase64(text) }},
		{Name: "base64 in a URL", Put: func(text string) string {
			return "https://acme.io/state/" + base64.RawURLEncoding.EncodeToString([]byte("x "+text))
		}},
		{Name: "wrapped base64", Put: func(text string) string { return wrapped(inBase64("env:\n" + text + "\n")) }},
		{Name: "wrapped base64 in JSON", Put: func(text string) string { return inJSON(wrapped(inBase64(text))) }},
		{Name: "JSON in base64", Put: func(text string) string { return inBase64(inJSON(text)) }},
	}
}

// FileEncodings are those that only a file can have.
func FileEncodings() []Setting {
	return []Setting{
		{Name: "UTF-16", Put: InUTF16},
		{Name: "binary", Put: func(text string) string { return "\x7fELF\x00\x01\x02\x00" + text + "\x00\xff\xfe\x03" }},
	}
}

func inBase64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func inJSON(text string) string {
	encoded, _ := json.Marshal(map[string]string{"output": "done\n" + text + "\n"}) // a map of strings cannot fail
	return string(encoded)
}

func percentCodes(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// highlighted is what grep --color makes of a text when it looks for "_".
func highlighted(text string) string {
	return "\x1b[35mlog\x1b[m:" + strings.ReplaceAll(text, "_", "\x1b[01;31m\x1b[K_\x1b[m\x1b[K")
}

func wrapped(text string) string {
	var lines strings.Builder
	for line := range slices.Chunk([]byte(text), 76) {
		lines.WriteString("  " + string(line) + "\n")
	}
	return lines.String()
}

// InUTF16 returns the text as PowerShell writes it.
func InUTF16(text string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		out = append(out, byte(unit), byte(unit>>8))
	}
	return string(out)
}

// Fits reports whether the key is still itself in this surrounding.
func (k Key) Fits(s Setting) bool { return !k.IsDocument || !s.Glues }

// Log returns so many bytes of a build's log, with colour codes, JSON, URLs and digests, and no secret.
func Log(random *rand.Rand, size int) []byte {
	log := make([]byte, 0, size+512)
	for n := 0; len(log) < size; n++ {
		log = fmt.Appendf(log, "2027-01-02T10:%02d:%02d.%03dZ ", n/60000%60, n/1000%60, n%1000)
		switch n % 4 {
		case 0:
			log = fmt.Appendf(log, "\x1b[32mINFO\x1b[0m worker %d finished the job in %d ms\n", n%16, random.IntN(900))
		case 1:
			log = fmt.Appendf(log, "GET https://api.acme.io/v1/orders/%d?page=%d 200 trace=%016x\n", n, n%9, random.Uint64())
		case 2:
			log = fmt.Appendf(log, `{"level":"debug","msg":"cache miss for \"user\"","key":"user:%d"}`+"\n", random.IntN(1e6))
		case 3:
			log = fmt.Appendf(log, "compiled internal/store/migrate_%d.go, session token refreshed, retry 0 of 3\n", n%200)
		}
	}
	return log
}
