// Package attribution writes the line that says who a pull request or a comment is for, in
// GitHub's Markdown, and warns of whatever could be mistaken for it.
package attribution

import (
	"html"
	"regexp"
	"strings"

	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/internal/github/conventions"
	"github.com/gitdoor/gitdoor/policy"
)

// Line is who a pull request is for, and who had a say in it.
type Line struct {
	Requester   policy.Person
	Login       string // "" if the requester is unbound
	TriggeredBy policy.Principal
	Steerers    []policy.Person

	// Later are the later runs on the same branch, oldest first.
	Later []Line
	// Holds and Dropped are the other authors whose commits the branch has, or had when a run began.
	Holds, Dropped []policy.Pair
	// Write, if set, is the digest of the write that makes the text. Its [Mark] goes beneath the line.
	Write policy.Digest
}

// String returns the door's own line, in GitHub's Markdown: "Requested by
// @ivy-dev in Slack; steered by Raj". Only a bound login is a mention.
func (l Line) String() string {
	runs := append([]Line{l}, l.Later...)
	var requesters, triggers, steerers []string
	named := map[policy.Principal]bool{}
	for _, run := range runs {
		named[run.Requester.Principal] = true
		requesters = lists.AppendNew(requesters, run.requester())
		if run.TriggeredBy != "" {
			triggers = lists.AppendNew(triggers, codeSpan(run.TriggeredBy))
		}
	}
	for _, run := range runs {
		for _, steerer := range run.Steerers {
			if !named[steerer.Principal] {
				named[steerer.Principal] = true
				steerers = append(steerers, markdown(steerer))
			}
		}
	}
	return "Requested by " + requesters[0] +
		clause("also requested by", requesters[1:]) +
		clause("triggered by", triggers) +
		clause("steered by", steerers) +
		clause("holds commits by", authorNames(l.Holds)) +
		clause("dropped commits by", authorNames(l.Dropped))
}

func (l Line) requester() string {
	principal := l.Requester.Principal
	switch {
	case principal.Synthetic():
		return codeSpan(principal)
	case conventions.IsLogin(l.Login):
		return "@" + l.Login + " in " + title(principal.Surface())
	default:
		return markdown(l.Requester) + " in " + title(principal.Surface())
	}
}

func clause(words string, names []string) string {
	if len(names) == 0 {
		return ""
	}
	return "; " + words + " " + strings.Join(names, ", ")
}

// authorNames names the first few: a merge of a release can bring hundreds.
func authorNames(authors []policy.Pair) []string {
	const maxNamed = 10
	var names []string
	for _, author := range authors {
		if len(names) == maxNamed {
			return append(names, "and others")
		}
		names = lists.AppendNew(names, markdown(policy.Person{Name: author.Name}))
	}
	return names
}

func title(s policy.Surface) string {
	if s == policy.GitHubSurface {
		return "GitHub"
	}
	first := min(1, len(s))
	return asText(strings.ToUpper(string(s[:first])) + string(s[first:]))
}

func markdown(p policy.Person) string { return asText(p.DisplayName()) }

// linkable finds what GitHub could turn into a link, a mention or emphasis
// within plain words: an address, www.example.com, GH-12, a commit's id.
var linkable = regexp.MustCompile(`[@_]|\.\S|-\d|[0-9a-fA-F]{7}`)

// asText puts words that GitHub could link into a code span, where it links
// nothing. The words must hold no backtick.
func asText(words string) string {
	if linkable.MatchString(words) {
		return "`" + words + "`"
	}
	return words
}

func codeSpan(p policy.Principal) string {
	return "`" + string(p.Surface()) + ":" + policy.PlainWords(p.ID()) + "`"
}

// Mark shows nothing on GitHub. By it the door finds a write whose answer was lost.
func Mark(write policy.Digest) string { return "<!-- gitdoor " + string(write) + " -->" }

var anyMark = regexp.MustCompile("(?m)^" + Mark("([0-9a-f]+)") + "\r?$")

// WriteOf returns the write that a text's mark names, or "".
func WriteOf(text string) policy.Digest {
	if mark := anyMark.FindStringSubmatch(text); mark != nil {
		return policy.Digest(mark[1])
	}
	return ""
}

