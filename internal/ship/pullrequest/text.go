package pullrequest

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/identity/judge"
	"github.com/gitdoor/gitdoor/internal/secrets"
	"github.com/gitdoor/gitdoor/internal/ship/attribution"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// GitHub's limits, in characters.
const (
	maxTitle = 256
	maxBody  = 65536
)

// checkSecrets scans all the text of the call, before anything is rewritten or sent.
func (s *submission) checkSecrets(ctx context.Context) error {
	rules, err := s.service.Repos.Policy(ctx, s.run.Repository())
	if err != nil {
		return err
	}
	s.allowed = secrets.Policy{Mode: rules.Secrets, Allowed: s.run.AllowSecrets}
	if s.forSandbox {
		return nil
	}
	var texts []string
	if s.request.Body != nil { // it comes first, so that a finding's line is the body's own
		texts = append(texts, *s.request.Body)
	}
	texts = slices.Concat(texts, []string{s.request.Title}, s.request.Labels, s.request.Reviewers)
	s.found, err = s.service.Secrets.CheckText(ctx, s.allowed, strings.Join(texts, "\n"))
	return err
}

// editText may send back what the pull request holds already, even if someone has put a secret there.
func (s *submission) editText(ctx context.Context) error {
	held, err := s.service.Secrets.IDsIn(ctx, s.pull.Title+"\n"+s.pull.Body)
	if err != nil {
		return err
	}
	allowed := secrets.Policy{Mode: s.allowed.Mode, Allowed: slices.Concat(s.allowed.Allowed, held)}
	_, err = s.service.App.EditPull(secrets.Checked(ctx, allowed), s.run.Repository(), s.pull.Number, s.title, s.body)
	return err
}

// prepareTexts sets the title and body. Those of a pull request that the door did not open are a person's, and stay.
func (s *submission) prepareTexts(ctx context.Context, branch *judge.Case) error {
	s.title = s.pull.Title
	s.body = s.pull.Body
	if s.pull.Number == 0 {
		return s.writeTexts(ctx, branch)
	}
	bot, err := s.service.App.Bot(ctx)
	if err != nil {
		return err
	}
	if strings.EqualFold(s.pull.Author, bot.Login) {
		return s.writeTexts(ctx, branch)
	}
	s.textKept = true
	asksForText := s.request.Title != "" || s.request.Body != nil
	if s.forSandbox && asksForText {
		return api.Deniedf("%s opened pull request %d, and the door edits no person's text; say it in a comment",
			policy.Escape(s.pull.Author), s.pull.Number)
	}
	line, err := s.attribution(ctx, branch)
	if err != nil {
		return err
	}
	// The door's line goes only where nobody has written anything, or where it has put it before.
	whoAsked, _, _ := strings.Cut(line.String(), ";")
	if s.body == "" {
		s.body = line.String()
	} else if strings.HasPrefix(s.body, whoAsked) {
		s.body, _ = replaceLine(s.body, line)
	}
	return nil
}

// writeTexts takes foreign trailers out of what the request gives: a squash merge copies both title and body
// into a commit. What it leaves out stays, since a trailer in that is one that a person has added.
func (s *submission) writeTexts(ctx context.Context, branch *judge.Case) error {
	rule := judge.NewRule(s.run, branch.Policy)
	clean := rule.DropTrailers
	title := s.request.Title
	if title == "" && s.pull.Number == 0 {
		subject, err := firstSubject(ctx, branch)
		if err != nil {
			return err
		}
		title = fmt.Sprintf("%.*s", maxTitle, cmp.Or(subject, string(s.run.Branch)))
	}
	if title != "" {
		// Joining a title's lines can make a new trailer, so it is cleaned before and after.
		s.title = clean(strings.Join(strings.Fields(clean(title)), " "))
	}
	if s.title == "" {
		return api.Invalidf("a pull request needs a title that is not a co-author line")
	}
	if length := utf8.RuneCountInString(s.title); length > maxTitle {
		return api.Invalidf("the title has %d characters, and GitHub takes %d", length, maxTitle)
	}
	line, err := s.attribution(ctx, branch)
	if err != nil {
		return err
	}
	if s.request.Body != nil {
		if key := trailerInText(rule, *s.request.Body); s.forSandbox && key != "" {
			return api.Deniedf("a line of the body starts with %s, and a squash merge would make that a trailer which "+
				"vouches for the commit; put a word before it on that line, or leave it out", key)
		}
		s.body = clean(line.Apply(clean(*s.request.Body)))
	} else if updated, hasLine := replaceLine(s.body, line); hasLine {
		s.body = updated
	} else {
		s.body = strings.TrimSuffix(line.String()+"\n\n"+s.body, "\n\n")
	}
	if length := utf8.RuneCountInString(s.body); length > maxBody {
		return api.Invalidf("with the door's line the body has %d characters, and GitHub takes %d", length, maxBody)
	}
	return nil
}

