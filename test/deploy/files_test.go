package deploy

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/gitdoor/gitdoor/test/doortest"
)

const (
	configFile    = "../../deploy/prometheus/prometheus.yml"
	alertsFile    = "../../deploy/prometheus/alerts.yml"
	unitTestsFile = "../../deploy/prometheus/alerts_test.yml"
	dashboardFile = "../../deploy/grafana/gitdoor.json"
	docFile       = "../../docs/monitoring.md"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

type rule struct{ Alert, Expr string }

func alerts(t *testing.T) (rules []rule) {
	var file struct{ Groups []struct{ Rules []rule } }
	require.NoError(t, yaml.Unmarshal([]byte(read(t, alertsFile)), &file))
	for _, group := range file.Groups {
		rules = append(rules, group.Rules...)
	}
	require.NotEmpty(t, rules)
	return rules
}

type dashboard struct {
	Templating struct {
		List []struct{ Name, Type, Query string }
	}
	Panels []struct {
		Type, Title string
		Datasource  struct{ UID string }
		Targets     []struct{ Expr, LegendFormat string }
	}
}

func readDashboard(t *testing.T) (board dashboard) {
	require.NoError(t, json.Unmarshal([]byte(read(t, dashboardFile)), &board))
	require.NotEmpty(t, board.Panels)
	return board
}

func TestDashboardUsesItsDatasourceVariable(t *testing.T) {
	t.Parallel()
	board := readDashboard(t)
	source := board.Templating.List[0]
	assert.Equal(t, "datasource", source.Type)
	for _, panel := range board.Panels {
		if panel.Type != "row" {
			assert.Equal(t, "${"+source.Name+"}", panel.Datasource.UID, panel.Title)
			assert.NotEmpty(t, panel.Targets, panel.Title)
		}
	}
}

func TestEachAlertIsTestedFiringAndNot(t *testing.T) {
	t.Parallel()
	tests := read(t, unitTestsFile)
	for _, rule := range alerts(t) {
		assert.Regexp(t, "alertname: "+rule.Alert+`\s+exp_alerts:\s+- `, tests)
		assert.Contains(t, tests, "alertname: "+rule.Alert+", exp_alerts: []")
	}
}

// withWebhook returns the config of a receiver that takes everything.
func withWebhook(t *testing.T) string {
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(receiver.Close)
	return fmt.Sprintf("webhooks: [{url: %q, secret: whsec_%s}]", receiver.URL, strings.Repeat("A", 44))
}

func TestDocListsEachMetricAndAlert(t *testing.T) {
	t.Parallel()
	listed := func(pattern string) (found []string) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(read(t, docFile), -1) {
			found = append(found, strings.Join(match[1:], " "))
		}
		return found
	}
	// Some packages register their own metrics, so only a whole door has them all.
	w := doortest.New(t, withWebhook(t))
	eventually(t, "the webhook has its gauges", func() bool {
		_, text := w.HTTP(http.MethodGet, w.AdminURL+"/metrics", "", nil)
		return strings.Contains(text, "gitdoor_webhook_backlog_age_seconds")
	})
	_, text := w.HTTP(http.MethodGet, w.AdminURL+"/metrics", "", nil)
	var served, defined []string
	for _, match := range regexp.MustCompile(`(?m)^# TYPE (gitdoor_\w+ \w+)$`).FindAllStringSubmatch(text, -1) {
		served = append(served, match[1])
	}
	assert.ElementsMatch(t, served, listed("(?m)^\\| `(gitdoor_\\w+)` \\| (\\w+)"))
	for _, rule := range alerts(t) {
		defined = append(defined, rule.Alert)
	}
	assert.ElementsMatch(t, defined, listed(`(?m)^### (Gitdoor\w+)$`))
}
