package sandboxclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// ErrRefused is returned once the door's refusal has been written out.
var ErrRefused = errors.New("the door would refuse this push")

// verdict is the door's answer about HEAD.
type verdict struct {
	api.Check
	head
	run      api.Run
	rewrites []api.Move
	upstream oid.ID // the tip of the run's branch
}

// Verdict returns what the door would say to a push of HEAD to the run's branch.
// With all, the commits already pushed are judged too.
func (s *Sandbox) Verdict(ctx context.Context, all bool) (api.Check, error) {
	v, err := s.judge(ctx, all)
	return v.Check, err
}

func (s *Sandbox) judge(ctx context.Context, all bool) (v verdict, err error) {
	if v.head, err = readHead(ctx); err != nil {
		return v, err
	}
	own, err := s.Run(ctx)
	if v.run, v.rewrites = own.Run, own.Rewrites; err != nil {
		return v, err
	} else if v.run.Access != api.Write {
		v.Check = api.Check{Verdict: policy.Refused, Refusal: policy.RefRule{}.Check(policy.Update{})}
		return v, nil
	}
	var base oid.ID
	if v.upstream, base, err = s.upstreamTips(ctx, v.run); err != nil {
		return v, err
	}
	// rev-list drops the tips that are not here. Unlike cat-file, it does not make a partial clone fetch them.
	here, err := runGit(ctx, "rev-list", "--no-walk", "--ignore-missing", "--missing=allow-any", v.upstream.String(), base.String())
	if err != nil {
		return v, err
	}
	// A remote-tracking ref may be stale, or another remote's, so each try trusts fewer of them.
	var tried []string
	for i, tracking := range [][]string{{"--remotes"}, {"--remotes=*/" + string(v.run.Base)}, nil} {
		ids, err := runGit(ctx, append([]string{"rev-parse"}, tracking...)...)
		if err != nil {
			return v, err
		}
		held := strings.Fields(here + " " + ids)
		if i > 0 && slices.Equal(held, tried) {
			continue
		}
		if v.Check, err = s.post(ctx, v.id, held, all); err != nil || v.Refusal == nil || v.Refusal.Code != policy.MissingObject {
			return v, err
		}
		tried = held
	}
	return v, nil
}

// post streams the door a pack of what the tip reaches and the held commits do not.
func (s *Sandbox) post(ctx context.Context, tip oid.ID, held []string, all bool) (api.Check, error) {
	pack, packing := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		revisions := inLines(append([]string{tip.String(), "--not"}, held...))
		_, err := git{stdin: revisions, stdout: packing}.run(ctx, "pack-objects", "-q", "--revs", "--thin", "--delta-base-offset", "--stdout")
		packing.CloseWithError(err)
		packed <- err
	}()
	check, err := call[api.Check](ctx, s.door(), http.MethodPost, fmt.Sprintf("%s?tip=%s&all=%t", api.CheckPath, tip, all), nil, pack)
	pack.Close()
	<-packed // its failure has reached the request through the pipe
	return check, err
}

func (s *Sandbox) show(refusal *policy.Refusal, label string) {
	fmt.Fprintln(s.Out, strings.Join(refusal.Lines(label), "\n"))
}

// Check writes the verdict that a push of HEAD would get, in the push's words.
func (s *Sandbox) Check(ctx context.Context, all bool) error {
	v, err := s.judge(ctx, all)
	switch {
	case err != nil:
		return err
	case v.Verdict == policy.Refused:
		if slices.ContainsFunc(v.rewrites, func(m api.Move) bool { return reaches(ctx, v.id, m.Old) }) {
			v.Refusal.Hints = slices.Insert(v.Refusal.Hints, 0, "the door has rewritten this branch; first run `gitdoor-sandbox sync`")
		}
		s.show(v.Refusal, string(v.Refusal.Code))
		return ErrRefused
	case v.Verdict == policy.Recorded:
		s.show(v.Refusal, "warning: "+string(v.Refusal.Code))
	}
	s.sayf("%s: %s judged; %s", v.Verdict, commits(v.Commits), nextStep(ctx, v.run, v.id, v.upstream))
	return nil
}

// Fix moves the current branch to the commits that the door's rewrite would make
// of it. The work tree and the index are not touched.
func (s *Sandbox) Fix(ctx context.Context, all bool) error {
	v, err := s.judge(ctx, all)
	if err == nil {
		err = v.checkIdle()
	}
	switch {
	case err != nil:
		return err
	case v.Mend == nil && v.Refusal != nil:
		v.Refusal.Hints = slices.DeleteFunc(v.Refusal.Hints, func(hint string) bool { return strings.HasPrefix(hint, "run `gitdoor-sandbox fix`") })
		s.show(v.Refusal, string(v.Refusal.Code))
		s.sayf("fix declines, and has changed nothing")
		return ErrRefused
	case v.Mend == nil:
		s.sayf("nothing to fix in %s", commits(v.Commits))
		return nil
	}
	if err := v.move(ctx, v.Mend.Tip, v.Pack, "fix"); err != nil {
		return err
	}
	s.sayf("%s", v.Mend.Summary)
	s.sayf("moved from %s to %s; %s", v.Mend.OldTip.Short(), v.id.Short(), nextStep(ctx, v.run, v.id, v.upstream))
	return nil
}

// nextStep says how the tip gets upstream. A lease names its commit, since a
// single-branch clone has no remote-tracking ref to take it from.
func nextStep(ctx context.Context, run api.Run, tip, upstream oid.ID) string {
	var force string
	switch {
	case upstream.IsZero() || tip != upstream && reaches(ctx, tip, upstream):
	case tip == upstream || reaches(ctx, upstream, tip):
		return "there is nothing to push"
	default:
		force = fmt.Sprintf("--force-with-lease=%s:%s ", run.Branch.Quoted(), upstream.Short())
	}
	return fmt.Sprintf("push with `git push %s%s HEAD:refs/heads/%s`", force, cmp.Or(remote(ctx, run), run.RemoteURL), run.Branch.Quoted())
}

func commits(n int) string {
	if n == 1 {
		return "1 commit"
	}
	return fmt.Sprintf("%d commits", n)
}
