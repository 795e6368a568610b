package secrets

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/internal/quota"
	"github.com/gitdoor/gitdoor/policy"
)

// Runs is what a guard needs to know of the run whose request this is. It asks only when it has found a secret.
type Runs interface {
	SecretPolicy(ctx context.Context, run api.RunID) (Policy, error)
	// AuditRequest records what a request held. refusal is nil if it is to be sent.
	AuditRequest(ctx context.Context, run api.RunID, found api.Content, refusal *policy.Refusal) error
}

type policyKey struct{}

// Checked returns the context for a write whose route has scanned its text under this
// policy, and has recorded what it found. The guard scans it again, and records nothing more.
func Checked(ctx context.Context, p Policy) context.Context {
	return context.WithValue(ctx, policyKey{}, p)
}

// Guard returns the transport for all that the door sends to GitHub. It scans each request's
// address, headers and body, so a route that forgets to scan cannot leak. It passes two bodies
// that have been scanned on their way here, a pack and an [Upload], and refuses any other stream.
func (s *Scanner) Guard(next http.RoundTripper, runs Runs) http.RoundTripper {
	return guard{s, next, runs}
}

type guard struct {
	scanner *Scanner
	next    http.RoundTripper
	runs    Runs
}

var errUnscannable = errors.New("the door sends no body to GitHub that it cannot scan for secrets")

func (g guard) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := g.check(r); err != nil {
		if r.Body != nil {
			r.Body.Close()
		}
		return nil, err
	}
	return g.next.RoundTrip(r)
}

func (g guard) check(r *http.Request) error {
	ctx := r.Context()
	text, err := textOf(r)
	if err != nil {
		return err
	}
	scan := func(p Policy) (*findings, error) {
		found := g.scanner.newFindings(p)
		return found, found.scanText(ctx, text, policy.InRequest)
	}
	p, isChecked := ctx.Value(policyKey{}).(Policy)
	if !isChecked && searchQuote.Match(text) {
		text = slices.Concat(text, []byte("\n"), searchQuote.ReplaceAll(text, []byte("$1")))
	}
	run := quota.OwnerOf(ctx).Run
	// What the door reads by itself names only what GitHub or the bot has named, such as a base branch.
	if !isChecked && run == "" && isRead(r) {
		p.Mode = policy.IgnoreSecrets
	}
	found, err := scan(p)
	if err != nil {
		return err
	}
	asksRun := !isChecked && run != "" && len(found.refusing) > 0
	if asksRun {
		if p, err = g.runs.SecretPolicy(ctx, run); err != nil {
			return err
		}
		if found, err = scan(p); err != nil {
			return err
		}
	}
	refusal := found.refusal("ask again without it")
	if asksRun && found.content.HasSecrets() {
		g.scanner.Count(found.content)
		if err := g.runs.AuditRequest(ctx, run, found.content, refusal); err != nil {
			return err
		}
	}
	if refusal != nil {
		return refusal
	}
	return nil
}

// searchQuote is what gh puts after the first colon of a search's words, as in postgres:"//app:…". The request
// is scanned with and without it.
var searchQuote = regexp.MustCompile(`(:|%3A)(?:\\+"|%22)`)

func isRead(r *http.Request) bool {
	return r.Method == http.MethodGet || strings.HasSuffix(r.URL.Path, "/"+string(gitwire.UploadPack))
}

// textOf returns all of a request that a sandbox or the bot could have written.
func textOf(r *http.Request) ([]byte, error) {
	var text []byte
	if r.Context().Value(storageKey{}) == nil {
		// In a query a plus stands for a blank.
		text = []byte(r.URL.EscapedPath() + "?" + strings.ReplaceAll(r.URL.RawQuery, "+", " ") + "\n")
		for name, values := range r.Header {
			if name != "Authorization" {
				text = append(text, name+": "+strings.Join(values, " ")+"\n"...)
			}
		}
	}
	_, isUpload := r.Body.(*Upload)
	isPush := r.Header.Get("Content-Type") == gitwire.ReceivePack.ContentType("request")
	if r.Body == nil || r.Body == http.NoBody || isUpload || isPush {
		return text, nil
	}
	if r.GetBody == nil {
		return nil, errUnscannable
	}
	body, err := r.GetBody()
	if err != nil {
		return nil, err
	}
	defer body.Close()
	content, err := io.ReadAll(body)
	for line := range bytes.Lines(content) {
		if !objectLine.Match(line) {
			text = append(text, line...)
		}
	}
	return text, err
}

// objectLine is nearly all of a fetch's request, which can have megabytes.
var objectLine = regexp.MustCompile(`^[0-9a-f]{4}(?:have|want|shallow) [0-9a-f]{40}\n$`)

type storageKey struct{}

// ToStorage returns the context for a request whose address and headers upstream has handed out.
// Those are a credential, and only its body is scanned.
func ToStorage(ctx context.Context) context.Context {
	return context.WithValue(ctx, storageKey{}, true)
}
