package policy

import (
	"fmt"
	"strings"

	"github.com/gitdoor/gitdoor/internal/github/conventions"
)

// ParseLogin checks the login of a person. What it returns is safe in a URL's
// path, a pair and a mention.
func ParseLogin(text string) (string, error) {
	if !conventions.IsLogin(text) {
		return "", fmt.Errorf(
			"%.60q is not a person's GitHub login: write up to 39 letters, digits and hyphens, with no @", text)
	}
	return text, nil
}

// Binding is the claim that some principals are one GitHub account.
type Binding struct {
	Principal Principal
	Login     string // may be empty once there is an ID: a renamed account's login can pass to another
	ID        UserID // zero until the login is resolved
	Aliases   []Principal
}

// Principals returns the principal, then its aliases.
func (b Binding) Principals() []Principal { return append([]Principal{b.Principal}, b.Aliases...) }

// Check returns nil if the binding is well formed, whatever others there are.
func (b Binding) Check() error {
	seen := map[Principal]bool{}
	for _, p := range b.Principals() {
		parsed, err := ParsePrincipal(string(p))
		switch {
		case err != nil:
			return err
		case parsed != p:
			return fmt.Errorf("%s must be spelled %s", p, parsed)
		case p.Synthetic():
			return fmt.Errorf("%s is no person, so it can have no binding", p)
		case seen[p]:
			return fmt.Errorf("the binding of %s names %s twice", b.Principal, p)
		}
		seen[p] = true
	}
	if b.Login == "" && b.ID != 0 {
		return nil
	}
	_, err := ParseLogin(b.Login)
	return err
}

// BindingConflict is two bindings that claim one principal, login or account.
type BindingConflict struct {
	Claim         string // such as "the login ivy-dev"
	First, Second Principal
}

func (c *BindingConflict) Error() string {
	return fmt.Sprintf("%s is claimed by both %s and %s; one person on several surfaces is one binding with aliases",
		c.Claim, c.First, c.Second)
}

// CheckBindings returns nil if the bindings can all hold at once. Two that
// cannot are a [*BindingConflict], in the order given.
func CheckBindings(bindings []Binding) error {
	holders := map[string]Principal{}
	for _, b := range bindings {
		if err := b.Check(); err != nil {
			return err
		}
		for _, claim := range b.claims() {
			if first, taken := holders[claim]; taken {
				return &BindingConflict{claim, first, b.Principal}
			}
			holders[claim] = b.Principal
		}
	}
	return nil
}

func (b Binding) claims() []string {
	var claims []string
	if b.Login != "" {
		claims = append(claims, "the login "+strings.ToLower(b.Login))
	}
	if b.ID != 0 {
		claims = append(claims, fmt.Sprintf("the GitHub account with id %d", b.ID))
	}
	for _, p := range b.Principals() {
		claims = append(claims, "the principal "+string(p))
	}
	return claims
}
