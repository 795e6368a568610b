package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/internal/github/conventions"
)

// Callers says who may ask, surface by surface. A surface that is not listed
// admits anyone; a listed one admits only those whom an entry names.
type Callers map[Surface]SurfaceRule

// SurfaceRule is the list of one surface.
type SurfaceRule struct {
	Allow   []Allow
	Context QuoteMode
	// Unlisted is set if the surface has a context and no list.
	Unlisted bool
}

// Caller is a sender with what is known about them.
type Caller struct {
	Principal  Principal
	Roles      []string // vouched for by the bot
	Permission string   // GitHub's role in the repository; "" if not asked, or if asking failed
}

// GitHubSurface is the one surface whose ids are GitHub accounts.
const GitHubSurface Surface = "github"

// ParseSurface checks a surface's name and returns it in lower case.
func ParseSurface(text string) (Surface, error) {
	p, err := ParsePrincipal(text + ":id")
	if err != nil || p.ID() != "id" {
		return "", fmt.Errorf("%.80q is not a surface: write what comes before a principal's colon, as in slack", text)
	}
	return p.Surface(), nil
}

// Allow is one entry of a list, made by [ParseAllow]. The zero Allow admits nobody.
type Allow struct {
	kind  allowKind
	value string
}

type allowKind int

const (
	allowAny allowKind = iota + 1
	allowUser
	allowRole
	allowAddress
	allowPermission
)

// Level is the least role on GitHub that something takes.
type Level string

// The levels that the door itself asks for.
const (
	ReadLevel   Level = "read"
	TriageLevel Level = "triage"
	WriteLevel  Level = "write"
)

// HeldBy reports whether a role, as GitHub names it, is this level or more.
func (l Level) HeldBy(role string) bool { return conventions.RoleIncludes(role, string(l)) }

// address is one bare address. A second "@", a comment or a list could make an
// id end in a trusted domain while its mail comes from another.
var address = lazyRegexp(`^[^@<>()\[\]\\,;:"\pC\pZ]+@[\pL\pN*._-]+$`)

// ParseAllow reads one entry of a surface's list: "any", "user:ID", "role:NAME",
// "permission:LEVEL" or an address in which "*" stands for any characters.
func ParseAllow(surface Surface, text string) (Allow, error) {
	kind, value, _ := strings.Cut(text, ":")
	kind = strings.ToLower(kind)
	value = strings.TrimSpace(value)
	switch {
	case strings.EqualFold(text, "any"):
		return Allow{kind: allowAny}, nil
	case address().MatchString(text):
		return Allow{allowAddress, strings.Map(lowerASCII, text)}, nil
	case strings.Contains(value, "*"):
		return Allow{}, fmt.Errorf(`%.80q: "*" works only in an address pattern; write any to admit everyone`, text)
	case kind == "user":
		user, err := ParsePrincipal(string(surface) + ":" + value)
		if err != nil {
			return Allow{}, err
		}
		return Allow{allowUser, user.ID()}, nil
	case kind == "role" && value != "":
		return Allow{allowRole, value}, nil
	case kind == "permission" && surface != GitHubSurface:
		return Allow{}, fmt.Errorf("%.80q works only on the github surface", text)
	case kind == "permission":
		roles := conventions.Roles()
		if level := strings.ToLower(value); slices.Contains(roles, level) {
			return Allow{allowPermission, level}, nil
		}
		return Allow{}, fmt.Errorf("%.80q is not a permission: write one of %s", value, strings.Join(roles, ", "))
	}
	return Allow{}, fmt.Errorf(
		"%.80q is not an entry: write user:ID, role:NAME, permission:LEVEL, *@example.com or any", text)
}

func (a Allow) admits(caller Caller) bool {
	id := caller.Principal.ID()
	switch a.kind {
	case allowAny:
		return true
	case allowUser:
		return id == a.value
	case allowRole:
		return slices.Contains(caller.Roles, a.value)
	case allowAddress:
		return address().MatchString(id) && glob(a.value, strings.Map(lowerASCII, id))
	case allowPermission:
		return !conventions.IsBotLogin(id) && Level(a.value).HeldBy(caller.Permission)
	}
	return false
}

// Admits reports whether the caller may start, steer or approve a run.
func (c Callers) Admits(caller Caller) bool {
	if caller.Principal.ID() == "" {
		return false
	}
	rule, listed := c[caller.Principal.Surface()]
	return !listed || rule.Unlisted || slices.ContainsFunc(rule.Allow, func(a Allow) bool { return a.admits(caller) })
}

// NeedsPermission reports whether only GitHub's answer could admit the caller,
// so that it is worth asking.
func (c Callers) NeedsPermission(caller Caller) bool {
	caller.Permission = ""
	if c.Admits(caller) {
		return false
	}
	caller.Permission = "admin"
	return c.Admits(caller)
}