// firstSubject returns that of the oldest commit that the base lacks.
func firstSubject(ctx context.Context, branch *judge.Case) (string, error) {
	ids, err := branch.Graph.Difference(ctx, []oid.ID{branch.Tip()}, branch.BaseTip())
	if err != nil || len(ids) == 0 {
		return "", err
	}
	raw, err := branch.Graph.Raw(ids[0])
	return policy.SubjectOf(raw), err
}

// trailerInText returns the key of a foreign trailer that is more likely text than a credit, or "".
// Such a one has no address, is indented, or has other text beneath it, as in code.
func trailerInText(rule *policy.Rule, body string) policy.TrailerKey {
	isAmongTrailers := strings.Count(body, "```")%2 == 0
	for _, line := range slices.Backward(strings.Split(body, "\n")) {
		isAmongTrailers = isAmongTrailers && trailerOrBlank.MatchString(line)
		isCredit := isAmongTrailers && strings.Contains(line, "@")
		if foreign := rule.ForeignTrailers(line); len(foreign) > 0 && !isCredit {
			return foreign[0].Key
		}
	}
	return ""
}

var trailerOrBlank = regexp.MustCompile(`^(?:[\w-]+:.*|\s*)$`)

// replaceLine brings the door's line in a body up to date, and changes nothing else in it.
func replaceLine(body string, attributed attribution.Line) (updated string, hasLine bool) {
	line := attributed.String()
	offset := 0
	for old := range strings.Lines(body) {
		text := strings.TrimRight(old, "\r\n")
		if attributed.Replaces(text) {
			return body[:offset] + line + body[offset+len(text):], true
		}
		offset += len(old)
	}
	return body, false
}

// attribution adds up all the runs on the branch.
func (s *submission) attribution(ctx context.Context, branch *judge.Case) (attribution.Line, error) {
	runs, err := s.runsOnBranch(ctx)
	if err != nil {
		return attribution.Line{}, err
	}
	var each []attribution.Line
	for _, run := range runs {
		login := s.login()
		if run.Account.ID != s.run.Account.ID {
			login = s.service.currentLogin(ctx, run.Account)
		}
		each = append(each, attribution.Line{
			Requester:   policy.Person{Principal: run.Requester, Name: run.RequesterName},
			Login:       login,
			TriggeredBy: run.TriggeredBy,
			Steerers:    run.Steerers,
		})
	}
	line := each[0]
	line.Later = each[1:]
	line.Holds, line.Dropped, err = branch.OtherAuthors(ctx, runs)
	return line, err
}

// runsOnBranch returns the runs whose work the branch may hold, oldest first. A
// branch's name can be used again, so they begin with the last that found nothing on it.
func (s *submission) runsOnBranch(ctx context.Context) ([]*store.Run, error) {
	newestFirst, err := s.service.Store.WriteRunsOn(ctx, s.run.RepoID, s.run.Branch)
	if err != nil {
		return nil, err
	}
	var runs []*store.Run
	for _, run := range newestFirst {
		runs = append(runs, run)
		start, err := s.service.Store.StartState(ctx, run.ID)
		if err != nil {
			return nil, err
		}
		if len(start.Commits) == 0 {
			break
		}
	}
	slices.Reverse(runs)
	return runs, nil
}

// currentLogin asks by id: since the run began, a stranger may have taken the login.
func (s *Service) currentLogin(ctx context.Context, account policy.Account) string {
	if account.ID == 0 {
		return ""
	}
	user, _ := s.App.UserByID(ctx, account.ID) // with no login, nobody is mentioned or assigned
	return user.Login
}
