package sandboxclient

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Sign has the door sign a commit that has no signature yet, and returns the armored
// signature. What the door refuses is an *[api.Error].
func (s *Sandbox) Sign(ctx context.Context, payload []byte) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	signature, err := call[api.Signature](ctx, s.door(), http.MethodPost, api.SignPath, nil, bytes.NewReader(payload))
	if api.CodeOf(err) == api.NeedsHistory {
		signature, err = s.signWithHistory(ctx, payload)
	}
	return signature.Armored, err
}

// signWithHistory sends the commit with all that upstream lacks of it, as a push would.
func (s *Sandbox) signWithHistory(ctx context.Context, payload []byte) (api.Signature, error) {
	own, err := s.Run(ctx)
	if err != nil {
		return api.Signature{}, err
	}
	run, err := pickRun(ctx, own)
	if err != nil {
		// The branch may get its name later. Any run on this repository has the same people.
		here := runsAt(own, readRemotes(ctx))
		if len(here) == 0 {
			return api.Signature{}, err
		}
		run = here[0]
	}
	tip, err := writeCommit(ctx, payload)
	if err != nil {
		return api.Signature{}, err
	}
	query := url.Values{"repo": {string(run.Repo)}, "branch": {string(run.Branch)}, "tip": {tip.String()}}
	var signature api.Signature
	// A remote-tracking ref may be stale, or another remote's. Then the door misses an object.
	for _, tracking := range [][]string{{"--remotes"}, {"--remotes=*/" + string(run.Base)}, nil} {
		var tracked string
		tracked, err = runGit(ctx, append([]string{"rev-parse"}, tracking...)...)
		if err != nil {
			return api.Signature{}, err
		}
		signature, err = postPack[api.Signature](ctx, s, api.SignPath+"?"+query.Encode(), tip, strings.Fields(tracked))
		if api.CodeOf(err) != policy.MissingObject {
			break
		}
	}
	return signature, err
}

func writeCommit(ctx context.Context, raw []byte) (oid.ID, error) {
	id, err := git{stdin: bytes.NewReader(raw)}.run(ctx, "hash-object", "-w", "-t", "commit", "--stdin")
	if err != nil {
		return oid.ID{}, err
	}
	return oid.Parse(id)
}

// SSHKeygen stands in for ssh-keygen, as git's gpg.ssh.program. It has the door sign,
// and hands every other job, such as checking a signature, to the real one.
func SSHKeygen(ctx context.Context, args []string) error {
	if len(args) < 3 || args[0] != "-Y" || args[1] != "sign" {
		real := exec.CommandContext(ctx, "ssh-keygen", args...)
		real.Stdin = os.Stdin
		real.Stdout = os.Stdout
		real.Stderr = os.Stderr
		return real.Run()
	}
	file := args[len(args)-1]
	payload, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	s, err := Open(os.Stderr)
	if err != nil {
		return err
	}
	armored, err := s.Sign(ctx, payload)
	if err != nil && api.CodeOf(err) == policy.Unavailable {
		return fmt.Errorf("%w; or go on unsigned, with `git -c commit.gpgsign=false ...`", err)
	}
	if err != nil {
		return err
	}
	return os.WriteFile(file+".sig", []byte(armored), 0o600)
}

// signRebuilt signs the commits that HEAD reaches and none of the earlier tips does, and
// moves the branch to them. One that the door refuses stays unsigned, for fix to mend.
func (s *Sandbox) signRebuilt(ctx context.Context, h *head, earlier ...oid.ID) error {
	revisions := []string{h.id.String()}
	for _, id := range earlier {
		revisions = append(revisions, "^"+id.String())
	}
	listed, err := feedGit(ctx, revisions, "rev-list", "--topo-order", "--reverse", "--stdin")
	if err != nil {
		return err
	}
	if listed == "" {
		return nil
	}
	moved := map[oid.ID]oid.ID{}
	for hex := range strings.FieldsSeq(listed) {
		id, err := oid.Parse(hex)
		if err != nil {
			return err
		}
		moved[id], err = s.signAgain(ctx, id, moved)
		if err != nil {
			return fmt.Errorf("the branch has moved, but is not signed; `gitdoor-sandbox fix` signs it: %w", err)
		}
	}
	return h.move(ctx, moved[h.id], nil, "sign")
}

func (s *Sandbox) signAgain(ctx context.Context, id oid.ID, moved map[oid.ID]oid.ID) (oid.ID, error) {
	var old bytes.Buffer
	if _, err := (git{stdout: &old}).run(ctx, "cat-file", "commit", id.String()); err != nil {
		return oid.ID{}, err
	}
	payload, err := policy.Reparent(old.Bytes(), moved)
	if err != nil {
		return oid.ID{}, err
	}
	armored, err := s.Sign(ctx, payload)
	if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Status == http.StatusForbidden {
		s.sayf("left a commit unsigned: %s", refusal.Error())
		return writeCommit(ctx, payload)
	}
	if err != nil {
		return oid.ID{}, err
	}
	return writeCommit(ctx, policy.AttachSignature(payload, armored))
}
