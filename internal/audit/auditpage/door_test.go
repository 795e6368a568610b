package auditpage_test

import (
	"errors"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

func TestReviewerFollowsARunFromPushToPullRequest(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "policy: {author: record, committer: record, trailer: record, carried: any-patch}", doortest.AnyoneMayAsk)
	get := reader(w)
	w.Maya.Git("checkout", "-q", "-b", "w")
	original := w.Maya.Commit("Draft")
	w.Maya.Git("push", "-q", "origin", "w")
	s := w.SandboxFor(api.CreateRun{Repo: "acme/api", Branch: "w", Requester: stage.Ivy, RequesterName: "Ivy"})
	_, err := w.Bot.Steer(t.Context(), s.ID, api.Event{Sender: stage.Raj, Name: "Raj", Text: "credit me"})
	require.NoError(t, err)
	carried := s.CommitFile("Draft.txt", "other words\n", "Draft", "--amend")
	s.Push("--force")
	foreign := s.Commit("Retry", doortest.AsRaj)
	s.Push()
	s.Refused(policy.DefaultBranch, "origin", "w:main")

	overview := get("/audit")
	for _, words := range []string{
		"1 branch holds foreign identities that nobody has rewritten", "acme/api w 1 commit",
		"1 accepted 0 observed 1 recorded 1 refused", "author Raj <raj@example.com> Ivy slack:UIVY",
		"Let through with a foreign identity", "recorded foreign-author",
		"refused default-branch", "for refs/heads/main",
		"ivy-dev; 1 carried patch differs in 1 carried commit",
	} {
		assert.Contains(t, overview.text(), words)
	}
	assert.Contains(t, get(overview.link("Raj <raj@example.com>")).text(), "tip "+foreign[:12])
	assert.Contains(t, get(overview.link("acme/api w")).text(), "This branch holds 1 commit with a foreign identity")

	pull, err := w.Bot.PullRequest(t.Context(), s.ID, api.PullRequestRequest{Title: "Retry"})
	require.NoError(t, err)
	move := foreign[:12] + " → " + pull.Rewrite.Tip.Short()
	assert.Contains(t, get("/audit/").text(), "No branch awaits a rewrite")
	timeline := get("/audit/runs/" + string(s.ID))
	assert.Equal(t, pull.URL, timeline.link(pull.URL))
	assert.NotContains(t, timeline.text(), "This branch holds")
	assert.Regexp(t, "Requester Ivy slack:UIVY ivy-dev on GitHub.*Steered by Raj slack:URAJ "+
		"Class untrusted.*1 accepted 1 recorded 1 refused"+
		".*Run created.*Run steered accepted.*"+
		"patch differs "+carried[:12]+" keeps the author and message of "+original[:12]+
		`.*author Raj <raj@example.com> ivy-dev <4242\+ivy-dev@users.noreply.github.com> `+foreign[:12]+
		".*main is the default branch.*rewritten "+move+".*Pull request opened", timeline.text())
	for _, id := range []string{foreign, pull.Rewrite.Tip.String()[:7]} {
		assert.Contains(t, get("/audit?commit="+url.QueryEscape(id)).text(), move)
	}

	for key, want := range map[string]int{
		"": http.StatusUnauthorized, s.Token: http.StatusUnauthorized, w.BotKey: http.StatusForbidden,
	} {
		status, _ := w.HTTP(http.MethodGet, w.AdminURL+"/audit/runs/"+string(s.ID), key, nil)
		assert.Equal(t, want, status)
	}
}

// reader returns a function that gets a page as a reviewer, and follows redirects.
func reader(w *doortest.World) func(address string) page {
	return func(address string) page {
		w.T.Helper()
		status, body := w.HTTP(http.MethodGet, w.AdminURL+address, w.AuditKey, nil)
		for status == http.StatusSeeOther {
			status, body = w.HTTP(http.MethodGet, w.AdminURL+page(body).link("See Other"), w.AuditKey, nil)
		}
		require.Equal(w.T, http.StatusOK, status, body)
		return page(body)
	}
}

