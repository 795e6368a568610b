package sandboxclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// ErrRefused is returned once the door's refusal has been written out.
var ErrRefused = errors.New("the door would refuse this push")

// verdict is the door's answer about a local branch.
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
	v, err := s.judgeHead(ctx, all)
	return v.Check, err
}

func (s *Sandbox) judgeHead(ctx context.Context, all bool) (verdict, error) {
	h, err := readHead(ctx)
	if err != nil {
		return verdict{}, err
	}
	own, err := s.runHere(ctx)
	if err != nil {
		return verdict{}, err
	}
	return s.judge(ctx, h, own, url.Values{"all": {strconv.FormatBool(all)}})
}

// judge asks the door for its verdict on a push of a local branch. The query has the check's options.
func (s *Sandbox) judge(ctx context.Context, h head, own api.OwnRun, query url.Values) (verdict, error) {
	v := verdict{head: h, run: own.Run, rewrites: own.Rewrites}
	if own.Access != api.Write {
		// A rule with no branch gives the door's own words for a read run.
		v.Check = api.Check{Verdict: policy.Refused, Refusal: policy.RefRule{}.Check(policy.Update{})}
		return v, nil
	}
	branchTip, baseTip, err := s.upstreamTips(ctx, own.Run)
	if err != nil {
		return verdict{}, err
	}
	v.upstream = branchTip
	query.Set("repo", string(own.Repo))
	query.Set("branch", string(own.Branch))
	query.Set("tip", h.id.String())
	// rev-list drops the tips that are not here. Unlike cat-file, it does not make a partial clone fetch them.
	localTips, err := runGit(ctx, "rev-list", "--no-walk", "--ignore-missing", "--missing=allow-any",
		branchTip.String(), baseTip.String())
	if err != nil {
		return verdict{}, err
	}
	// The pack leaves out what the remote-tracking refs reach. Such a ref may be stale, or another
	// remote's, so if the door misses an object we try again with the base's refs alone, and then with none.
	var previous []string
	for i, tracking := range [][]string{{"--remotes"}, {"--remotes=*/" + string(own.Base)}, nil} {
		trackedTips, err := runGit(ctx, append([]string{"rev-parse"}, tracking...)...)
		if err != nil {
			return verdict{}, err
		}
		exclude := strings.Fields(localTips + " " + trackedTips)
		if i > 0 && slices.Equal(exclude, previous) {
			continue
		}
		v.Check, err = postPack[api.Check](ctx, s, api.CheckPath+"?"+query.Encode(), h.id, exclude)
		if err != nil {
			return verdict{}, err
		}
		if v.Refusal == nil || v.Refusal.Code != policy.MissingObject {
			break
		}
		previous = exclude
	}
	return v, nil
}

// postPack sends the door a pack of what the tip reaches and the excluded commits do not.
func postPack[Out any](ctx context.Context, s *Sandbox, path string, tip oid.ID, exclude []string) (Out, error) {
	reader, writer := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		revisions := linesReader(append([]string{tip.String(), "--not"}, exclude...))
		packer := git{stdin: revisions, stdout: writer}
		_, err := packer.run(ctx, "pack-objects", "-q", "--revs", "--thin", "--delta-base-offset", "--stdout")
		writer.CloseWithError(err) // if git failed, the request fails with its error
	}()
	out, err := call[Out](ctx, s.door(), http.MethodPost, path, nil, reader)
	reader.Close()
	<-done
	return out, err
}

func (s *Sandbox) show(refusal *policy.Refusal, label string) {
	fmt.Fprintln(s.Out, strings.Join(refusal.Lines(label), "\n"))
}

// Check writes the verdict that a push of HEAD would get, in the push's words.
func (s *Sandbox) Check(ctx context.Context, all bool) error {
	v, err := s.judgeHead(ctx, all)
	switch {
	case err != nil:
		return err
	case v.Verdict == policy.Refused:
		if slices.ContainsFunc(v.rewrites, func(m api.Move) bool { return reaches(ctx, v.id, m.Old) }) {
			const syncHint = "the door has rewritten this branch; first run `gitdoor-sandbox sync`"
			v.Refusal.Hints = slices.Insert(v.Refusal.Hints, 0, syncHint)
		}
		if err := v.checkIdle(); err != nil { // until then, fix and git's rebase would both decline
			v.Refusal.Hints = slices.Insert(v.Refusal.Hints, 0, err.Error())
		}
		s.show(v.Refusal, string(v.Refusal.Code))
		return ErrRefused
	case v.Refusal != nil: // the push would be recorded or observed
		s.show(v.Refusal, "warning: "+string(v.Refusal.Code))
	}
	s.sayf("%s: %s judged; %s", v.Verdict, commits(v.Commits), nextStep(ctx, v.run, v.id, v.upstream))
	s.noteLFS(ctx)
	return nil
}

// nextStep says how to push the branch that was judged.
func (v verdict) nextStep(ctx context.Context, current head) string {
	source := "HEAD"
	if v.ref != current.ref {
		source = policy.ShellQuote(v.ref)
	}
	return nextStepFrom(ctx, v.run, source, v.id, v.upstream)
}

// nextStep says how to push the tip. A forced push's lease names the commit,
// since a single-branch clone has no remote-tracking ref to take it from.
func nextStep(ctx context.Context, run api.Run, tip, upstream oid.ID) string {
	return nextStepFrom(ctx, run, "HEAD", tip, upstream)
}

func nextStepFrom(ctx context.Context, run api.Run, source string, tip, upstream oid.ID) string {
	var force string
	switch {
	case upstream.IsZero(): // a new branch
	case tip != upstream && reaches(ctx, tip, upstream): // a fast-forward
	case tip == upstream || reaches(ctx, upstream, tip):
		return "there is nothing to push"
	default:
		force = fmt.Sprintf("--force-with-lease=%s:%s ", run.Branch.Quoted(), upstream.Short())
	}
	remote := pushTarget(ctx, run)
	return fmt.Sprintf("push with `git push %s%s %s:refs/heads/%s`", force, remote, source, run.Branch.Quoted())
}

func commits(n int) string {
	if n == 1 {
		return "1 commit"
	}
	return fmt.Sprintf("%d commits", n)
}
