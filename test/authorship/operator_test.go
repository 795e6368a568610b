package authorship

import (
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
)

// This file has the steps of whoever runs the door.

func (s *story) restart() {
	s.world.Start(s.config...)
	s.sayf("(the door is up again)")
}

func (s *story) freeze() {
	s.commit()
	freeze, err := s.world.OnCall.Freeze(s.t.Context(), api.CreateFreeze{Repo: "acme/api", Reason: "a drill"})
	require.NoError(s.t, err)
	out, ok := s.run(s.agent, "git push --force origin "+s.current.local+":"+s.current.name)
	if ok || !strings.Contains(out, "frozen") {
		s.broke(freezeHolds, "the push is not refused as frozen")
	}
	s.judgeUpstream()
	require.NoError(s.t, s.world.OnCall.Unfreeze(s.t.Context(), freeze.ID))
	s.sayf("(the freeze is lifted)")
}
