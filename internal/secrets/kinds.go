package secrets

import (
	"bytes"
	"encoding/base64"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// kinds judge the candidates of the rules for which a key's form does not say enough.
var kinds = map[string]func(candidate) []match{
	"aws-access-token":                    awsSecretBesideID,
	"gcp-application-default-credentials": refreshToken,
	"jwt":                                 signedJWT,
	"kubeconfig-credential":               password,
	"kubernetes-secret-yaml":              kubernetesSecretData,
	"microsoft-teams-webhook":             webhookURL,
	"nuget-config-password":               password,
	"private-key":                         privateKey,
	"registry-password":                   registryPassword,
	"url-password":                        urlPassword,
}

func (c candidate) secretIf(isSecret bool) []match {
	if !isSecret {
		return nil
	}
	return []match{c.secret(c.value)}
}

// mayMatchAt saves trying a pattern on each URL of a log. It is given the text after the rule's keyword.
func (r *rule) mayMatchAt(rest []byte) bool {
	if r.id != "url-password" {
		return true
	}
	end := bytes.IndexAny(rest[:min(len(rest), r.reach.bytes)], "@/ \n\"")
	return end >= 0 && rest[end] == '@'
}

// awsSecretBesideID finds the secret of a key by its id. It has no mark of its own, and in accessKeys.csv no label.
func awsSecretBesideID(c candidate) []match {
	const secretLength = 40
	if bytes.HasSuffix(c.value.of(c.text), []byte("EXAMPLE")) || c.isInBlob() {
		return nil
	}
	around := c.value.widen(c.text, extent{bytes: 1 << 10, newlines: 5})
	var found []match
	for from := around.start; ; {
		run, ok := base64Std.nextRun(c.text[:around.end], from, secretLength)
		if !ok {
			return found
		}
		from = run.end
		value := run.of(c.text)
		isAlone := len(value) == secretLength && base64Std.grow(c.text, run, 1) == run
		if isAlone && hasBothCases(value) && !isPlaceholder(value) {
			m := c.secret(run)
			m.cuts = append(m.cuts, c.value)
			found = append(found, m)
		}
	}
}

func hasBothCases(text []byte) bool {
	return slices.ContainsFunc(text, isLower) && slices.ContainsFunc(text, isUpper)
}

var refreshTokenField = regexp.MustCompile(`"refresh_token"\s*:\s*"([^"]{20,})"`)

func refreshToken(c candidate) []match {
	at := refreshTokenField.FindSubmatchIndex(c.value.of(c.text))
	if at == nil {
		return nil
	}
	c.value = span{at[2], at[3]}.plus(c.value.start)
	return c.secretIf(!isPlaceholder(c.value.of(c.text)))
}

// publicClaims are in jwt.io's example, in Supabase's key for browsers, and in the keys of its local stack.
var publicClaims = regexp.MustCompile(`"sub": ?"1234567890"|"role": ?"anon"|"iss": ?"supabase-demo"`)

func signedJWT(c candidate) []match {
	const shortestSignature = 40 // HS256 has 43
	parts := bytes.Split(c.value.of(c.text), []byte("."))
	if len(parts[2]) < shortestSignature || isPlaceholder(parts[2]) {
		return nil
	}
	return c.secretIf(!publicClaims.Match(decodeLoosely(parts[1])))
}

func password(c candidate) []match { return c.secretIf(isRealPassword(c.value.of(c.text))) }

var (
	yamlData  = regexp.MustCompile(`(?m)\bdata:[ \t\r]*\n((?:(?:[ \t].*)?\n)*(?:[ \t].*)?)`)
	yamlEntry = regexp.MustCompile(`(?m)^\s+([\w.-]+):(?:[ \t]*[|>][-+]?\s+)?[ \t]*["']?([0-9A-Za-z+/]{10,}={0,2})`)
	// publicEntry is the name of what a Secret holds beside its secret.
	publicEntry = regexp.MustCompile(`(?i)(?:crt|cert|\.pub|host|name|user|url|id|namespace)$`)
)

// kubernetesSecretData judges each entry of a Secret, where the rule matches only the first.
// What another rule finds in an entry, such as a private key, is left to that rule.
func kubernetesSecretData(c candidate) []match {
	if bytes.Contains(c.groups[0].of(c.text), []byte("\n---")) { // the data is another document's
		return nil
	}
	start := c.groups[0].start
	at := yamlData.FindSubmatchIndex(c.text[start:min(len(c.text), start+maxReach)])
	if at == nil {
		return nil
	}
	data := span{at[2], at[3]}.plus(start)
	var found []match
	for _, entry := range yamlEntry.FindAllSubmatchIndex(data.of(c.text), -1) {
		name := span{entry[2], entry[3]}.plus(data.start)
		c.value = span{entry[4], entry[5]}.plus(data.start)
		decoded, err := base64.StdEncoding.DecodeString(string(c.value.of(c.text)))
		if err != nil || publicEntry.Match(name.of(c.text)) {
			continue
		}
		isRawKey := len(decoded) >= minSecretBytes && !printable.holdsAll(decoded) && !isPlaceholder(c.value.of(c.text))
		found = append(found, c.secretIf(isRawKey || isRealPassword(bytes.TrimSpace(decoded)))...)
	}
	return found
}

func webhookURL(c candidate) []match {
	c.value = c.groups[0]
	return c.secretIf(!isPlaceholder(c.value.of(c.text)))
}

// privateKey wants a key between the two lines that code which reads PEM files has too.
func privateKey(c candidate) []match {
	const (
		shortestLine = 40
		// An RSA key starts with MII and its public half, which is all that an example in a manual shows.
		publicChars = 100
	)
	block, _, _ := bytes.Cut(c.value.of(c.text)[1:], []byte("-----END"))
	block, _, _ = bytes.Cut(block, []byte("-----BEGIN")) // a later one has a match of its own
	var key []byte
	for from := 0; ; {
		line, ok := base64Std.nextRun(block, from, shortestLine)
		if !ok {
			break
		}
		if hasBothCases(line.of(block)) && !isPlaceholder(line.of(block)) {
			key = append(key, line.of(block)...)
		}
		from = line.end
	}
	isOnlyStart := len(key) < publicChars && bytes.Contains(key[:min(len(key), 4)], []byte("MII"))
	return c.secretIf(len(key) > 0 && !isOnlyStart)
}

// registryPassword judges USER:PASSWORD in base64, as docker's config.json and .npmrc have it.
func registryPassword(c candidate) []match {
	decoded := decodeLoosely(bytes.TrimRight(c.value.of(c.text), "="))
	_, given, _ := bytes.Cut(bytes.TrimSpace(decoded), []byte(":"))
	return c.secretIf(isRealPassword(given))
}

func urlPassword(c candidate) []match {
	host := strings.ToLower(strings.Trim(string(c.groups[2].of(c.text)), "[]."))
	m := c.secret(c.value)
	if decoded, err := url.PathUnescape(m.value); err == nil {
		m.value = decoded
	}
	if isLocalHost(host) || !isRealPassword([]byte(m.value)) {
		return nil
	}
	return []match{m}
}

// isLocalHost is true of this machine, and of a name with no domain, such as a service of Docker Compose.
func isLocalHost(host string) bool {
	if address, err := netip.ParseAddr(host); err == nil {
		return address.IsLoopback() || address.IsUnspecified()
	}
	return !strings.Contains(host, ".") || strings.HasSuffix(host, ".localhost") || host == "host.docker.internal"
}
