package fakegithub

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v4"
	"github.com/google/go-github/v66/github"

	"github.com/gitdoor/gitdoor/policy"
)

// TokenScope is what an installation token was narrowed to.
type TokenScope struct {
	Repos       []policy.RepoID // nil is all of the installation's
	Permissions map[string]string
}

type token struct {
	TokenScope
	serial          int64
	installation    *installation // nil for a person's
	login           string
	minted, expires time.Time
	revoked         bool
	lagged          int
}

// PersonalToken returns a token with which a git client reads and writes every
// repository as this person. Rulesets bind it.
func (s *Server) PersonalToken(login string) string {
	defer s.locked()()
	secret := "ghp_" + randomText(36)
	permissions := map[string]string{
		"contents": "write", "pull_requests": "write", "issues": "write", "workflows": "write", "metadata": "read",
	}
	s.tokens[secret] = &token{serial: s.nextID(), login: login, expires: time.Now().AddDate(1, 0, 0),
		TokenScope: TokenScope{Permissions: permissions}}
	return secret
}

// RevokeTokens voids every installation token minted so far.
func (s *Server) RevokeTokens() {
	defer s.locked()()
	for _, t := range s.tokens {
		t.revoked = t.installation != nil
	}
}

// SetFreshTokenLag makes an installation token younger than lag get 401, 404 and 403 in turn.
func (s *Server) SetFreshTokenLag(lag time.Duration) {
	defer s.locked()()
	s.tokenLag = lag
}

// Tokens returns every token ever minted, oldest first.
func (s *Server) Tokens() []string {
	defer s.locked()()
	bySerial := func(a, b string) int { return cmp.Compare(s.tokens[a].serial, s.tokens[b].serial) }
	return slices.SortedFunc(maps.Keys(s.tokens), bySerial)
}

// ScopeOf returns what one of Tokens may do.
func (s *Server) ScopeOf(secret string) TokenScope {
	defer s.locked()()
	return s.tokens[secret].TokenScope
}

// authenticate returns the token with this secret, or the status that refuses it.
func (s *Server) authenticate(secret string) (*token, int) {
	t := s.tokens[secret]
	switch {
	case t == nil || t.revoked || time.Now().After(t.expires):
		return nil, http.StatusUnauthorized
	case t.installation == nil:
		return t, 0
	case t.installation != s.installationOn(t.installation.owner):
		return nil, http.StatusUnauthorized
	case t.installation.suspended:
		return nil, http.StatusForbidden
	case time.Since(t.minted) < s.tokenLag:
		t.lagged++
		return nil, []int{http.StatusForbidden, http.StatusUnauthorized, http.StatusNotFound}[t.lagged%3]
	}
	return t, 0
}

// covers reports whether the token is for the repository. A nil token is nobody's.
func (t *token) covers(r *Repo) bool {
	if t == nil || t.installation == nil {
		return t != nil
	}
	return r.installation() == t.installation && (t.Repos == nil || slices.Contains(t.Repos, r.ID))
}

func (t *token) sees(r *Repo) bool { return r != nil && (r.public || t.covers(r)) }

func (t *token) may(r *Repo, permission, level string) bool {
	return (r.public && level == "read") || (t.covers(r) && includes(t.Permissions[permission], level))
}

func includes(has, wants string) bool { return has == "write" || (has == "read" && wants == "read") }

// validJWT holds a token to GitHub's rules for an App's.
func (s *Server) validJWT(header string) bool {
	text, isBearer := strings.CutPrefix(header, "Bearer ")
	var claims jwt.RegisteredClaims
	_, err := jwt.ParseWithClaims(text, &claims, func(*jwt.Token) (any, error) { return appKey().public, nil },
		jwt.WithValidMethods([]string{"RS256"}), jwt.WithoutClaimsValidation())
	if !isBearer || err != nil || claims.Issuer != strconv.FormatInt(s.AppID, 10) {
		return false
	}
	now := time.Now().Add(s.clockOffset)
	return claims.VerifyIssuedAt(now, true) && claims.VerifyExpiresAt(now, true) &&
		claims.ExpiresAt.Sub(now) <= 10*time.Minute
}

// SetClockOffset puts the clock by which the stand-in checks JWTs and dates its
// API's responses ahead of this machine's or, if negative, behind it.
func (s *Server) SetClockOffset(offset time.Duration) {
	defer s.locked()()
	s.clockOffset = offset
}

func (s *Server) mint(c *call) answer {
	var in *installation
	for _, candidate := range s.installations {
		if strconv.FormatInt(candidate.id, 10) == c.PathValue("id") {
			in = candidate
		}
	}
	var ask struct {
		Repositories  []string
		RepositoryIDs []policy.RepoID `json:"repository_ids"`
		Permissions   map[string]string
	}
	switch {
	case in == nil:
		return notFound
	case in.suspended:
		return failure(http.StatusForbidden, "This installation has been suspended")
	case !c.decode(&ask):
		return badJSON
	}
	t := &token{serial: s.nextID(), installation: in, login: s.Bot.Login, minted: time.Now(),
		expires: wholeSecondAfter(s.options.TokenTTL), TokenScope: TokenScope{Permissions: s.options.Permissions}}
	for name, level := range ask.Permissions {
		if !includes(s.options.Permissions[name], level) {
			return failure(http.StatusUnprocessableEntity, "The permissions requested are not granted to this installation.")
		}
		t.Permissions = ask.Permissions
	}
	var repos []*Repo
	for _, id := range ask.RepositoryIDs {
		repos = append(repos, s.repos[id])
	}
	for _, name := range ask.Repositories {
		repo, _ := s.lookUp(in.owner, name)
		if repo != nil && !strings.EqualFold(repo.name.Name(), name) {
			repo = nil
		}
		repos = append(repos, repo)
	}
	var listed []*github.Repository
	for _, repo := range repos {
		if repo == nil || repo.installation() != in {
			return failure(http.StatusUnprocessableEntity,
				"There is at least one repository that does not exist or is not accessible to the parent installation.")
		}
		t.Repos = append(t.Repos, repo.ID)
		listed = append(listed, repo.json())
	}
	// As long and as oddly spelled as GitHub's newer tokens.
	secret := fmt.Sprintf("ghs_%d_%s.%s.%s", s.AppID, randomText(36), randomText(380), randomText(86))
	s.tokens[secret] = t
	return answer{http.StatusCreated, struct {
		Token        string               `json:"token"`
		ExpiresAt    time.Time            `json:"expires_at"`
		Permissions  map[string]string    `json:"permissions"`
		Repositories []*github.Repository `json:"repositories,omitempty"`
	}{secret, t.expires.UTC(), t.Permissions, listed}}
}

// wholeSecondAfter rounds up, since GitHub's times have no fractions.
func wholeSecondAfter(d time.Duration) time.Time {
	return time.Now().Add(d + time.Second - 1).Truncate(time.Second)
}
