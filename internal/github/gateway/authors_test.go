package gateway

import (
	"encoding/json"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/transform"
)

// In each answer, THEIRS marks what must be found as somebody's, and OURS what must not.
func TestEachStringOfARESTAnswerIsSomebodysOrNobodys(t *testing.T) {
	t.Parallel()
	const user = `"user": {"login": "OURS", "id": 7, "type": "User", "name": "THEIRS"}`
	for _, text := range []string{
		`{"title": "THEIRS", "body": "THEIRS", "some_new_field": "THEIRS", "labels": [{"name": "OURS"}],
			"milestone": {"title": "OURS"}, "pinned_comment": {"body": "THEIRS", "user": null}, ` + user + `}`,
		`[{"title": "THEIRS", "head": {"ref": "THEIRS", "label": "THEIRS", "sha": "OURS", "repo": null},
			"base": {"ref": "OURS"}, "auto_merge": {"commit_title": "THEIRS"}, ` + user + `}]`,
		`{"title": "THEIRS", "head": {"ref": "OURS", "repo": {"name": "OURS"}}, ` + user + `}`,
		`{"body": "THEIRS", "diff_hunk": "OURS", "path": "OURS", "performed_via_github_app": {"description": "THEIRS"}}`,
		`{"workflow_runs": [{"display_title": "OURS", "event": "push", "head_branch": "OURS"},
			{"display_title": "THEIRS", "name": "THEIRS", "event": "issues", "head_branch": "OURS", "head_repository": {}},
			{"display_title": "THEIRS", "event": "pull_request", "head_branch": "THEIRS",
				"head_commit": {"message": "THEIRS", "author": {"name": "THEIRS"}}}]}`,
		`{"check_runs": [{"pull_requests": [{"head": {"ref": "THEIRS"}, "base": {"ref": "OURS"}}]}], "x": {` + user + `}}`,
		`{"jobs": [{"name": "OURS", "head_branch": "THEIRS", "workflow_name": "THEIRS"}]}`,
		`{"tag_name": "OURS", "body": "OURS", "author": {"login": "OURS"}}`,
	} {
		var answer any
		require.NoError(t, json.Unmarshal([]byte(text), &answer))
		var found texts
		found.find(answer, nil)
		for _, text := range found {
			text.In[text.Key] = ""
		}
		left, err := json.Marshal(answer)
		require.NoError(t, err)
		assert.NotContains(t, string(left), "THEIRS")
		assert.Equal(t, strings.Count(text, "OURS"), strings.Count(string(left), "OURS"), text)
	}
}

func TestAnIssuesParentIsShownOnlyInTheSameRepository(t *testing.T) {
	t.Parallel()
	c := cleaner{name: "acme/api", upstream: "github/", door: "door/"}
	assert.Equal(t, "door/repos/Acme/api/issues/1", c.clean("parent_issue_url", "github/repos/Acme/api/issues/1"))
	assert.Empty(t, c.clean("pull_requests", []any{map[string]any{"base": map[string]any{"repo": map[string]any{"id": 2}}}}))
	assert.Nil(t, c.clean("parent_issue_url", "github/repos/acme/api2/issues/1"))
}

func TestOnlyTagCharactersAreTakenOutOfAStream(t *testing.T) {
	t.Parallel()
	const tag = "\U000E0041"
	const wales = "🏴\U000E0067\U000E0062\U000E0077\U000E006C\U000E0073\U000E007F"
	for text, want := range map[string]string{
		wales + tag: wales,
		strings.Repeat("a"+tag+"\U000E0100", 3000): strings.Repeat("a\U000E0100", 3000),
		"Latin-1: \xf3\xa0\xf3\xf3n\xf3":           "Latin-1: \xf3\xa0\xf3\xf3n\xf3",
		"\xf3\xa0" + tag + "\x81\x81":              "?\xa0\x81\x81",
	} {
		for _, reader := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			got, err := io.ReadAll(transform.NewReader(reader, tagRemover{}))
			require.NoError(t, err)
			assert.Equal(t, want, string(got))
		}
	}
}
