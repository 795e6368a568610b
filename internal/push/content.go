package push

import (
	"context"
	"maps"
	"slices"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/git/history"
	"github.com/gitdoor/gitdoor/internal/secrets"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// checkContent looks for secrets and protected paths in each commit that is new to the repository.
func checkContent(ctx context.Context, p *Push) error {
	c, err := p.lookAtContent(ctx, p.Judgement)
	if c == nil {
		return err
	}
	p.content = c.content
	if refusal := c.refusal(); refusal != nil {
		return refusal // what was found says more than that time ran out afterwards
	}
	if err != nil {
		return err
	}
	if p.content.HasSecrets() { // they are let through, and a warning may quote an identity that holds one
		p.pipeline.redactFindings(p.Judgement.Findings)
		p.pipeline.redactFindings(p.Judgement.Observed)
	}
	return nil
}

// lookAtContent returns what it has found even with an error, unless it could not begin.
func (p *Push) lookAtContent(ctx context.Context, judgement *policy.Judgement) (*contentCheck, error) {
	scanner := p.pipeline.Secrets
	allowed := secrets.Policy{Mode: p.Case.Policy.Secrets, Allowed: p.Run.AllowSecrets}
	scan, err := scanner.Begin(ctx, p.Case.Graph, allowed, p.Case.Policy.SecretExemptPaths)
	if err != nil {
		return nil, err
	}
	c := &contentCheck{
		Push:        p,
		judgement:   judgement,
		scan:        scan,
		protected:   policy.NewPathSet(p.Case.Policy.ProtectedPaths),
		allowed:     policy.NewPathSet(p.Run.AllowPaths),
		copies:      map[oid.ID]policy.Carried{},
		paths:       map[string]bool{},
		protectedBy: map[string]policy.Set{},
	}
	err = scanner.Limit(ctx, c.lookThroughCommits)
	c.describe(ctx)
	return c, err
}

type contentCheck struct {
	*Push
	judgement          *policy.Judgement
	scan               *secrets.Scan
	protected, allowed policy.PathSet
	copies             map[oid.ID]policy.Carried // of this repository's commits

	content     api.Content
	paths       map[string]bool       // the first few
	protectedBy map[string]policy.Set // the commits that change each path of content.Protected
}

func (c *contentCheck) lookThroughCommits(ctx context.Context) error {
	for _, carried := range c.judgement.Carried {
		if c.mirror.Has(carried.Original) || c.judgement.Rule().WasOnBranch(carried.Original) {
			c.copies[carried.Commit] = carried
		}
	}
	graph := c.Case.Graph
	upstreamTips := slices.DeleteFunc([]oid.ID{c.Case.Tip(), c.Case.BaseTip()}, func(id oid.ID) bool {
		return !c.mirror.Has(id)
	})
	for _, commit := range c.judgement.New() {
		scanned := secrets.Commit{ID: commit.ID, Earlier: slices.Concat(commit.Parents, upstreamTips)}
		if original := c.copies[commit.ID].Original; c.mirror.Has(original) {
			scanned.Original = original
		}
		err := graph.FileChanges(ctx, commit.Links, func(changes []history.FileChange) error {
			c.notePaths(changes)
			scanned.Changes = changes
			if err := c.scan.Add(ctx, scanned); err != nil {
				return err
			}
			return c.findProtected(ctx, commit, changes)
		})
		if err != nil {
			return err
		}
		if len(commit.Parents) < 2 || c.protected.Empty() {
			continue
		}
		undone, err := graph.Undone(ctx, commit.Links, c.isForbidden)
		if err != nil {
			return err
		}
		if err := c.findProtected(ctx, commit, undone); err != nil {
			return err
		}
	}
	return nil
}

func (c *contentCheck) notePaths(changes []history.FileChange) {
	for _, change := range changes {
		if len(c.paths) == api.MaxListed && !c.paths[change.Path] {
			c.content.MorePaths = true
			return
		}
		c.paths[change.Path] = true
	}
}

func (c *contentCheck) isForbidden(change history.FileChange) bool {
	redirects := change.IsLink && c.protected.LeadsThrough(change.Path)
	isProtected := c.protected.Has(change.Path) || redirects
	return isProtected && !c.allowed.Has(change.Path)
}

func (c *contentCheck) findProtected(ctx context.Context, commit *policy.Commit, changes []history.FileChange) error {
	found := &c.content.Protected
	if c.protected.Empty() || len(*found) == api.MaxListed {
		return nil
	}
	var paths []string
	for _, change := range changes {
		if c.isForbidden(change) {
			paths = append(paths, change.Path)
		}
	}
	paths, err := c.withoutCopied(ctx, commit, paths)
	if err != nil {
		return err
	}
	slices.Sort(paths)
	paths = slices.Compact(paths)
	for _, path := range paths[:min(len(paths), api.MaxListed-len(*found))] {
		change := policy.ProtectedChange{Commit: commit.ID, Path: c.pipeline.Secrets.ShowPath(ctx, path)}
		if !slices.Contains(*found, change) {
			*found = append(*found, change)
		}
		if c.protectedBy[path] == nil {
			c.protectedBy[path] = policy.Set{}
		}
		c.protectedBy[path][commit.ID] = true
	}
	return nil
}

// withoutCopied drops the paths that a copy changes just as its original does. That
// is the original's work, or no run could rebase a person's change to a workflow.
func (c *contentCheck) withoutCopied(ctx context.Context, commit *policy.Commit, paths []string) ([]string, error) {
	carried, isCopy := c.copies[commit.ID]
	if !isCopy || len(paths) == 0 {
		return paths, nil
	}
	if !carried.PatchDiffers && len(commit.Parents) < 2 { // a merge's patch leaves out what it undoes
		return nil, nil
	}
	if !c.Case.Graph.Has(carried.Original) {
		return paths, nil
	}
	original, err := c.Case.Graph.PatchOf(ctx, carried.Original)
	if err != nil {
		return nil, err
	}
	patch, err := c.Case.Graph.Patch(ctx, commit.Links)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(paths, func(path string) bool {
		return patch[path] != "" && patch[path] == original[path]
	}), nil
}

// describe completes what the push's record says of its content.
func (c *contentCheck) describe(ctx context.Context) {
	content := &c.content
	for _, path := range slices.Sorted(maps.Keys(c.paths)) {
		content.Paths = append(content.Paths, c.pipeline.Secrets.ShowPath(ctx, path))
	}
	c.scan.Describe(content)
}

func (pipeline *Pipeline) redactFindings(findings []policy.Finding) {
	for i := range findings {
		pipeline.redactPair(&findings[i].Pair)
	}
}

func (pipeline *Pipeline) redactPair(pair *policy.Pair) {
	pair.Name = pipeline.Secrets.RedactField(pair.Name)
	pair.Email = pipeline.Secrets.RedactField(pair.Email)
}

// refusal returns why the content refuses the push, or nil.
func (c *contentCheck) refusal() *policy.Refusal {
	if len(c.content.Secrets) > 0 {
		why, refuses := policy.ExplainSecrets(c.content.Secrets)
		if refuses {
			why.Hints = c.judgement.SecretHints(c.content.Secrets)
			if slices.ContainsFunc(c.content.Secrets, c.isBeyondFix) {
				why.Hints = c.judgement.SecretHintsWithoutFix(c.content.Secrets)
			}
			return why
		}
	}
	if len(c.content.Protected) > 0 {
		return c.judgement.ExplainProtected(c.content.Protected)
	}
	return nil
}

// isBeyondFix reports whether a finding refuses, and is where fix cuts nothing: in a name, a header or a binary file.
func (c *contentCheck) isBeyondFix(finding policy.SecretFinding) bool {
	if finding.Observed || finding.Place == policy.InMessage {
		return false
	}
	isItsFile := func(file policy.Unscanned) bool { return file.Commit == finding.Commit && file.Path == finding.Path }
	return finding.Place != policy.InFile || slices.ContainsFunc(c.content.Unscanned, isItsFile)
}

// observeSecrets amends the verdict on a push that goes through with secrets in it.
func (p *Push) observeSecrets() {
	if len(p.content.Secrets) == 0 || p.verdict == policy.Refused {
		return
	}
	why, _ := policy.ExplainSecrets(p.content.Secrets)
	if p.verdict != policy.Accepted {
		p.Warnings = append(p.Warnings, why)
		return
	}
	p.verdict = policy.Observed
	p.why = why
}
