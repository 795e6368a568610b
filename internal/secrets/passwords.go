package secrets

import (
	"bytes"
	"math"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// This file judges the passwords that come with a host, which are no secret if that is local.

var (
	urlRule   = &rule{id: "url-password", judge: urlPassword, rank: math.MaxInt}
	schemeEnd = []byte(":/") // a URL that is used as a path loses its second slash
	endsUser  = charsetOf(":/\" \t\r\n")
	endsURL   = charsetOf("\" \t\r\n")
)

// urlsIn returns the user and password of each URL that has both. It starts from each @, since a log has few of those.
func urlsIn(text []byte) (found []candidate) {
	from := 0
	for at := indexFrom(text, 0, '@'); at < len(text); at = indexFrom(text, from, '@') {
		word := at
		for word > from && !endsURL[text[word-1]] {
			word--
		}
		from = at + 1
		scheme := bytes.LastIndex(text[word:at], schemeEnd)
		if scheme < 0 {
			continue
		}
		if info := userInfo(text, word+scheme+len(schemeEnd)); info.size() > 0 {
			found = append(found, candidate{rule: urlRule, text: text, value: info})
		}
	}
	return found
}

// userInfo returns what follows a URL's scheme up to its last @, or nothing if that has no password.
func userInfo(text []byte, at int) (info span) {
	text = text[:min(len(text), at+maxReach)]
	if text[at] == '/' {
		at++
	}
	start := at
	for at < len(text) && !endsUser[text[at]] {
		at++
	}
	if at == len(text) || text[at] != ':' {
		return span{}
	}
	for ; at < len(text) && !endsURL[text[at]] && !bytes.HasPrefix(text[at:], []byte("://")); at++ {
		if text[at] == '@' {
			info = span{start, at}
		}
	}
	return info
}

// breaksIfUnescaped reports whether a URL's user or password has percent codes, or what looks like a blank: CORP\tom.
func (c candidate) breaksIfUnescaped() bool {
	info := c.value.of(c.text)
	for i := 0; i < len(info); i++ {
		if info[i] != '\\' && info[i] != '%' {
			continue
		}
		char, length := escapeAt(info[i:])
		isPercentCode := info[i] == '%' && length > 0
		if isPercentCode || endsURL[char] {
			return true
		}
		i += max(0, length-1)
	}
	return false
}

var (
	// userName may have a Windows domain or a variable.
	userName = regexp.MustCompile(`^(?:[\w-]+\\+)?(?:\$\{[^{}]*\}|<[\w-]+>|[^/?#:'<>\\,;|])*:`)
	// wholeHost is what follows an @ that is no part of a password.
	wholeHost = regexp.MustCompile(`^(?:tcp\(|\$\{|/\w*\?|[\w.-]{2,250}(?::\d+)?(?:[/?,;|)']|</|\\[nr]))`)
	// hostAndPort starts a URL that has no password, and an @ further on.
	hostAndPort = regexp.MustCompile(`^[^:]*:\d{2,5}[/?#<\\]|^(?:localhost|[^:@]*\.[^:@]*):\d{2,5}[,;|&)'>]`)
	// withDefault is a variable of a shell or of Spring, and what stands in for it.
	withDefault = regexp.MustCompile(`\$\{[\w.]+(?::?[-=]|:)([^${}?+][^{}]*)\}`)
)

func (c candidate) after(at int) []byte { return c.text[at:min(len(c.text), at+2*maxNeighbours)] }

func (c candidate) before(at int) []byte { return c.text[max(0, at-4*maxNeighbours):at] }

// urlPassword ends the password at the first @ that a host follows, or else at the last.
func urlPassword(c candidate) []match {
	user := userName.Find(c.value.of(c.text))
	if user == nil || hostAndPort.Match(c.value.of(c.text)) {
		return nil
	}
	c.value.start += len(user)
	for at := c.value.start; at < c.value.end; at++ {
		if c.text[at] == '@' && wholeHost.Match(c.after(at+1)) {
			c.value.end = at
		}
	}
	if isPath(c.value.of(c.text)) {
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

// passwordBeforeHost judges USER:PASSWORD@tcp(HOST) and Oracle's USER/PASSWORD@//HOST, which have no scheme.
func passwordBeforeHost(c candidate) []match {
	return c.passwordFor(bytes.TrimLeft(c.after(c.value.end), `"@/`))
}

const hostValue = `(?:tcp:|\()?([^\s;"']*[^\s;"',])(?:[\s;"'<]|$)`

var (
	continuesName = charsetOf(letters + digits + "_.-$")
	// settingValue ends where the string does, or the next setting starts. Anything else can be in a password.
	settingValue = regexp.MustCompile(`^(?:["']{1,2}([^\s"'+.&;,)][^\s"']*)["']|((?:[^\s"'\x60]|'\w)*?)[&;,.)]*` +
		`(?:[\s"\x60]|'(?:\W|$)|</|<br|\\[nr"']|&amp;|[&,][\w.]+=|;\w[\w. ]*=|$))`)
	urlBefore = regexp.MustCompile(`(?:://|thin:@/*)(?:[^\s/@"']*@)?((?:[^\s"']|; )*)$`)
	// ownString is the rest of one connection string, up to a quote or to the name of the next.
	ownString = regexp.MustCompile(`^["']{0,2}[^;"']*["']{0,2}(?:;[\w ]+=[^;="']*)*;?`)
	// goesOn follows the first word of a password with a space in it.
	goesOn = regexp.MustCompile(`^ [^\s=;]+(?: [^\s=;]+)*;`)
	// wrap is where a connection string goes on in the next line, in the same literal or in another.
	wrap = regexp.MustCompile(`;["']?[ \t+&._\\]*\r?\n[ \t+&.]*(?:[$@f]?["'])?`)
	// endpointBefore is how StackExchange.Redis starts its list of settings.
	endpointBefore = regexp.MustCompile(
		`(?:^|[\s"'=>])([\w.-]+:\d{2,5}|[\w.-]+\.(?:com|net|io))(?:,[\w.-]+[:=][^\s,]*)*,$`)
	// hostSetting is ADO.NET's, ODBC's or libpq's. A call's argument in code has a comma or a bracket beside it.
	hostSetting = regexp.MustCompile(`(?i)(?:^|[;:"'=>]|[^,] )(?:server|host)(?:name|addr)? ?= ?` + hostValue +
		`|(?:^|[;:"'=>] ?)(?:data ?source|(?:network )?address|addr|dbq|failover partner) ?= ?` + hostValue)
)

// namedPassword judges password=VALUE in a URL, or in a connection string that names its host.
func namedPassword(c candidate) []match {
	name := c.value
	if continuesName.at(c.text, name.start-1) {
		return nil
	}
	before := wrap.ReplaceAll(c.before(name.start), []byte(";"))
	before = before[bytes.LastIndexByte(before, '\n')+1:]
	after, _, _ := bytes.Cut(wrap.ReplaceAll(c.after(name.end), []byte(";")), []byte("\n"))
	host := hostOfSetting(before, after)
	if host == nil {
		return nil
	}
	at := settingValue.FindSubmatchIndex(c.text[name.end:min(len(c.text), name.end+surroundings.bytes)])
	c.value = span{max(at[2], at[4]), max(at[3], at[5])}.plus(name.end)
	isVariable := bytes.HasSuffix(c.text[:name.end], []byte(" PWD="))
	if bytes.HasPrefix(after, []byte("/")) && (isVariable || isPath(c.value.of(c.text))) { // the shell's PWD
		return nil
	}
	found := c.passwordFor(host)
	isQuoted := at[2] >= 0
	isUnsure := bytes.ContainsAny(c.value.of(c.text), ",|)]") || goesOn.Match(c.after(c.value.end))
	for i := range found {
		found[i].mayHoldMore = !isQuoted && isUnsure
	}
	return found
}

// hostOfSetting returns the host that goes with a password between two texts, or nil. A line can have several
// strings, so the nearest hosts on both sides count, and one that is not local comes first.
func hostOfSetting(before, after []byte) []byte {
	for _, form := range []*regexp.Regexp{urlBefore, endpointBefore} {
		if host := form.FindSubmatch(before); host != nil {
			return host[1]
		}
	}
	if bytes.HasSuffix(bytes.TrimSpace(before), []byte(",")) {
		return nil
	}
	earlier, later := hostsIn(before), hostsIn(after)
	if len(earlier) > 0 {
		later = hostsIn(ownString.Find(after))
	}
	hosts := slices.Concat(earlier[max(0, len(earlier)-1):], later)
	if i := slices.IndexFunc(hosts, func(host []byte) bool { return !isLocal(host) }); i >= 0 {
		return hosts[i]
	}
	if len(hosts) == 0 {
		return nil
	}
	return hosts[0]
}

func hostsIn(text []byte) (hosts [][]byte) {
	for at := hostSetting.FindSubmatchIndex(text); at != nil; at = hostSetting.FindSubmatchIndex(text) {
		host := span{max(at[2], at[4]), max(at[3], at[5])}
		hosts = append(hosts, host.of(text))
		text = text[host.end:]
	}
	return hosts
}

// passwordFor is given a text that starts with the password's host.
func (c candidate) passwordFor(host []byte) []match {
	if at := withDefault.FindSubmatchIndex(c.value.of(c.text)); at != nil && at[1]-at[0] == c.value.size() {
		c.value = span{at[2], at[3]}.plus(c.value.start)
	}
	value := string(c.value.of(c.text))
	if decoded, err := url.PathUnescape(value); err == nil && utf8.ValidString(decoded) {
		value = decoded
	}
	if isLocal(host) || !isRealPassword([]byte(withoutBlanks(value))) {
		return nil
	}
	m := c.secret(value)
	m.value = value
	return []match{m}
}

var (
	// listedHost is a name or an address, the start of a variable if one follows, a port, and a comma before another.
	listedHost = regexp.MustCompile(`^([\w.-]*[\w.]|\[[0-9A-Fa-f:]+\])(-|[$%{]|#\{|<\w+>\.)?(?::[\w${}]*)?(,[\w$%{[])?`)
	goNetwork  = regexp.MustCompile(`^(?:tcp|unix)\(`)
	// cloudSocket leads to a database of Google's.
	cloudSocket = regexp.MustCompile(`^[^\s"'?]*/(?:cloudsql|alloydb)/`)
	// hostParameter overrides the host of a URL.
	hostParameter = regexp.MustCompile(`^[^\s"']*[?&(](?i:host|hostaddr|unix_socket)=([^\s"'&]*)`)
)

// isLocal reports whether an address is certain to lead only to local hosts. One with a variable may lead anywhere.
func isLocal(address []byte) bool {
	address = withDefault.ReplaceAll(goNetwork.ReplaceAll(address, nil), []byte("$1"))
	if given := hostParameter.FindSubmatch(address); given != nil {
		address = given[1]
	}
	if bytes.HasPrefix(address, []byte("/")) { // a socket
		return !cloudSocket.Match(address)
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
	given := bytes.TrimSpace(decoded)
	if !bytes.HasPrefix(c.groups[0].of(c.text), []byte(":_password")) {
		_, given, _ = bytes.Cut(given, []byte(":"))
	}
	if !isRealPassword(given) {
		return nil
	}
	host := registryHost.FindSubmatch(c.before(c.groups[0].start + bytes.IndexAny(c.groups[0].of(c.text), `_"'`)))
	return c.secretIf(host == nil || !isLocalHost(string(host[1])+string(host[2])), string(given))
}
