package e2e

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
	"github.com/gitdoor/gitdoor/test/secrettest"
)

// madeUp is a secret that a test has put together, so that no file of this repository holds one.
type madeUp struct {
	rule, text string
	value      string // a part of it that must be shown nowhere
}

func makeUpSecret(random *rand.Rand) madeUp {
	letters := func(n int, from string) string {
		text := make([]byte, n)
		for i, j := range random.Perm(n) {
			text[i] = from[(j+n)%len(from)]
		}
		return string(text)
	}
	const alphanumeric = "aB0cD1eF2gH3iJ4kL5mN6oP7qR8sT9uVwXyZAbCdEfGhIjKlMnOpQrStUvWxYz"
	value := letters(36, alphanumeric)
	switch random.IntN(5) {
	case 0:
		return madeUp{"github-pat", "ghp_" + value, value}
	case 1:
		return madeUp{"npm-access-token", "npm_" + value, value}
	case 2:
		return madeUp{"anthropic-api-key", "sk-ant-api03-" + value + letters(57, alphanumeric) + "AA", value}
	case 3:
		id := "AKIA" + letters(16, "QWERTYUPSDFGHJ23")
		return madeUp{"aws-access-token", "aws_access_key_id = " + id + "\naws_secret_access_key = " + value + "abcd", value}
	}
	der, _ := x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed([]byte(value[:ed25519.SeedSize])))
	text := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
	return madeUp{"private-key", strings.TrimSpace(text), strings.Split(text, "\n")[1]}
}

func makeUpToken(seed uint64) madeUp {
	for random := rand.New(rand.NewPCG(seed, 0)); ; {
		if secret := makeUpSecret(random); secret.rule == "github-pat" {
			return secret
		}
	}
}

func numberedLines(from, to int) string {
	var text strings.Builder
	for n := from; n <= to; n++ {
		fmt.Fprintf(&text, "line %d of a long file\n", n)
	}
	return text.String()
}

// askCheck returns what `gitdoor-sandbox check` is told about HEAD.
func askCheck(w *doortest.World, s *doortest.Sandbox, query string) (check api.Check, text string) {
	url := w.URL + api.CheckPath + "?tip=" + s.Head() + query
	status, text := w.HTTP(http.MethodPost, url, s.Token, s.Pack("HEAD", "^origin/main"))
	require.Equal(s.T, http.StatusOK, status, text)
	require.NoError(s.T, json.Unmarshal([]byte(text), &check))
	return check, text
}

func requireShownNowhere(w *doortest.World, value string, outputs ...string) {
	w.T.Helper()
	_, records := w.HTTP(http.MethodGet, w.AdminURL+"/v1/audit", w.AuditKey, nil)
	require.Contains(w.T, records, `"kind":"push"`)
	for _, output := range append(outputs, records, w.Log()) {
		require.NotContains(w.T, output, value)
	}
}

