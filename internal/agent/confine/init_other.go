//go:build !linux

package confine

import "errors"

// Init is the first process of a box, which only Linux can make.
func Init([]string) (status int, err error) { return 0, errors.ErrUnsupported }
