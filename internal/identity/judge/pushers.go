package judge

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/door/explain"
	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// arrivals say how commits got onto a run's branch. One that did not come through the
// door is Unvouched, unless GitHub names a pusher who may vouch for it.
type arrivals struct {
	origins map[oid.ID]policy.Origin
	kept    []keptPush
	// forwarded are the commits that the door has passed, though they are not plainly the run's.
	forwarded policy.Set
	// tipUnlisted is set if GitHub lists pushes, but not yet the last one.
	tipUnlisted bool
}

func (a *arrivals) hasUnvouched() bool {
	for _, origin := range a.origins {
		if origin.Standing == policy.Unvouched {
			return true
		}
	}
	return false
}

// leaveToBase forgets each commit that the base once had, unless it is known to have begun on the branch:
// a person pushed it there, or the door recorded it. So a merge that is undone takes nothing off the branch.
func (a *arrivals) leaveToBase(ctx context.Context, c *Case, baseTips []oid.ID) error {
	inBase, err := c.Graph.FirstToReach(ctx, baseTips, slices.Collect(maps.Keys(a.origins)))
	for id := range inBase {
		if origin := a.origins[id]; origin.Standing != policy.InStart && origin.RecordedBy == "" {
			delete(a.origins, id)
		}
	}
	return err
}

// keep adds to the case's start state what people may vouch for.
func (c *Case) keep(a *arrivals) {
	if !c.Tip().IsZero() && (len(a.kept) > 0 || a.hasUnvouched()) {
		c.seen[store.BranchTip] = c.Tip()
	}
	if len(a.kept) == 0 {
		return
	}
	rule := NewRule(c.Run, c.Policy)
	rule.Start = c.rule.Start
	rule.Began = c.rule.Began
	rule.Aliases = c.rule.Aliases
	for _, push := range a.kept {
		rule.Start.Add(policy.StartState{Kept: push.commits})
	}
	c.rule = rule
	c.keptPushes = append(c.keptPushes, a.kept...)
}

// keptPush is the commits that join the start state from one push past the door.
type keptPush struct {
	pusher  policy.Account
	commits []policy.Original
}

// branchReader finds the arrivals on one run's branch.
type branchReader struct {
	*Case
	arrivals
	run      *store.Run
	rule     *policy.Rule
	trusted  []oid.ID // what these reach is no arrival
	recorded store.RecordedSet
	decided  policy.Set
	replaced policy.Set // by a push past the door
}

// readArrivals looks at what the tips reach, the first being the branch's own now.
// It asks GitHub only if somebody has pushed past the door, and the mode may keep that.
func (c *Case) readArrivals(
	ctx context.Context, run *store.Run, rule *policy.Rule, mode config.OutsideCommits, tips []oid.ID, sources ...[]oid.ID,
) (*arrivals, error) {
	r := &branchReader{Case: c, run: run, rule: rule, trusted: append(slices.Concat(sources...), c.startTips(rule)...)}
	if err := r.readStore(ctx); err != nil {
		return nil, err
	}
	ids, err := c.Graph.Difference(ctx, tips, r.trusted...)
	if err != nil {
		return nil, err
	}
	commits, err := c.readAll(ctx, ids)
	if err != nil {
		return nil, err
	}
	if err := r.note(ctx, commits); err != nil {
		return nil, err
	}
	open := slices.DeleteFunc(ids, func(id oid.ID) bool { return r.decided[id] })
	switch {
	case len(open) == 0:
	case mode == config.RewriteOutside:
		for _, id := range open {
			r.origins[id] = policy.Origin{PastTheDoor: true, Proven: true}
		}
	case mode == config.KeepOutside:
		if err := r.askWhoPushed(ctx, tips[0]); err != nil {
			return nil, err
		}
	}
	return &r.arrivals, r.followAmended(ctx, commits)
}

