package cli_test

import (
	"net/http"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
)

func TestImportIsAllOrNothing(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.GitHub.AddUser("lee", 6001)
	o.GitHub.AddUser("kim", 6002)
	o.GitHub.AddUser("ann", 6003)
	o.do("binding set slack:URAJ raj --alias teams:raj")
	file := filepath.Join(o.Dir, "people.csv")
	const good = "principal,login,aliases\nslack:UIVY,Ivy-Dev\nslack:URAJ,raj,email:raj@example.com\nslack:ULEE,lee\n"
	before := o.Records(api.AuditFilter{})

	write(t, file, good+"slack:UNO,nobody\nslack:ULEE,kim\nteams:lee,lee\nslack:UANN,ann,teams:raj\nUKIM,kim\n"+
		"schedule:nightly,kim\n")
	status, _, faults := try(o.args("binding import", file)...)
	assert.Equal(t, 1, status)
	for _, fault := range []string{
		"row 5: GitHub has no user with the login nobody", "row 6: slack:ULEE is in row 4 too",
		"row 7: the login lee belongs to the binding of slack:ULEE in row 4",
		"row 8: teams:raj belongs to the binding of slack:URAJ in row 3",
		`row 9: "UKIM" is not a principal`, "row 10: schedule:nightly is no person",
	} {
		assert.Contains(t, faults, fault)
	}
	fails(t, "row 2: slack:UIVY is bound in the config file",
		o.args("binding import", write(t, file, "principal,login\nslack:UIVY,kim\nslack:ULEE,lee"))...)

	const changes = `2 +unchanged +slack:UIVY .*\n3 +updated +slack:URAJ +raj +5150 +teams:raj email:raj@example.com\n` +
		`4 +created +slack:ULEE +lee +6001`
	assert.Regexp(t, changes, o.do("binding import --dry-run", write(t, file, good)))
	require.Equal(t, before, o.Records(api.AuditFilter{}))
	assert.Regexp(t, changes, o.do("binding import", file))
	assert.Len(t, o.Records(api.AuditFilter{}), len(before)+2)
	assert.Regexp(t, `slack:ULEE +lee +6001`, o.do("binding list"))

	o.GitHub.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(http.StatusBadGateway) })
	assert.NotRegexp(t, "created|updated", o.do("binding import", file), "a repeated import needs no GitHub")
	fails(t, "unavailable", o.args("binding import", write(t, file, good+"slack:UKIM,kim"))...)
}

func TestImportOfADirectorysExport(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	file := write(t, filepath.Join(o.Dir, "staff.csv"), "Mail,Slack,Code host\nraj@example.com,URAJ,raj\nlee@example.com,ULEE,\n")
	fails(t, "give --column", o.args("binding import", file)...)
	command := o.args("binding import --column slack=Slack --column email=Mail --login-column code_host", file)
	fails(t, "row 3: it has no GitHub login; fill that in, or give --skip-blank", command...)
	assert.Regexp(t, `2 +created +slack:URAJ +raj +5150 +email:raj@example.com`, gitdoor(t, append(command, "--skip-blank")...))
}
