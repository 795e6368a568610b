package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/runs/strangers"
	"github.com/gitdoor/gitdoor/policy"
)

// This file says whose words each string of a REST answer is. In an issue, a pull request, a comment
// and a review, that is the author's unless it is declared as nobody's, so a new field is withheld.
// Outside those it is nobody's: code, what CI makes of it, and what takes triage or more to write.

// leftOutBranch stands for the name of a stranger's branch. gh can check a pull request out under it.
const leftOutBranch = "left-out"

// nobodysKeys hold GitHub's own words, or a part that the item's author cannot write.
var nobodysKeys = strings.Fields(`url href id sha login type date reason state state_reason author_association
	active_lock_reason mergeable_state merge_method user_view_type side start_side subject_type path diff_hunk
	labels milestone base repo repository requested_teams files status`)

func isNobodys(key string) bool {
	hasSuffix := func(suffix string) bool { return strings.HasSuffix(key, suffix) }
	return slices.Contains(nobodysKeys, key) || slices.ContainsFunc([]string{"_url", "_at", "_id", "_sha"}, hasSuffix)
}

// writersEvents start a workflow run whose title only someone with the role write can have written.
var writersEvents = strings.Fields("push workflow_dispatch schedule merge_group release create deployment")

// texts collects somebody's words from an answer that has been cleaned.
type texts []strangers.Text

// find walks a value. by is the item that it is part of, if any.
func (t *texts) find(value any, by *strangers.Text) {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			t.find(item, by)
		}
	case map[string]any:
		t.findIn(v, by)
	}
}

func (t *texts) findIn(object map[string]any, by *strangers.Text) {
	has := func(key string) bool {
		_, found := object[key]
		return found
	}
	isRelease := has("tag_name")
	isTitled := has("title") && has("user")
	switch {
	case isTitled, has("body") && !isRelease:
		by = writtenBy(object)
	case has("login"): // an account's name is its own
		by = &strangers.Text{Author: accountOf(object)}
	case has("display_title"):
		t.findInWorkflowRun(object)
		return
	case has("head_branch"): // a job or an artifact, which does not say whether it is of a fork
		t.add(object, "head_branch", strangers.Text{Instead: new(leftOutBranch)})
		t.add(object, "workflow_name", strangers.Text{Instead: new("")})
	}
	for key, value := range object {
		head, isObject := value.(map[string]any)
		switch {
		case key == "head" && isObject:
			if owner := forkOwner(object); owner != nil {
				t.findIn(head, owner)
			}
		case by == nil || !isNobodys(key):
			t.findUnder(object, key, by)
		}
	}
}

func (t *texts) findUnder(object map[string]any, key string, by *strangers.Text) {
	if _, isText := object[key].(string); !isText || by == nil {
		t.find(object[key], by)
		return
	}
	text := *by
	switch key {
	case "title", "body", "message":
	case "ref", "label":
		text.Instead = new(leftOutBranch)
	default:
		text.Instead = new("")
	}
	t.add(object, key, text)
}

func (t *texts) add(object map[string]any, key string, text strangers.Text) {
	text.In = object
	text.Key = key
	*t = append(*t, text)
}

// findInWorkflowRun names no author, since a run's title is often that of an issue or a pull
// request, which its actor need not have written. What is known to be the repository's stands in.
func (t *texts) findInWorkflowRun(run map[string]any) {
	t.find(run["pull_requests"], nil)
	if event, _ := run["event"].(string); slices.Contains(writersEvents, event) {
		return
	}
	commit, _ := run["head_commit"].(map[string]any)
	message, _ := commit["message"].(string)
	subject, _, _ := strings.Cut(message, "\n")
	if isFork := run["head_repository"] == nil; isFork {
		subject = ""
		t.add(run, "head_branch", strangers.Text{Instead: new(leftOutBranch)})
		item, _ := run["html_url"].(string)
		t.find(commit, &strangers.Text{Item: item})
	}
	workflow, _ := run["path"].(string)
	t.add(run, "display_title", strangers.Text{Instead: new(cmp.Or(subject, workflow))})
	t.add(run, "name", strangers.Text{Instead: new(workflow)}) // run-name can put the title here too
}