func TestReviewerGetsWholeAnswers(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, doortest.RecordAll, doortest.AnyoneMayAsk)
	ctx := t.Context()
	get := reader(w)
	search := func(text string) page { return get("/audit/search?q=" + url.QueryEscape(text)) }

	earlier := w.Sandbox("fix/retry")
	earlier.Commit("Start")
	earlier.Push()
	earlier.End()
	s := w.SandboxFor(api.CreateRun{Repo: "acme/api", Branch: "fix/retry", Requester: stage.Ivy, RequesterName: "Ivy"})
	_, err := w.Bot.Steer(ctx, s.ID, api.Event{Sender: stage.Raj, Name: "Raj", Text: "go on"})
	require.NoError(t, err)
	first := s.Commit("First", doortest.AsRaj)
	clean := s.Commit("Clean")
	for n := range 10 {
		s.Commit(fmt.Sprint("More ", n), "--author=Raj <Raj@Example.com>")
	}
	s.Push()
	assert.Contains(t, search(first).text(), "Pushed with a foreign identity, and not rewritten yet")
	tried := []string{s.Commit("Try", "--author=Eve <eve@example.com>"), s.Commit("Again", doortest.AsRaj)}
	s.Refused(policy.DefaultBranch, "origin", "HEAD:main")
	pull, err := w.Bot.PullRequest(ctx, s.ID, api.PullRequestRequest{Title: "Retry"})
	require.NoError(t, err)
	_, err = w.Bot.Approve(ctx, s.ID,
		api.Approval{Approver: "slack:UMAYA", Name: "Maya", Class: policy.Trusted, Tip: pull.Rewrite.Tip})
	require.NoError(t, err)
	_, err = w.Bot.PullRequest(ctx, s.ID, api.PullRequestRequest{Title: "Retry twice", Draft: new(false)})
	require.NoError(t, err)
	timeline := get("/audit/runs/" + string(s.ID))

	t.Run("an attempt on main", func(t *testing.T) {
		assert.Regexp(t, "1 refused stopped at the door 0 recorded.*Push refused.*for refs/heads/main",
			search("Eve <EVE@example.com>").text())
		assert.Regexp(t, "Refused: the door did not forward this push.*Author Eve <eve@example.com>",
			search(tried[0]).text())
	})
	t.Run("an address", func(t *testing.T) {
		text := search("raj@example.com").text()
		assert.Contains(t, text, "1 refused stopped at the door 1 recorded let through, to be rewritten 0 observed")
		assert.Contains(t, text, "Not attempts: 1 other record")
		assert.NotContains(t, text, "commits rewritten")
		assert.Regexp(t, `seen most.*Last seen Raj <raj@example.com> 12 \w.* Eve <eve@example.com> 1 `,
			get("/audit").text())
	})
	t.Run("a clean commit between foreign ones", func(t *testing.T) {
		p := search(clean)
		rebuilt := pull.Rewrite.Rewritten[1].New
		assert.Contains(t, p.text(), "Rewritten as "+rebuilt.Short()+" "+clean+
			" Author ivy-dev <4242+ivy-dev@users.noreply.github.com>"+
			" Requester Ivy slack:UIVY Steered by Raj slack:URAJ"+
			" Foreign identity none was found in this commit Branch acme/api fix/retry "+string(s.ID)+
			" The branch's pull request "+pull.URL)
		assert.NotContains(t, p, `class="foreign"`)
		assert.Regexp(t, "rewrite, in place of "+first[:12]+" .* Author ivy-dev <4242",
			search(pull.Rewrite.Rewritten[0].New.String()).text())
	})
	t.Run("two runs on a branch", func(t *testing.T) {
		assert.Regexp(t, "Pull request "+pull.URL+" from "+string(s.ID)+".*1 other run on this branch.*"+string(s.ID),
			get("/audit/runs/"+string(earlier.ID)).text())
	})
	t.Run("all of a rewrite", func(t *testing.T) {
		var text string
		assert.Contains(t, timeline.text(), "12 commits rewritten")
		for _, record := range w.Records(api.AuditFilter{Kind: api.KindRewrite}) {
			text += get(fmt.Sprint("/audit/records/", record.Seq)).text()
		}
		require.Len(t, pull.Rewrite.Rewritten, 12)
		for _, move := range pull.Rewrite.Rewritten {
			assert.Contains(t, text, fmt.Sprintf("old %s new %s", move.Old, move.New))
		}
	})
	t.Run("steps and numbers", func(t *testing.T) {
		assert.Regexp(t, "Approved.* by Maya slack:UMAYA.*Pull request marked ready for review.*Its title changed",
			timeline.text())
		push := w.Records(api.AuditFilter{Verdict: policy.Recorded})[0].Seq
		assert.Contains(t, timeline.text(), fmt.Sprint("its outcome is #", push+1))
		for _, address := range []string{"/audit/search?q=%23", "/audit/runs/" + string(s.ID) + "?record="} {
			assert.Contains(t, get(fmt.Sprint(address, push+1)).text(),
				fmt.Sprint("holds the outcome of record #", push))
		}
		for seq := range w.Last(api.KindPullRequest).Seq {
			get(fmt.Sprint("/audit/records/", seq+1))
		}
	})
	t.Run("the search box", func(t *testing.T) {
		for typed, want := range map[string]string{
			"https://github.com/acme/api/commit/" + clean + "#diff-1": "Rewritten as",
			pull.URL + "/commits/" + clean:                            "Rewritten as",
			" `" + strings.ToUpper(clean[:9]) + "`":                   "Rewritten as",
			pull.URL + "/files?w=1":                                   "Run " + string(s.ID),
			fmt.Sprint("ACME/api#", pull.Number):                      "Run " + string(s.ID),
			strings.ToUpper(string(s.ID)):                             "Run " + string(s.ID),
			"https://github.com/acme/api/tree/fix/retry":              "Pull request opened",
			"https://github.com/acme/api.git":                         "Pull request opened",
			"acme/api":                                                "Pull request opened",
			"fix/retry":                                               "Pull request opened",
			"main":                                                    "1 record Download",
			"default-branch":                                          "1 record Download",
			"slack:uraj":                                              "Run steered",
			"UMAYA":                                                   "Approved",
			"@Ivy-Dev":                                                "Records of slack:UIVY",
			"https://github.com/ivy-dev":                              "Records of slack:UIVY",
			"4242+ivy-dev@users.noreply.github.com":                   "Records of slack:UIVY",
			"https://github.com/acme/api/pull/99":                     "has not opened or edited this pull request",
			"abcdef0":                                                 "if it was pushed past the door",
			"nobody@example.com":                                      "showed this address as a foreign identity",
			"#9999":                                                   "records have the numbers 1 to",
			"Raj <>":                                                  "What to try",
		} {
			p := search(typed)
			assert.Contains(t, p.text(), want, typed)
			box := regexp.MustCompile(`type="search" value="([^"]*)"`).FindStringSubmatch(string(p))
			assert.Equal(t, typed, html.UnescapeString(box[1]), "the box must keep the text")
		}
		w.EmptySandbox(api.CreateRun{Repo: "acme/api", Branch: "ivy-dev", Requester: stage.Ivy})
		assert.Regexp(t, "more than one thing.*who is ivy-dev on GitHub.*branches of this name",
			search("ivy-dev").text())
	})
}

