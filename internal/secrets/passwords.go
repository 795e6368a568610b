package secrets

import (
	"bytes"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
)

// This file judges the passwords that come with a host, which are no secret if that is local.

// mayMatchAt saves judging each URL of a log. It is given the text after the rule's keyword.
func (r *rule) mayMatchAt(rest []byte) bool { return r.id != "url-password" || userInfo(rest) != nil }

var (
	schemeEnd = []byte("://")
	endsUser  = charsetOf(":/\" \t\r\n")
	endsURL   = charsetOf("\" \t\r\n")
)

// userInfo is given what follows a URL's scheme. It returns that up to its last @, or nil if it has no password.
func userInfo(rest []byte) []byte {
	rest = rest[:min(len(rest), maxReach)]
	at := 0
	for at < len(rest) && !endsUser[rest[at]] {
		at++
	}
	if at == len(rest) || rest[at] != ':' {
		return nil
	}
	var info []byte
	for ; at < len(rest) && !endsURL[rest[at]] && !bytes.HasPrefix(rest[at:], schemeEnd); at++ {
		if rest[at] == '@' {
			info = rest[:at]
		}
	}
	return info
}

// urlsBrokenByEscapes returns where the URLs are that unescaping would break up, as it does CORP\bob.
// It starts from each @, of which a log has far fewer than URLs.
func urlsBrokenByEscapes(text []byte) (found []span) {
	for from := 0; ; {
		before, _, hasAt := bytes.Cut(text[from:], []byte("@"))
		if !hasAt {
			return found
		}
		word := len(before)
		for word > 0 && !endsURL[before[word-1]] {
			word--
		}
		if at := bytes.LastIndex(before[word:], schemeEnd); at >= 0 {
			keyword := span{at, at + len(schemeEnd)}.plus(from + word)
			if hasBlankEscape(userInfo(text[keyword.end:])) {
				found = append(found, keyword)
			}
		}
		from += len(before) + 1
	}
}

func hasBlankEscape(text []byte) bool {
	for i := 0; i < len(text); i++ {
		if text[i] != '\\' {
			continue
		}
		if char, _ := escapeAt(text[i:]); endsURL[char] {
			return true
		}
		i++
	}
	return false
}

var (
	// userName may have a Windows domain or a variable.
	userName = regexp.MustCompile(`^(?:[\w-]+\\+)?(?:\$\{[^{}]*\}|<[\w-]+>|[^/?#:'<>\\,;|])*:`)
	// wholeHost is what follows an @ that is no part of a password.
	wholeHost = regexp.MustCompile(`^(?:tcp\(|\$\{|/\w*\?|[\w.-]{2,250}(?::\d+)?(?:[/?,;|)']|</|\\[nr]))`)
	// portAndMore follows the colon of a URL that has no password, and an @ further on.
	portAndMore = regexp.MustCompile(`^\d{2,5}[/?#,;|&)'<>\\]`)
	urlHost     = regexp.MustCompile(`://(?:[^\s/@"']*@)?([^\s"']*)$`)
	// withDefault is a variable of a shell or of Spring, and what stands in for it.
	withDefault = regexp.MustCompile(`\$\{[\w.]+(?::?[-=]|:)([^${}?+][^{}]*)\}`)
)

func (c candidate) after(at int) []byte { return c.text[at:min(len(c.text), at+2*maxNeighbours)] }

func (c candidate) before(at int) []byte { return c.text[max(0, at-4*maxNeighbours):at] }

// urlPassword ends the password at the first @ that a host follows, or else at the last.
func urlPassword(c candidate) []match {
	info := userInfo(c.text[c.value.end:])
	user := userName.Find(info)
	if user == nil {
		return nil
	}
	c.value = span{len(user), len(info)}.plus(c.value.end)
	for at := c.value.start; at < c.value.end; at++ {
		if c.text[at] == '@' && wholeHost.Match(c.after(at+1)) {
			c.value.end = at
		}
	}
	value := c.value.of(c.text)
	if portAndMore.Match(value) || isPath(value) {
		return nil
	}
	return c.passwordFor(c.after(c.value.end + 1))
}

