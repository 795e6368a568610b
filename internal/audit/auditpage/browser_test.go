package auditpage_test

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/browsertest"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// browser is a tab of headless Chromium.
type browser struct {
	t   *testing.T
	ctx context.Context

	mu                   sync.Mutex
	requests, violations []string
}

func newBrowser(t *testing.T) *browser {
	ctx := browsertest.New(t)
	b := &browser{t: t, ctx: ctx}
	require.NoError(t, chromedp.Listen(ctx, func(event any) {
		b.mu.Lock()
		defer b.mu.Unlock()
		switch e := event.(type) {
		case *network.EventRequestWillBeSent:
			b.requests = append(b.requests, e.Request.URL)
		case *log.EventEntryAdded:
			if e.Entry.Source == "security" {
				b.violations = append(b.violations, e.Entry.Text)
			}
		}
	}))
	return b
}

// seen returns the requests and the CSP violations since it was last called.
func (b *browser) seen() (requests, violations []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	requests, violations, b.requests, b.violations = b.requests, b.violations, nil, nil
	return requests, violations
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

func (b *browser) prefer(scheme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	require.NoError(b.t, err)
}

// signIn gives the key once, as a Basic password, and the browser keeps it.
func (b *browser) signIn(w *doortest.World) {
	b.t.Helper()
	b.do(chromedp.Navigate(strings.Replace(w.AdminURL, "//", "//reviewer:"+w.AuditKey+"@", 1) + "/audit"))
}

// read returns what a page shows, on one line.
func (b *browser) read(address string) string {
	b.t.Helper()
	b.do(chromedp.Navigate(address))
	return strings.Join(strings.Fields(eval[string](b, `document.querySelector('main').innerText`)), " ")
}

func eval[T any](b *browser, script string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script))
	require.NoError(b.t, err)
	return value
}

// leastContrast is the lowest WCAG ratio of any text against what lies behind it.
const leastContrast = `(() => {
	const light = colour => colour.match(/[\d.]+/g).slice(0, 3).map(c => c / 255)
		.map(c => c <= .04045 ? c / 12.92 : ((c + .055) / 1.055) ** 2.4)
		.reduce((sum, c, i) => sum + c * [.2126, .7152, .0722][i], .05)
	const behind = e => getComputedStyle(e).backgroundColor == 'rgba(0, 0, 0, 0)'
		? behind(e.parentElement) : getComputedStyle(e).backgroundColor
	return Math.min(...[...document.querySelectorAll('body *')].filter(e => e.innerText).map(e => {
		const ratio = light(getComputedStyle(e).color) / light(behind(e))
		return Math.max(ratio, 1 / ratio)
	}))
})()`

