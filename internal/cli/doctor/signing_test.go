package doctor_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/cli/doctor"
	"github.com/gitdoor/gitdoor/internal/push/signing"
)

func TestSigningKeyIsCheckedAgainstTheAccount(t *testing.T) {
	t.Parallel()
	p := newSetup(t, nil)
	p.add("signing: {login: acme-agent, key_file: agent.key}")
	examine := func() doctor.Result {
		results := doctor.Examine(t.Context(), p.Config, doctor.Options{Branch: "agent/x"})
		i := slices.IndexFunc(results, func(result doctor.Result) bool { return result.Check == "signing" })
		require.GreaterOrEqual(t, i, 0)
		return results[i]
	}
	key, err := signing.WriteNewKey(filepath.Join(filepath.Dir(p.Config), "agent.key"))
	require.NoError(t, err)
	p.GitHub.AddUser("acme-agent", 7007)
	register := func(public string) {
		p.GitHub.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if strings.HasSuffix(r.URL.Path, "/users/acme-agent/ssh_signing_keys") {
				fmt.Fprintf(w, `[{"id": 1, "key": %q}]`, public)
				return
			}
			next.ServeHTTP(w, r)
		})
	}
	register("ssh-ed25519 AAAAanother")
	result := examine()
	assert.Equal(t, doctor.Failed, result.Status)
	assert.Contains(t, result.Mend, key.Public())
	register(key.Public())
	assert.Equal(t, doctor.OK, examine().Status)
}