// isPath tells the path in git@host:acme/api@v1.2 from a password with a slash, as `openssl rand -base64` makes.
func isPath(value []byte) bool {
	if !bytes.Contains(value, []byte("/")) {
		return false
	}
	isBase64 := base64Std.holdsAll(bytes.TrimRight(value, "=")) && hasBothCases(value)
	return !isBase64 || isPlaceholder(value) || isCamelCase(value)
}

// dsnPassword judges USER:PASSWORD@tcp(HOST), which needs no scheme.
func dsnPassword(c candidate) []match { return c.passwordFor(c.after(c.value.end + 1)) }

// queryPassword judges a URL's parameter, as JDBC has it.
func queryPassword(c candidate) []match {
	address := urlHost.FindSubmatch(c.before(c.groups[0].start))
	if address == nil || bytes.Contains(c.value.of(c.text), []byte("(")) { // a call in code
		return nil
	}
	return c.passwordFor(address[1])
}

// passwordFor is given a text that starts with the password's host.
func (c candidate) passwordFor(host []byte) []match {
	if at := withDefault.FindSubmatchIndex(c.value.of(c.text)); at != nil && at[1]-at[0] == c.value.end-c.value.start {
		c.value = span{at[2], at[3]}.plus(c.value.start)
	}
	m := c.secret(c.value)
	if decoded, err := url.PathUnescape(m.value); err == nil {
		m.value = decoded
		m = m.with(decoded)
	}
	if isLocal(host) || !isRealPassword([]byte(m.value)) {
		return nil
	}
	return []match{m}
}

var (
	// listedHost is a name or an address, the start of a variable if one follows, a port, and a comma before another.
	listedHost = regexp.MustCompile(`^([\w.-]*[\w.]|\[[0-9A-Fa-f:]+\])(-|[$%{]|#\{|<\w+>\.)?(?::[\w${}]*)?(,[\w$%{[])?`)
	// hostParameter overrides the host of a URL.
	hostParameter = regexp.MustCompile(`^[^\s"']*[?&]host(?:addr)?=([^\s"'&]*)`)
)

// isLocal reports whether an address is certain to lead only to local hosts. One with a variable may lead anywhere.
func isLocal(address []byte) bool {
	address = withDefault.ReplaceAll(bytes.TrimPrefix(address, []byte("tcp(")), []byte("$1"))
	if given := hostParameter.FindSubmatch(address); given != nil {
		address = given[1]
	}
	if bytes.HasPrefix(address, []byte("/")) { // a socket
		return true
	}
	for {
		host := listedHost.FindSubmatch(address)
		if host == nil || host[2] != nil || !isLocalHost(string(host[1])) {
			return false
		}
		if host[3] == nil {
			return true
		}
		address = address[len(host[0])-1:]
	}
}

// isLocalHost is true of this machine, and of a name with no domain, such as a service of Docker Compose.
func isLocalHost(host string) bool {
	host = strings.ToLower(strings.Trim(host, "[]."))
	if address, err := netip.ParseAddr(host); err == nil {
		return address.IsLoopback() || address.IsUnspecified()
	}
	return !strings.Contains(host, ".") || strings.HasSuffix(host, ".localhost") || host == "host.docker.internal"
}

// registryHost stands before an auth: on its line or the one above in .npmrc, and as its object's name in config.json.
// Without a port a name may be any field's, so then only localhost counts.
var registryHost = regexp.MustCompile(
	`(?://|["'])(?:(localhost)|([\w.-]+|\[::1\]):\d+)(?:/[^\s"'=]*)?(?::|\s+|["']+\s*:\s*\{[^{}]*)$`)

// registryPassword judges USER:PASSWORD in base64, as docker's config.json and .npmrc have it.
func registryPassword(c candidate) []match {
	decoded := decodeLoosely(bytes.TrimRight(c.value.of(c.text), "="))
	_, given, _ := bytes.Cut(bytes.TrimSpace(decoded), []byte(":"))
	if !isRealPassword(given) {
		return nil
	}
	host := registryHost.FindSubmatch(c.before(c.groups[0].start))
	if host != nil && isLocalHost(string(host[1])+string(host[2])) {
		return nil
	}
	return []match{c.secret(c.value).with(string(given))}
}
