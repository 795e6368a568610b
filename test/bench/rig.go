package main

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
	"github.com/gitdoor/gitdoor/policy"
)

// rig is the stand-in, with a door and a plain reverse proxy before it.
type rig struct {
	*stage.Stage
	*stage.Door
	proxy *httptest.Server
	token string // a person's, for the sides that are not the door
	sides int

	mu        sync.Mutex
	inFlight  int
	busySince time.Time
	busy      time.Duration
}

var ctx = context.Background()

func newRig(o options, overTLS bool, config string) *rig {
	r := &rig{Stage: must(stage.New(must(os.MkdirTemp(o.dir, "rig-")), fakegithub.Options{TLS: overTLS}))}
	if overTLS {
		certificate := filepath.Join(o.dir, "upstream.pem")
		check(os.WriteFile(certificate, r.GitHub.CertPEM, 0o600))
		check(os.Setenv("SSL_CERT_FILE", certificate))
		check(os.Setenv("GIT_SSL_CAINFO", certificate))
	}
	r.GitHub.SetRateLimit(1<<30, time.Hour)
	r.GitHub.Intercept(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		defer r.track(-1)
		r.track(+1)
		next.ServeHTTP(w, request)
	})
	must(r.GitHub.AddRepo("acme/first")) // so that the App is installed when the door starts
	r.token = r.GitHub.PersonalToken("ivy-dev")
	r.Door = must(r.Serve(must(r.Configure("door", "", "", config)), must(os.Create(filepath.Join(r.Dir, "door.log")))))
	upstream := must(url.Parse(r.GitHub.GitURL))
	r.proxy = httptest.NewServer(&httputil.ReverseProxy{FlushInterval: -1, Rewrite: func(request *httputil.ProxyRequest) {
		request.SetURL(upstream)
		request.Out.SetBasicAuth("x-access-token", r.token)
	}})
	return r
}

// restart stops the door, and starts it on the same files and addresses.
func (r *rig) restart() {
	check(r.Stop())
	address := func(url string) string { return strings.TrimPrefix(url, "http://") }
	r.Door = must(r.Serve(must(r.Configure("door", address(r.URL), address(r.AdminURL), "")), io.Discard))
}

func (r *rig) close() {
	r.proxy.Close()
	check(r.Stop())
	r.Close()
	check(os.RemoveAll(r.Dir))
}

// track returns for how long, in all, upstream has had a request in hand.
func (r *rig) track(change int) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.inFlight > 0 {
		r.busy += time.Since(r.busySince)
	}
	r.inFlight, r.busySince = r.inFlight+change, time.Now()
	return r.busy
}

// ownTime is the time that work takes, less that during which upstream is answering.
func (r *rig) ownTime(work func()) time.Duration {
	before := r.track(0)
	return timed(work) - (r.track(0) - before)
}

// host copies a repository upstream, packed as a host would keep it.
func (r *rig) host(name policy.RepoName, source string) *fakegithub.Repo {
	repo := must(r.GitHub.AddRepo(name))
	repo.SetRole("ivy-dev", "write")
	repo.SetRole("raj", "write")
	git(repo.Dir, nil, "fetch", "-q", must(filepath.Abs(source)), "+HEAD:refs/heads/main", "+refs/heads/*:refs/heads/copied/*", "+refs/tags/*:refs/tags/*")
	git(repo.Dir, nil, "gc", "-q")
	return repo
}

// add hosts a repository, and fills the door's mirror of it.
func (r *rig) add(name policy.RepoName, source string) *fakegithub.Repo {
	repo := r.host(name, source)
	before := r.metric("gitdoor_mirror_repack_seconds_count")
	must(r.Bot.CreateRun(ctx, api.CreateRun{Repo: name, Access: api.Read, Requester: stage.Ivy}))
	for r.metric("gitdoor_mirror_repack_seconds_count") == before {
		time.Sleep(50 * time.Millisecond)
	}
	return repo
}

func (r *rig) buildTool() (path string) {
	path = filepath.Join(r.Dir, "gitdoor-sandbox")
	goTool("", "build", "-o", path, "github.com/gitdoor/gitdoor/cmd/gitdoor-sandbox")
	return path
}

func (r *rig) metric(series string) float64 {
	response := must(http.Get(r.AdminURL + "/metrics")) //nolint:bodyclose // on the next line
	defer response.Body.Close()
	_, rest, _ := strings.Cut(string(must(io.ReadAll(response.Body))), "\n"+series+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return must(strconv.ParseFloat(value, 64))
}

// side is one way to upstream, and a checkout that uses it.
type side struct {
	url    string
	env    []string
	dir    string
	branch policy.Branch
	lease  api.Lease
}

// door returns a new run's way through the door.
func (r *rig) door(repo policy.RepoName) *side {
	r.sides++
	s := &side{dir: must(os.MkdirTemp(r.Dir, "side-")), branch: policy.Branch("bench-" + strconv.Itoa(r.sides))}
	s.lease = must(r.Bot.CreateRun(ctx, api.CreateRun{Repo: repo, Branch: s.branch, Requester: stage.Ivy}))
	s.url = s.lease.RemoteURL
	for name, value := range s.lease.Env {
		s.env = append(s.env, name+"="+value)
	}
	return s
}

// three returns the direct way, the plain proxy's and the door's. The direct one
// has its password in the URL, and so pays a 401 as git with a helper does.
func (r *rig) three(repo policy.RepoName) []*side {
	direct, proxied, path := r.door(repo), r.door(repo), "/"+string(repo)+".git"
	direct.url, direct.env = strings.Replace(r.GitHub.GitURL, "://", "://x-access-token:"+r.token+"@", 1)+path, nil
	proxied.url, proxied.env = r.proxy.URL+path, nil
	return []*side{direct, proxied, r.door(repo)}
}

func (s *side) git(args ...string) string { return git(s.dir, s.env, args...) }

// checkOut makes a full clone, on the side's branch, with no files.
func (s *side) checkOut() *editor {
	s.git("clone", "-q", "--no-checkout", "-c", "gc.auto=0", "-c", "maintenance.auto=false", s.url, ".")
	s.git("branch", string(s.branch))
	s.git("symbolic-ref", "HEAD", string(s.branch.Ref()))
	return newEditor(s)
}

func (s *side) push() { s.git("push", "-q", "origin", string(s.branch)) }
