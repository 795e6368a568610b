package bindings_test

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/runs/bindings"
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
	sameAccount := config.Binding{Principal: "slack:UX", Login: "other", ID: 5151}
	requireRefusal(t, w.start(entry(raj, "raj"), sameAccount), 409, api.BindingConflict, "claimed by both")
	assert.Equal(t, []string{"slack:UIVY ivy-dev 4242 file"}, w.held())
	assert.Len(t, w.audit(), 1)
	w.resolves(raj, "", 0)
}

func (w *world) resolveErr(p policy.Principal) error {
	_, _, err := w.Resolve(w.t.Context(), p)
	return err
}

func TestAMistypedLoginFailsOnlyThatPerson(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.github.AddOrg("acme-inc", 8)
	require.NoError(t, w.start(entry(ivy, "ivy-dev", ivyByMail)))
	causes := map[string]string{"ivy-dve": "no user with the login ivy-dve", "acme-inc": "Organization"}
	for login, cause := range causes {
		require.NoError(t, w.start(entry(ivy, login, ivyByMail), entry(raj, "raj")))
		w.resolves(raj, "raj", 5151)
		for _, p := range []policy.Principal{ivy, ivyByMail} {
			requireRefusal(t, w.resolveErr(p), 422, api.BindingUnusable, cause)
			requireRefusal(t, w.put(p, "ivy-dev"), 409, api.BindingConflict, "can be changed only there")
			requireRefusal(t, w.Delete(t.Context(), "admin", p), 409, api.BindingConflict, "can be changed only there")
		}
		requireRefusal(t, w.put("slack:UX", "ivy-dev", ivyByMail), 409, api.BindingConflict, "only there")
		assert.Equal(t, []string{"slack:URAJ raj 5151 file"}, w.held(), "the earlier account is not kept")
	}

	require.NoError(t, w.start(entry(ivy, "ivy-dve")))
	w.github.AddUser("ivy-dve", 666)
	requireRefusal(t, w.resolveErr(ivy), 422, api.BindingUnusable, "correct the file")
	require.NoError(t, w.start(entry(ivy, "ivy-dev")))
	w.resolves(ivy, "ivy-dev", 4242)
}

func TestAnUnresolvedEntryHidesTheAPIsBinding(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	require.NoError(t, w.put(ivy, "ivy-dev"))
	require.NoError(t, w.start(entry(ivy, "ivy-dve")))
	requireRefusal(t, w.resolveErr(ivy), 422, api.BindingUnusable, "ivy-dve")
	require.NoError(t, w.start())
	w.resolves(ivy, "ivy-dev", 4242)
}

func TestALoginThatGitHubCouldNotLookUpIsTriedAtTheNextRun(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	require.NoError(t, w.start(entry(ivy, "ivy-dev")))
	w.github.AddUser("ivy-work", 4343)
	mend := w.breakGitHub()
	require.NoError(t, w.start(entry(ivy, "ivy-work", ivyByMail), entry(raj, "rja")))
	requireRefusal(t, w.resolveErr(ivy), 503, policy.Unavailable, "ivy-work")
	mend()
	w.resolves(ivyByMail, "ivy-work", 4343)
	w.resolves(ivy, "ivy-work", 4343)
	assert.Equal(t, []string{"slack:UIVY ivy-work 4343 file"}, w.held())

	requireRefusal(t, w.resolveErr(raj), 422, api.BindingUnusable, "no user with the login rja")
	w.github.AddUser("rja", 666)
	requireRefusal(t, w.resolveErr(raj), 422, api.BindingUnusable, "no user with the login rja")
}

func TestAnotherDoorsTypoDoesNotMakeTheBotTheAuthor(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	require.NoError(t, w.start(entry(ivy, "ivy-dev")))
	other := bindings.New(w.store, w.app, slog.New(slog.DiscardHandler))
	require.NoError(t, other.Sync(t.Context(), []config.Binding{entry(ivy, "ivy-dve")}))
	requireRefusal(t, w.resolveErr(ivy), 422, api.BindingUnusable, "another door")
	require.NoError(t, other.Sync(t.Context(), []config.Binding{entry(ivy, "ivy-dev")}))
	w.resolves(ivy, "ivy-dev", 4242)
}
