package cli_test

import (
	"database/sql"
	"encoding/csv"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit/search"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/test/doortest"
	"github.com/gitdoor/gitdoor/test/storetest"
)

func TestAuditLookupsAndEscaping(t *testing.T) {
	t.Parallel()
	const hostile = "=Raj\x1b[2J\u009b\u202e\x7f!"
	o := newOperator(t, doortest.RecordAll, doortest.AnyoneMayAsk)
	s := o.Sandbox("w")
	id := string(s.ID)
	old := s.Commit("One", "--author="+hostile+" <raj@example.com>")
	s.Push()
	printed := o.do("run steer --sender slack:URAJ --name", hostile+"\n\t", id, hostile) + o.do("run rewrite", id)

	kinds := func(filter string) (found []api.Kind) {
		for _, record := range decode[api.AuditPage](t, o.do("audit list --json "+filter)).Records {
			found = append(found, record.Kind)
		}
		return found
	}
	assert.Equal(t, []api.Kind{api.KindRewrite, api.KindPush}, kinds("--commit "+old[:7]))
	assert.Equal(t, []api.Kind{api.KindRewrite}, kinds("--commit "+o.Tip("w")))
	assert.Equal(t, []api.Kind{api.KindPush}, kinds("--email RAJ@example.com --kind push --since 1h --repo acme/api --run "+id))
	assert.Empty(t, kinds("--verdict refused"))
	_, _, stderr := try(o.args("audit list --limit 1")...)
	assert.Contains(t, stderr, "add --cursor")

	rewrite := fmt.Sprint(o.Last(api.KindRewrite).Seq)
	assert.Contains(t, o.do("audit show", rewrite), old+" -> "+o.Tip("w"))
	assert.Equal(t, hostile+"\n\t", decode[api.Record](t, o.do("audit show --json", rewrite)).Steerers[0].Name)
	for _, line := range []string{"audit list", "audit list --json", "audit show " + rewrite, "audit export", "audit export --format csv", "run show " + id, "run list --json"} {
		out := o.do(line)
		assert.Contains(t, out, "=Raj", line)
		printed += out
	}
	assert.False(t, strings.ContainsAny(printed, "\x1b\u009b\u202e\x7f\t"), "%q", printed)
}

// appendRecords writes to the running door's store.
func (o operator) appendRecords(n int) {
	s, err := store.OpenExisting(o.T.Context(), store.Options{DataDir: o.DataDir})
	require.NoError(o.T, err)
	defer s.Close()
	require.NoError(o.T, s.Update(o.T.Context(), func(tx *store.Tx) (err error) {
		for i := 0; i < n && err == nil; i++ {
			_, err = tx.Append(api.Record{Kind: api.KindEvent, Reason: fmt.Sprintf("number %d.", i)})
		}
		return err
	}))
}

func TestExportGoesPastOnePage(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.appendRecords(search.MaxLimit + 1)
	assert.Equal(t, search.MaxLimit+1, strings.Count(o.do("audit export --kind event"), "\n"))
	rows, err := csv.NewReader(strings.NewReader(o.do("audit export --format csv"))).ReadAll()
	require.NoError(t, err)
	assert.Len(t, rows, 1+search.MaxLimit+4) // with the binding, the config and the first export
}

func TestTailMissesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.Sandbox("w")
	s.Commit("One")
	tail := start(t, nil, o.args("audit tail --json --interval 10ms")...)
	tail.await(`"kind":"run"`)
	o.appendRecords(2*search.DefaultLimit + 50)
	tail.await("number 249.")

	release := make(chan struct{})
	o.GitHub.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if fakegithub.KindOf(r) == fakegithub.Push {
			select {
			case <-release:
			case <-t.Context().Done():
			}
		}
		next.ServeHTTP(w, r)
	})
	push := s.Command("git", "push", "origin", "w")
	require.NoError(t, push.Start())
	tail.await(`"outcome":"unknown"`)
	close(release)
	require.NoError(t, push.Wait())
	tail.await(`"outcome":"applied"`)

	require.NoError(t, o.Stop())
	tail.await("still trying")
	o.Start()
	s.End()
	tail.await(`"action":"ended"`)

	var want, got []api.Seq
	for _, record := range slices.Backward(o.Records(api.AuditFilter{})) {
		if record.Kind == api.KindExport { // of the tail itself, which may come at any time
			continue
		}
		if want = append(want, record.Seq); record.Kind == api.KindPush {
			want = append(want, record.Seq) // once more, with its outcome
		}
	}
	for line := range strings.Lines(tail.signal(os.Interrupt).exits(0)) {
		if !strings.Contains(line, "still trying") && !strings.Contains(line, `"kind":"export"`) {
			got = append(got, decode[api.Record](t, line).Seq)
		}
	}
	assert.Equal(t, want, got)
}

func (o operator) head() string {
	return decode[map[string]string](o.T, o.do("audit verify --json"))["head"]
}

func (o operator) restore(backup string) {
	manual, err := os.ReadFile("../../docs/storage.md")
	require.NoError(o.T, err)
	commands := regexp.MustCompile(`(?s)mv data/gitdoor.*? data/gitdoor\.db`).FindString(string(manual))
	o.NewCheckout(nil).Shell("cd " + o.DataDir + "/.. && " + strings.Replace(commands, "/backups/gitdoor-monday.db", backup, 1))
}

func TestVerifyBackupAndRestore(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.appendRecords(3)
	backup, early := filepath.Join(o.Dir, "backup.db"), o.head()
	o.do("store backup", backup)
	fails(t, backup, o.args("store backup", backup)...)
	o.appendRecords(1)
	late := o.head()
	require.NoError(t, o.Stop())
	assert.Contains(t, o.do("audit verify --head", early), "whole. Its head is "+late)

	db, err := sql.Open("sqlite", filepath.Join(o.DataDir, store.FileName))
	require.NoError(t, err)
	var triggers string
	require.NoError(t, db.QueryRow(`SELECT group_concat('DROP TRIGGER ' || name, ';') FROM sqlite_master WHERE type = 'trigger'`).Scan(&triggers))
	_, err = db.Exec(triggers + `; UPDATE audit SET body = replace(body, 'number 1.', 'number 9.')`)
	require.NoError(t, err)
	require.NoError(t, db.Close())
	fails(t, "record 4", o.args("audit verify")...)

	o.restore(backup)
	assert.Equal(t, early, o.head())
	fails(t, "record 6 was removed", o.args("audit verify --head", late)...)
}

func TestCopyToPostgres(t *testing.T) {
	t.Parallel()
	database := storetest.PostgresURL(t)
	o := newOperator(t)
	o.appendRecords(3)
	head := o.head()
	backup := filepath.Join(o.Dir, "backup.db")
	o.do("store backup", backup)
	write(t, o.file, read(t, o.file)+fmt.Sprintf("database_url: %q\n", database))
	fails(t, "another door", o.args("store copy")...)
	require.NoError(t, o.Stop())
	o.restore(backup) // which no door has opened
	assert.Contains(t, o.do("store copy"), head)
	assert.Equal(t, head, o.head())
	fails(t, "copy nothing", o.args("store copy")...)
}
