//go:build compat

package compat

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gitdoor/gitdoor/test/doortest"
)

// scriptedGemini is a model that asks for one command, and then says that it is done.
func scriptedGemini(t *testing.T, command string) string {
	model := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, _ := io.ReadAll(r.Body)
		part := fmt.Sprintf(`{"functionCall": {"name": "run_shell_command", "args": {"command": %q}}}`, command)
		if _, result, ran := strings.Cut(string(request), `"functionResponse"`); ran {
			t.Logf("%.1000s", result)
			part = `{"text": "Done."}`
		}
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, `data: {"candidates": [{"content": {"role": "model", "parts": [%s]}, "finishReason": "STOP"}]}`+"\n\n", part)
	}))
	t.Cleanup(model.Close)
	return model.URL
}

func TestGeminiPushesFromItsToolSandbox(t *testing.T) {
	needs(t, "gemini")
	needs(t, "bwrap")
	offline(t, func() {
		w := doortest.New(t)
		s := w.Sandbox("w")
		s.Shell(setupCommand(t))
		s.Write("../.gemini/settings.json", `{
			"security": {"auth": {"selectedType": "gemini-api-key"}, "toolSandboxing": true},
			"tools": {"sandboxNetworkAccess": true},
			"privacy": {"usageStatisticsEnabled": false},
			"general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false}}`)
		model := scriptedGemini(t, "git commit --allow-empty -m Work && git push origin HEAD")
		out := s.With("GOOGLE_GEMINI_BASE_URL="+model, "GEMINI_API_KEY=made-up", "GEMINI_MODEL=gemini-2.5-pro").
			Shell("gemini --skip-trust --approval-mode yolo -p Work")
		assert.NotEmpty(t, w.Tip("w"), out)
		assert.Equal(t, "ivy-dev Work", w.Upstream("log", "-1", "--format=%an %s", "w"))
	})
}
