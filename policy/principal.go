package policy

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Principal is "surface:id", such as "slack:UIVY": someone or something that
// asks for work. It is never blank.
type Principal string

// Surface is where a principal speaks from, such as "slack".
type Surface string

var surfaceForm = lazyRegexp(`^[a-z][a-z0-9_-]{0,31}$`)

// ParsePrincipal checks a principal and returns its one spelling. The surface
// and an email address ignore letter case; other ids are the surface's own and
// are kept as given.
func ParsePrincipal(text string) (Principal, error) {
	surface, id, _ := strings.Cut(text, ":")
	surface = strings.ToLower(surface)
	if surface == "email" {
		id = strings.Map(lowerASCII, id)
	}
	if !utf8.ValidString(text) || !surfaceForm().MatchString(surface) || !validPrincipalID(id) {
		return "", fmt.Errorf("%.80q is not a principal: write surface:id, as in slack:U123, with no blanks", text)
	}
	return Principal(surface + ":" + id), nil
}

func validPrincipalID(id string) bool {
	const maxRunes = 254
	invisible := func(r rune) bool { return unicode.In(r, unicode.C, unicode.Z) }
	return id != "" && utf8.RuneCountInString(id) <= maxRunes && !strings.ContainsFunc(id, invisible)
}

// lowerASCII leaves other letters alone: Unicode folds the Kelvin sign to "k",
// which would make two addresses one.
func lowerASCII(r rune) rune {
	if 'A' <= r && r <= 'Z' {
		return r + 'a' - 'A'
	}
	return r
}

// UnmarshalText is ParsePrincipal.
func (p *Principal) UnmarshalText(text []byte) (err error) {
	*p, err = ParsePrincipal(string(text))
	return err
}

// Surface returns the part before the colon.
func (p Principal) Surface() Surface {
	surface, _, _ := strings.Cut(string(p), ":")
	return Surface(surface)
}

// ID returns the part after the colon.
func (p Principal) ID() string {
	_, id, _ := strings.Cut(string(p), ":")
	return id
}

// GitHubID returns the account that a principal such as "github:4242" is, and zero for any
// other. An account has one spelling, so that "github:04242" cannot get round a freeze.
func (p Principal) GitHubID() UserID {
	id, _ := strconv.ParseInt(p.ID(), 10, 64)
	if id <= 0 || UserID(id).Principal() != p {
		return 0
	}
	return UserID(id)
}

// Principal returns the account's principal on the surface github.
func (id UserID) Principal() Principal { return Principal(fmt.Sprintf("%s:%d", GitHubSurface, id)) }

// Person is a principal with the display name that the bot vouches for.
type Person struct {
	Principal Principal `json:"principal"`
	Name      string    `json:"name,omitempty"`
}

// Class is how far the bot trusts whatever set a run off.
type Class string

// The classes. A run that names none is Untrusted.
const (
	Untrusted  Class = "untrusted"
	Trusted    Class = "trusted"
	Autonomous Class = "autonomous"
	Schedule   Class = "schedule"
)