// followAmended protects the run's recorded copies of a commit that a person pushed and that awaits the rewrite.
// They cannot join the start state as other heirs do, since their names would then be trusted.
func (r *branchReader) followAmended(ctx context.Context, commits []*policy.Commit) error {
	amended := map[uint64][]*policy.Commit{} // by subject
	for _, commit := range commits {
		if origin := r.origins[commit.ID]; origin.PastTheDoor && origin.Proven {
			amended[commit.Subject] = append(amended[commit.Subject], commit)
		}
	}
	for _, commit := range commits {
		origin := r.origins[commit.ID]
		if r.recorded.Commits[commit.ID] == "" || r.replaced[commit.ID] {
			continue
		}
		for _, hers := range amended[commit.Subject] {
			patch, err := r.patchID(ctx, commit)
			herPatch, herErr := r.patchID(ctx, hers)
			if err := errors.Join(err, herErr); err != nil {
				return err
			}
			if patch == herPatch || commit.Work() == hers.Work() {
				origin.PastTheDoor = true
				origin.Added = r.origins[hers.ID].Added
				r.origins[commit.ID] = origin
			}
		}
	}
	return nil
}

func (r *branchReader) readStore(ctx context.Context) error {
	forwarded, err := r.judge.Store.Forwarded(ctx, r.run.ID)
	if err != nil {
		return err
	}
	forged, err := r.judge.Store.PushedByBot(ctx, r.run.ID)
	if err != nil {
		return err
	}
	r.forwarded = lists.Set(forwarded)
	r.decided = lists.Set(forged)
	r.replaced = policy.Set{}
	r.origins = map[oid.ID]policy.Origin{}
	for _, id := range forged {
		r.origins[id] = policy.Origin{Standing: policy.Forged}
	}
	r.recorded, err = r.judge.Store.RecordedOn(ctx, r.run.RepoID, r.run.Branch)
	return err
}