func TestPlantedSecretsAreRefused(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	w.Maya.CommitFile("long.txt", numberedLines(1, 3000), "Add a long file")
	w.Maya.Git("push", "-q", "origin", "main")
	s := w.Sandbox("planted")
	random := rand.New(rand.NewPCG(17, 3))

	inLongFile := func(name, secret string) policy.SecretFinding {
		line := 1 + random.IntN(3000)
		s.Write(name, numberedLines(1, line-1)+secret+"\n"+numberedLines(line, 3000))
		s.Git("add", "-A")
		return policy.SecretFinding{Place: policy.InFile, Path: name, Line: line}
	}
	// Each stages a secret, or commits it, and says where it is.
	plants := []func(secret string) policy.SecretFinding{
		func(secret string) policy.SecretFinding { return inLongFile("node_modules/new/go.sum", secret) },
		func(secret string) policy.SecretFinding { return inLongFile("long.txt", secret) }, // in a delta
		func(secret string) policy.SecretFinding { // in the second edit of a file
			s.CommitFile("long.txt", numberedLines(1, 3001), "Edit")
			return inLongFile("long.txt", secret)
		},
		func(secret string) policy.SecretFinding {
			s.Git("mv", "long.txt", "renamed.txt")
			return inLongFile("renamed.txt", secret)
		},
		func(secret string) policy.SecretFinding { // as a merge's own change
			side := s.Git("commit-tree", "-p", "origin/main", "-m", "Side", "origin/main^{tree}")
			s.Git("merge", "-q", "--no-ff", "--no-commit", side)
			return inLongFile("long.txt", secret)
		},
		func(secret string) policy.SecretFinding {
			s.Write("settings.ini", secrettest.InUTF16("[名前]\r\n"+strings.ReplaceAll(secret, "\n", "\r\n")+"\r\n"))
			s.Git("add", "-A")
			return policy.SecretFinding{Place: policy.InFile, Path: "settings.ini", Line: 2}
		},
		func(string) policy.SecretFinding { return policy.SecretFinding{Place: policy.InMessage, Line: 3} },
	}
	for round := range 3 * len(plants) {
		s.Git("reset", "-q", "--hard", "origin/main")
		for n := range random.IntN(3) {
			s.Commit(fmt.Sprint("Before", n))
		}
		secret := makeUpSecret(random)
		want := plants[round%len(plants)](secret.text)
		message := "Plant"
		if want.Place == policy.InMessage {
			message += "\n\n" + secret.text
		}
		s.Git("commit", "-q", "--allow-empty", "-m", message)
		planted := s.Head()
		if want.Path != "" && round%4 != 0 {
			s.Git("rm", "-q", want.Path)
			s.Git("commit", "-q", "-m", "Remove it")
		}

		check, answer := askCheck(w, s, "")
		out := s.Refused(policy.SecretFound)
		record := w.Last(api.KindPush)
		require.Len(t, record.Content.Secrets, 1, "round %d", round)
		got := record.Content.Secrets[0]
		want.Rule = secret.rule
		want.Commit = got.Commit
		want.ID = got.ID
		assert.Contains(t, out, string(got.ID))
		assert.Equal(t, planted, got.Commit.String())
		assert.Equal(t, want, got, "round %d", round)
		assert.Contains(t, record.Reason, "rotate it")
		assert.Equal(t, record.Reason, check.Refusal.Reason)
		requireShownNowhere(w, secret.value, out, answer)
	}
	assert.EqualValues(t, 3*len(plants), w.Metric(`gitdoor_secrets_total{action="rejected"}`))
}

func TestSecretsAndTheWaysOut(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "policy: {secret_exempt_paths: [fixtures/]}")
	old, hers, secret := makeUpToken(1), makeUpToken(2), makeUpToken(3)
	w.Maya.CommitFile("old.txt", numberedLines(1, 20)+old.text+"\n", "Add a test key")
	w.Maya.Git("push", "-q", "origin", "main")
	w.Maya.Git("checkout", "-q", "-b", "hers")
	w.Maya.CommitFile("hers.txt", hers.text+"\n", "Add another\n\n"+hers.text)
	w.Maya.Git("push", "-q", "origin", "hers")
	w.Maya.Git("checkout", "-q", "main")
	s := w.Sandbox("hers")

	// What GitHub has already is no finding: in a rebase, an edit or a rename.
	w.Maya.Commit("Advance")
	w.Maya.Git("push", "-q", "origin", "main")
	s.Git("pull", "-q", "--rebase", "origin", "main")
	s.CommitFile("old.txt", numberedLines(1, 21)+"  "+old.text+"\r\n", "Edit")
	s.Git("mv", "old.txt", "moved.txt")
	s.CommitFile("moved.txt", numberedLines(1, 22)+old.text+"\n", "Move")
	s.CommitFile("fixtures/key", secret.text, "Add a fixture")
	s.Push("--force")
	assert.Equal(t, []string{"fixtures/key", "hers.txt", "moved.txt", "old.txt"}, w.Last(api.KindPush).Content.Paths)

	// An exempt file does not vouch for a copy, and a refused commit is refused again.
	s.Git("mv", "fixtures/key", "key")
	s.Git("commit", "-q", "-m", "Move the fixture")
	s.Refused(policy.SecretFound)
	out := s.Refused(policy.SecretFound)
	s.Fix(out)
	s.Push()
	assert.Contains(t, w.Upstream("show", "hers:key"), "[redacted]")

	other := makeUpToken(4)
	s.CommitFile(".env", other.text, "Configure")
	s.Commit("More")
	out = s.Refused(policy.SecretFound)
	hintToFix := out
	s.Fix(out)
	s.Push()
	assert.Equal(t, "More", w.Upstream("show", "hers:More.txt"))

	// A value in a file's name or in an identity is not shown either.
	s.CommitFile("keys/"+other.text+".txt", "", "Name\n\nCo-authored-by: "+other.text+" <a@example.com>")
	out = s.Refused(policy.SecretFound)
	assert.Contains(t, out, "in the name of keys/[redacted].txt")
	requireShownNowhere(w, other.value, out)
	assert.NotContains(t, out, "gitdoor-sandbox fix")
	assert.Contains(t, s.FixDeclines(hintToFix), "edit each commit that has it")
	s.Git("reset", "-q", "--hard", "HEAD~")

	s.Write("image.png", "\x89PNG\x00\x01")
	s.Write("large.txt", strings.Repeat("\n", 17<<20))
	s.Write("model.bin", "version https://git-lfs.github.com/spec/v1\noid sha256:"+strings.Repeat("0", 64)+"\nsize 1\n")
	s.Git("add", "image.png", "large.txt", "model.bin")
	s.Git("commit", "-q", "-m", "Add what is no plain text")
	s.Push()
	var reasons []policy.SkipReason
	for _, file := range w.Last(api.KindPush).Content.Unscanned {
		reasons = append(reasons, file.Reason)
	}
	assert.Equal(t, []policy.SkipReason{policy.Binary}, reasons)
}

