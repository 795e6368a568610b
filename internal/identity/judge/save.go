package judge

import (
	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Save stores what the case learnt, whatever the verdict: the tips that it relied
// on, people's commits that it kept, and a new base.
func (c *Case) Save(tx *store.Tx) error {
	for kind, tip := range c.seen {
		if err := tx.AddTip(c.Run.ID, kind, tip); err != nil {
			return err
		}
	}
	if err := tx.AddPushedByBot(c.Run.ID, c.foundByBot...); err != nil {
		return err
	}
	for _, push := range c.keptPushes {
		if err := c.saveKept(tx, push); err != nil {
			return err
		}
	}
	if c.retargeted == "" {
		return nil
	}
	run, err := tx.Run(c.Run.ID)
	if err != nil {
		return err
	}
	if run.Base == c.Run.Base {
		return nil
	}
	run.Base = c.Run.Base
	run.BaseIsDefault = c.Run.BaseIsDefault
	record := run.Record(api.KindRun)
	record.Action = "retargeted"
	record.Reason = c.retargeted
	if _, err := tx.Append(record); err != nil {
		return err
	}
	return tx.SaveRun(run)
}

func (c *Case) saveKept(tx *store.Tx, push keptPush) error {
	if err := tx.AddToStartState(c.Run.ID, policy.StartState{Kept: push.commits}); err != nil {
		return err
	}
	record := c.Run.Record(api.KindRun)
	record.Action = "kept"
	record.Reason = "pushed past the door by " + push.pusher.Login
	record.Commits = idsOf(push.commits)
	_, err := tx.Append(record)
	return err
}

// SaveForwarded notes the tip that is about to go upstream, and those of its commits that
// are not plainly the run's, so that they are never taken for a person's push.
func (c *Case) SaveForwarded(tx *store.Tx, j *policy.Judgement) error {
	isRecorded := lists.Set(j.Offenders())
	var forwarded []oid.ID
	for _, commit := range j.Judged {
		if !isRecorded[commit.ID] && (!c.rule.Clean(commit) || j.Whose(commit.ID) == policy.Copied) {
			forwarded = append(forwarded, commit.ID)
		}
	}
	if err := tx.AddForwarded(c.Run.ID, forwarded...); err != nil {
		return err
	}
	for _, carried := range j.Carried {
		if !carried.PatchDiffers || j.Whose(carried.Commit) != policy.Copied {
			continue
		}
		if err := tx.AddChangedCopy(c.Run.ID, carried.Original, carried.Commit); err != nil {
			return err
		}
	}
	if !j.History.Tip.IsZero() {
		if err := tx.AddTip(c.Run.ID, store.PushedTip, j.History.Tip); err != nil {
			return err
		}
	}
	if len(c.heirs) > 0 {
		if err := tx.AddToStartState(c.Run.ID, policy.StartState{Kept: c.heirs}); err != nil {
			return err
		}
	}
	var copyKeys []policy.Digest
	keyed := policy.Set{}
	for _, finding := range j.Findings {
		// A rebase replaces the committer, so a copy has only the other names.
		if finding.Field == policy.Committer || keyed[finding.Commit] {
			continue
		}
		raw, err := c.Graph.Raw(finding.Commit)
		if err != nil {
			return err
		}
		keyed[finding.Commit] = true
		copyKeys = append(copyKeys, policy.CopyKey(raw))
	}
	if err := tx.AddCopyKeys(c.Run.ID, copyKeys); err != nil {
		return err
	}
	return tx.AddRecorded(c.Run, j.Offenders())
}
