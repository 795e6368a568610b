package policy

import (
	"strconv"
	"strings"

	"github.com/gitdoor/gitdoor/internal/github/conventions"
)

// Pair is an exact name and address, compared as bytes. Neither counts alone:
// GitHub links a commit by its address and shows its name.
type Pair struct {
	Name  string `json:"name"`
	Email string `json:"email"`
}

func (p Pair) String() string { return p.Name + " <" + p.Email + ">" }

// Escaped returns the pair as it may be shown and stored as text.
func (p Pair) Escaped() Pair { return Pair{Escape(p.Name), Escape(p.Email)} }

// UserID is GitHub's numeric id of an account. It outlives renames.
type UserID int64

// Account is a GitHub user or an App's bot user.
type Account struct {
	Login string `json:"login"`
	ID    UserID `json:"id"`
}

// Pair returns the pair that GitHub links to the account, whatever its later name.
func (a Account) Pair(noreplyDomain string) Pair {
	return Pair{a.Login, conventions.NoreplyAddress(int64(a.ID), a.Login, noreplyDomain)}
}

// Escape writes control characters, line separators, direction marks and bytes
// that are not UTF-8 as Go escapes, and doubles backslashes. The result is safe
// on one line of a terminal, and different inputs stay different.
func Escape(text string) string {
	quoted := strconv.Quote(text)
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}
