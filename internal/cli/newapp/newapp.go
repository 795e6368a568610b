// Package newapp registers a GitHub App from a manifest. [Listen] serves the page that sends
// the user's browser to GitHub, [Page.Code] waits for what it brings back, and [Claim] turns that into a key.
package newapp

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"
)

// permissions is what git, pull requests and gh need under `policy.api: write`.
var permissions = map[string]string{
	"metadata":      "read",
	"contents":      "write",
	"pull_requests": "write",
	"issues":        "write",
	"actions":       "write",
	"checks":        "read",
	"statuses":      "read",
}

// manifest has no hook_attributes: GitHub never calls the door, and refuses a webhook with no URL.
type manifest struct {
	Name        string            `json:"name"`
	URL         string            `json:"url"`
	RedirectURL string            `json:"redirect_url"`
	Public      bool              `json:"public"`
	Permissions map[string]string `json:"default_permissions"`
}

// Page is a form, on loopback, that posts the manifest to GitHub.
type Page struct {
	URL string

	form   string
	server *http.Server
	codes  chan string
}

// Listen serves the page for an App of the organization's or, if that is empty, of the user's own.
func Listen(gitURL, org string) (*Page, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	own := "http://" + listener.Addr().String()
	state := rand.Text()
	text, _ := json.Marshal(manifest{ // it holds only text
		Name:        "gitdoor-" + strings.ToLower(rand.Text()[:6]), // no two Apps have one name
		URL:         gitURL,
		RedirectURL: own + "/created",
		Permissions: permissions,
	})
	settings := gitURL
	if org != "" {
		settings += "/organizations/" + url.PathEscape(org)
	}
	action := settings + "/settings/apps/new?state=" + state
	p := &Page{
		URL:   own + "/" + state,
		form:  fmt.Sprintf(form, html.EscapeString(action), html.EscapeString(string(text))),
		codes: make(chan string, 1),
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /"+state, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, p.form) })
	routes.HandleFunc("GET /created", func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("state") != state || !p.offer(r.FormValue("code")) {
			http.Error(w, "This is not what gitdoor init asked for.", http.StatusForbidden)
			return
		}
		_, _ = io.WriteString(w, "GitHub has made the App. Go back to the terminal to install it.")
	})
	p.server = &http.Server{Handler: routes, ReadHeaderTimeout: time.Minute}
	go func() { _ = p.server.Serve(listener) }() // until Close
	return p, nil
}

const form = `<!doctype html><title>gitdoor</title><form method=post action="%s">` +
	`<input type=hidden name=manifest value="%s"><button>Create the App on GitHub</button></form>` +
	`<script>document.forms[0].submit()</script>`

// DataURL is the page itself as an address, for a browser on another machine.
func (p *Page) DataURL() string {
	return "data:text/html;base64," + base64.StdEncoding.EncodeToString([]byte(p.form))
}

// Close stops serving, once the browser has its answer.
func (p *Page) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
	defer cancel()
	_ = p.server.Shutdown(ctx) // a browser keeps spare connections open
}

var codeForm = regexp.MustCompile(`^[0-9A-Za-z_-]{16,200}$`)

// offer reports whether the text can be a code. The first one counts.
func (p *Page) offer(code string) bool {
	if !codeForm.MatchString(code) {
		return false
	}
	select {
	case p.codes <- code:
	default:
	}
	return true
}

// Code waits for the browser to come back, or for the user to paste the address at which it ended.
// That may be from an earlier page, so its state is not checked.
func (p *Page) Code(ctx context.Context, pasted io.Reader, complain func()) (string, error) {
	go func() {
		for lines := bufio.NewScanner(pasted); lines.Scan(); {
			code := strings.TrimSpace(lines.Text())
			if address, err := url.Parse(code); err == nil && address.RawQuery != "" {
				code = address.Query().Get("code")
			}
			if p.offer(code) {
				return
			}
			complain()
		}
	}()
	select {
	case code := <-p.codes:
		return code, nil
	case <-ctx.Done():
		return "", ctx.Err()
	}
}
