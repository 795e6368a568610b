package agent

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gitdoor/gitdoor/internal/agent/egress"
)

func TestEveryModelsHostCanBeRead(t *testing.T) {
	for _, p := range profiles {
		for _, name := range p.hosts {
			_, err := egress.ParseHost(name)
			assert.NoError(t, err)
		}
	}
}
