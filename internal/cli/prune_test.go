package cli_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit/prune"
	"github.com/gitdoor/gitdoor/test/doortest"
)

func TestWorkGoesOnAfterAPrune(t *testing.T) {
	t.Parallel()
	o := newOperator(t, doortest.AnyoneMayAsk)
	o.Maya.Git("switch", "-q", "-c", "w")
	o.Maya.CommitFile("maya.txt", "hers\n", "Begin the fix")
	o.Maya.Git("push", "-q", "origin", "w")
	first := o.Sandbox("w")
	first.Git("fetch", "-q", "origin", "w")
	first.Git("reset", "-q", "--hard", "FETCH_HEAD")
	first.Commit("One")
	first.Push()
	first.Commit("Forged", doortest.AsRaj)
	_, err := first.Try("push", "origin", "HEAD:w")
	require.Error(t, err)
	o.do("run steer --sender slack:URAJ --name Raj", string(first.ID), "more")
	o.do("run end", string(first.ID))

	fails(t, `"before" not set`, o.args("audit prune")...)
	fails(t, "is in the future", o.args("audit prune --before 2999-01-01")...)
	assert.Regexp(t, `records removed +0\n`, o.do("audit prune --before 1d"))
	records := len(o.Records(api.AuditFilter{})) - 1 // the config's stays
	assert.EqualValues(t, records, decode[prune.Result](t, o.do("audit prune --before 0s --dry-run --json")).Removed)
	assert.Regexp(t, `runs trimmed +1\narchive +\S+/archives/audit-0+1-`, o.do("audit prune --before 0s"))
	assert.Regexp(t, `prune .* pruned +\d+ records from before`, o.do("audit list --kind prune"))
	assert.Len(t, o.Records(api.AuditFilter{}), 2)
	assert.Contains(t, o.do("audit verify"), "only --archives proves those")
	assert.Contains(t, o.do("audit verify --archives", filepath.Join(o.DataDir, "archives")), "their archives are whole")

	fails(t, "create a new run on the branch", o.args("run pr --title Fix", string(first.ID))...)
	second := decode[api.Run](t, o.do("run create --json"+ivysRun))
	o.do("run pr --title Fix", string(second.ID))
	assert.Regexp(t, `Raj(?s:.*)Maya`, o.Repo.Pulls()[0].Body, "the line adds up the pruned run")
}

func TestAPruneLeavesWhatAWebhookHasNotHad(t *testing.T) {
	t.Parallel()
	o := newOperator(t, `webhooks: [{url: "http://127.0.0.1:1", secret: whsec_`+strings.Repeat("A", 32)+`}]`)
	o.Sandbox("w").End()
	assert.True(t, decode[prune.Result](t, o.do("audit prune --before 0s --json")).Unsent)
	assert.Len(t, o.Records(api.AuditFilter{Kind: api.KindRun}), 2)

	o.Start()
	assert.False(t, decode[prune.Result](t, o.do("audit prune --before 0s --json")).Unsent)
	assert.Empty(t, o.Records(api.AuditFilter{Kind: api.KindRun}))
}
