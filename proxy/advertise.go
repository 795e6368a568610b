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

// advertisePush lists upstream's branches and tags under the door's own
// capabilities. It asks upload-pack, since receive-pack would not name the default
// branch, and would offer refs whose objects the mirror cannot get.
func (p *Proxy) advertisePush(w http.ResponseWriter, r *http.Request, a access) error {
	ctx := r.Context()
	out := &refWriter{stream: newStream(w)}
	list := func(l gitwire.Listed) { out.add(l.ID, l.Ref) }
	if !a.mayWrite() {
		// git shows a refusal well only in answer to the push itself, and with
		// the refs listed it will not pack the whole history for that.
		return out.end(p.Upstream.List(ctx, a.Target, upstream.BranchesAndTags, list))
	}
	branches, err := p.Upstream.Survey(ctx, a.Repo, upstream.BranchesAndTags, []policy.Branch{a.run.Branch, a.run.Base}, list)
	if err != nil {
		return out.end(err)
	}
	if baseTip := branches.Tips[a.run.Base]; branches.Tips[a.run.Branch].IsZero() && !baseTip.IsZero() {
		for _, id := range p.earlierBaseTips(ctx, a.run, baseTip) {
			out.add(id, ".have")
		}
	}
	p.advertised.Add(a.run.ID, branches)
	return out.end(nil)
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

// freshFor is how long what upstream said counts as what it says.
const freshFor = 5 * time.Second

// branches returns what upstream said for this push's advertisement, if there
// was one and it is fresh, and else asks now. An answer serves one push.
func (p *Proxy) branches(ctx context.Context, run *store.Run) (upstream.Branches, error) {
	if said, ok := p.advertised.Peek(run.ID); ok && p.advertised.Remove(run.ID) && time.Since(said.At) < freshFor {
		return said, nil
	}
	return p.Upstream.Branches(ctx, run.Repository(), run.Branch, run.Base)
}