func TestWrongKeyGetsAPageAndANewPrompt(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	request := func(path, password string) (*http.Response, page) {
		r, err := http.NewRequestWithContext(t.Context(), http.MethodGet, w.AdminURL+path, nil)
		require.NoError(t, err)
		r.SetBasicAuth("anyone", password)
		response, err := http.DefaultClient.Do(r)
		require.NoError(t, err)
		body, err := io.ReadAll(response.Body)
		require.NoError(t, errors.Join(err, response.Body.Close()))
		return response, page(body)
	}
	for password, want := range map[string]string{
		"": "Sign in The audit log is read with", "wrong": "no such key", w.BotKey: `"bot" cannot read the audit log`,
	} {
		for _, path := range []string{"/audit", "/audit/export.csv", "/audit/assets/%2e%2e/records/1"} {
			response, p := request(path, password) //nolint:bodyclose // request has closed it.
			assert.Equal(t, http.StatusUnauthorized, response.StatusCode)
			assert.Contains(t, response.Header.Get("WWW-Authenticate"), "Basic")
			assert.Contains(t, p.text(), want)
		}
	}
	status, _ := w.HTTP(http.MethodGet, w.AdminURL+"/audit/assets/style.css", "", nil)
	assert.Equal(t, http.StatusOK, status, "the page that asks for a key needs its style sheet")
}

