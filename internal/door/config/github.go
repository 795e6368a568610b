package config

import (
	"cmp"
	"net"
	"net/url"
	"strings"

	"github.com/gitdoor/gitdoor/internal/github/conventions"
)

// GitHub is the App and where it lives: github.com, GHE.com or an Enterprise Server.
type GitHub struct {
	AppID            int64
	PrivateKeyFile   string
	APIURL           string
	GitURL           string
	NoreplyDomain    string
	CaptureGitHubCom bool // sandboxes send github.com's URLs to the door too
	Workflows        bool // runs may write .github/workflows
}

// serverAPIPath follows an Enterprise Server's own URL in that of its API.
const serverAPIPath = "/api/v3"

func (g *GitHub) read(v value) {
	before := len(v.doc.faults)
	given := v.fields(fields{
		"app_id":             scalar(&g.AppID, positive),
		"private_key_file":   scalar(&g.PrivateKeyFile, v.doc.filePath),
		"api_url":            scalar(&g.APIURL, webURL),
		"git_url":            scalar(&g.GitURL, webURL),
		"noreply_domain":     scalar(&g.NoreplyDomain, domain),
		"capture_github_com": scalar(&g.CaptureGitHubCom, boolean),
		"workflows":          scalar(&g.Workflows, boolean),
	}, "app_id", "private_key_file")
	if len(v.doc.faults) > before {
		return
	}
	g.GitURL = cmp.Or(g.GitURL, DefaultGitURL)
	g.APIURL = cmp.Or(g.APIURL, g.derivedAPIURL())
	if (g.APIURL == DefaultAPIURL) != (g.GitURL == DefaultGitURL) {
		cmp.Or(given["api_url"], given["git_url"]).failf(
			"only one of api_url and git_url is github.com's, so one host's token would go to another; set both")
		return
	}
	g.NoreplyDomain = cmp.Or(g.NoreplyDomain, g.derivedNoreplyDomain())
	if g.NoreplyDomain == "" {
		given["git_url"].failf("the domain of commit addresses does not follow from this URL, and with a wrong one " +
			"commits link to nobody; set noreply_domain (with init, --noreply-domain) to what follows the @ " +
			"in the private address that a user's email settings show")
	}
}

func (g GitHub) derivedAPIURL() string {
	site := parseChecked(g.GitURL)
	switch {
	case isGitHubCom(site):
		return DefaultAPIURL
	case tenant(site) != "":
		return site.Scheme + "://api." + site.Host
	}
	return g.GitURL + serverAPIPath
}

// derivedNoreplyDomain returns "" rather than guess, since a pushed commit keeps its address for good.
func (g GitHub) derivedNoreplyDomain() string {
	site := parseChecked(g.GitURL)
	host := site.Hostname()
	switch {
	case isGitHubCom(site):
		return DefaultNoreplyDomain
	case tenant(site) != "":
		return "" // GitHub's own clients and its users' reports disagree about GHE.com.
	case net.ParseIP(host) != nil || !strings.Contains(host, "."):
		return "" // This is not the name that the server knows itself by.
	case site.Path != "" || g.APIURL != g.GitURL+serverAPIPath:
		return "" // An Enterprise Server is not laid out so. This is a relay, to any kind of GitHub.
	}
	return conventions.NoreplyPrefix + host
}

// URLPrefixes lists how the URLs start that a sandbox's git should send to the door.
func (g GitHub) URLPrefixes() []string {
	prefixes := sitePrefixes(g.GitURL)
	if g.CaptureGitHubCom && g.GitURL != DefaultGitURL {
		prefixes = append(prefixes, sitePrefixes(DefaultGitURL)...)
	}
	return prefixes
}

// sitePrefixes returns each fixed spelling of a site, its own URL first. Where one
// prefix starts another, git takes the longer.
func sitePrefixes(gitURL string) []string {
	site := parseChecked(gitURL)
	prefixes := []string{gitURL + "/", strings.Replace(gitURL, "://", "://git@", 1) + "/"}
	sshUsers := []string{"git"}
	if name := tenant(site); name != "" {
		sshUsers = append(sshUsers, name)
	}
	for _, user := range sshUsers {
		address := user + "@" + site.Hostname()
		prefixes = append(prefixes,
			address+":", address+":/", "ssh://"+address+"/", "ssh://"+address+":22/", "git+ssh://"+address+"/")
	}
	if gitURL != DefaultGitURL {
		return prefixes
	}
	return append(prefixes,
		"https://github.com:443/", "https://www.github.com/", "http://github.com/", "git://github.com/",
		"ssh://github.com/", "ssh://git@ssh.github.com:443/", "git@ssh.github.com:",
		// npm and yarn write a colon where the path begins.
		"ssh://git@github.com:", "git+ssh://git@github.com:", "git+ssh://git@github.com:22/")
}

func isGitHubCom(site *url.URL) bool { return strings.HasSuffix("."+site.Hostname(), ".github.com") }

// tenant returns the NAME of NAME.ghe.com, and "" for any other site.
func tenant(site *url.URL) string {
	name, found := strings.CutSuffix(site.Hostname(), ".ghe.com")
	if !found {
		return ""
	}
	return name
}

// parseChecked parses a URL that webURL has accepted.
func parseChecked(text string) *url.URL {
	site, _ := url.Parse(text)
	return site
}
