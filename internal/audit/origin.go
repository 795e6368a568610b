package audit

import (
	"context"
	"crypto/rand"
	"log/slog"
	"net/http"
	"net/netip"
	"strings"

	"github.com/gitdoor/gitdoor/api"
)

// Caller is who made a request. The store adds it to each record that the request causes.
type Caller struct {
	api.Origin
	Key     api.KeyName // empty unless the request has a known API key
	Subject api.Subject // who holds that key, if an ID token says
}

type callerKey struct{}

// CallerOf returns the caller of the request that ctx belongs to, or zero outside a request.
func CallerOf(ctx context.Context) Caller {
	caller, _ := ctx.Value(callerKey{}).(Caller)
	return caller
}

// WithCaller returns a context of this caller.
func WithCaller(ctx context.Context, caller Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// WithKey adds the API key, and who holds it, to a request's caller.
func WithKey(ctx context.Context, key api.KeyName, subject api.Subject) context.Context {
	return WithCaller(ctx, Caller{CallerOf(ctx).Origin, key, subject})
}

// Identify gives each request an id, which its answer carries, and notes where it came from.
func Identify(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		hops := strings.Join(r.Header.Values("X-Forwarded-For"), ",")
		origin := api.Origin{
			RequestID:    api.RequestID("req_" + strings.ToLower(rand.Text()[:16])),
			Client:       addressIn(r.RemoteAddr),
			ForwardedFor: addressIn(strings.TrimSpace(hops[strings.LastIndex(hops, ",")+1:])),
		}
		w.Header().Set(api.RequestIDHeader, string(origin.RequestID))
		next.ServeHTTP(w, r.WithContext(WithCaller(r.Context(), Caller{Origin: origin})))
	})
}

// addressIn returns an IP address without its port and its zone, which can be any text. For all else it returns "".
func addressIn(text string) string {
	if withPort, err := netip.ParseAddrPort(text); err == nil {
		text = withPort.Addr().String()
	}
	address, err := netip.ParseAddr(text)
	if err != nil {
		return ""
	}
	return address.WithZone("").Unmap().String()
}

// LogCallers returns a logger that adds the caller to each line that is logged with a request's context.
func LogCallers(log *slog.Logger) *slog.Logger { return slog.New(callerHandler{log.Handler()}) }

type callerHandler struct{ slog.Handler }

func (h callerHandler) Handle(ctx context.Context, line slog.Record) error {
	caller := CallerOf(ctx)
	line = line.Clone()
	for _, attr := range []slog.Attr{
		slog.String("request_id", string(caller.RequestID)),
		slog.String("client", caller.Client),
		slog.String("forwarded_for", caller.ForwardedFor),
		slog.String("key", string(caller.Key)),
		slog.String("subject", string(caller.Subject)),
	} {
		if attr.Value.String() != "" {
			line.AddAttrs(attr)
		}
	}
	return h.Handler.Handle(ctx, line)
}

func (h callerHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return callerHandler{h.Handler.WithAttrs(attrs)}
}

func (h callerHandler) WithGroup(name string) slog.Handler {
	return callerHandler{h.Handler.WithGroup(name)}
}
