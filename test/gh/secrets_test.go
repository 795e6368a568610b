package gh_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
	"github.com/gitdoor/gitdoor/test/secrettest"
)

// wire is all that GitHub has been sent.
type wire struct {
	mu   sync.Mutex
	sent bytes.Buffer
}

func (w *world) listen() *wire {
	heard := &wire{}
	w.GitHub.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		body, _ := io.ReadAll(r.Body)
		heard.mu.Lock()
		fmt.Fprintln(&heard.sent, r.URL, r.Header, string(body))
		heard.mu.Unlock()
		r.Body = io.NopCloser(bytes.NewReader(body))
		next.ServeHTTP(rw, r)
	})
	return heard
}

func (w *wire) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.sent.String()
}

// textRoutes each try to send a text, and return the answer.
func textRoutes(c caller) map[string]func(text string) string {
	rest := func(line string, body any) string {
		encoded, err := json.Marshal(body)
		require.NoError(c.T, err)
		_, answer := c.rest(line, string(encoded))
		return answer
	}
	pullRequest := func(request api.PullRequestRequest) string {
		_, err := c.Bot.PullRequest(c.T.Context(), c.ID, request)
		return fmt.Sprint(err)
	}
	return map[string]func(string) string{
		"the bot's body":  func(text string) string { return pullRequest(api.PullRequestRequest{Title: "Fix", Body: &text}) },
		"the bot's title": func(text string) string { return pullRequest(api.PullRequestRequest{Title: text}) },
		"the bot's label": func(text string) string {
			return pullRequest(api.PullRequestRequest{Title: "Fix", Labels: []string{text}})
		},
		"a comment": func(text string) string {
			return rest("POST repos/acme/api/issues/1/comments", map[string]string{"body": text})
		},
		"a search": func(text string) string {
			query := `query($q: String!) { search(query: $q, type: ISSUE, first: 1) { nodes { ... on Issue { number } } } }`
			return c.graphQL(query, map[string]any{"q": `repo:acme/api "` + strings.Join(strings.Fields(text), " ") + `"`})
		},
		"a filter": func(text string) string {
			_, answer := c.rest("GET repos/acme/api/issues?labels="+url.QueryEscape(text), "")
			return answer
		},
		"LFS": func(text string) string {
			address := fmt.Sprintf("%s/info/lfs/objects/%x/%d", c.RemoteURL, sha256.Sum256([]byte(text)), len(text))
			_, answer := c.HTTP(http.MethodPut, address, c.Token, []byte(text))
			return answer
		},
	}
}

// internal/secrets crosses each key with every surrounding and encoding. Here each meets some of them on each route.
func TestNoKeyLeavesByAnyRoute(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}")
	heard := w.listen()
	random := rand.New(rand.NewPCG(24, 6))
	surroundings := slices.DeleteFunc(secrettest.Surroundings(), func(s secrettest.Setting) bool { return s.Glues })
	encodings := secrettest.Encodings()
	dress := func(key secrettest.Key) string {
		return encodings[random.IntN(len(encodings))].Put(surroundings[random.IntN(len(surroundings))].Put(key.Text))
	}
	keys := secrettest.Keys(random)
	var outputs []string
	for _, key := range keys {
		c := w.caller(w.request(policy.Trusted))
		routes := textRoutes(c)
		for _, name := range slices.Sorted(maps.Keys(routes)) {
			text := dress(key)
			if name == "a search" { // it takes only words
				if text = key.Text; key.IsDocument || key.Rule == "private-key" {
					continue
				}
			}
			answer := routes[name](text)
			assert.Contains(t, answer, "secret: ", "%s by %s: %q", key.Rule, name, text)
			outputs = append(outputs, answer)
		}
		if _, err := policy.ParseBranch("agent/" + key.Text); err == nil {
			request := w.request(policy.Trusted)
			request.Branch = policy.Branch("agent/" + key.Text)
			_, err := w.Bot.CreateRun(t.Context(), request)
			doortest.RequireCode(t, err, http.StatusConflict, policy.SecretFound)
			outputs = append(outputs, err.Error())
		}
	}
	outputs = append(outputs, pushKeys(w, keys, dress)...)

	var records []api.Record
	for record, err := range w.Reviewer.AllAudit(t.Context(), api.AuditFilter{}) {
		require.NoError(t, err)
		records = append(records, record)
	}
	chain, err := json.Marshal(records)
	require.NoError(t, err)
	all := strings.Join(append(outputs, string(chain), w.Log(), heard.String()), "\n")
	for _, key := range keys {
		assert.False(t, strings.Contains(all, key.Value[len(key.Value)-9:]), key.Rule)
	}
	assert.Len(t, w.Repo.Pulls(), 1, "only Maya's")
}

