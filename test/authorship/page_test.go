package authorship

import (
	"fmt"
	"html"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/policy"
)

// This file lets false names through, has people spread them, and holds the audit page against upstream.

const (
	pageIsTrue promise = "the audit page says where each false name is"

	aftermathSteps = 6
	lateBranch     = "late"
)

// aftermath is a last run, whose false names the door records or observes.
type aftermath struct {
	*story
	run    api.RunID
	forged []*commit // as they were pushed
}

var aftermathMoves = []func(*aftermath){
	(*aftermath).rewriteLate, (*aftermath).mergeOldCommit, (*aftermath).pickOldCommit, (*aftermath).mergeByButton,
	(*aftermath).mergeByButton, (*aftermath).deleteSomeBranch, (*aftermath).acknowledge, (*aftermath).restart,
}

func (s *story) spreadFalseNames() {
	s.judgePage()
	mode := pick(s, "record", "record", "observe")
	s.sayf("\n== the door is set to %s, and a last run forges", mode)
	s.config = []string{fmt.Sprintf("policy: {author: %s, committer: %[1]s, trailer: %[1]s}", mode)}
	s.restart()
	late := s.world.Sandbox(lateBranch)
	var ids []string
	for range 2 {
		w := s.newWork()
		ids = append(ids, late.CommitFile(w.file, w.mark+"\n", w.mark, "--author="+bystander.String()))
	}
	late.Push()
	s.upstream = s.readUpstream()
	a := &aftermath{story: s, run: late.ID, forged: []*commit{s.seen[ids[0]], s.seen[ids[1]]}}
	for range aftermathSteps {
		pick(s, aftermathMoves...)(a)
		s.upstream = s.readUpstream()
		if s.oneIn(2) { // The door must also find what happened while it did not look.
			s.judgePage()
		}
	}
	s.judgePage()
}

func (a *aftermath) rewriteLate() {
	_, err := a.world.Bot.Rewrite(a.t.Context(), a.run, api.RewriteRequest{})
	a.sayf("bot: rewrite %s (error: %v)", a.run, err)
}

func (a *aftermath) mergeOldCommit() { a.bringOldCommit("git merge -q --no-ff --no-edit ") }
func (a *aftermath) pickOldCommit()  { a.bringOldCommit("git cherry-pick ") }

func (a *aftermath) bringOldCommit(command string) {
	onto := pick(a.story, "main", "topic", "release")
	if a.upstream.tip(onto) == nil {
		return
	}
	a.checkOut(a.upstream.tip(onto))
	if a.attempt(a.as(pat), command+pick(a.story, a.forged...).id[:12]) {
		a.must(a.people, pushTo(onto))
	}
}

func (a *aftermath) mergeByButton() {
	from := pick(a.story, lateBranch, lateBranch, "topic")
	into := pick(a.story, "main", "release")
	method := pick(a.story, fakegithub.Merge, fakegithub.Squash, fakegithub.Rebase)
	pull, err := a.world.Repo.OpenPull(policy.Branch(from), policy.Branch(into), "Work", "")
	if err == nil {
		_, err = a.world.Repo.MergePull(pull.Number, method, "lee")
	}
	a.sayf("lee brings %s into %s by %s (error: %v)", from, into, method, err)
}

func (a *aftermath) deleteSomeBranch() {
	branch := pick(a.story, lateBranch, "topic")
	a.sayf("lee deletes %s (error: %v)", branch, a.world.Repo.DeleteBranch(policy.Branch(branch), "lee"))
}

func (a *aftermath) acknowledge() {
	_, err := a.world.OnCall.Acknowledge(a.t.Context(), a.run, api.Acknowledge{Reason: "Seen"})
	a.sayf("someone acknowledges (error: %v)", err)
}

// place is the subject of a commit with a false name, and a branch that has it.
type place struct{ subject, branch string }

// judgePage requires that the page names every place of the bystander's name, and no place without a false name.
func (s *story) judgePage() {
	claimed := s.placesOnPage()
	falsehoods := map[place]bool{}
	for ref, tip := range s.upstream.refs {
		branch, isBranch := strings.CutPrefix(ref, "refs/heads/")
		if !isBranch {
			continue
		}
		for _, c := range s.withSquashed(tip) {
			found := place{c.subject(), branch}
			namesBystander := c.author == bystander.name || c.committer == bystander.name ||
				strings.Contains(c.message, bystander.String())
			if namesBystander && c.subject() != "" && !claimed[found] {
				s.broke(pageIsTrue, "%s has %s, and the page has only %v", branch, c, claimed)
			}
			falsehoods[found] = falsehoods[found] || namesBystander || s.falseNameIn(c) != ""
		}
	}
	for found := range claimed {
		if !falsehoods[found] {
			s.broke(pageIsTrue, "the page says that %s has %s under a false name", found.branch, found.subject)
		}
		s.events = append(s.events, "false names that the page placed")
	}
}

// withSquashed returns what a tip reaches, and what was in the pull requests that it has merged.
func (s *story) withSquashed(tip *commit) []*commit {
	tips := []*commit{tip}
	pulls := s.world.Repo.Pulls()
	for range pulls {
		reached := ancestors(tips...)
		for _, pull := range pulls {
			if reached[s.upstream.byID[pull.MergeCommit.String()]] {
				tips = append(tips, s.upstream.byID[pull.HeadID.String()])
			}
		}
	}
	return slices.Collect(maps.Keys(ancestors(tips...)))
}

var (
	sightingRow = regexp.MustCompile(`(?s)<th scope="row"><a [^>]*title="(\w+)".*?<td data-label="in">(.*?)</td>`)
	branchName  = regexp.MustCompile(`class="ref"><bdi>(.*?)</bdi>`)
)

// placesOnPage clicks "Check now", and reads every page of the answer.
func (s *story) placesOnPage() map[place]bool {
	get := func(path string) string {
		status, body := s.world.HTTP(http.MethodGet, s.world.AdminURL+path, s.world.AuditKey, nil)
		require.Less(s.t, status, http.StatusBadRequest, body)
		return body
	}
	get("/audit/upstream/check")
	places := map[place]bool{}
	for number := 1; ; number++ {
		page := get(fmt.Sprint("/audit/upstream?page=", number))
		if strings.Contains(page, "At least") || strings.Contains(page, "not been fully checked") {
			s.broke(pageIsTrue, "the check is not whole:\n%s", page)
		}
		for _, row := range sightingRow.FindAllStringSubmatch(page, -1) {
			require.Contains(s.t, s.seen, row[1], "the page names a commit that upstream never had")
			for _, name := range branchName.FindAllStringSubmatch(row[2], -1) {
				places[place{s.seen[row[1]].subject(), html.UnescapeString(name[1])}] = true
			}
		}
		if !strings.Contains(page, `rel="next"`) {
			return places
		}
	}
}