func TestSecretModes(t *testing.T) {
	t.Parallel()
	w := doortest.NewWithoutDoor(t)
	w.AddRepo("acme/off")
	w.Start("policy: {secrets: observe, secret_exempt_paths: [logs/]}", "repos: {acme/off: {policy: {secrets: off}}}")
	secret := makeUpToken(5)
	for repo, verdict := range map[policy.RepoName]policy.Verdict{"acme/api": policy.Observed, "acme/off": policy.Accepted} {
		s := w.SandboxFor(api.CreateRun{Repo: repo, Branch: "work", Requester: stage.Ivy})
		s.CommitFile("a.txt", secret.text, "Add")
		out := s.Push()
		assert.Equal(t, verdict, w.Last(api.KindPush).Verdict)
		assert.Equal(t, verdict == policy.Observed, strings.Contains(out, "warning: secret: "), out)
		requireShownNowhere(w, secret.value, out)

		for _, dump := range []string{"env", "env -0", "env | grep -v GITDOOR_TOKEN", "echo " + w.BotKey} {
			s.Shell("mkdir -p logs && " + dump + " > logs/debug.log && git add logs && git commit -qm Debug")
			out, err := s.Try("push", "origin", "work")
			require.Error(t, err, dump)
			assert.Contains(t, out, "has a secret (gitdoor-", dump)
			requireShownNowhere(w, s.Token, out)
			s.Git("reset", "-q", "--hard", "HEAD^")
		}
	}
	assert.EqualValues(t, 1, w.Metric(`gitdoor_pushes_total{code="secret",verdict="observed"}`))

	w.Start("limits: {scan_timeout: 1ns}")
	s := w.Sandbox("slow")
	s.Commit("Anything")
	assert.Contains(t, s.Refused(policy.LimitExceeded), "limits.scan_timeout")
}

