package proxy

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/gitwire"
	"github.com/gitdoor/gitdoor/internal/metrics"
	"github.com/gitdoor/gitdoor/internal/mirror"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/internal/upstream"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

func (p *Proxy) advertise(w http.ResponseWriter, r *http.Request, a access) error {
	service := gitwire.Service(r.URL.Query().Get("service"))
	w.Header().Set("Content-Type", service.ContentType("advertisement"))
	switch service {
	case gitwire.UploadPack:
		return p.advertiseFetch(w, r, a)
	case gitwire.ReceivePack:
		defer p.Metrics.Time(metrics.Advertise)()
		return p.advertisePush(w, r, a)
	}
	return api.Errorf(http.StatusForbidden, api.Forbidden, "only git's smart HTTP protocol is served")
}

// advertisePush relays upstream's refs under the door's own capabilities.
func (p *Proxy) advertisePush(w http.ResponseWriter, r *http.Request, a access) error {
	ctx := r.Context()
	out := &refWriter{stream: newStream(w)}
	if !a.mayWrite() {
		// git shows a refusal well only in answer to the push itself, and with
		// the branches listed it will not pack the whole history for that.
		return out.end(p.Upstream.List(ctx, a.Target, []policy.Ref{"refs/heads/"}, func(l gitwire.Listed) { out.add(l.ID, l.Ref) }))
	}
	p.questions.Add(a.run.ID, p.ask(ctx, a.run))
	answer, err := p.Upstream.Advertise(ctx, a.Target, gitwire.ReceivePack)
	if err != nil {
		return err
	}
	defer answer.Close()
	var tip, baseTip oid.ID
	branch, base := a.run.Branch.Ref(), a.run.Base.Ref()
	err = gitwire.ReadAdvertisement(answer, func(packet gitwire.Packet) error {
		// A fork's ".have" lines would let a pack lean on objects that the mirror cannot get.
		switch l, ok := gitwire.ParseListed(packet.Line()); {
		case !ok || l.Ref == ".have" || l.ID.IsZero():
		case l.Ref == branch:
			tip = l.ID
			out.add(l.ID, l.Ref)
		case l.Ref == base:
			baseTip = l.ID
			fallthrough
		default:
			out.add(l.ID, l.Ref)
		}
		return nil
	})
	if err == nil && tip.IsZero() && !baseTip.IsZero() {
		for _, id := range p.earlierBaseTips(ctx, a.run, baseTip) {
			out.add(id, ".have")
		}
	}
	return out.end(err)
}

// earlierBaseTips returns the tips that the sandbox was shown, and that the base
// has since moved on from. git cannot tell that upstream holds them, and would
// send their whole history again. This only saves time, so it gives up early.
func (p *Proxy) earlierBaseTips(ctx context.Context, run *store.Run, now oid.ID) (held []oid.ID) {
	const patience, most = 5 * time.Second, 64
	shown, _ := p.Store.Tips(ctx, run.ID, store.BaseTip)
	if shown = slices.DeleteFunc(shown, func(id oid.ID) bool { return id == now }); len(shown) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_ = p.Mirrors.With(ctx, run.Repository(), func(m *mirror.Mirror) error {
		err := m.Ensure(ctx, now) // the verdict will need it anyway
		for _, id := range shown[:min(len(shown), most)] {
			reached := false
			if err == nil {
				reached, err = m.Graph.Reaches(ctx, now, id)
			}
			if reached {
				held = append(held, id)
			}
		}
		return err
	})
	return held
}

// stream is a response that holds back its start, so that an early failure can still be told in words.
type stream struct {
	*bufio.Writer
	started bool
}

func newStream(w io.Writer) *stream {
	s := &stream{}
	s.Writer = bufio.NewWriterSize(writerFunc(func(p []byte) (int, error) {
		s.started = true
		return w.Write(p)
	}), 32<<10)
	return s
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// end sends the rest. After a failure it returns that if nothing was sent, and
// else cuts the connection, so that no client takes a part for the whole.
func (s *stream) end(err error) error {
	if err == nil {
		_ = s.Flush() // only a client that left can fail it
	} else if s.started {
		panic(http.ErrAbortHandler)
	}
	return err
}

// refWriter writes receive-pack's advertisement.
type refWriter struct {
	*stream
	line []byte
}

func (w *refWriter) add(id oid.ID, ref policy.Ref) {
	if w.line == nil {
		w.line = gitwire.Appendf(gitwire.ReceivePack.Banner(), "%s %s\x00%s\n", id, ref, gitwire.PushCapabilities)
	} else {
		w.line = gitwire.AppendRef(w.line[:0], id, ref)
	}
	_, _ = w.Write(w.line)
}

func (w *refWriter) end(err error) error {
	if w.line == nil {
		w.add(oid.ID{}, "capabilities^{}")
	}
	_, _ = w.WriteString(gitwire.Flush)
	return w.stream.end(err)
}

// question is a call for the default branch, the base and the run's branch. It
// is put beside the advertisement, so that the push itself need not wait for it.
type question struct {
	done     chan struct{}
	branches upstream.Branches
	err      error
}

// freshFor is how long what upstream said counts as what it says.
const freshFor = 5 * time.Second

func (p *Proxy) ask(ctx context.Context, run *store.Run) *question {
	q := &question{done: make(chan struct{})}
	go func() {
		defer close(q.done)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*p.Config.Limits.StallTimeout)
		defer cancel()
		q.branches, q.err = p.Upstream.Branches(ctx, run.Repository(), run.Branch, run.Base)
	}()
	return q
}

// branches returns the answer to the question of this push's advertisement, if
// there was one and it is fresh, and else asks now. An answer serves one push.
func (p *Proxy) branches(ctx context.Context, run *store.Run) (upstream.Branches, error) {
	if q, ok := p.questions.Peek(run.ID); ok && p.questions.Remove(run.ID) {
		select {
		case <-q.done:
		case <-ctx.Done():
			return upstream.Branches{}, ctx.Err()
		}
		if q.err == nil && time.Since(q.branches.At) < freshFor {
			return q.branches, nil
		}
	}
	return p.Upstream.Branches(ctx, run.Repository(), run.Branch, run.Base)
}
