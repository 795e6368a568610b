package sandboxclient

import (
	"cmp"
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

// verdict is the door's answer about HEAD.
type verdict struct {
	api.Check
	head
	run      api.Run
	rewrites []api.Move
	upstream oid.ID // the tip of the run's branch
}

// checkOptions are the flags in a check's query.
type checkOptions struct {
	all bool // judge the commits already pushed too
	fix bool // the branch will move to the mended commits, which the door audits
}

// Verdict returns what the door would say to a push of HEAD to the run's branch.
// With all, the commits already pushed are judged too.
func (s *Sandbox) Verdict(ctx context.Context, all bool) (api.Check, error) {
	v, err := s.judge(ctx, checkOptions{all: all})
	return v.Check, err
}

// judge asks the door for its verdict on HEAD.
func (s *Sandbox) judge(ctx context.Context, options checkOptions) (verdict, error) {
	h, err := readHead(ctx)
	if err != nil {
		return verdict{}, err
	}
	if options.fix {
		// This comes before the request, or the door would audit a fix that never happens.
		if err := h.checkIdle(); err != nil {
			return verdict{}, err
		}
	}
	own, err := s.runHere(ctx)
	if err != nil {
		return verdict{}, err
	}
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
		v.Check, err = s.postCheck(ctx, own.Run, h.id, exclude, options)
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

// postCheck asks for the verdict on a tip, leaving out of the pack what the excluded commits reach.
func (s *Sandbox) postCheck(
	ctx context.Context, run api.Run, tip oid.ID, exclude []string, options checkOptions,
) (api.Check, error) {
	query := url.Values{
		"repo":   {string(run.Repo)},
		"branch": {string(run.Branch)},
		"tip":    {tip.String()},
		"all":    {strconv.FormatBool(options.all)},
		"fix":    {strconv.FormatBool(options.fix)},
	}
	return postPack[api.Check](ctx, s, api.CheckPath+"?"+query.Encode(), tip, exclude)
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
	v, err := s.judge(ctx, checkOptions{all: all})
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
	return nil
}

// Fix moves the current branch to the commits that the door's rewrite would make
// of it. The work tree and the index are not touched.
func (s *Sandbox) Fix(ctx context.Context, all bool) error {
	v, err := s.judge(ctx, checkOptions{all: all, fix: true})
	if err != nil {
		return err
	}
	switch {
	case v.Mend == nil && v.Refusal != nil && v.Verdict != policy.Observed:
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
	var rebuilt []oid.ID
	for _, c := range v.Mend.Rewritten {
		rebuilt = append(rebuilt, c.Old)
	}
	if v.run.SigningKey == "" {
		s.reportUnsigned(ctx, rebuilt)
	}
	s.sayf("moved from %s to %s; %s", v.Mend.OldTip.Short(), v.id.Short(), nextStep(ctx, v.run, v.id, v.upstream))
	return nil
}

// reportUnsigned says how many of these commits had a signature, which rebuilding them has voided.
func (s *Sandbox) reportUnsigned(ctx context.Context, old []oid.ID) {
	var ids []string
	for _, id := range old {
		ids = append(ids, id.String())
	}
	// The raw format indents messages, so only a header can start a line. The branch
	// has moved by now, so a failure here must not make the command fail.
	raw, _ := feedGit(ctx, ids, "rev-list", "--no-walk", "--ignore-missing", "--format=raw", "--stdin")
	if signed := strings.Count(raw, "\ngpgsig "); signed > 0 {
		s.sayf("dropped the signature of %s, since a signature covers the bytes that changed", commits(signed))
	}
}

// nextStep says how to push the tip. A forced push's lease names the commit,
// since a single-branch clone has no remote-tracking ref to take it from.
func nextStep(ctx context.Context, run api.Run, tip, upstream oid.ID) string {
	var force string
	switch {
	case upstream.IsZero(): // a new branch
	case tip != upstream && reaches(ctx, tip, upstream): // a fast-forward
	case tip == upstream || reaches(ctx, upstream, tip):
		return "there is nothing to push"
	default:
		force = fmt.Sprintf("--force-with-lease=%s:%s ", run.Branch.Quoted(), upstream.Short())
	}
	remote := cmp.Or(remoteName(ctx, run), run.RemoteURL)
	return fmt.Sprintf("push with `git push %s%s HEAD:refs/heads/%s`", force, remote, run.Branch.Quoted())
}

func commits(n int) string {
	if n == 1 {
		return "1 commit"
	}
	return fmt.Sprintf("%d commits", n)
}