func accountOf(value any) (author policy.TextAuthor) {
	user, _ := value.(map[string]any)
	number, _ := user["id"].(json.Number)
	id, _ := number.Int64() // an account with no id is nobody's
	author.ID = policy.UserID(id)
	author.Login, _ = user["login"].(string)
	author.IsBot = user["type"] == "Bot"
	return author
}

func writtenBy(item map[string]any) *strangers.Text {
	address, _ := item["html_url"].(string)
	return &strangers.Text{Author: accountOf(item["user"]), Item: address}
}

// forkOwner returns whose branch and commits those of a cleaned pull request are, or nil if the repository's own.
func forkOwner(pull map[string]any) *strangers.Text {
	head, _ := pull["head"].(map[string]any)
	if head["repo"] != nil {
		return nil
	}
	address, _ := pull["html_url"].(string)
	return &strangers.Text{Author: accountOf(head["user"]), Item: address}
}

func (c *call) placeOf(repo target) strangers.Place {
	return strangers.Place{Run: c.owner, Repo: repo.Repo}
}

// fitForSandbox is the one way by which a REST answer of GitHub's gets to a sandbox.
// by is whose the answer is as a whole, or nil.
func (c *call) fitForSandbox(ctx context.Context, repo target, answer any, by *strangers.Text) (any, error) {
	answer = c.cleaner(ctx, repo).clean("", answer)
	var found texts
	found.find(answer, by)
	return answer, c.Runs.Strangers.Filter(ctx, c.placeOf(repo), found)
}

var pullRef = regexp.MustCompile(`\bpull/(\d+)/(head|merge)`)

// ownerOfCommits returns the owner of the fork whose commits a read asks for by its pull request, or nil.
func (c *call) ownerOfCommits(ctx context.Context, repo target, below path, query url.Values) (*strangers.Text, error) {
	values, _ := below.match("pulls/{number}/commits")
	number := values["{number}"]
	_, isOfCommit := below.match("commits/{ref}")
	listsCommits := isOfCommit || below.String() == "commits" || slices.Contains(below, "compare")
	refs := pullRef.FindAllStringSubmatch(strings.Join(slices.Concat(below, query["sha"]), "/"), -1)
	switch {
	case listsCommits && len(refs) > 1:
		return &strangers.Text{}, nil
	case listsCommits && len(refs) == 1:
		number = refs[0][1]
	case number == "":
		return nil, nil
	}
	isFiltered, err := c.Runs.Strangers.IsFiltered(ctx, c.placeOf(repo))
	if err != nil || !isFiltered {
		return nil, err
	}
	var pull map[string]any
	err = c.sendAndDecode(ctx, repo.get(repo.path("pulls/"+number)), &pull)
	c.cleaner(ctx, repo).clean("", pull)
	return forkOwner(pull), err
}

// checkPatch denies a patch that has the messages of a stranger's commits, which cannot be taken out of it.
func (c *call) checkPatch(ctx context.Context, repo target, below path, query url.Values) error {
	if _, isPull := below.match("pulls/{number}"); isPull {
		below = append(slices.Clip(below), "commits")
	}
	by, err := c.ownerOfCommits(ctx, repo, below, query)
	if err != nil {
		return err
	}
	const anyMessage = "a message"
	commit := map[string]any{"message": anyMessage}
	if _, err := c.fitForSandbox(ctx, repo, commit, by); err != nil {
		return err
	}
	if commit["message"] != anyMessage {
		return api.Deniedf("that patch has a stranger's commit messages; ask for the diff, as plain `gh pr diff` does")
	}
	return nil
}
