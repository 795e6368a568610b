package secrets

import (
	"bytes"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
)

// This file judges the passwords that come with a host, which are no secret if that is local.

// mayMatchAt saves trying a pattern on each URL of a log. It is given the text after the rule's keyword.
func (r *rule) mayMatchAt(rest []byte) bool {
	if r.id != "url-password" {
		return true
	}
	rest = rest[:min(len(rest), r.reach.bytes)]
	colon := bytes.IndexAny(rest, ":/ \n\"")
	if colon < 0 || rest[colon] != ':' {
		return false
	}
	end := bytes.IndexAny(rest[colon:], "@ \n\"")
	return end >= 0 && rest[colon+end] == '@'
}

var (
	// hostName is a host, also in Go's DSN and as a variable's default.
	hostName = regexp.MustCompile(`^(?:tcp\()?(?:\$\{\w+:-)?([\w.-]{1,250}|\[[0-9A-Fa-f:]+\])`)
	// hostVariable stands for a host that may be any.
	hostVariable = regexp.MustCompile(`^(?:tcp\()?[$#%{<]`)
	// wholeHost is what follows an @ that is no part of a password.
	wholeHost = regexp.MustCompile(`^(?:tcp\(|\$\{|[\w.-]{2,250}(?::\d+)?[/?,;|)'])`)
	// portAndMore follows the colon of a URL that has no password, and an @ further on.
	portAndMore = regexp.MustCompile(`^\d{2,5}[/?#,;|&)']`)
	urlHost     = regexp.MustCompile(`://(?:[^\s/@"']*@)?([^\s"']*)$`)
)

func (c candidate) after(at int) []byte { return c.text[at:min(len(c.text), at+2*maxNeighbours)] }

func (c candidate) before(at int) []byte { return c.text[max(0, at-4*maxNeighbours):at] }

// urlPassword ends the password at the first @ that a host follows. The pattern runs on to the last.
func urlPassword(c candidate) []match {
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
	m := c.secret(c.value)
	if decoded, err := url.PathUnescape(m.value); err == nil {
		m.value = decoded
		m = m.with(decoded)
	}
	if !isRemote(host) || !isRealPassword([]byte(m.value)) {
		return nil
	}
	return []match{m}
}

func isRemote(host []byte) bool {
	name := hostName.FindSubmatch(host)
	if name == nil || string(name[1]) == "tcp" {
		return hostVariable.Match(host)
	}
	return !isLocalHost(string(name[1]))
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
