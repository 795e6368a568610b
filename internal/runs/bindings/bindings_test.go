package bindings_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/runs/bindings"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/storetest"
)

const ivy, ivyByMail, raj policy.Principal = "slack:UIVY", "email:ivy@example.com", "slack:URAJ"

// world is a service over a real store, and a GitHub that knows ivy-dev (4242) and raj (5151).
type world struct {
	*bindings.Service
	t      *testing.T
	github *fakegithub.Server
	app    *githubapp.App
	store  *store.Store
}

func newWorld(t *testing.T) *world {
	t.Helper()
	github, err := fakegithub.Start(fakegithub.Options{Dir: t.TempDir()})
	require.NoError(t, err)
	t.Cleanup(github.Close)
	_, err = github.AddRepo("acme/api")
	require.NoError(t, err)
	github.AddUser("ivy-dev", 4242)
	github.AddUser("raj", 5151)
	app, err := githubapp.New(githubapp.Options{AppID: github.AppID, PrivateKey: github.PrivateKey, APIURL: github.APIURL})
	require.NoError(t, err)
	t.Cleanup(app.Close)
	db := storetest.Open(t, store.Options{})
	return &world{bindings.New(db, app, slog.New(slog.DiscardHandler)), t, github, app, db}
}

func (w *world) put(p policy.Principal, login string, aliases ...policy.Principal) error {
	_, err := w.Put(w.t.Context(), "admin", p, api.PutBinding{Login: login, Aliases: aliases})
	return err
}

func (w *world) resolves(p policy.Principal, login string, id policy.UserID) {
	w.t.Helper()
	account, bound, err := w.Resolve(w.t.Context(), p)
	require.NoError(w.t, err)
	assert.Equal(w.t, id != 0, bound)
	assert.Equal(w.t, policy.Account{Login: login, ID: id}, account)
}

func (w *world) held() (lines []string) {
	all, err := w.List(w.t.Context())
	require.NoError(w.t, err)
	for _, b := range all {
		lines = append(lines, fmt.Sprintf("%s %s %d %s", b.Principal, b.Login, b.ID, b.Source))
	}
	return lines
}

// audit returns the records, oldest first.
func (w *world) audit() (lines []string) {
	page, err := w.store.Audit(w.t.Context(), api.AuditFilter{Kind: api.KindBinding})
	require.NoError(w.t, err)
	for _, r := range slices.Backward(page.Records) {
		line := fmt.Sprintf("%s %s %s %s %s", r.Action, r.Requester, r.Binding.Login, r.Key, r.Reason)
		lines = append(lines, strings.Join(strings.Fields(line), " "))
	}
	return lines
}

func (w *world) breakGitHub() (mend func()) {
	return w.github.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(http.StatusInternalServerError)
	})
}

func requireRefusal(t *testing.T, err error, status int, code policy.Code, text string) {
	t.Helper()
	var refusal *api.Error
	require.ErrorAs(t, err, &refusal)
	assert.Equal(t, status, refusal.Status)
	assert.Equal(t, code, refusal.Code)
	assert.Contains(t, refusal.Message, text)
}

func TestLifeOfABinding(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.resolves(ivy, "", 0)
	put := api.PutBinding{Login: "IVY-dev", Aliases: []policy.Principal{ivyByMail}}
	made, err := w.Put(t.Context(), "admin", ivy, put)
	require.NoError(t, err)
	again, err := w.Put(t.Context(), "admin", ivy, put)
	require.NoError(t, err)
	assert.Equal(t, made, again)
	assert.NotZero(t, made.UpdatedAt)

	w.github.ResetRequests()
	w.resolves(ivyByMail, "ivy-dev", 4242)
	require.Len(t, w.github.Requests(), 1)
	assert.Equal(t, "/api/v3/user/4242", w.github.Requests()[0].Path)
	requireRefusal(t, w.Delete(t.Context(), "admin", ivyByMail), 409, api.BindingConflict, "an alias of slack:UIVY")

	require.NoError(t, w.put(ivy, "raj"))
	w.resolves(ivy, "raj", 5151)
	w.resolves(ivyByMail, "", 0)
	require.NoError(t, w.Delete(t.Context(), "other-admin", ivy))
	w.resolves(ivy, "", 0)
	requireRefusal(t, w.Delete(t.Context(), "admin", ivy), 404, api.NotFound, "has no binding")
	assert.Equal(t, []string{
		"created slack:UIVY ivy-dev admin",
		"updated slack:UIVY raj admin was ivy-dev, id 4242",
		"deleted slack:UIVY raj other-admin",
	}, w.audit())
}

