package auditpage

import (
	"net/url"
	"regexp"
	"strings"
)

// This file is the search box's one parser. It asks the store nothing.

// subject is a kind of thing that can be searched for, in the words that the page uses.
type subject string

const (
	aView        subject = "a view of this page"
	aRun         subject = "a run"
	aRecord      subject = "a record's number"
	aFreeze      subject = "a freeze"
	anAction     subject = "a write that needed an approval"
	aCommit      subject = "a commit"
	aPullRequest subject = "a pull request"
	aPerson      subject = "a person"
	aLogin       subject = "a GitHub login"
	anAddress    subject = "a foreign address"
	aRepository  subject = "a repository"
	aBranch      subject = "a branch"
	aCode        subject = "a code"
)

// reading is one thing that a text may name.
type reading struct {
	Subject subject
	Value   string
	repo    string // of a branch, if the text names one
}

// form is a way to write something. Its pattern's group "value" names the thing.
type form struct {
	subject subject
	pattern *regexp.Regexp
}

func newForm(s subject, pattern string) form {
	parts := strings.NewReplacer(
		"HOST", `(?:https?://[^/\s]+|[\w-]+(?:\.[\w-]+)+)/`,
		"REPO", `[\w.-]+/[\w.-]+`,
		"COMMIT", `(?P<value>[0-9a-f]{7,40})`,
		"REST", `(?:[/?#]\S*)?`,
	)
	return form{s, regexp.MustCompile(`(?is)^` + parts.Replace(pattern) + `$`)}
}

// markedForms say by their shape what they name. The first that matches decides.
var markedForms = []form{
	newForm(aView, `(?:https?://[^/\s]+|[\w.-]+:\d+)?(?P<value>/audit(?:/|/(?:runs|records)/[\w-]+|`+
		`/(?:escaped|unrewritten|upstream|search))?(?:[?#]\S*)?)`),
	newForm(aCommit, `\S+/commits?/COMMIT(?:[/?#.]\S*)?`),
	newForm(aCommit, `commit:?\s+COMMIT(?:\s.*)?`),
	newForm(aCommit, `(?:HOST)?REPO@COMMIT`),
	newForm(aPullRequest, `(?:\S*/)?(?P<value>REPO(?:/pull/|#)\d+)(?:[/?#.]\S*)?`),
	newForm(aRun, `(?:run\s+|\S*/runs/)(?P<value>run_\w+)REST`),
	newForm(aFreeze, `(?:freeze\s+|\S*/freezes/)(?P<value>frz_\w+)`),
	newForm(anAddress, `.*<(?P<value>[^<>]+)>`), // as git log shows a person
}

// plainForms can stand for several things at once, such as a branch that is named like a commit.
var plainForms = []form{
	newForm(aRun, `(?P<value>run[_-]\w+)`),
	newForm(aFreeze, `(?P<value>frz_\w+)`),
	newForm(anAction, `(?P<value>act_\w+)`),
	newForm(aRecord, `(?:record)?\s*#?\s*(?P<value>\d{1,18})`),
	newForm(aCommit, `(?P<value>[0-9a-f]{4,})`),
	newForm(aCommit, `(?:\S*/)?(?:tree|blob|blame)/COMMITREST`),
	newForm(aPerson, `(?P<value>[^\s/]+|\w+:[^\s/]\S*)`),
	newForm(aLogin, `(?:@|HOST)?(?P<value>[\w-]+)/?`),
	newForm(aLogin, `(?:\d+\+)?(?P<value>[\w-]+)@users\.noreply\.\S+`),
	newForm(anAddress, `(?P<value>[^/]+|.+@.+)`),
	newForm(aRepository, `(?:git@[^:\s]+:)?(?P<value>REPO)`),
	newForm(aRepository, `HOST(?P<value>REPO)(?:/?(?:[?#]\S*)?|/(?:pulls|issues|actions|branches|commits)REST)`),
	newForm(aBranch, `HOST(?P<repo>REPO)/(?:tree|commits)/(?P<value>[^?#\s]+)REST`),
	newForm(aBranch, `(?:refs/heads/)?(?P<value>[^\s:]+)`),
	newForm(aCode, `(?P<value>[a-z0-9-]+)`),
}

// parseSearch returns each thing that a text may name.
func parseSearch(text string) []reading {
	for _, f := range markedForms {
		if r, matches := f.read(text); matches {
			return []reading{r}
		}
	}
	var readings []reading
	for _, f := range plainForms {
		if r, matches := f.read(text); matches {
			readings = append(readings, r)
		}
	}
	return distinct(readings)
}

func (f form) read(text string) (r reading, matches bool) {
	groups := f.pattern.FindStringSubmatch(text)
	if groups == nil {
		return reading{}, false
	}
	r = reading{Subject: f.subject, Value: groups[f.pattern.SubexpIndex("value")]}
	if i := f.pattern.SubexpIndex("repo"); i >= 0 {
		r.repo = groups[i]
		if unescaped, err := url.PathUnescape(r.Value); err == nil {
			r.Value = unescaped
		}
	}
	return r, true
}