func TestInChromium(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	w := doortest.New(t, doortest.RecordAll, doortest.AnyoneMayAsk)
	const (
		markup = `"'><img/src=x/onerror=alert(1)><script>alert(2)</script>`
		name   = markup + "\u202e\x1b[2J\\"
		shown  = markup + `\u202e\x1b[2J\\`
	)
	w.Maya.Git("push", "-q", "origin", "main:refs/heads/w"+markup) // no run may make a branch of this name
	s := w.SandboxFor(api.CreateRun{Repo: "acme/api", Branch: "w" + markup, Requester: stage.Ivy,
		RequesterName: "Ivy" + name})
	_, err := w.Bot.Steer(t.Context(), s.ID, api.Event{Sender: "slack:" + markup, Name: "Raj" + name, Text: name})
	require.NoError(t, err)
	s.Commit("Work "+name+"\n\nCo-authored-by: "+name+" <co@example.com>",
		"--author=Eve\u202e\x1b[2J\\&amp;x <x\"onfocus=alert(3)&\u2066x@example.com>")
	s.Push()
	s.Refused(policy.RefNotAllowed, "origin", "HEAD:refs/tags/v\u202e"+markup)
	const author = `Eve\u202e\x1b[2J\\&amp;x <x"onfocus=alert(3)&\u2066x@example.com>`
	const address = `x"onfocus=alert(3)&\u2066x@example.com`
	record := fmt.Sprint("/audit/records/", w.Records(api.AuditFilter{Verdict: policy.Recorded})[0].Seq)
	byAddress := "/audit?email=" + url.QueryEscape(address)
	timeline := "/audit/runs/" + string(s.ID)

	b.signIn(w)

	for path, texts := range map[string][]string{
		"/audit":                          {author, "w" + markup, `refs/tags/v\u202e` + markup, "slack:" + markup},
		timeline:                          {author, "Ivy" + shown, "Raj" + shown, `refs/tags/v\u202e` + markup},
		"/audit?commit=" + s.Head():       {author, "Ivy" + shown, "Raj" + shown},
		record:                            {author, "Raj" + shown},
		byAddress:                         {"Pushes that used this address"},
		"/audit/upstream/check":           {author, "w" + markup},
		"/audit/unrewritten":              {"w" + markup},
		"/audit?email=" + markup:          {"Records that show " + markup},
		"/audit/search?q=" + markup + "x": {"The log has nothing for " + markup + "x"},
	} {
		b.do(chromedp.EmulateViewport(320, 740), chromedp.Navigate(w.AdminURL+path))
		text := eval[string](b, `document.body.innerText`)
		for _, want := range texts {
			assert.Contains(t, text, want, path)
		}
		assert.NotRegexp(t, `[\x00-\x08\x0b-\x1f\p{Cf}]`, text, path)
		assert.Empty(t,
			eval[[]string](b, `[...document.querySelectorAll('script, style, [style], main img, [onerror], [onfocus]')]
			.map(e => e.outerHTML)`), path)
		assert.Empty(t, eval[[]string](b, `[...document.querySelectorAll('input, select')].filter(e => !e.labels.length)
			.map(e => e.name)`), path)
		assert.Zero(t, eval[int](b, `document.documentElement.scrollWidth - document.documentElement.clientWidth`),
			"%s scrolls sideways", path)
		assert.Empty(t, eval[[]string](b, `[...document.querySelectorAll('button, input, select, a')]
			.filter(e => e.getBoundingClientRect().right > 312).map(e => e.outerHTML)`), "%s clips a control", path)
		for scheme, background := range map[string]string{"light": "rgb(244, 245, 247)", "dark": "rgb(15, 18, 22)"} {
			b.prefer(scheme)
			assert.Equal(t, background, eval[string](b, `getComputedStyle(document.body).backgroundColor`), path)
			assert.GreaterOrEqual(t, eval[float64](b, leastContrast), 4.5, "%s in %s", path, scheme)
		}
	}

	b.do(chromedp.EmulateViewport(1280, 900), chromedp.Navigate(w.AdminURL+"/audit"))
	const controls = `[...document.querySelectorAll('a[href], input, select, button, summary')]`
	for i := range eval[int](b, controls+`.length`) {
		b.do(chromedp.KeyEvent(kb.Tab))
		require.Equal(t, i, eval[int](b, `getComputedStyle(document.activeElement).outlineStyle == 'solid'
			? `+controls+`.indexOf(document.activeElement) : -1`),
			"Tab must reach each control in order, and show it")
	}

	follow := func(steps ...chromedp.Action[chromedp.Void]) string {
		answer, err := chromedp.RunResponse(b.ctx, steps...)
		require.NoError(t, err)
		require.EqualValues(t, http.StatusOK, answer.Status)
		return eval[string](b, `document.body.innerText`)
	}
	assert.Contains(t, follow(chromedp.SendKeys(chromedp.CSS("#q"), string(s.ID)+kb.Enter)), "Timeline")
	assert.Contains(t, follow(chromedp.SendKeys(chromedp.CSS("a.foreign"), kb.Enter)), s.Head()[:12],
		"an escaped address must find its records")
	assert.Contains(t, follow(chromedp.SendKeys(chromedp.CSS("[name=repo]"), "acme/other"+kb.Enter)),
		"No record matches")

	requests, violations := b.seen()
	assert.Empty(t, violations)
	assert.Contains(t, requests, w.AdminURL+"/audit/assets/style.css")
	for _, request := range requests {
		if !strings.HasPrefix(request, "data:") { // the browser's own drawings of its controls
			assert.Regexp(t, "^http://(reviewer:[^@/]*@)?"+strings.TrimPrefix(w.AdminURL, "http://")+"/audit", request)
		}
	}

	// Had markup got in, the policy would stop it, and this test would hear of it.
	assert.False(t, eval[bool](b, `document.body.append(Object.assign(document.createElement('script'),
		{text: 'window.ran = true'})); 'ran' in window`))
	assert.Eventually(t, func() bool { _, violations := b.seen(); return len(violations) > 0 }, 10*time.Second,
		10*time.Millisecond)
}