func TestPutRefuses(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	require.NoError(t, w.put(ivy, "ivy-dev", ivyByMail))
	for login, text := range map[string]string{
		"": "not a person's GitHub login", "../app": "not a person's GitHub login", w.github.Bot.Login: "not a person's GitHub login",
		"acme": "of type Organization", "nobody": "no user with the login nobody",
	} {
		requireRefusal(t, w.put(raj, login), 422, api.Invalid, text)
	}
	requireRefusal(t, w.put("schedule:nightly", "raj"), 422, api.Invalid, "is no person")
	requireRefusal(t, w.put(raj, "Ivy-Dev"), 409, api.BindingConflict, "both slack:UIVY and slack:URAJ")
	requireRefusal(t, w.put(raj, "raj", ivyByMail), 409, api.BindingConflict, "both slack:UIVY and slack:URAJ")
	requireRefusal(t, w.put(ivyByMail, "raj"), 409, api.BindingConflict, "both email:ivy@example.com and slack:UIVY")
	w.github.RenameUser("ivy-dev", "ivy-new")
	requireRefusal(t, w.put(raj, "ivy-new"), 409, api.BindingConflict, "id 4242 is claimed by both slack:UIVY and slack:URAJ")
	assert.Equal(t, []string{"slack:UIVY ivy-dev 4242 api"}, w.held())
	assert.Len(t, w.audit(), 1)
}

func TestConcurrentWritesOfOneLoginLeaveOneBinding(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	errs := make([]error, 8)
	var writers sync.WaitGroup
	for i := range errs {
		writers.Go(func() { errs[i] = w.put(policy.Principal(fmt.Sprint("slack:U", i)), "ivy-dev") })
	}
	writers.Wait()
	winner := slices.Index(errs, nil)
	assert.Equal(t, []string{fmt.Sprintf("slack:U%d ivy-dev 4242 api", winner)}, w.held())
	for _, err := range slices.Delete(errs, winner, winner+1) {
		requireRefusal(t, err, 409, api.BindingConflict, fmt.Sprint("slack:U", winner))
	}
	assert.Len(t, w.audit(), 1)
}

func TestAStrangerWhoTakesTheLoginIsNeverFollowed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	require.NoError(t, w.put(ivy, "ivy-dev"))
	w.github.RenameUser("ivy-dev", "ivy-new")
	w.github.AddUser("ivy-dev", 666)
	for range 2 { // before the door has seen the rename, and after
		requireRefusal(t, w.put(ivy, "ivy-dev"), 409, api.BindingConflict, "has since passed to id 666")
		w.resolves(ivy, "ivy-new", 4242)
	}
	assert.Equal(t, []string{"created slack:UIVY ivy-dev admin", "renamed slack:UIVY ivy-new was ivy-dev, id 4242"}, w.audit())

	require.NoError(t, w.Delete(t.Context(), "admin", ivy))
	require.NoError(t, w.put(ivy, "ivy-dev"), "an admin can still mean the new account")
	w.resolves(ivy, "ivy-dev", 666)
}

func TestTwoPeopleTradeLogins(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	require.NoError(t, w.put(ivy, "ivy-dev"))
	require.NoError(t, w.put(raj, "raj"))
	w.github.RenameUser("raj", "spare")
	w.github.RenameUser("ivy-dev", "Raj")
	w.github.RenameUser("spare", "ivy-dev")

	w.resolves(ivy, "Raj", 4242)
	assert.Equal(t, []string{"slack:UIVY Raj 4242 api", "slack:URAJ (id 5151) 5151 api"}, w.held())
	w.resolves(raj, "ivy-dev", 5151)
	assert.Equal(t, []string{"slack:UIVY Raj 4242 api", "slack:URAJ ivy-dev 5151 api"}, w.held())
	assert.Len(t, w.audit(), 5)
}

func TestADeletedAccountIsUnusableAndItsLoginFree(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	require.NoError(t, w.put(ivy, "ivy-dev"))
	w.github.DeleteUser("ivy-dev")
	w.github.AddUser("ivy-dev", 666)
	require.NoError(t, w.put("slack:UNEW", "ivy-dev"))
	_, _, err := w.Resolve(t.Context(), ivy)
	requireRefusal(t, err, 422, api.BindingUnusable, "id 4242")
	w.resolves("slack:UNEW", "ivy-dev", 666)
}

func TestGitHubFailingIsNeverUnbound(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	require.NoError(t, w.put(ivy, "ivy-dev"))
	mend := w.breakGitHub()
	_, _, err := w.Resolve(t.Context(), ivy)
	requireRefusal(t, err, 503, policy.Unavailable, "look up user 4242")
	requireRefusal(t, w.put(raj, "raj"), 503, policy.Unavailable, "look up the user raj")
	w.resolves(raj, "", 0)
	mend()
	w.resolves(ivy, "ivy-dev", 4242)
}

func TestUnboundNotice(t *testing.T) {
	t.Parallel()
	assert.Regexp(t, "^slack:UIVY has no binding.*an identity admin can set one", bindings.UnboundNotice(ivy))
	assert.Contains(t, bindings.UnboundNotice("schedule:nightly"), "can have no binding")
}
