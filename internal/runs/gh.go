package runs

import (
	"github.com/gitdoor/gitdoor/api"
)

// ghEnv returns the variables that make stock gh use the door. They can do that only
// for a door on https and port 443; for any other, `gitdoor-sandbox setup` does.
// GH_TOKEN is left unset, because other programs would send it to github.com.
func ghEnv(publicURL string, token Token) map[string]string {
	env := map[string]string{"GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1", "GH_TELEMETRY": "0"}
	if host, direct := api.GHHost(publicURL); direct {
		env["GH_HOST"] = host
		env["GH_ENTERPRISE_TOKEN"] = string(token)
	}
	return env
}
