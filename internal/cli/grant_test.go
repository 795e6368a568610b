package cli_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
)

func TestGrantsAndObservedTrailersAreShown(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "policy: {trailer: observe}")
	main := o.Tip("main")
	created := o.do("run create --source release/* --carry " + main + ivysRun)
	assert.Regexp(t, `sources +release/\*\ncarry +`+main, created)

	s := o.Sandbox("v")
	id := string(s.ID)
	fails(t, "give something to grant", o.args("run grant", id)...)
	fails(t, "is no source", o.args("run grant --source a..b", id)...)
	assert.Regexp(t, `sources +hotfix\n +team/\*\n`, o.do("run grant --source hotfix --source team/*", id))
	assert.Regexp(t, `granted +source hotfix\n`, o.do("audit show", fmt.Sprint(o.Last(api.KindRun).Seq)))
	assert.Contains(t, o.do("audit list"), id+" source hotfix, source team/*")

	s.Commit("One\n\nReviewed-by: Raj <raj@example.com>")
	s.Push()
	assert.Regexp(t, `observed +foreign-trailer Reviewed-by: Raj <raj@example.com>`, o.do("audit list --verdict observed"))
	assert.Contains(t, o.do("audit export --format csv"), "trailer Raj <raj@example.com> in Reviewed-by (observed)")
}

func TestAcknowledgeNeedsTheIncidentKey(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	run := decode[api.Run](t, o.do("run create --json"+ivysRun))
	id := string(run.ID)
	s, err := store.OpenExisting(t.Context(), store.Options{DataDir: o.DataDir})
	require.NoError(t, err)
	defer s.Close()
	require.NoError(t, s.Update(t.Context(), func(tx *store.Tx) error {
		_, err := tx.AddEscaped(run.ID, oid.ID{1}, "main")
		return err
	}))
	assert.Regexp(t, `escaped +010+ on main since \S+, not acknowledged`, o.do("run show", id))
	fails(t, `"reason" not set`, o.args("run acknowledge", id)...)
	assert.Regexp(t, `on main since \S+, acknowledged`, o.do("run acknowledge --reason Reverted", id))
	assert.Equal(t, "Reverted", o.Last(api.KindRun).Reason)
	assert.Equal(t, api.KeyName("on-call"), o.Last(api.KindRun).Key)
}

func TestDropIsGrantedAndShown(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.Maya.Git("checkout", "-q", "-b", "v")
	hers := o.Maya.Commit("Hers")
	o.Maya.Git("push", "-q", "origin", "v")
	s := o.Sandbox("v")
	assert.Regexp(t, `may drop +`+hers, o.do("run grant --drop", hers, string(s.ID)))
	s.Git("reset", "-q", "--hard", "HEAD~")
	s.Commit("Mine")
	s.Push("--force")
	assert.Regexp(t, `dropped +`+hers+" Maya", o.do("audit show", fmt.Sprint(o.Last(api.KindPush).Seq)))
	exported := o.do("audit export --format csv")
	assert.Contains(t, exported, "drop "+hers)
	assert.Contains(t, exported, hers+" Maya <maya@example.com>")
}
