package confine

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestMacOSIsToldTheWayOut(t *testing.T) {
	assert.ErrorContains(t, check(t.Context(), "darwin"), "Linux virtual machine")
}
