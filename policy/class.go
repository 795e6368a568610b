package policy

import (
	"cmp"
	"fmt"

	"github.com/gitdoor/gitdoor/internal/github/conventions"
	"github.com/gitdoor/gitdoor/oid"
)

// ParseClass checks a class. The empty text is Untrusted.
func ParseClass(text string) (Class, error) {
	switch class := cmp.Or(Class(text), Untrusted); class {
	case Untrusted, Trusted, Autonomous, Schedule:
		return class, nil
	}
	return "", fmt.Errorf("%.40q is not a class: write untrusted, trusted, autonomous or schedule", text)
}

// Synthetic reports whether runs of the class are for no person.
func (c Class) Synthetic() bool { return c == Autonomous || c == Schedule }

// Synthetic reports whether the principal stands for no person. Its surface is
// then the name of its class, and it can have no binding.
func (p Principal) Synthetic() bool { return Class(p.Surface()).Synthetic() }

// Requester returns whom a run of the class is for when sender asks for it.
// When a person starts a synthetic run, its requester is a principal such as
// "autonomous:slack", and the person is returned as triggeredBy.
func (c Class) Requester(sender Principal) (requester, triggeredBy Principal) {
	if !c.Synthetic() || sender.Synthetic() {
		return sender, ""
	}
	return Principal(string(c) + ":" + string(sender.Surface())), sender
}

// ClassFor returns the class of a run. A synthetic principal always gets its own
// class: the default, Untrusted, yields to it, and any other is an error.
func ClassFor(requester Principal, asked Class) (Class, error) {
	class, err := ParseClass(string(asked))
	if err != nil {
		return class, err
	}
	if !requester.Synthetic() {
		return class, nil
	}
	own := Class(requester.Surface())
	if class != Untrusted && class != own {
		return "", fmt.Errorf("%s is no person, so its runs are of class %s, not %s", requester, own, class)
	}
	return own, nil
}

// ShipPolicy says which runs need an approval to ship, that is, to have a pull
// request that is ready for review.
type ShipPolicy string

// The policies. Anything but ShipTrusted asks for an approval.
const (
	ShipApproval ShipPolicy = "approval"
	ShipTrusted  ShipPolicy = "trusted"
)

// ShipVerdict is the answer of the ship gate.
type ShipVerdict int

// The answers. The zero value denies.
const (
	ShipDenied ShipVerdict = iota
	ShipNeedsApproval
	ShipAllowed
)

// Ship decides whether a run may ship tip. approvedTip is zero if nobody has
// approved; an approval of any other tip counts for nothing.
func Ship(class Class, p ShipPolicy, approvedTip, tip oid.ID) ShipVerdict {
	switch {
	case class == Autonomous:
		return ShipDenied
	case class == Trusted && p == ShipTrusted:
		return ShipAllowed
	case !tip.IsZero() && approvedTip == tip:
		return ShipAllowed
	}
	return ShipNeedsApproval
}

// CheckApprover returns nil if the approval is a person's, and reached the bot
// in a way that it trusts. [Callers] must admit the approver as well.
func CheckApprover(approver Principal, class Class) error {
	if approver.ID() == "" || approver.Synthetic() || conventions.IsBotLogin(approver.ID()) {
		return fmt.Errorf("the approver must be a person, and %q is none", approver)
	}
	if class != Trusted {
		return fmt.Errorf("an approval must be of class trusted, not %.40q", class)
	}
	return nil
}
