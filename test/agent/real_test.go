package agent

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gitdoor/gitdoor/test/doortest"
)

// scripted serves a model that asks for work to be run, and then says that it is done.
// hasRun is what a request holds once it has the result.
func scripted(t *testing.T, hasRun string, ask, done []string) string {
	model := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, _ := io.ReadAll(r.Body)
		if r.Method != http.MethodPost {
			w.WriteHeader(http.StatusUpgradeRequired) // which tells Codex to try no WebSocket again
			return
		}
		events := ask
		if _, result, found := strings.Cut(string(request), hasRun); found {
			t.Logf("%.1000s", result)
			events = done
		}
		w.Header().Set("Content-Type", "text/event-stream")
		for _, event := range events {
			if rest, isNamed := strings.CutPrefix(event, `{"type": "`); isNamed {
				name, _, _ := strings.Cut(rest, `"`)
				fmt.Fprintf(w, "event: %s\n", name)
			}
			fmt.Fprintf(w, "data: %s\n\n", event)
		}
	}))
	t.Cleanup(model.Close)
	return model.URL
}

const pushHead = work + " origin HEAD"

func claudeModel(t *testing.T) []string {
	message := func(block, delta, reason string) []string {
		return []string{
			`{"type": "message_start", "message": {"id": "m", "role": "assistant", "content": [], "usage": {"input_tokens": 1}}}`,
			`{"type": "content_block_start", "index": 0, "content_block": ` + block + `}`,
			`{"type": "content_block_delta", "index": 0, "delta": ` + delta + `}`,
			`{"type": "content_block_stop", "index": 0}`,
			`{"type": "message_delta", "delta": {"stop_reason": "` + reason + `"}, "usage": {"output_tokens": 1}}`,
			`{"type": "message_stop"}`,
		}
	}
	input := fmt.Sprintf(`{"type": "input_json_delta", "partial_json": %q}`, `{"command": "`+pushHead+`"}`)
	address := scripted(t, `"tool_result"`,
		message(`{"type": "tool_use", "id": "t", "name": "Bash", "input": {}}`, input, "tool_use"),
		message(`{"type": "text", "text": ""}`, `{"type": "text_delta", "text": "Done."}`, "end_turn"))
	return []string{"ANTHROPIC_BASE_URL=" + address, "ANTHROPIC_API_KEY=made-up", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1"}
}

func codexModel(t *testing.T) []string {
	response := func(item string) []string {
		return []string{`{"type": "response.output_item.done", "item": ` + item + `}`, `{"type": "response.completed", "response": {"id": "r"}}`}
	}
	arguments := `{"cmd": "` + pushHead + `", "yield_time_ms": 30000}`
	address := scripted(t, `"function_call_output"`,
		response(fmt.Sprintf(`{"type": "function_call", "call_id": "c", "name": "exec_command", "arguments": %q}`, arguments)),
		response(`{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}`))
	return []string{"OPENAI_BASE_URL=" + address + "/v1", "OPENAI_API_KEY=made-up"}
}

func geminiModel(t *testing.T) []string {
	answer := func(part string) []string {
		return []string{`{"candidates": [{"content": {"role": "model", "parts": [` + part + `]}, "finishReason": "STOP"}]}`}
	}
	address := scripted(t, `"functionResponse"`,
		answer(`{"functionCall": {"name": "run_shell_command", "args": {"command": "`+pushHead+`"}}}`), answer(`{"text": "Done."}`))
	return []string{"GOOGLE_GEMINI_BASE_URL=" + address, "GEMINI_API_KEY=made-up", "GEMINI_MODEL=gemini-2.5-pro"}
}

func opensADraft(t *testing.T, model func(*testing.T) []string, command ...string) {
	doortest.Needs(t, command[0])
	doortest.Offline(t, func() {
		w, d := configured(t)
		d.Checkout = d.With(model(t)...)
		out := output(t, d.agent(append([]string{"--"}, command...)...), 0)
		assert.Regexp(t, `(?s)passing in \w+_API_KEY.*/pull/1`, out)
		assert.Equal(t, "ivy-dev Work", w.Upstream("log", "--branches=agent/*", "-1", "--format=%an %s"))
	})
}

func TestClaude(t *testing.T) {
	opensADraft(t, claudeModel, "claude", "--permission-mode", "bypassPermissions", "-p", "Work")
}

func TestCodex(t *testing.T) { opensADraft(t, codexModel, "codex", "exec", "Work") }

func TestGemini(t *testing.T) {
	opensADraft(t, geminiModel, "gemini", "--approval-mode", "yolo", "-p", "Work")
}

func TestGeminiPushesFromItsToolSandbox(t *testing.T) {
	doortest.Needs(t, "gemini")
	doortest.Needs(t, "bwrap")
	doortest.Offline(t, func() {
		w := doortest.New(t)
		s := w.Sandbox("w")
		s.Shell(os.Getenv(envBin) + "/gitdoor-sandbox setup")
		s.Write("../.gemini/settings.json", `{
			"security": {"auth": {"selectedType": "gemini-api-key"}, "toolSandboxing": true},
			"tools": {"sandboxNetworkAccess": true},
			"privacy": {"usageStatisticsEnabled": false},
			"general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false}}`)
		out := s.With(geminiModel(t)...).Shell("gemini --skip-trust --approval-mode yolo -p Work")
		assert.NotEmpty(t, w.Tip("w"), out)
		assert.Equal(t, "ivy-dev Work", w.Upstream("log", "-1", "--format=%an %s", "w"))
	})
}
