package policy

import (
	"html"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// Attribution is who a pull request is for, and who had a say in it.
type Attribution struct {
	Requester   Person
	Login       string // "" if the requester is unbound
	TriggeredBy Principal
	Steerers    []Person

	// Later are the later runs on the same branch, oldest first.
	Later []Attribution
	// Holds and Dropped are the other authors whose commits the branch has, or had when a run began.
	Holds, Dropped []Pair
}

// Line returns the door's own line, in GitHub's Markdown: "Requested by
// @ivy-dev in Slack; steered by Raj". Only a bound login is a mention.
func (a Attribution) Line() string {
	runs := append([]Attribution{a}, a.Later...)
	var requesters, triggers, steerers []string
	named := map[Principal]bool{}
	for _, run := range runs {
		named[run.Requester.Principal] = true
		requesters = appendNew(requesters, run.requester())
		if run.TriggeredBy != "" {
			triggers = appendNew(triggers, codeSpan(run.TriggeredBy))
		}
	}
	for _, run := range runs {
		for _, steerer := range run.Steerers {
			if !named[steerer.Principal] {
				named[steerer.Principal] = true
				steerers = append(steerers, steerer.markdown())
			}
		}
	}
	return "Requested by " + requesters[0] +
		clause("also requested by", requesters[1:]) +
		clause("triggered by", triggers) +
		clause("steered by", steerers) +
		clause("holds commits by", authorNames(a.Holds)) +
		clause("dropped commits by", authorNames(a.Dropped))
}

func (a Attribution) requester() string {
	principal := a.Requester.Principal
	switch {
	case principal.Synthetic():
		return codeSpan(principal)
	case loginForm().MatchString(a.Login):
		return "@" + a.Login + " in " + principal.Surface().title()
	default:
		return a.Requester.markdown() + " in " + principal.Surface().title()
	}
}

func appendNew[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

func clause(words string, names []string) string {
	if len(names) == 0 {
		return ""
	}
	return "; " + words + " " + strings.Join(names, ", ")
}

// authorNames names the first few: a merge of a release can bring hundreds.
func authorNames(authors []Pair) []string {
	const maxNamed = 10
	var names []string
	for _, author := range authors {
		if len(names) == maxNamed {
			return append(names, "and others")
		}
		names = appendNew(names, Person{Name: author.Name}.markdown())
	}
	return names
}

func (s Surface) title() string {
	if s == GitHubSurface {
		return "GitHub"
	}
	first := min(1, len(s))
	return asText(strings.ToUpper(string(s[:first])) + string(s[first:]))
}

func (p Person) markdown() string { return asText(p.displayName()) }

// linkable finds what GitHub could turn into a link, a mention or emphasis
// within plain words: an address, www.example.com, GH-12, a commit's id.
var linkable = lazyRegexp(`[@_]|\.\S|-\d|[0-9a-fA-F]{7}`)

// asText puts words that GitHub could link into a code span, where it links
// nothing. The words must hold no backtick.
func asText(words string) string {
	if linkable().MatchString(words) {
		return "`" + words + "`"
	}
	return words
}

func codeSpan(p Principal) string { return "`" + string(p.Surface()) + ":" + plainWords(p.ID()) + "`" }

// Apply puts the door's line above the body. It removes every line of the body
// that a reader could mistake for it, including one that the door wrote earlier.
// The line comes first so that no comment, fence or folded block can hide it.
func (a Attribution) Apply(body string) string {
	body = dropLookalikes(body)
	if looksLikeLine(body) {
		// What is left is a forgery spread over lines, with the breaks hidden in markup.
		body = dropLookalikes(strings.NewReplacer("<", "&lt;", "](", `]\(`, "][", `]\[`).Replace(body))
	}
	body = leadingBlankLines().ReplaceAllString(body, "")
	if body == "" {
		return a.Line()
	}
	return a.Line() + "\n\n" + body
}

func dropLookalikes(body string) string {
	var kept strings.Builder
	for line := range strings.Lines(body) {
		if !looksLikeLine(line) {
			kept.WriteString(line)
		}
	}
	return kept.String()
}

var (
	leadingBlankLines = lazyRegexp(`^(?:[ \t\r]*(?:\n|$))+`)
	// htmlComment is separate from hiddenMarkup. In one pattern, every tag after an
	// unclosed comment would cost a scan to the end of the body.
	htmlComment = lazyRegexp(`(?s)<!--.*?-->`)
	// hiddenMarkup is the other markup that draws nothing: tags and the targets of links.
	hiddenMarkup = lazyRegexp(`<[/?!]?[a-zA-Z](?:"[^"]*"|'[^']*'|[^<>"'])*>|\]\([^()]*\)|\]\[[^\[\]]*\]`)
	// newBlock is markup that starts a line or a cell.
	newBlock = lazyRegexp(`(?i)^</?(?:br|hr|p|div|h[1-6]|li|d[dt]|t[dh]|pre|blockquote|summary|details)\b`)
	// lookalike is the door's wording at the start of a line. Prose that only
	// begins alike, such as a wrapped "requested by the caller, so", is spared.
	lookalike = lazyRegexp(`(?m)^[^\pL\n]*(?:x +)?(?:` +
		`(?i:(?:requested|steered) +by\b[ :]*(?:@|autonomous:|schedule:|.* in +\S+ *(?:;|$)))|` +
		`(?:Requested|REQUESTED|Steered|STEERED) +(?i:by)\b:?(?: +\S+){1,3}(?: +in +\p{Lu}\S*(?: +\S+){0,3})? *$)`)
)

// looksLikeLine reports whether Markdown shows the door's wording, whether its
// markup is rendered or, as in a code block, shown.
func looksLikeLine(markdown string) bool {
	uncommented := htmlComment().ReplaceAllString(markdown, "")
	rendered := hiddenMarkup().ReplaceAllStringFunc(uncommented, func(markup string) string {
		if newBlock().MatchString(markup) {
			return "\n"
		}
		return ""
	})
	return lookalike().MatchString(unmask(html.UnescapeString(rendered))) || lookalike().MatchString(unmask(markdown))
}

// Each letter of disguises is drawn like the letter of undisguised below it.
var (
	disguises   = []rune("ƦᏒʀгЕеΕҽᴇԚԛզՍսυᴜЅѕꜱТΤτᴛԁᎠᴅВΒЬƄʙУуΥүγʏІіΙıոАаΑОоΟοСсРрМΜКΚνѵј")
	undisguised = []rune("RRrrEeEeeQqqUuuuSssTTttdDdBBbbbYyYyyyIiIinAaAOoOoCcPpMMKKvvj")
)

// unmask reduces text to the letters that a reader sees in it.
func unmask(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case strings.ContainsRune("\n\r\u0085\u2028\u2029|", r):
			return '\n'
		case unicode.IsSpace(r) || strings.ContainsRune("\u1160\u2800", r): // the last two are blank glyphs
			return ' '
		case unicode.In(r, unicode.M, unicode.Cc) || strings.ContainsRune("*_~`[]\\", r):
			return -1
		case r <= unicode.MaxASCII:
			return r
		}
		if i := slices.Index(disguises, r); i >= 0 {
			return undisguised[i]
		}
		return visible(r)
	}, norm.NFKD.String(text))
}