func TestWhatHappensOnGitHubShowsInChromium(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	w := doortest.New(t, doortest.RecordAll)
	b.signIn(w)
	const green = `[...document.querySelectorAll('.accepted')]
		.filter(e => /rewrit/.test(e.closest('tr, li, section').innerText)).length`

	ruled, _ := forge(w, "ruled")
	w.Repo.ForbidForcePush("ruled")
	_, err := w.Bot.PullRequest(t.Context(), ruled.ID, api.PullRequestRequest{Title: "Work"})
	doortest.RequireCode(t, err, http.StatusConflict, api.UpstreamRefusal)
	for _, path := range []string{"/audit", "/audit/runs/" + string(ruled.ID)} {
		text := b.read(w.AdminURL + path)
		assert.Contains(t, text, "Nothing was rewritten: GitHub refused", path)
		assert.Contains(t, text, "that nobody has rewritten", path)
		assert.NotContains(t, text, "re-authored", path)
		assert.Zero(t, eval[int](b, green), path)
	}
	require.NoError(t, w.Repo.DeleteBranch("ruled", "maya")) // Nothing escapes from a branch that was never merged.

	forged := map[api.RunID]string{}
	for _, method := range []fakegithub.Method{fakegithub.Merge, fakegithub.Squash, fakegithub.Rebase} {
		s, commit := forge(w, policy.Branch(method))
		forged[s.ID] = commit
		pull, err := w.Repo.OpenPull(s.Branch, "main", "Work", "")
		require.NoError(t, err)
		_, err = w.Repo.MergePull(pull.Number, method, "maya")
		require.NoError(t, err)
		require.NoError(t, w.Repo.DeleteBranch(s.Branch, "maya"))
	}
	w.Start(doortest.RecordAll) // A door looks at upstream when it starts.
	require.Eventually(t, func() bool {
		return w.Metric("gitdoor_escaped_commits") == 3 && w.Metric("gitdoor_unrewritten_runs") == 0
	}, time.Minute, 20*time.Millisecond)

	for run, commit := range forged {
		row := commit[:12] + " acme/api main author Raj <raj@example.com>"
		assert.Regexp(t, `^Overview \d commits? escaped.*`+row, b.read(w.AdminURL+"/audit"))
		assert.Zero(t, eval[int](b, green))
		assert.Regexp(t, "1 commit escaped.*"+row+".*Timeline.*merged past any rewrite",
			b.read(w.AdminURL+"/audit/runs/"+string(run)))
		assert.Contains(t, b.read(w.AdminURL+"/audit?commit="+commit),
			commit+" Escaped: merged with a foreign identity")
		status, _ := w.HTTP(http.MethodPost, w.AdminURL+"/v1/runs/"+string(run)+"/acknowledge", w.IncidentKey,
			[]byte(`{"reason": "Reverted"}`), "Content-Type", "application/json")
		require.Equal(t, http.StatusOK, status)
	}
	assert.Regexp(t, "^Overview 3 commits with a foreign identity were on GitHub.*No branch awaits a rewrite.*"+
		"3 escaped commits have been acknowledged.*Escaped commits acknowledged", b.read(w.AdminURL+"/audit"))
}
