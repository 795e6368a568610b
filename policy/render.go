package policy

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// QuoteMode says what becomes of the quoted words of someone who is not admitted.
type QuoteMode string

// The modes. The zero mode is QuoteNote.
const (
	QuoteAll     QuoteMode = "all"             // they pass
	QuoteAllowed QuoteMode = "allowlist"       // they are dropped
	QuoteNote    QuoteMode = "allowlist_quote" // a note says who was left out
)

// Render turns admitted events into a prompt:
//
//	Raj: also bump the timeout
//	  | and a second line
//	> Ivy: words that Raj quoted
//	> [a quote from Mallory was left out: not an allowed caller]
//
// Only the renderer writes the start of a line, so no text or name can pass for
// another sender or for a note. admitted is asked about quoted senders.
func (c Callers) Render(events []Event, admitted func(Principal, []string) bool) string {
	var lines []string
	names := speakers{}
	for _, event := range events {
		// Senders claim their names first, so that no quoted person can take one.
		names.label(event.Sender, event.Name)
	}
	for _, event := range events {
		lines = append(lines, formatMessage("", names.label(event.Sender, event.Name), event.Text))
		mode := c[event.Sender.Surface()].Context
		for _, quote := range event.Quoted {
			switch {
			case mode == QuoteAll || admitted(quote.Sender, quote.Roles):
				lines = append(lines, formatMessage("> ", names.label(quote.Sender, quote.Name), quote.Text))
			case mode != QuoteAllowed:
				name := names.label(quote.Sender, quote.Name)
				lines = append(lines, "> "+noteOf("a quote", name))
			}
		}
	}
	return strings.Join(lines, "\n")
}

// speakers remembers who first used each name, since people choose their own.
type speakers map[string]Principal

// label returns the sender's name. If someone else used it first, the sender's principal follows it.
func (s speakers) label(sender Principal, name string) string {
	label := Person{sender, name}.DisplayName()
	key := strings.ToLower(Unmask(label))
	if s[key] == "" {
		s[key] = sender
	}
	if s[key] != sender {
		return label + " (" + PlainWords(string(sender)) + ")"
	}
	return label
}

// lineBreak is everything that some reader takes for the end of a line.
var lineBreak = lazyRegexp(`\r\n|[\n\v\f\r\x1c-\x1e\x{85}\x{2028}\x{2029}]`)

func formatMessage(margin, name, text string) string {
	lines := lineBreak().Split(strings.TrimSpace(dropTags(text)), -1)
	for i, line := range lines {
		lines[i] = strings.Map(replaceControl, line)
	}
	return margin + name + ": " + strings.Join(lines, "\n"+margin+"  | ")
}

// replaceControl replaces the characters that could move a cursor, or reorder a line so that it covers its margin.
func replaceControl(r rune) rune {
	if r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
		return unicode.ReplacementChar
	}
	return r
}

// maxNameRunes keeps a name from carrying a message of its own.
const maxNameRunes = 64

// DisplayName returns the plain words of their name, or else of their id.
func (p Person) DisplayName() string {
	return cmp.Or(PlainWords(p.Name), PlainWords(p.Principal.ID()), "someone")
}

var (
	// nameWord is letters and digits, with the punctuation of names and addresses inside.
	nameWord = lazyRegexp(`[\pL\pN][\pL\pM\pN]*(?:['’._+@-][\pL\pN][\pL\pM\pN]*)*\.?`)
	// colonLike are the letters and marks that are drawn as a colon.
	colonLike = strings.NewReplacer("\u02d0", " ", "\u02d1", " ", "\ua4fd", " ", "\u0903", " ", "\u0a83", " ")
)

// PlainWords keeps the words of a name and nothing that could give it structure.
func PlainWords(name string) string {
	words := nameWord().FindAllString(colonLike.Replace(strings.Map(visible, name)), maxNameRunes)
	runes := []rune(strings.Join(words, " "))
	return strings.TrimSpace(string(runes[:min(len(runes), maxNameRunes)]))
}

// visible drops the characters that draw nothing.
func visible(r rune) rune {
	if unicode.In(r, unicode.Cf, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector) {
		return -1
	}
	return r
}

// Each letter of disguises is drawn like the letter of undisguised below it.
var (
	disguises   = []rune("ƦᏒʀгЕеΕҽᴇԚԛզՍսυᴜЅѕꜱТΤτᴛԁᎠᴅВΒЬƄʙУуΥүγʏІіΙıոАаΑОоΟοСсРрМΜКΚνѵј")
	undisguised = []rune("RRrrEeEeeQqqUuuuSssTTttdDdBBbbbYyYyyyIiIinAaAOoOoCcPpMMKKvvj")
)

// Unmask reduces text to the letters that a reader sees in it.
func Unmask(text string) string {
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
