package secrets

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
)

// RedactLog returns a logger that takes secrets out of each line's message and values.
func (s *Scanner) RedactLog(log *slog.Logger) *slog.Logger {
	return slog.New(logHandler{log.Handler(), s})
}

type logHandler struct {
	slog.Handler
	scanner *Scanner
}

func (h logHandler) Handle(ctx context.Context, line slog.Record) error {
	clean := slog.NewRecord(line.Time, line.Level, h.redact(line.Message), line.PC)
	line.Attrs(func(attr slog.Attr) bool {
		clean.AddAttrs(h.redactAttr(attr))
		return true
	})
	return h.Handler.Handle(ctx, clean)
}

func (h logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return logHandler{h.Handler.WithAttrs(h.redactAttrs(attrs)), h.scanner}
}

func (h logHandler) WithGroup(name string) slog.Handler {
	return logHandler{h.Handler.WithGroup(name), h.scanner}
}

func (h logHandler) redact(text string) string { return h.scanner.Redact(context.Background(), text) }

func (h logHandler) redactAttrs(attrs []slog.Attr) []slog.Attr {
	clean := make([]slog.Attr, len(attrs))
	for i, attr := range attrs {
		clean[i] = h.redactAttr(attr)
	}
	return clean
}

// redactAttr leaves a value that holds no secret as it is, so that it keeps its type.
func (h logHandler) redactAttr(attr slog.Attr) slog.Attr {
	attr.Value = attr.Value.Resolve()
	var text string
	switch value := attr.Value.Any().(type) {
	case []slog.Attr:
		return slog.GroupAttrs(attr.Key, h.redactAttrs(value)...)
	case json.RawMessage: // a field of an audit record, which was redacted as it was stored
		return attr
	default:
		text = fmt.Sprintf("%+v", value)
	}
	if clean := h.redact(text); clean != text {
		return slog.String(attr.Key, clean)
	}
	return attr
}
