package sandboxclient_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gitdoor/gitdoor/test/doortest"
)

func TestProjectsHookStillFindsTheFilesBesideIt(t *testing.T) {
	t.Parallel()
	s := doortest.New(t).Sandbox("w")
	s.Shell(`mkdir -p .git/hooks && cd .git/hooks && echo 'echo Ticket: 7 >>"$1"' >commit-msg.part &&
		printf '#!/bin/sh\n[ ! -f "$0".part ] || . "$0".part\n' >multi && chmod +x multi && ln -sf multi commit-msg`)
	do(s, "setup")
	message := s.Shell("git commit -q --allow-empty -m One && git log -1 --format=%B")
	assert.Contains(t, message, "Ticket: 7")
	assert.Contains(t, message, "Co-Authored-By:")
}