// Warning follows the door's line if the body has words that a reader could mistake for it.
const Warning = "_Only the first line says who asked. Any like it below is not gitdoor's._"

// Apply puts the door's line above the body, in place of one that is there. The rest of the body stays whole.
// The line comes first so that no comment, fence or folded block can hide it.
func (l Line) Apply(body string) string {
	body = l.withoutDoorsLines(body)
	parts := []string{l.String()}
	if l.Write != "" {
		parts[0] += "\n" + Mark(l.Write)
	}
	if looksLikeLine(body) {
		parts = append(parts, Warning)
	}
	if body != "" {
		parts = append(parts, body)
	}
	return strings.Join(parts, "\n\n")
}

// doorsLine is the form of [Line.String].
var doorsLine = regexp.MustCompile("^Requested by " +
	"(?:`[^`]+`|(?:@[\\w-]+|`[^`]+`|[^@`,;]+) in (?:[A-Z][\\w-]*|`[^`]+`))" +
	`(?:; (?:also requested|triggered|steered|holds commits|dropped commits) by .*)?$`)

// Replaces reports whether a line of text, without its end, is one that the door may have written.
// Plain words must name the requester's surface, or else "Requested by customers in Germany" would do.
func (l Line) Replaces(text string) bool {
	requester, _, _ := strings.Cut(text, ";")
	isMarked := strings.HasPrefix(text, "Requested by @") || strings.HasPrefix(text, "Requested by `")
	isOnSurface := strings.HasSuffix(requester, " in "+title(l.Requester.Principal.Surface()))
	return doorsLine.MatchString(text) && (isMarked || isOnSurface)
}

// withoutDoorsLines takes off the top what an earlier Apply wrote, or is just like it.
func (l Line) withoutDoorsLines(body string) string {
	for line := range strings.Lines(body) {
		text := strings.TrimRight(line, " \t\r\n")
		isDoors := l.Replaces(text) || anyMark.MatchString(text) || text == Warning
		if text != "" && !isDoors {
			break
		}
		body = body[len(line):]
	}
	return body
}

var (
	// htmlComment is separate from hiddenMarkup. In one pattern, every tag after an
	// unclosed comment would cost a scan to the end of the body.
	htmlComment = regexp.MustCompile(`(?s)<!--.*?-->`)
	// hiddenMarkup is the other markup that draws nothing: tags and the targets of links.
	hiddenMarkup = regexp.MustCompile(`<[/?!]?[a-zA-Z](?:"[^"]*"|'[^']*'|[^<>"'])*>|\]\([^()]*\)|\]\[[^\[\]]*\]`)
	// newBlock is markup that starts a line or a cell.
	newBlock = regexp.MustCompile(`(?i)^</?(?:br|hr|p|div|h[1-6]|li|d[dt]|t[dh]|pre|blockquote|summary|details)\b`)
	// lookalike is the door's wording at the start of a line. Prose that only
	// begins alike, such as a wrapped "requested by the caller, so", is spared.
	lookalike = regexp.MustCompile(`(?m)^[^\pL\n]*(?:x +)?(?:` +
		`(?i:(?:requested|steered) +by\b[ :]*(?:@|autonomous:|schedule:|.* in +\S+ *(?:;|$)))|` +
		`(?:Requested|REQUESTED|Steered|STEERED) +(?i:by)\b:?(?: +\S+){1,3}(?: +in +\p{Lu}\S*(?: +\S+){0,3})? *$)`)
)

// looksLikeLine reports whether Markdown shows the door's wording, whether its
// markup is rendered or, as in a code block, shown.
func looksLikeLine(text string) bool {
	uncommented := htmlComment.ReplaceAllString(text, "")
	rendered := hiddenMarkup.ReplaceAllStringFunc(uncommented, func(markup string) string {
		if newBlock.MatchString(markup) {
			return "\n"
		}
		return ""
	})
	rendered = html.UnescapeString(rendered)
	return lookalike.MatchString(policy.Unmask(rendered)) || lookalike.MatchString(policy.Unmask(text))
}
