package bindings_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/config"
	"github.com/gitdoor/gitdoor/policy"
)

func (w *world) start(file ...config.Binding) error { return w.Sync(w.t.Context(), file) }

func entry(p policy.Principal, login string, aliases ...policy.Principal) config.Binding {
	return config.Binding{Principal: p, Login: login, Aliases: aliases}
}

func TestARestartNeedsNoGitHubAndFollowsNoStranger(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	require.NoError(t, w.start(entry(ivy, "IVY-DEV")))
	w.github.RenameUser("ivy-dev", "ivy-new")
	w.github.AddUser("ivy-dev", 666)
	for range 2 { // before the door has seen the rename, and after
		w.github.ResetRequests()
		require.NoError(t, w.start(entry(ivy, "ivy-dev")))
		assert.Empty(t, w.github.Requests())
		w.resolves(ivy, "ivy-new", 4242)
	}
	assert.Equal(t, []string{"created slack:UIVY ivy-dev", "renamed slack:UIVY ivy-new was ivy-dev, id 4242"}, w.audit())

	require.NoError(t, w.start())
	w.resolves(ivy, "", 0)
	require.NoError(t, w.start(entry(ivyByMail, "ivy-dev", ivy)), "the pin outlives the entry, and follows an alias")
	w.resolves(ivyByMail, "ivy-new", 4242)
}

func TestAnIDInTheFileDecides(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.github.RenameUser("ivy-dev", "ivy-new")
	w.github.AddUser("ivy-dev", 666)
	require.NoError(t, w.start(
		config.Binding{Principal: ivy, Login: "ivy-dev", ID: 4242},
		config.Binding{Principal: raj, Login: "raj", ID: w.github.Bot.ID}))
	assert.Empty(t, w.github.Requests())
	w.resolves(ivy, "ivy-new", 4242)
	_, _, err := w.Resolve(t.Context(), raj)
	requireRefusal(t, err, 422, api.BindingUnusable, "no person's")
}

func TestTheStoreFollowsEditsOfTheFile(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.github.AddUser("zoe", 7)
	require.NoError(t, w.put("slack:UZOE", "zoe"))
	require.NoError(t, w.start(entry(ivy, "raj"), entry(raj, "ivy-dev", ivyByMail)))
	require.NoError(t, w.start(entry(ivy, "ivy-dev", ivyByMail), entry(raj, "raj")))
	w.resolves(ivyByMail, "ivy-dev", 4242)
	require.NoError(t, w.start(entry(raj, "raj")))
	assert.Equal(t, []string{"slack:URAJ raj 5151 file", "slack:UZOE zoe 7 api"}, w.held())
	assert.Equal(t, []string{
		"updated slack:UIVY ivy-dev was raj, id 5151",
		"updated slack:URAJ raj was ivy-dev, id 4242",
		"deleted slack:UIVY ivy-dev",
	}, w.audit()[3:])
}

func TestTheFileAndTheAPIAreOneSet(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.github.AddUser("zoe", 7)
	require.NoError(t, w.put(ivy, "ivy-dev"))
	requireRefusal(t, w.start(entry(raj, "ivy-dev")), 409, api.BindingConflict, "both slack:UIVY and slack:URAJ")
	requireRefusal(t, w.start(entry(ivy, "raj")), 409, api.BindingConflict, "to raj in the file and to ivy-dev through the API")
	assert.Equal(t, []string{"slack:UIVY ivy-dev 4242 api"}, w.held())

	require.NoError(t, w.start(entry(ivy, "ivy-dev")))
	requireRefusal(t, w.put(raj, "ivy-dev"), 409, api.BindingConflict, "both slack:UIVY and slack:URAJ")
	requireRefusal(t, w.put(ivy, "zoe"), 409, api.BindingConflict, "can be changed only there")
	requireRefusal(t, w.Delete(t.Context(), "admin", ivy), 409, api.BindingConflict, "can be changed only there")
	assert.Equal(t, []string{"slack:UIVY ivy-dev 4242 file"}, w.held())
}

func TestAFailedStartChangesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	require.NoError(t, w.start(entry(ivy, "ivy-dev")))
	require.ErrorContains(t, w.start(entry(raj, "raj"), entry("slack:UX", "nobody")), "slack:UX: invalid: GitHub has no user")
	w.breakGitHub()
	requireRefusal(t, w.start(entry(raj, "raj")), 503, policy.Unavailable, "raj")
	assert.Equal(t, []string{"slack:UIVY ivy-dev 4242 file"}, w.held())
	assert.Len(t, w.audit(), 1)
}
