package policy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/oid"
)

// An agent runs a hint as it stands, on whatever branch it has checked out. So a hint
// has one short command at most, and that names its branch, or can lose nothing.

// MaxCommandLength is the length of the longest command in a hint.
const MaxCommandLength = 120

// Command returns the first of the commands that fits in a hint, in backticks. The last must fit.
func Command(commands ...string) string {
	fits := func(command string) bool { return len(command) <= MaxCommandLength && !strings.Contains(command, "`") }
	return "`" + commands[slices.IndexFunc(commands, fits)] + "`"
}

// FixCommand returns the command that repairs the commits of a push of the tip to the branch.
func FixCommand(tip oid.ID, branch Branch, flags ...string) string {
	fix := strings.Join(append([]string{"gitdoor-sandbox fix"}, flags...), " ") + " "
	return Command(fix+tip.Short()+":"+branch.Quoted(), fix+tip.Short())
}

// PullCommand returns the command that merges one of upstream's branches.
func PullCommand(branch Branch) string {
	const pull = "git pull --no-rebase --no-edit"
	return Command(pull+" origin "+branch.Quoted(), pull)
}

// RunFix returns the words "run fix, then push again", for the history that was judged.
func (j *Judgement) RunFix(flags ...string) string {
	then := ", then push again"
	if j.History.WholeBranch {
		flags = append([]string{"--all"}, flags...)
		then = ", then push with --force-with-lease"
	}
	return "run " + FixCommand(j.History.Tip, j.rule.Branch, flags...) + then
}

const withoutTool = "without that tool, "

// namesHints say how to mend the findings.
func (j *Judgement) namesHints() []string {
	return []string{j.RunFix(), withoutTool + j.NamesInWords()}
}

// NamesInWords says how to mend the findings by hand.
func (j *Judgement) NamesInWords() string {
	words := map[Field]string{
		Author:    "with --reset-author",
		Committer: "with the committer of the run's env",
		Trailer:   "without the lines that name others",
	}
	var how []string
	for _, field := range Fields() {
		if slices.ContainsFunc(j.Findings, func(f Finding) bool { return f.Field == field }) {
			how = append(how, words[field])
		}
	}
	return "amend just those commits, " + strings.Join(how, " and ")
}

// NeedsConsent reports whether fix takes the commit out only with --take-out. Plain fix
// does so where the change stays on a branch or a pull request of this repository.
func (o Other) NeedsConsent() bool {
	switch o.Whose {
	case Unproven, ConflictedCopy, AwaitsRewrite:
		return true
	case ChangedCopy: // a backport that conflicts with the run's own commits cannot be split
		return o.Match.Standing == InSource && o.Match.Likeness == Incomparable && len(o.Parents) > 0
	case NotInSource:
		origin := o.Origin
		if o.Standing == Unpublished {
			origin = o.Match.Origin
		}
		return origin.Place == "" || origin.OtherRepo || strings.HasPrefix(string(origin.Place), "refs/tags/")
	}
	return false
}

// repairs says what fix does about each kind of commit, and how to do that by hand.
var repairs = map[Whose]struct{ purpose, byHand string }{
	ChangedCopy: {
		"make your change a commit of your own",
		"make the copy again as its author wrote it, and commit your change separately",
	},
	SecondCopy:     {"take out the second copy", "undo the merge or the cherry-pick that brought it"},
	NotInSource:    {"take it out", "undo the merge or the cherry-pick that brought it"},
	NoLongerInBase: {"move your commits onto the base", "rebase just your own commits onto the base"},
	NotKept:        {"put your commits on the branch as it is", "cherry-pick your new commits onto upstream's branch"},
	Forgery:        {"take it out", "rebase the branch without that commit"},
}

const lostByHand = "bring their commits back as they are, by merging upstream's branch"

// waysOut names the repair that takes someone else's work out of the push, or
// puts it back, and what the bot can do to allow the push as it is.
func (j *Judgement) waysOut() []string {
	grants := j.GrantHints()
	if j.History.Tip.IsZero() {
		return append([]string{"leave the branch, or ask a person to delete it"}, Or(grants)...)
	}
	if i := slices.IndexFunc(j.Others, Other.NeedsConsent); i >= 0 {
		return j.WaysWithConsent(j.Others[i])
	}
	unkept := func(o Other) bool { return o.Whose == NotKept && o.Standing == Unvouched }
	if j.History.WholeBranch && slices.ContainsFunc(j.Others, unkept) {
		return append(grants, j.unkeptHints()...)
	}
	purpose := "keep their work"
	byHand := lostByHand
	if len(j.Others) > 0 {
		repair := repairs[j.Others[0].Whose]
		purpose = repair.purpose
		byHand = repair.byHand
	}
	return append([]string{purpose + ": " + j.RunFix(), withoutTool + byHand}, Or(grants)...)
}

