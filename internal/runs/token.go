package runs

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"maps"
	"net/http"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/git/gitcmd"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/internal/store/sqldb"
)

// Token is a run's credential. Only its hash is stored.
type Token string

const tokenPrefix = "gdr_" // for secret scanners

func newToken() Token { return Token(tokenPrefix + strings.ToLower(rand.Text()+rand.Text())) }

// firstToken is the token that a run is created with. A retried creation must
// give it again, so it is derived: from the API key, which the store never
// holds, and from a salt, which no sandbox ever sees.
func firstToken(key config.APIKey, salt string) Token {
	mac := hmac.New(sha256.New, []byte(key.Token.Reveal()))
	mac.Write([]byte(salt))
	return Token(tokenPrefix + hex.EncodeToString(mac.Sum(nil)))
}

func (t Token) hash() sqldb.Hash { return sha256.Sum256([]byte(t)) }

// Authenticate returns the run whose token this is, live or not.
func (s *Service) Authenticate(ctx context.Context, token Token) (*store.Run, error) {
	unknown := api.Errorf(http.StatusUnauthorized, api.Unauthenticated,
		"this is no run's token; use the env that the run was created with, "+
			"or send its token as a Basic password or a Bearer")
	if !strings.HasPrefix(string(token), tokenPrefix) {
		return nil, unknown
	}
	run, err := s.Store.RunByToken(ctx, token.hash())
	if errors.Is(err, store.ErrNotFound) {
		return nil, unknown
	}
	return run, err
}

// lease shows a run with its token and env, or without if the token is empty.
func (s *Service) lease(ctx context.Context, run *store.Run, token Token) api.Lease {
	lease := api.Lease{Run: s.View(ctx, run), Token: string(token)}
	if token == "" {
		return lease
	}
	cfg := s.Config.For(ctx)
	door := cfg.PublicURL + "/"
	// Sent unasked, the credential saves each git command a 401 round trip.
	settings := []gitcmd.Setting{{Key: "http." + door + ".extraHeader",
		Value: "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("gitdoor:"+token))}}
	for _, prefix := range cfg.GitHub.URLPrefixes() {
		settings = append(settings, gitcmd.Setting{Key: "url." + door + ".insteadOf", Value: prefix})
	}
	lease.Env = map[string]string{
		api.EnvURL:            cfg.PublicURL,
		api.EnvToken:          string(token),
		"GIT_TERMINAL_PROMPT": "0",
		// cargo's own git library does not read GIT_CONFIG_*.
		"CARGO_NET_GIT_FETCH_WITH_CLI": "true",
		// Nor does Poetry's, and uv would first ask GitHub's API.
		"POETRY_SYSTEM_GIT_CLIENT": "true",
		"UV_NO_GITHUB_FAST_PATH":   "1",
	}
	maps.Copy(lease.Env, ghEnv(cfg.PublicURL, token))
	for _, variable := range gitcmd.ConfigEnv(settings) {
		name, value, _ := strings.Cut(variable, "=")
		lease.Env[name] = value
	}
	if run.Access == api.Write {
		lease.Env["GITDOOR_BRANCH"] = cmp.Or(string(lease.Branch), string(lease.BranchPrefix))
		lease.Env["GIT_AUTHOR_NAME"] = run.Author.Name
		lease.Env["GIT_AUTHOR_EMAIL"] = run.Author.Email
		lease.Env["GIT_COMMITTER_NAME"] = run.Committer.Name
		lease.Env["GIT_COMMITTER_EMAIL"] = run.Committer.Email
	}
	return lease
}