func TestProtectedPaths(t *testing.T) {
	t.Parallel()
	w := doortest.New(t, "policy: {protected_paths: [.github/workflows/, .github/actions/, CODEOWNERS]}")
	const workflow = ".github/workflows/ci.yml"
	first := w.Maya.Head()
	w.Maya.CommitFile("CODEOWNERS", "* @maya\n", "Own it")
	w.Maya.Git("push", "-q", "origin", "main")
	w.Maya.Git("checkout", "-q", "-b", "ci")
	w.Maya.CommitFile(workflow, "on: push\n", "Add CI")
	w.Maya.Git("push", "-q", "origin", "ci")
	w.Maya.Git("checkout", "-q", "main")
	s := w.Sandbox("ci")

	start := s.Head()
	for change, path := range map[string]string{
		"echo x >> " + workflow + " && git commit -qam Edit && git revert --no-edit HEAD":                  workflow,
		"git rm -q CODEOWNERS && git commit -qm Delete":                                                    "CODEOWNERS",
		"git mv CODEOWNERS OWNERS && git commit -qm Rename":                                                "CODEOWNERS",
		"chmod +x CODEOWNERS && git commit -qam Mode":                                                      "CODEOWNERS",
		"git update-index --add --cacheinfo 160000," + first + ",.github/actions/a && git commit -qm Link": ".github/actions/a",
		"git rm -qr .github && ln -s elsewhere .github && git add .github && git commit -qm Link":          ".github",
		// The tree is the second parent's, so no path differs from both.
		"git reset -q --hard $(git commit-tree -p HEAD -p " + first + " -m Undo " + first + "^{tree})": "CODEOWNERS",
		"echo x >> " + workflow + " && git commit -qa --amend --reset-author -m Mine":                  workflow,
	} {
		s.Shell(change)
		assert.Contains(t, s.Refused(policy.ProtectedPath, "--force"), " changes "+path+",", change)
		s.Git("reset", "-q", "--hard", start)
	}

	// People's changes come along, in a rebase and in a merge. The merge's own do not.
	advance := func(owners string) {
		w.Maya.CommitFile("CODEOWNERS", owners, "Change the owners")
		w.Maya.Git("push", "-q", "origin", "main")
	}
	advance("* @raj\n")
	s.Git("pull", "-q", "--rebase", "origin", "main")
	s.Push("--force")
	advance("* @maya @raj\n")
	s.Git("pull", "-q", "--no-rebase", "--no-commit", "origin", "main")
	s.CommitFile(workflow, "on: fork\n", "Merge")
	out := s.Refused(policy.ProtectedPath)
	assert.NotContains(t, out, "CODEOWNERS")
	s.Fix(out)
	s.Push()
	assert.Equal(t, "on: push", w.Upstream("show", "ci:"+workflow))

	s.CommitFile(workflow, "on: fork\n", "Change CI")
	check, _ := askCheck(w, s, "")
	assert.Equal(t, policy.ProtectedPath, check.Refusal.Code)
	_, err := w.Bot.Grant(t.Context(), s.ID, api.Grants{AllowPaths: []policy.PathPattern{`.github\workflows`}})
	assert.ErrorContains(t, err, "is no path pattern")
	_, err = w.Bot.Grant(t.Context(), s.ID, api.Grants{AllowPaths: []policy.PathPattern{workflow}})
	require.NoError(t, err)
	s.Push()
	s.CommitFile(".github/workflows/other.yml", "on: push\n", "Add more")
	s.Refused(policy.ProtectedPath)

	allowed := w.SandboxFor(api.CreateRun{Repo: "acme/api", Branch: "owners", Requester: stage.Ivy, AllowPaths: []policy.PathPattern{"CODEOWNERS"}})
	allowed.CommitFile("CODEOWNERS", "* @ivy-dev\n", "Own it")
	allowed.Push()
}

func TestWorkflowsCanBeAllowedInOneRepository(t *testing.T) {
	t.Parallel()
	permissions := map[string]string{"contents": "write", "pull_requests": "write", "workflows": "write"}
	staged, err := stage.New(t.TempDir(), fakegithub.Options{Permissions: permissions})
	require.NoError(t, err)
	t.Cleanup(staged.Close)
	w := &doortest.World{Stage: staged, T: t}
	for _, name := range []policy.RepoName{"acme/ci", "acme/api"} {
		repo, _ := w.AddRepo(name)
		repo.CheckWorkflows()
	}
	w.Start("repos: {acme/ci: {github: {workflows: true}}}", "policy: {protected_paths: []}")
	t.Cleanup(func() { assert.NoError(t, w.Stop()) })
	for repo, passes := range map[policy.RepoName]bool{"acme/ci": true, "acme/api": false} {
		s := w.SandboxFor(api.CreateRun{Repo: repo, Branch: "work", Requester: stage.Ivy})
		s.CommitFile(".github/workflows/ci.yml", "on: push\n", "Add CI")
		out, err := s.Try("push", "origin", "work")
		assert.Equal(t, passes, err == nil, out)
	}
}

func TestFixSparesTheValuesThatAreAllowed(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	fixture, leaked := makeUpToken(1), makeUpToken(2)
	s.CommitFile("keys.txt", fixture.text+"\n", "Add a fixture")
	id := regexp.MustCompile(`"allow_secrets": ?\["(sec_\w+)"\]`).FindStringSubmatch(s.Refused(policy.SecretFound))
	require.NotNil(t, id, "the hint names the grant")
	_, err := w.Bot.Grant(t.Context(), s.ID, api.Grants{AllowSecrets: []policy.SecretID{policy.SecretID(id[1])}})
	require.NoError(t, err)
	s.CommitFile("keys.txt", fixture.text+"\n"+leaked.text+"\n", "Add another")
	s.Fix(s.Refused(policy.SecretFound))
	s.Push()
	pushed := w.Upstream("log", "-p", "main..w")
	assert.Contains(t, pushed, fixture.value)
	assert.NotContains(t, pushed, leaked.value)
}