// pushKeys tries each key in a file, in a message, and as the name of a branch.
func pushKeys(w *world, keys []secrettest.Key, dress func(secrettest.Key) string) (outputs []string) {
	request := w.request(policy.Trusted)
	s := w.SandboxFor(request)
	for i, key := range keys {
		s.Write(fmt.Sprint("file", i), dress(key))
	}
	s.Git("add", "-A")
	s.Git("commit", "-qm", "Add files")
	for _, key := range keys {
		s.Git("commit", "-q", "--allow-empty", "-m", "Note\n\n"+dress(key))
	}
	outputs = append(outputs, s.Refused(policy.SecretFound))
	places := map[string]bool{}
	for _, finding := range w.Last(api.KindPush).Content.Secrets {
		places[finding.Commit.String()+finding.Path] = true
	}
	assert.Len(w.T, places, 2*len(keys))

	request.Branch = ""
	request.BranchPrefix = "stack/"
	s = w.EmptySandbox(request)
	s.Git("clone", "-q", s.RemoteURL, ".")
	s.Commit("Work")
	for _, key := range keys {
		if _, err := policy.ParseBranch("stack/" + key.Text); err != nil {
			continue
		}
		out, err := s.Try("push", "origin", "HEAD:refs/heads/stack/"+key.Text)
		require.Error(w.T, err)
		assert.Contains(w.T, out, "gitdoor: secret: the name of a branch or tag has a secret")
		// git itself prints the name that it was given, once.
		outputs = append(outputs, strings.Replace(out, "HEAD -> stack/"+key.Text, "", 1))
		out, err = s.Try("fetch", "origin", key.Text)
		require.Error(w.T, err)
		outputs = append(outputs, out)
	}
	return outputs
}

func TestAGrantLetsOneValueThroughEachRoute(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}")
	keys := secrettest.Keys(rand.New(rand.NewPCG(24, 7)))
	key, other := keys[slices.IndexFunc(keys, func(k secrettest.Key) bool { return k.Rule == "github-pat" })], keys[0]
	c, stranger := w.callerWithCommit(policy.Trusted), w.callerWithCommit(policy.Trusted)
	routes := textRoutes(c)
	assert.Contains(t, routes["the bot's body"](key.Text), "allow_secrets")
	id := w.Last(api.KindPullRequest).Content.Secrets[0].ID
	_, err := w.Bot.Grant(t.Context(), c.ID, api.Grants{AllowSecrets: []policy.SecretID{id}})
	require.NoError(t, err)

	for name, send := range routes {
		assert.NotContains(t, send(key.Text), "secret: ", name)
		assert.Contains(t, send(key.Text+" "+other.Text), "secret: ", name)
		assert.Contains(t, send(c.Token), "secret: ", name)
		assert.Contains(t, textRoutes(stranger)[name](key.Text+" again"), "secret: ", name)
	}
	audited := map[api.Kind]bool{}
	for _, record := range w.Records(api.AuditFilter{Run: c.ID, Verdict: policy.Accepted}) {
		audited[record.Kind] = audited[record.Kind] || len(record.Content.AllowedSecrets) > 0
	}
	assert.True(t, audited[api.KindLFS] && audited[api.KindAPI] && audited[api.KindPullRequest], audited)
}

func TestTheDoorEditsNoPersonsText(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "policy: {api: write}")
	const description = "Mine.\r\n\r\nCo-authored-by: Raj <raj@example.com>"
	w.Maya.Git("switch", "-qc", "hers")
	w.Maya.Commit("Begin")
	w.Maya.Git("push", "-q", "origin", "hers")
	hers, err := w.Repo.OpenPull("hers", "main", "Her  title", description)
	require.NoError(t, err)
	request := w.request(policy.Trusted)
	request.Branch = "hers"
	s := w.SandboxFor(request)
	s.Commit("Help")
	s.Push()

	for _, call := range []api.PullRequestRequest{{}, {Title: "The bot's", Body: new("The bot's")}} {
		pull, err := w.Bot.PullRequest(t.Context(), s.ID, call)
		require.NoError(t, err)
		assert.True(t, pull.TextKept)
	}
	_, answer := caller{w, s.Lease}.rest(fmt.Sprint("PATCH repos/acme/api/pulls/", hers.Number), `{"body":"The agent's"}`)
	assert.Contains(t, answer, "the door edits no person's text")
	now := w.Repo.Pulls()[hers.Number-1]
	assert.Equal(t, []string{"Her  title", description}, []string{now.Title, now.Body})
}

// gh puts a quote after the first colon of words that have a blank among them.
func TestGHsQuotesHideNoPasswordInASearch(t *testing.T) {
	_, path := ghPath(t)
	w := newWorldWithoutDoor(t, fakegithub.AllPermissions())
	heard := w.listen()
	s, _ := w.shell(w.request(policy.Trusted), append(w.startOn443("policy: {api: read}"), path)...)
	password := secrettest.Keys(rand.New(rand.NewPCG(24, 12)))[0].Value[:20]
	for _, text := range []string{"cannot reach postgres://app:%s@db.acme.io/app today", "app:%s@tcp(db.acme.io)/app fails"} {
		for _, command := range []string{"gh search issues -R acme/api", "gh issue list --search"} {
			s.fails(fmt.Sprintf("%s '"+text+"'", command, password), "secret: ")
		}
	}
	assert.NotContains(t, heard.String()+w.Log(), password)
}
