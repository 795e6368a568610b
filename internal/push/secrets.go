package push

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/policy"
)

// CheckRefNames refuses a push that names a ref with a secret, before the name is stored or upstream is asked about it.
func (pipeline *Pipeline) CheckRefNames(ctx context.Context, updates []policy.Update) error {
	names := make([]string, len(updates))
	for i, update := range updates {
		names[i] = string(update.Ref)
	}
	return pipeline.Secrets.CheckRefNames(ctx, names...)
}

// GitHub's push protection refuses with the same reason as any ruleset. Only its messages tell them apart.
var pushProtectionWords = [][]byte{
	[]byte("GITHUB PUSH PROTECTION"), []byte("Push cannot contain secrets"), []byte("GH009: Secrets detected"),
}

// pushProtection watches upstream's messages on their way to the sandbox.
type pushProtection struct {
	tail []byte // in case the words come in two pieces
	seen bool
}

func (w *pushProtection) Write(text []byte) (int, error) {
	const tailBytes = 32
	w.tail = append(w.tail, text...)
	for _, words := range pushProtectionWords {
		w.seen = w.seen || bytes.Contains(w.tail, words)
	}
	w.tail = w.tail[max(0, len(w.tail)-tailBytes):]
	return len(text), nil
}

// notePushProtection says in the outcomes that GitHub found a secret, which it therefore has seen.
func (pipeline *Pipeline) notePushProtection(answers []upstream.Result, messages *pushProtection) {
	isRefused := func(answer upstream.Result) bool { return answer.Outcome == api.UpstreamRefused }
	if !messages.seen || !slices.ContainsFunc(answers, isRefused) {
		return
	}
	pipeline.Secrets.CountReachedGitHub()
	for i, answer := range answers {
		if isRefused(answer) {
			answers[i].Reason = strings.TrimSpace(answer.Reason) + "; " + api.SecretReachedGitHub
		}
	}
}
