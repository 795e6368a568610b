package deploy

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
)

func program(t *testing.T, name string, args ...string) *exec.Cmd {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("CI") == "" {
		t.Skip(name + " is not on PATH")
	}
	require.NoError(t, err)
	return exec.CommandContext(t.Context(), path, args...)
}

func succeeds(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s\n%s", cmd, out)
}

// prometheus is a real one on loopback, which scrapes a world's door.
type prometheus struct {
	*doortest.World
	url string
}

// startPrometheus uses the shipped config, with the door's address and a faster clock.
func startPrometheus(t *testing.T, w *doortest.World) prometheus {
	dir := t.TempDir()
	rules, err := filepath.Abs(alertsFile)
	require.NoError(t, err)
	config := strings.NewReplacer("127.0.0.1:8418", strings.TrimPrefix(w.AdminURL, "http://"), "15s", "500ms", "alerts.yml", rules).Replace(read(t, configFile))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o600))
	log, err := os.Create(filepath.Join(dir, "log"))
	require.NoError(t, err)
	defer log.Close()
	cmd := program(t, "prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0")
	cmd.Dir, cmd.Stderr = dir, log
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // it is killed as the test ends
		if t.Failed() {
			t.Log(read(t, log.Name()))
		}
	})
	listening := regexp.MustCompile(`msg="Listening on".* address=(\S+)`)
	eventually(t, "Prometheus is ready", func() bool {
		said := read(t, log.Name())
		return listening.MatchString(said) && strings.Contains(said, "Server is ready")
	})
	return prometheus{w, "http://" + listening.FindStringSubmatch(read(t, log.Name()))[1]}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(100 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "waited in vain until %s", what)
	}
}

// series returns the labels of each series that a query finds.
func (p prometheus) series(query string) (found []map[string]string) {
	p.T.Helper()
	status, body := p.HTTP(http.MethodGet, p.url+"/api/v1/query?query="+url.QueryEscape(query), "", nil)
	require.Equal(p.T, http.StatusOK, status, "%s: %s", query, body)
	var answer struct {
		Data struct {
			Result []struct{ Metric map[string]string }
		}
	}
	require.NoError(p.T, json.Unmarshal([]byte(body), &answer))
	for _, result := range answer.Data.Result {
		found = append(found, result.Metric)
	}
	return found
}

var selector = regexp.MustCompile(`\b(gitdoor_\w+|process_\w+|up\b)(\{[^}]*\})?`)

// findsItsSeries checks each selector alone: an "or" or a threshold would hide one that matches nothing.
func (p prometheus) findsItsSeries(query string) {
	p.T.Helper()
	selectors := selector.FindAllString(query, -1)
	require.NotEmpty(p.T, selectors, query)
	for _, s := range selectors {
		assert.NotEmpty(p.T, p.series(s), "%s in %s", s, query)
	}
}

func TestRulesPassTheirUnitTests(t *testing.T) {
	t.Parallel()
	succeeds(t, program(t, "promtool", "check", "config", configFile))
	succeeds(t, program(t, "promtool", "test", "rules", unitTestsFile))
}

func TestPrometheusWatchesARealDoor(t *testing.T) {
	t.Parallel()
	lint := program(t, "promtool", "check", "metrics")
	w := doortest.New(t, "policy: {trailer: record}", withWebhook(t))
	p := startPrometheus(t, w)
	s := w.Sandbox("w")
	eventually(t, "the door is scraped", func() bool { return len(p.series(`up == 1`)) > 0 })
	eventually(t, "every rule has been evaluated", func() bool {
		_, rules := w.HTTP(http.MethodGet, p.url+"/api/v1/rules", "", nil)
		return strings.Contains(rules, `"health":"ok"`) && !strings.Contains(rules, `"health":"unknown"`)
	})
	assert.Empty(t, p.series(`ALERTS{alertstate="firing"}`))

	s.Commit("Clean")
	s.Push()
	s.Commit("Shared\n\nCo-authored-by: Raj <raj@example.com>")
	s.Push()
	s.Refused(policy.DefaultBranch, "origin", "w:main")
	for i := range 25 {
		s.Git("commit", "-q", "--allow-empty", "-m", fmt.Sprint("Foreign ", i), doortest.AsRaj)
	}
	s.Refused(policy.ForeignAuthor)
	eventually(t, "the recorded branch is counted", func() bool { return len(p.series(`gitdoor_unrewritten_runs == 1`)) > 0 })
	_, err := w.Bot.PullRequest(t.Context(), s.ID, api.PullRequestRequest{Title: "Work"})
	require.NoError(t, err)
	eventually(t, "the rewrite clears it", func() bool { return len(p.series(`gitdoor_unrewritten_runs == 0`)) > 0 })
	eventually(t, "the refusals raise their alerts", func() bool {
		return len(p.series(`ALERTS{alertstate="firing", alertname=~"GitdoorDefaultBranchAttempt|GitdoorForeignIdentityBurst"}`)) == 2
	})
	assert.Len(t, p.series(`ALERTS{alertstate="firing"}`), 2)

	_, exposed := w.HTTP(http.MethodGet, w.AdminURL+"/metrics", "", nil)
	lint.Stdin = strings.NewReader(exposed)
	succeeds(t, lint)

	for _, rule := range alerts(t) {
		p.findsItsSeries(rule.Expr)
	}

	board := readDashboard(t)
	variables := strings.NewReplacer("$job", "gitdoor", "$instance", ".+", "$__rate_interval", "1m", "$__range", "24h")
	for _, variable := range board.Templating.List[1:] {
		asks := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).FindStringSubmatch(variables.Replace(variable.Query))
		require.NotNil(t, asks, variable.Query)
		found := p.series(asks[1])
		require.NotEmpty(t, found, variable.Query)
		assert.Contains(t, found[0], asks[2])
	}
	for _, panel := range board.Panels {
		for _, target := range panel.Targets {
			query := variables.Replace(target.Expr)
			p.findsItsSeries(query)
			found := p.series(query)
			require.NotEmpty(t, found, "%s: %s", panel.Title, query)
			for _, label := range regexp.MustCompile(`{{(\w+)}}`).FindAllStringSubmatch(target.LegendFormat, -1) {
				assert.Contains(t, found[0], label[1], "the legend of %s", panel.Title)
			}
		}
	}
}