func TestFreezesReadsGrantsRenewalsAndChildrenAreShown(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	get := reader(w)
	post := func(key, path, body string) {
		status, answer := w.HTTP(http.MethodPost, w.AdminURL+path, key, []byte(body),
			"Content-Type", "application/json")
		require.Less(t, status, http.StatusMultipleChoices, answer)
	}
	w.AddRepo("acme/vault")
	s := w.Sandbox("w")
	_, err := s.Try("ls-remote", w.URL+"/acme/vault.git")
	require.Error(t, err)
	child, err := w.Bot.CreateRun(t.Context(), api.CreateRun{Repo: "acme/api", Branch: "next", Parent: s.ID})
	require.NoError(t, err)
	renewed, err := w.Bot.RenewRun(t.Context(), s.ID, api.Renew{})
	require.NoError(t, err)
	post(w.BotKey, "/v1/runs/"+string(s.ID)+"/grants", `{"sources": ["release/*"]}`)
	post(w.IncidentKey, "/v1/freezes", `{"repo": "acme/api", "reason": "A leaked key"}`)

	assert.Regexp(t, "1 freeze in force.*everyone in acme/api A leaked key.*Latest records.*Freeze put in force",
		get("/audit").text())
	timeline := get("/audit/runs/" + string(s.ID))
	for _, want := range []string{
		"1 child run .*" + string(child.ID) + " acme/api next",
		"Repository read accepted .* acme/api.*Read refused refused .* acme/vault",
		"Run renewed.*It now lasts until " + renewed.ExpiresAt.UTC().Format(time.DateTime),
		`Run granted more.*sources release/\*`,
	} {
		assert.Regexp(t, want, timeline.text())
	}
	assert.Contains(t, get(timeline.link(string(child.ID))).text(), "child of "+string(s.ID))
}

func TestSecretsAndPathsAreShownWithoutTheirValues(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, `policy: {secrets: observe, protected_paths: [CODEOWNERS]}`)
	get := reader(w)
	const madeUp = "Zq8vLm3Xw7Rt2Yp9Kd4Hn6Bs1Fc5Jg0Ve8Ua"
	s := w.Sandbox("w")
	leak := s.CommitFile("settings.ini", "\ntoken = ghp_"+madeUp+"\n", "Configure")[:12]
	s.Push()
	owners := s.CommitFile("CODEOWNERS", "* @ivy-dev\n", "Own it")[:12]
	s.Refused(policy.ProtectedPath)

	timeline := "/audit/runs/" + string(s.ID)
	for _, address := range []string{"/audit", timeline} {
		text := get(address).text()
		assert.Regexp(t, "Let through with a secret.* secret github-pat at settings.ini:2 of "+leak, text)
		assert.Regexp(t, "Push refused.* protected path CODEOWNERS in "+owners, text)
		assert.NotContains(t, text, madeUp)
	}
	assert.Contains(t, get(timeline).text(), "Paths: settings.ini")
	assert.Contains(t, get("/audit?commit="+leak).text(), "Pushed with a secret in it, and GitHub took it")
}
