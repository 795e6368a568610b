package demo

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/policy"
)

// shell runs a script's commands in one directory. After a failure it does nothing more.
type shell struct {
	*demo
	ctx context.Context
	dir string
	env []string
	err error
}

// shell returns an empty directory under these variables, and none of the user's but PATH.
func (d *demo) shell(ctx context.Context, variables map[string]string) *shell {
	s := &shell{demo: d, ctx: ctx}
	s.env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + d.Dir, "GIT_CONFIG_NOSYSTEM=1", "LC_ALL=C"}
	for name, value := range variables {
		s.env = append(s.env, name+"="+value)
	}
	s.dir, s.err = os.MkdirTemp(d.Dir, "sandbox-")
	return s
}

func (s *shell) require(ok bool, format string, args ...any) {
	if s.err == nil && !ok {
		s.err = fmt.Errorf(format, args...)
	}
}

// write replaces the one file of the repository.
func (s *shell) write(content string) {
	if s.err != nil {
		return
	}
	s.err = os.WriteFile(filepath.Join(s.dir, "retry.conf"), []byte(content), 0o600)
}

func (s *shell) exec(args []string) (string, error) {
	cmd := exec.CommandContext(s.ctx, "git", args...)
	cmd.Dir = s.dir
	cmd.Env = s.env
	cmd.WaitDelay = time.Second
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// quietly runs git, which must succeed, and shows nothing.
func (s *shell) quietly(args ...string) string {
	if s.err != nil {
		return ""
	}
	out, err := s.exec(args)
	s.require(err == nil, "git %s: %v\n%s", args[0], err, out)
	return strings.TrimSpace(out)
}

// git shows a command that must succeed.
func (s *shell) git(args ...string) {
	if s.err != nil {
		return
	}
	s.show("sandbox", "git", args, s.quietly(args...))
}

// refused shows a command that the door must refuse with this code.
func (s *shell) refused(code policy.Code, args ...string) {
	if s.err != nil {
		return
	}
	out, err := s.exec(args)
	s.show("sandbox", "git", args, out)
	s.require(err != nil && strings.Contains(out, "("+string(code)+": "), "the push was not refused as %s", code)
}

// gitdoor shows a command of a key's holder, which must succeed.
func (s *shell) gitdoor(who, key string, args ...string) string {
	if s.err != nil {
		return ""
	}
	var out bytes.Buffer
	s.err = s.Gitdoor(s.ctx, s.door.AdminURL, key, args, &out)
	s.show(who, "gitdoor", args, out.String())
	return out.String()
}

// upstream asks the stand-in's own copy of a repository, without going through the door.
func (s *shell) upstream(repo policy.RepoName, args ...string) string {
	return s.quietly(append([]string{"--git-dir", s.repos[repo].Dir}, args...)...)
}

func (s *shell) show(who, program string, args []string, out string) {
	for _, arg := range args {
		if strings.ContainsAny(arg, " <%") {
			arg = "'" + arg + "'"
		}
		program += " " + arg
	}
	s.say("   %s$ %s", who, s.bold(program))
	s.quote(out)
}

func (d *demo) quote(text string) {
	for line := range strings.Lines(text) {
		d.say("   %s", strings.TrimRight(line, " \n"))
	}
}
