package cli_test

import (
	"fmt"
	"io"
	"net/http"
	"path"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

func TestFreezeAndUnfreeze(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	fails(t, `"reason" not set`, o.args("freeze")...)
	fails(t, "--repo", o.args("freeze --reason Leak --repo=")...)
	assert.JSONEq(t, `{"freezes": []}`, o.do("freeze list --json"))

	id := string(decode[api.Freeze](t, o.do("freeze --json --reason Leak --repo acme/api")).ID)
	assert.Regexp(t, id+` +acme/api +everyone +\S+ +on-call +Leak`, o.do("freeze list"))
	assert.Regexp(t, `freeze +`+id+" of everyone in acme/api", o.do("audit show", fmt.Sprint(o.Last(api.KindFreeze).Seq)))
	fails(t, string(policy.Frozen), o.args("run create"+ivysRun)...)
	o.do("unfreeze", id)
	o.do("run create" + ivysRun)
	fails(t, "not-found", o.args("unfreeze", id)...)
}

func TestEndingManyRuns(t *testing.T) {
	t.Parallel()
	o := newOperator(t, doortest.AnyoneMayAsk)
	o.do("binding set slack:URAJ raj --alias email:raj@example.com")
	create := func(branch, requester string) api.RunID {
		return decode[api.Run](t, o.do("run create --json --repo acme/api --branch", branch, "--requester", requester)).ID
	}
	live := func() (ids []api.RunID) {
		for _, run := range decode[api.RunPage](t, o.do("run list --json --state live")).Runs {
			ids = append(ids, run.ID)
		}
		return ids
	}
	ivys := create("a", "slack:UIVY")
	byMail := create("b", "email:raj@example.com")
	fails(t, "RUN is missing", o.args("run end")...)
	fails(t, "give RUN alone", o.args("run end --all", string(ivys))...)
	fails(t, "RUN is missing", o.args("run end --reason Leak")...)
	fails(t, `did you mean "slack:UIVY"`, o.args("run end --requester slack:uivy")...)
	fails(t, "give the account's number", o.args("freeze --reason Leak --principal github:ivy-dev")...)
	o.do("run end --reason INC-42&more", string(create("e", "slack:UIVY")))
	assert.Equal(t, "INC-42&more", o.Last(api.KindRun).Reason)
	assert.Equal(t, string(byMail)+"\n", o.do("run end --requester slack:URAJ --reason Left"))
	assert.Equal(t, "Left", o.Last(api.KindRun).Reason)

	// Taking a principal from an account ends the runs that author as it, and no others.
	create("c", "email:raj@example.com")
	bySlack := create("d", "slack:URAJ")
	o.do("binding set slack:URAJ raj")
	assert.Equal(t, []api.RunID{bySlack, ivys}, live())
	o.do("binding remove slack:URAJ")
	assert.Equal(t, []api.RunID{ivys}, live())

	assert.Equal(t, []api.RunID{ivys}, decode[api.EndedRuns](t, o.do("run end --json --repo acme/api")).Runs)
	create("e", "slack:URAJ")
	fails(t, "takes one value", o.args("freeze --reason Incident --repo acme/api --repo acme/web")...)
	o.do("run end --all")
	assert.Empty(t, live())
}

func TestGroupsMetadataLabelsAndReviewers(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	parent := string(decode[api.Run](t, o.do("run create --json --repo acme/api --requester slack:UIVY "+
		"--branch-prefix agent/ivy/ --metadata thread=https://chat.example/t?a=1,2 --metadata ticket=7")).ID)
	assert.Regexp(t, `branch prefix +agent/ivy/\n(?s:.*)metadata +thread=https://chat.example/t\?a=1,2\n +ticket=7\n`,
		o.do("run show", parent))
	assert.Contains(t, o.do("run list"), "agent/ivy/*")
	assert.Regexp(t, `branch prefix +agent/ivy/`, o.do("audit show", fmt.Sprint(o.Last(api.KindRun).Seq)))
	fails(t, "KEY=VALUE", o.args("run create --metadata thread"+ivysRun)...)
	child := decode[api.Run](t, o.do("run create --json --repo acme/api --branch other --share-token --parent", parent))
	assert.True(t, child.ShareToken)
	fails(t, "the env of run "+parent, o.args("run create --env --repo acme/api --branch more --share-token --parent", parent)...)
	assert.Len(t, decode[api.RunPage](t, o.do("run list --json --parent", parent)).Runs, 1)

	s := o.Sandbox("w")
	s.Commit("One")
	s.Push()
	added := make(chan string, 2)
	o.GitHub.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		response, isAddition := map[string]string{"labels": "[]", "requested_reviewers": "{}"}[path.Base(r.URL.Path)]
		if !isAddition {
			next.ServeHTTP(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		added <- string(body)
		_, _ = io.WriteString(w, response)
	})
	o.do("run pr --title One --reviewer raj --label agent --label", "needs review", string(s.ID))
	require.Len(t, added, 2)
	assert.Contains(t, <-added, `["agent","needs review"]`)
	assert.JSONEq(t, `{"reviewers": ["raj"]}`, <-added)
	assert.Regexp(t, `pull request +http.*/1\n`, o.do("run show", string(s.ID)))
}