// Or words hints as alternatives to an earlier one.
func Or(hints []string) []string {
	var others []string
	for _, hint := range hints {
		others = append(others, "or "+hint)
	}
	return others
}

// WaysWithoutFix are the hints for a history that fix cannot repair.
func (j *Judgement) WaysWithoutFix() []string {
	if len(j.Others)+len(j.History.Lost) == 0 {
		return []string{malformedHint}
	}
	byHand := lostByHand
	if len(j.Others) > 0 {
		byHand = cmp.Or(repairs[j.Others[0].Whose].byHand, repairs[Forgery].byHand)
	}
	return append(j.GrantHints(), "by hand, "+byHand, "if that conflicts with someone's commit, ask a person to do it")
}

func (j *Judgement) unkeptHints() []string {
	hints := []string{"if GitHub has only not yet said who pushed it, a retry in a minute may help"}
	if j.rule.RefuseOutside {
		hints = []string{"or start a new run, whose start state includes the commit"}
	}
	isOwn := func(f Finding) bool { return j.whose[f.Commit].Passes() }
	if slices.ContainsFunc(j.Findings, isOwn) {
		hints = append(hints, "if this run has ended, have the person take their commit off the branch, "+
			"call the rewrite, and have them push it again")
	}
	return hints
}

// WaysWithConsent are the hints for a commit that plain fix does not take out.
func (j *Judgement) WaysWithConsent(other Other) []string {
	hints := j.GrantHints()
	takeOut := "or take it out, and keep your own lines: "
	switch other.Whose {
	case AwaitsRewrite:
		recordedBy := other.RecordedBy
		if other.Standing == Unpublished {
			recordedBy = other.Match.RecordedBy
		}
		hints = []string{fmt.Sprintf("have the bot call POST /v1/runs/%s/rewrite; then fetch, and %s",
			recordedBy, j.RunFix())}
	case Unproven:
		hints = append(hints, "to keep it as its author's, have a person push it to a branch, and the bot grant that")
		takeOut = "or take it out whole, with any change that you amended into it: "
	}
	if len(hints) == 0 {
		takeOut = strings.TrimPrefix(takeOut, "or ")
	}
	return append(hints, takeOut+j.RunFix("--take-out"))
}

// grants are the parts of the bot's grant call that concern other people's work.
type grants struct {
	Sources []Source `json:"sources,omitempty"`
	Carry   []oid.ID `json:"carry,omitempty"`
	Drop    []oid.ID `json:"drop,omitempty"`
}

// GrantHints give the calls with which the bot lets other people's commits in, or lets them go.
func (j *Judgement) GrantHints() []string {
	const maxListed = 100 // the next refusal lists the rest
	var in, out grants
	for _, other := range j.Others {
		_, unfit := ParseSource(string(other.Place))
		switch {
		case other.Whose != NotInSource && other.Whose != NotKept && other.Whose != ConflictedCopy:
		case other.Standing == Elsewhere && unfit == nil:
			in.Sources = lists.AppendNew(in.Sources, other.Place)
		case len(in.Carry) == maxListed:
		case other.Standing == Unpublished:
			in.Carry = lists.AppendNew(in.Carry, other.Match.Original.ID)
		default:
			in.Carry = lists.AppendNew(in.Carry, other.ID)
		}
	}
	for _, lost := range j.History.Lost[:min(len(j.History.Lost), maxListed)] {
		out.Drop = append(out.Drop, lost.ID)
	}
	var hints []string
	if len(in.Sources)+len(in.Carry) > 0 {
		hints = append(hints, "keep it as its author's: "+GrantCall(j.rule.Run, in))
	}
	if len(out.Drop) > 0 {
		hints = append(hints, "if their work is meant to go, "+GrantCall(j.rule.Run, out))
	}
	return hints
}

// GrantCall returns the words that ask the bot for a grant, whose body is the JSON of a value.
func GrantCall[Body any](run string, body Body) string {
	text, _ := json.Marshal(body) // names and ids cannot fail
	return fmt.Sprintf("have the bot call POST /v1/runs/%s/grants with %s, then try again",
		cmp.Or(run, "ID"), strings.ReplaceAll(string(text), "`", `\u0060`))
}
