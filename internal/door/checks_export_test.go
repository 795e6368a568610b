package door

import "github.com/gitdoor/gitdoor/internal/push"

// AddCheck does what one more entry in push.Checks does.
func (d *Door) AddCheck(check push.Check) {
	d.services.pushes.Checks = append(d.services.pushes.Checks, check)
}
