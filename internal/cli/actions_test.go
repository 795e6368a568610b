package cli_test

import (
	"net/http"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/test/doortest"
)

// untrustedRun is a run whose writes park, and the operator who approves them.
type untrustedRun struct {
	operator
	id    string
	token string
}

func newUntrustedRun(t *testing.T) untrustedRun {
	w := doortest.NewWithOptions(t, fakegithub.Options{Permissions: fakegithub.AllPermissions()})
	w.Repo.AddSamples()
	const config = "policy: {api: write}"
	w.Start(config)
	o := operatorOf(w, config)
	lease := decode[api.Lease](t, o.do("run create --json --class untrusted"+ivysRun))
	return untrustedRun{o, string(lease.ID), lease.Token}
}

func (r untrustedRun) send(method, path, body string) (status int, answer string) {
	return r.HTTP(method, r.URL+"/api/v3/repos/acme/api/"+path, r.token, []byte(body))
}

// park returns the action that the refusal names.
func (r untrustedRun) park(method, path, body string) string {
	status, answer := r.send(method, path, body)
	require.Equal(r.T, http.StatusForbidden, status, answer)
	action := regexp.MustCompile(`act_\w+`).FindString(answer)
	require.NotEmpty(r.T, action, answer)
	return action
}

func TestApprovingAParkedWrite(t *testing.T) {
	t.Parallel()
	r := newUntrustedRun(t)
	assert.Equal(t, "no write of this run has needed an approval\n", r.do("run actions", r.id))
	assert.JSONEq(t, `{"actions": []}`, r.do("run actions --json", r.id))
	const comments, hello = "issues/101/comments", `{"body": "Hello"}`
	const labels, bug = "issues/101/labels", `{"labels": ["bug"]}`
	action := r.park(http.MethodPost, comments, hello)
	other := r.park(http.MethodPost, labels, bug)

	const approve = "run approve --approver slack:UIVY"
	fails(t, `there is no run "none"`, r.args("run actions none")...)
	fails(t, "[tip action] is required", r.args(approve, r.id)...)
	fails(t, `has no action "act_none"`, r.args(approve, r.id, "--action", "act_none")...)
	fails(t, "either the tip or the action", r.args(approve, r.id, "--action", action, "--tip", r.Tip("main"))...)
	assert.Regexp(t, `^action +`+action+` parked\n +change +comment on #101\n +body +Hello\n`+
		`action +`+other+` parked\n +change +add-labels on #101 "bug"\n$`, r.do("run actions", r.id))

	assert.Contains(t, r.do("run actions"), r.id+" in acme/api")
	assert.Regexp(t, `^approver +slack:UIVY\naction +`+action+`\noutcome +applied\n.*#issuecomment-`,
		r.do(approve, r.id, "--action", action))
	assert.Contains(t, r.do("run actions", r.id), action+" used slack:UIVY\n")
	assert.NotContains(t, r.do("run actions"), action)
	assert.Len(t, r.GitHub.TakeWrites(), 1)
	status, answer := r.send(http.MethodPost, comments, hello)
	require.Equal(t, http.StatusCreated, status, answer)
	assert.Contains(t, answer, "#issuecomment-")

	const rude = `{"body": "Go away"}`
	rejected := r.park(http.MethodPost, comments, rude)
	assert.Contains(t, r.do("run reject --approver slack:UIVY --reason Manners", r.id, "--action", rejected), "rejected")
	_, answer = r.send(http.MethodPost, comments, rude)
	assert.Regexp(t, "api-denied.*Manners", answer)
	fails(t, "has rejected", r.args(approve, r.id, "--action", rejected)...)

	r.do("run end", r.id)
	freeze, err := r.OnCall.Freeze(t.Context(), api.CreateFreeze{Repo: "acme/api", Reason: "A drill"})
	require.NoError(t, err)
	fails(t, "frozen", r.args(approve, r.id, "--action", other)...)
	assert.Empty(t, r.GitHub.TakeWrites())
	require.NoError(t, r.OnCall.Unfreeze(t.Context(), freeze.ID))
	r.do(approve, r.id, "--action", other)
	assert.Equal(t, []string{"bug"}, r.Repo.Issue(101).Labels)
}

func TestAnApproverSeesAllThatAWriteWouldDo(t *testing.T) {
	t.Parallel()
	r := newUntrustedRun(t)
	r.park(http.MethodPost, "issues", `{"title": "Two\nlines", "body": "One\n\naction  act_x approved\u001b[2K"}`)
	r.park(http.MethodPatch, "issues/101", `{"body": ""}`)
	shown := r.do("run actions", r.id)
	assert.Regexp(t, `\n +title +Two\\\w+lines\n`, shown)
	assert.Regexp(t, `\n +body +One\n +\n +action  act_x approved\\\w+\[2K\n`, shown)
	assert.Regexp(t, `\n +change +edit-issue on #101\n +body +\(empty\)\n$`, shown)
}
