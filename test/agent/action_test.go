package agent

import (
	"fmt"
	"net/http"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/gitdoor/gitdoor/test/doortest"
)

func TestTheWorkflowIsWellFormed(t *testing.T) {
	requireRuns(t, "actionlint", "../../deploy/action/agent.yml")
}

func TestTheActionOpensADraftInTheCommentersName(t *testing.T) {
	t.Parallel()
	issuer := doortest.NewIssuer(t)
	w := doortest.New(t, fmt.Sprintf("actions: [{issuer: %q, claims: {repository_owner_id: 77}, class: trusted}]", issuer.URL))
	w.Repo.SetRole("raj", "write")
	issuer.HandleFunc("GET /mint", func(answer http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "Bearer mints-tokens", r.Header.Get("Authorization"))
		fmt.Fprintf(answer, `{"value": %q}`, issuer.Token(w.JobClaims(), doortest.Claims{"aud": r.FormValue("audience")}))
	})
	text, err := os.ReadFile("../../deploy/action/action.yml")
	require.NoError(t, err)
	var action struct {
		Runs struct{ Steps []struct{ Run string } }
	}
	require.NoError(t, yaml.Unmarshal(text, &action))
	step := action.Runs.Steps[1].Run
	require.NotContains(t, step, "${{", "GitHub would paste that into the shell's text")

	job := newDeveloper(t, w)
	job.Write("../bin/my-agent", "#!/bin/sh\ncat; env; "+work+"\n")
	job.Shell("chmod +x ~/bin/my-agent")
	const comment = "@agent $(touch ~/ran) `touch ~/ran` \"; touch ~/ran"
	job.Checkout = job.With("DOOR="+w.URL, "COMMAND="+job.home+"/bin/my-agent", "ISSUE=7", "COMMENT="+comment,
		"ACTIONS_ID_TOKEN_REQUEST_URL="+issuer.URL+"/mint?api-version=2", "ACTIONS_ID_TOKEN_REQUEST_TOKEN=mints-tokens")
	out := output(t, job.Command("bash", "-eo", "pipefail", "-c", step), 0)
	assert.Contains(t, out, comment)
	assert.NotContains(t, out, "mints-tokens")
	assert.NoFileExists(t, job.home+"/ran")
	assert.True(t, w.Repo.Pulls()[0].Draft)
	assert.Equal(t, "raj Work", w.Upstream("log", "--branches=agent/*", "-1", "--format=%an %s"))
}