// note gives the commits the origin that the door knows by itself.
func (r *branchReader) note(ctx context.Context, commits []*policy.Commit) error {
	recorded, err := r.recordedAmong(ctx, commits)
	if err != nil {
		return err
	}
	for _, commit := range commits {
		if _, noted := r.origins[commit.ID]; noted {
			continue
		}
		isPlainCopy, err := r.isPlainCopy(ctx, commit)
		if err != nil {
			return err
		}
		switch {
		case recorded[commit.ID] != "":
			r.decide(commit, policy.Origin{Proven: true, RecordedBy: string(recorded[commit.ID])})
		case r.rule.WasOnBranch(commit.ID) || r.rule.Clean(commit) || r.forwarded[commit.ID] || isPlainCopy:
			r.decide(commit, policy.Origin{})
		case r.rule.InStartState(commit.ID): // the bot vouches for it
			r.decide(commit, policy.Origin{Standing: policy.InStart, PastTheDoor: true})
		default:
			r.origins[commit.ID], err = r.unvouched(commit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// unvouched returns the origin of a commit that came past the door. A copy of a recorded commit stays recorded.
func (r *branchReader) unvouched(commit *policy.Commit) (policy.Origin, error) {
	copies, err := matchRecorded(r.Graph, r.recorded, []oid.ID{commit.ID})
	if len(copies) > 0 {
		return policy.Origin{PastTheDoor: true, Proven: true, RecordedBy: string(copies[0].Run)}, err
	}
	return policy.Origin{Standing: policy.Unvouched, PastTheDoor: true}, err
}

func (r *branchReader) decide(commit *policy.Commit, origin policy.Origin) {
	r.origins[commit.ID] = origin
	r.decided[commit.ID] = true
}

// isPlainCopy reports whether the commit copies one of the start state with the same patch, and adds no name.
func (r *branchReader) isPlainCopy(ctx context.Context, commit *policy.Commit) (bool, error) {
	if r.rule.Clean(commit) || r.forwarded[commit.ID] || !r.rule.MayPass(commit) {
		return false, nil
	}
	original, err := r.plainOriginal(ctx, commit, nil)
	return original != nil, err
}

// plainOriginal returns the earlier commit, or one of the start state, that a commit repeats with no change; or nil.
func (r *branchReader) plainOriginal(ctx context.Context, commit, earlier *policy.Commit) (*policy.Original, error) {
	patch, err := r.patchID(ctx, commit)
	if err != nil {
		return nil, err
	}
	originals := r.rule.OriginalsOf(commit)
	if earlier != nil {
		original, err := r.original(ctx, earlier)
		if err != nil {
			return nil, err
		}
		originals = slices.Insert(slices.Clip(originals), 0, original)
	}
	for _, original := range originals {
		if original.Patch != patch || !r.rule.KeepsText(commit, original) {
			continue
		}
		if !r.Graph.CanRead(original.ID) {
			return original, nil
		}
		version, err := r.commit(original.ID)
		if err != nil {
			return nil, err
		}
		isMoved, err := r.isMoved(ctx, version, commit)
		if err != nil {
			return nil, err
		}
		if !isMoved && len(r.newTrailers(commit, version)) == 0 {
			return original, nil
		}
	}
	return nil, nil
}

// newTrailers returns those of a commit that name somebody other than the run's people, and that an earlier one lacks.
func (r *branchReader) newTrailers(commit, earlier *policy.Commit) []policy.TrailerLine {
	return lists.Filter(commit.Trailers, func(line policy.TrailerLine) bool {
		return !r.rule.Allows(line.Pair) && !slices.Contains(earlier.Trailers, line)
	})
}

func (r *branchReader) askWhoPushed(ctx context.Context, tip oid.ID) error {
	pushes, err := r.judge.App.Activity(ctx, r.run.Repository(), r.run.Branch)
	_, isRefused := githubapp.AsRefusal(err)
	if isRefused || errors.Is(err, githubapp.ErrNotFound) {
		return nil // this GitHub does not say who pushed
	}
	if err != nil {
		return fmt.Errorf("ask who pushed to the branch: %w", err)
	}
	r.tipUnlisted = !slices.ContainsFunc(pushes, func(push githubapp.Activity) bool { return push.After == tip })
	door, err := r.judge.App.Bot(ctx)
	if err != nil {
		return err
	}
	for _, push := range slices.Backward(r.duringRun(pushes)) {
		if err := r.readPush(ctx, push, push.Actor.ID == door.ID); err != nil {
			return err
		}
	}
	return nil
}

// errTipUnlisted is for a caller who cannot go on while a commit is unvouched only for the moment.
func errTipUnlisted(branch policy.Branch) *policy.Refusal {
	return explain.Unavailable("GitHub has not yet said who last pushed to " + policy.Escape(string(branch)))
}

// clockSkew is how far GitHub's clock may be behind the door's.
const clockSkew = 10 * time.Minute

// duringRun keeps the moves since the run began, newest first.
func (r *branchReader) duringRun(pushes []githubapp.Activity) []githubapp.Activity {
	// The clocks may differ, so the run's start is found by its tip where that can be done.
	start := slices.IndexFunc(pushes, func(push githubapp.Activity) bool {
		return push.After == r.run.StartTip && !push.Time.After(r.run.CreatedAt)
	})
	if start >= 0 {
		pushes = pushes[:start]
	}
	return slices.DeleteFunc(pushes, func(push githubapp.Activity) bool {
		return push.Time.Before(r.run.CreatedAt.Add(-clockSkew)) || push.After.IsZero()
	})
}

// readPush decides the commits that one push was the first to add to the branch.
func (r *branchReader) readPush(ctx context.Context, push githubapp.Activity, byDoor bool) error {
	if _, err := r.stillThere(ctx, push.After, push.Before); err != nil {
		return err
	}
	if !r.mirror.Has(push.After, push.Before) {
		return nil // nobody can tell any more what it added
	}
	added, err := r.log(ctx, []oid.ID{push.After}, append(slices.Clip(r.trusted), push.Before)...)
	if err != nil {
		return err
	}
	replaced, err := r.log(ctx, []oid.ID{push.Before}, append(slices.Clip(r.trusted), push.After)...)
	if err != nil {
		return err
	}
	if err := r.note(ctx, slices.Concat(added, replaced)); err != nil {
		return err
	}
	replacedByWork := map[policy.Work]*policy.Commit{}
	for _, commit := range slices.Backward(replaced) {
		replacedByWork[commit.Work()] = commit
	}
	kept := keptPush{pusher: push.Actor}
	for _, commit := range added {
		switch {
		case r.decided[commit.ID]:
		case byDoor && commit.Committer == r.run.Committer:
			r.forwarded[commit.ID] = true
			r.decide(commit, policy.Origin{})
		case byDoor: // it came from a source, which has dropped it since
			r.decide(commit, policy.Origin{Standing: policy.Elsewhere})
		default:
			earlier := replacedByWork[commit.Work()]
			if earlier == nil {
				earlier, err = r.recordedVersion(ctx, commit, replaced)
			}
			if err == nil {
				err = r.decidePushed(ctx, push, commit, earlier, &kept)
			}
		}
		if err != nil {
			return err
		}
	}
	if len(kept.commits) > 0 {
		r.kept = append(r.kept, kept)
	}
	return nil
}

// decidePushed takes a commit that was pushed past the door. earlier is the one that it was made from, or nil.
func (r *branchReader) decidePushed(
	ctx context.Context, push githubapp.Activity, commit, earlier *policy.Commit, kept *keptPush,
) error {
	repeated, err := r.plainOriginal(ctx, commit, earlier)
	if err != nil {
		return err
	}
	origin := r.origins[commit.ID]
	var before policy.Origin
	if earlier != nil {
		before = r.origins[earlier.ID]
		r.replaced[earlier.ID] = true
	}
	origin.PastTheDoor = repeated == nil || r.origins[repeated.ID].PastTheDoor || isKeptAsPushed(r.rule, repeated.ID)
	domain := r.judge.Config.For(ctx).GitHub.NoreplyDomain
	switch {
	// Whoever rebases a branch does not vouch for the names that were on it.
	case before.Standing == policy.Forged || before.Standing == policy.Unvouched:
		origin.Standing = before.Standing
	case before.Proven:
		origin = policy.Origin{PastTheDoor: origin.PastTheDoor, Proven: true, RecordedBy: before.RecordedBy}
		origin.Added = before.Added
		if push.Actor.ID != 0 && !push.ActorIsBot {
			isChanged := repeated == nil && !policy.IsGitHubCommitter(commit.Committer, domain)
			origin.Added, err = r.addedBy(ctx, commit, earlier, before.Added, isChanged)
		}
	case origin.Proven || push.Actor.ID == 0:
	case push.ActorIsBot && !r.rule.BotMayPush(commit, push.Actor, domain, repeated):
		origin.Standing = policy.Forged
	default:
		original, err := r.original(ctx, commit)
		if err != nil {
			return err
		}
		pinned := *original
		pinned.Droppable = !origin.PastTheDoor
		kept.commits = append(kept.commits, pinned)
		origin.Standing = policy.InStart
	}
	r.decide(commit, origin)
	return err
}

// addedBy returns the trailers that people have added to a recorded commit, up to this version of it.
// Whoever has changed its files is a co-author, since the rewrite replaces the committer.
func (r *branchReader) addedBy(
	ctx context.Context, commit, earlier *policy.Commit, before []policy.TrailerLine, mayBeChanged bool,
) ([]policy.TrailerLine, error) {
	added := slices.DeleteFunc(slices.Clone(before), func(line policy.TrailerLine) bool {
		return slices.Contains(earlier.Trailers, line) && !slices.Contains(commit.Trailers, line)
	})
	added = lists.AppendNew(added, r.newTrailers(commit, earlier)...)
	if !mayBeChanged || r.rule.IsRequesters(commit.Committer) {
		return added, nil
	}
	isSame, err := r.hasSameChange(ctx, earlier, commit)
	if !isSame {
		added = lists.AppendNew(added, policy.TrailerLine{Key: policy.CoAuthoredBy, Pair: commit.Committer})
	}
	return added, err
}

// recordedVersion returns the recorded commit that a person's is made from, or nil. That has
// its author and date, and either its subject or a file in common. Those that the push replaced come first.
func (r *branchReader) recordedVersion(
	ctx context.Context, commit *policy.Commit, replaced []*policy.Commit,
) (*policy.Commit, error) {
	recorded, err := r.readAll(ctx, r.readable(slices.SortedFunc(maps.Keys(r.recorded.Commits), oid.Compare)))
	if err != nil {
		return nil, err
	}
	for _, version := range slices.Concat(replaced, recorded) {
		if version.Keys.Dated != commit.Keys.Dated || !r.origins[version.ID].Proven || !r.rule.NamesOthers(version) {
			continue
		}
		patch, err := r.patch(ctx, commit)
		other, otherErr := r.patch(ctx, version)
		if err := errors.Join(err, otherErr); err != nil {
			return nil, err
		}
		if version.Subject == commit.Subject || patch.Overlaps(other) {
			return version, nil
		}
	}
	return nil, nil
}

// isKeptAsPushed reports whether the start state holds the commit for a change that a person pushed.
func isKeptAsPushed(rule *policy.Rule, id oid.ID) bool {
	kept := rule.Kept(id)
	return kept != nil && !kept.Droppable
}
