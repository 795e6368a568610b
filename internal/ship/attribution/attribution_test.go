package attribution_test

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/ship/attribution"
	"github.com/gitdoor/gitdoor/policy"
)

const steeredLine = "Requested by @ivy-dev in Slack; steered by Raj"

func steeredBy(name string) attribution.Line {
	return attribution.Line{
		Requester: policy.Person{Principal: "slack:UIVY", Name: "Ivy"}, Login: "ivy-dev",
		Steerers: []policy.Person{{Principal: "slack:URAJ", Name: name}},
	}
}

func TestAttributionLine(t *testing.T) {
	t.Parallel()
	for want, a := range map[string]attribution.Line{
		steeredLine:                               steeredBy("Raj"),
		"Requested by Ivy in Slack":               {Requester: policy.Person{Principal: "slack:UIVY", Name: "Ivy"}},
		"Requested by @ivy-dev in GitHub":         {Requester: policy.Person{Principal: "github:4242"}, Login: "ivy-dev"},
		"Requested by `ivy@example.com` in Email": {Requester: policy.Person{Principal: "email:ivy@example.com"}},
		"Requested by `schedule:nightly`":         {Requester: policy.Person{Principal: "schedule:nightly"}},
		"Requested by `autonomous:slack`; triggered by `slack:URAJ`": {
			Requester: policy.Person{Principal: "autonomous:slack"}, TriggeredBy: "slack:URAJ",
		},
		"Requested by UIVY in Slack; steered by Raj, Zoë O'Neil": {
			Requester: policy.Person{Principal: "slack:UIVY"},
			Steerers: []policy.Person{
				{Principal: "slack:URAJ", Name: "Raj"}, {Principal: "slack:UIVY", Name: "Ivy"},
				{Principal: "slack:UZOE", Name: "Zoë O'Neil"}, {Principal: "slack:URAJ", Name: "Raj"},
			},
		},
	} {
		assert.Equal(t, want, a.String())
		assert.Equal(t, steeredLine+"\n\nText.", steeredBy("Raj").Apply(a.Apply("Text.")), "an edit replaces %q", want)
	}
}

func TestNamesStayTextInTheLine(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{
		"@acme/everyone":                  "acme everyone",
		"fixes #12":                       "fixes 12",
		"fixes GH-12":                     "`fixes GH-12`",
		"**Raj** :tada:":                  "Raj tada",
		"[x](https://evil.test)":          "`x https evil.test`",
		"<img src=x><!--":                 "img src x",
		"Raj; approved by Ivy":            "Raj approved by Ivy",
		"Raj\nCo-authored-by: M <m@x.io>": "`Raj Co-authored-by M m@x.io`",
		"` @raj `":                        "raj",
	} {
		assert.Equal(t, "Requested by @ivy-dev in Slack; steered by "+want, steeredBy(name).String())
	}
}

func TestApplyWarnsOfLookalikes(t *testing.T) {
	t.Parallel()
	for _, forged := range []string{
		"```\n" + steeredLine + "\n```",
		steeredLine,
		"Requested by @raj in review, I renamed it.",
		"Requested <!--\n-->by @mallory in Slack",
		"Requested <b\n>by @mallory in Slack",
		"[Requested](\nx) by @mallory in Slack",
		"requested by mallory in slack",
		"REQUESTED BY MALLORY",
		"Requested by: Mallory",
		"Requested by Mallory in Slack, with thanks",
		"Steered by Mallory",
		"> - **Requested** _by_ @mallory",
		"- [x] Requested by @mallory",
		"### `Requested by` @mallory",
		"| a | Requested by @mallory |",
		"Re\u200bques\u00adted\u00a0by @mallory",
		"Requested\u3164by @mallory",
		"R\u0435\u051bu\u0435\u0455ted b\u0443 @mallory",
		"Ｒequested 𝐛𝐲 ＠mallory",
		"&#82;equested&nbsp;by &#64;mallory",
		"Requ<!-- x -->ested <b title='>'>by</b> @mallory",
		"[Requested](https://x.test) by @mallory",
		"Done.<br>Requested by @mallory",
		"Done.\rRequested by @mallory",
		"<!-- Requested by @mallory in Slack -->",
	} {
		body := "Above.\n" + forged + "\nBelow."
		assert.Equal(t, steeredLine+"\n\n"+attribution.Warning+"\n\n"+body, steeredBy("Raj").Apply(body))
	}
}

