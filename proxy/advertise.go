package proxy

import (
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/explain"
	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/internal/runs/repos"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// serveAdvertisement is info/refs, with which every clone, fetch and push begins.
func (p *Proxy) serveAdvertisement(w http.ResponseWriter, r *http.Request, scope repos.Scope) error {
	service := serviceOf(r)
	w.Header().Set("Content-Type", service.ContentType("advertisement"))
	switch {
	case service == gitwire.ReceivePack:
		return p.advertisePush(w, r, scope)
	case service == gitwire.UploadPack && isV2(r):
		return p.advertiseFetchV2(w, r, scope)
	case service == gitwire.UploadPack:
		return p.advertiseFetchV0(w, r, scope)
	}
	return api.Errorf(http.StatusForbidden, api.Forbidden, "only git's smart HTTP protocol is served")
}

func isV2(r *http.Request) bool {
	return slices.Contains(strings.Split(r.Header.Get("Git-Protocol"), ":"), "version=2")
}

// isFetch reports whether the request is part of a clone or fetch.
func isFetch(r *http.Request) bool { return serviceOf(r) == gitwire.UploadPack }

func isPush(r *http.Request) bool { return serviceOf(r) == gitwire.ReceivePack }

// serviceOf goes by the route that serves the request, since a sandbox can put any query on any route.
func serviceOf(r *http.Request) gitwire.Service {
	if strings.HasSuffix(r.Pattern, "/info/refs") {
		return gitwire.Service(r.URL.Query().Get("service"))
	}
	return gitwire.Service(path.Base(r.Pattern))
}

// advertisePush lists upstream's branches and tags under the door's own capabilities.
func (p *Proxy) advertisePush(w http.ResponseWriter, r *http.Request, scope repos.Scope) error {
	out := newStream(w)
	var line []byte
	list := func(id oid.ID, ref policy.Ref) {
		if line == nil { // the first line carries the capabilities
			line = gitwire.Appendf(gitwire.ReceivePack.Banner(), "%s %s\x00%s\n", id, ref, gitwire.PushCapabilities)
		} else {
			line = gitwire.AppendRef(line[:0], id, ref)
		}
		_, _ = out.Write(line)
	}
	err := p.Pushes.Advertise(r.Context(), scope, list)
	if err != nil && r.Context().Err() == nil {
		err = p.Repos.ExplainRead(r.Context(), scope, err)
		p.refuseEarly(r, scope, err)
	}
	if line == nil {
		list(oid.ID{}, "capabilities^{}")
	}
	_, _ = out.WriteString(gitwire.Flush)
	return out.end(err)
}

// refuseEarly audits and counts a push whose advertisement fails. git gives up
// there, so this is all that there will be of the push.
func (p *Proxy) refuseEarly(r *http.Request, scope repos.Scope, err error) {
	switch {
	case scope.Run != nil:
		p.Pushes.Refuse(r.Context(), scope.Run, nil, err)
	case explain.IsFailure(err): // the database could not say whose token it is
		p.Metrics.Push(api.Record{Verdict: policy.Refused, Code: policy.Unavailable})
	}
}

// advertiseFetchV2 lists capabilities alone: in protocol v2 the refs come in a later request.
func (p *Proxy) advertiseFetchV2(w http.ResponseWriter, r *http.Request, scope repos.Scope) error {
	if scope.Target.Public {
		// Only here does git show the text that says why a repository cannot be read.
		err := p.Upstream.List(r.Context(), scope.Target, []policy.Ref{"HEAD"}, func(gitwire.Listed) {})
		if err != nil {
			return p.Repos.ExplainRead(r.Context(), scope, err)
		}
	}
	p.Fetches.BeginCommand(scope)
	_, _ = w.Write(gitwire.FetchCapabilities())
	return nil
}

func (p *Proxy) advertiseFetchV0(w http.ResponseWriter, r *http.Request, scope repos.Scope) error {
	answer, err := p.Upstream.Advertise(r.Context(), scope.Target)
	if err != nil {
		return p.Repos.ExplainRead(r.Context(), scope, err)
	}
	defer answer.Close()
	out := newStream(w)
	_, _ = out.Write(gitwire.UploadPack.Banner())
	packets := func(visit func(gitwire.Packet) error) error { return gitwire.ReadAdvertisement(answer, visit) }
	err = p.Fetches.RelayListing(r.Context(), scope, true, packets, out)
	_, _ = out.WriteString(gitwire.Flush)
	return out.end(err)
}
