package e2e

import (
	"testing"

	"github.com/gitdoor/gitdoor/test/doortest"
)

func TestMain(m *testing.M) { doortest.RunWithSandboxTool(m) }
