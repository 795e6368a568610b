package secrets

import (
	"bytes"
	"encoding/base64"
	"regexp"
	"slices"
)

// kinds judge the candidates of those of betterleaks' rules for which a key's form does not say enough.
var kinds = map[string]func(candidate) []match{
	"aws-access-token":                    awsSecretBesideID,
	"gcp-application-default-credentials": refreshToken,
	"jwt":                                 signedJWT,
	"kubernetes-secret-yaml":              kubernetesSecretData,
	"microsoft-teams-webhook":             webhookURL,
	"nuget-config-password":               password,
}

const kubeconfigRule = "kubeconfig-credential"

func token(c candidate) []match { return c.secretIf(c.mayBeKey()) }

// awsSecretBesideID finds the secret of a key by its id. It has no mark of its own, and in accessKeys.csv no label.
func awsSecretBesideID(c candidate) []match {
	if bytes.HasSuffix(c.value.of(c.text), []byte("EXAMPLE")) || c.isInBlob() {
		return nil
	}
	var found []match
	for _, secret := range awsSecretsIn(c.text, c.value.widen(c.text, extent{bytes: 1 << 10, newlines: 5})) {
		m := candidate{rule: c.rule, text: c.text, value: secret}.secret()
		m.at = c.value.start
		m.cuts = append(m.cuts, c.value)
		found = append(found, m)
	}
	return found
}

// awsSecretByName takes the first secret soon after the name, so that it need not know a language's syntax.
func awsSecretByName(c candidate) []match {
	after := span{c.value.end, c.value.widen(c.text, extent{bytes: 160, newlines: 3}).end}
	for _, c.value = range awsSecretsIn(c.text, after) {
		if !isCamelCase(c.value.of(c.text)) && !c.isInDigest() {
			return c.secretIf(true)
		}
	}
	const inBase64 = 54 // as in a Helm chart's values
	for c.value = range base64Std.runs(c.text[:after.end], after.start, inBase64) {
		decoded := bytes.TrimSpace(decodeLoosely(c.value.of(c.text)))
		if slices.Equal(awsSecretsIn(decoded, span{0, len(decoded)}), whole(decoded)) {
			return c.secretIf(true, string(decoded))
		}
	}
	return nil
}

func awsSecretsIn(text []byte, within span) (found []span) {
	const secretLength = 40
	for run := range base64Std.runs(text[:within.end], within.start, secretLength) {
		value := run.of(text)
		isAlone := len(value) == secretLength && base64Std.grow(text, run, 1) == run
		if isAlone && hasBothCases(value) && !isPlaceholder(value) && !isName(value) {
			found = append(found, run)
		}
	}
	return found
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
	kubeconfigMark = regexp.MustCompile(`(?i)current-context|kind"?: "?config["\r\n]`)
	kubeconfigUser = regexp.MustCompile(`\buser:\r?\n|"user": ?\{`)
)

// kubeconfigCredential judges a token or password in a text with a kubeconfig, which can list any number of users.
func kubeconfigCredential(c candidate) []match {
	if password(c) == nil {
		return nil
	}
	above := c.value.widen(c.text, extent{bytes: 16 << 10, newlines: 12}).start
	isOfUser := kubeconfigUser.Match(c.text[above:c.value.start])
	return c.secretIf(isOfUser || kubeconfigMark.Match(c.value.widen(c.text, surroundings).of(c.text)))
}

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
		if isRawKey || isRealPassword(bytes.TrimSpace(decoded)) {
			found = append(found, c.secret(string(bytes.TrimSpace(decoded))))
		}
	}
	return found
}

func webhookURL(c candidate) []match {
	c.value = c.groups[0]
	return c.secretIf(!isPlaceholder(c.value.of(c.text)))
}