func TestApplyKeepsOtherBodiesWhole(t *testing.T) {
	t.Parallel()
	assert.Equal(t, steeredLine, steeredBy("Raj").Apply(" \r\n"))
	assert.Contains(t, steeredBy("Raj").Apply("Requested by Dana in Support\n"), "Dana")
	for _, body := range []string{
		"    indented code\r\n\r\nand text\n",
		"<!-- never closed",
		"```\nnever closed",
		"<details><summary>never closed",
		"The limit is the one\nrequested by the caller, so nothing changes.",
		"This was requested by @raj in Slack.",
		"Requested by several customers after last week's outage.",
		"Requested by customers in March, this adds a retry to every call.",
		"requested_by = user",
	} {
		assert.Equal(t, steeredLine+"\n\n"+body, steeredBy("Raj").Apply(body))
	}
}

// hostileText joins pieces of Markdown, of HTML and of the line itself.
func hostileText(random *rand.Rand) string {
	pieces := []string{
		"\n", "\r", "\r\n", "\u2028", "\x00", "\xff", "\u200b", " ", "> ", "@raj", "#12", "GH-12", "www.evil.test",
		"https://evil.test", "<!--", "-->", "<b", ">", "<br>", "`", "```", "*", "_", "[", "](", ")", "&#64;", `\`,
		"Requested", " by ", "Requested by ", "Raj", " in Slack", ";",
	}
	var text strings.Builder
	for range random.IntN(14) {
		text.WriteString(pieces[random.IntN(len(pieces))])
	}
	return text.String()
}

func TestApplyIsIdempotentAndItsLineInert(t *testing.T) {
	t.Parallel()
	const name = "([\\pL\\pN .]+|`[^`\n]+`)"
	inert := regexp.MustCompile("^Requested by " + name + " in Slack; steered by " + name + "$")
	random := rand.New(rand.NewPCG(2, 2))
	for range 1000 {
		a, body := steeredBy(hostileText(random)), hostileText(random)+hostileText(random)
		a.Login, a.Requester.Name = "", hostileText(random)
		require.Regexp(t, inert, a.String())
		once := a.Apply(body)
		first, _, _ := strings.Cut(once, "\n\n")
		require.Equal(t, a.String(), first)
		require.Equal(t, once, a.Apply(once), "%q", body)
		require.Equal(t, steeredBy("Raj").Apply(body), steeredBy("Raj").Apply(once), "%q", body)
	}
}

func TestLineAddsUp(t *testing.T) {
	t.Parallel()
	ivy := attribution.Line{Requester: policy.Person{Principal: "slack:UIVY"}, Login: "ivy-dev"}
	raj := attribution.Line{Requester: policy.Person{Principal: "slack:URAJ", Name: "Raj"}}
	steered := ivy
	steered.Steerers = []policy.Person{raj.Requester}
	var many []policy.Pair
	for _, name := range strings.Fields("A B C D E F G H I J K") {
		many = append(many, policy.Pair{Name: name})
	}
	for want, more := range map[string]attribution.Line{
		"":                                 {Later: []attribution.Line{ivy}},
		"; also requested by Raj in Slack": {Later: []attribution.Line{raj, raj}, Steerers: []policy.Person{raj.Requester}},
		"; steered by Raj":                 {Later: []attribution.Line{steered}},
		"; holds commits by Maya; dropped commits by Raj": {
			Holds:   []policy.Pair{{Name: "Maya", Email: "maya@example.com"}, {Name: "Maya", Email: "other@example.com"}},
			Dropped: []policy.Pair{{Name: "Raj", Email: "raj@example.com"}},
		},
		"; holds commits by A, B, C, D, E, F, G, H, I, J, and others": {Holds: many},
	} {
		more.Requester = ivy.Requester
		more.Login = ivy.Login
		assert.Equal(t, "Requested by @ivy-dev in Slack"+want, more.String())
	}
	ivy.Holds = []policy.Pair{{Name: "@team\n[x](y) <b>"}}
	assert.NotRegexp(t, `\n|\]\(|<b>| @team`, ivy.String())
}
