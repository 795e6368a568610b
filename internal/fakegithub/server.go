// Package fakegithub stands in for GitHub in tests, the demo and benchmarks.
//
// Start at [Start] and [Server.AddRepo]. Git is the real `git http-backend`,
// behind verified App JWTs and expiring, narrowed tokens; REST, GraphQL and LFS
// answer with GitHub's statuses, to the door and to gh alike. Each GraphQL query,
// and each value of its answer, is held to GitHub's published schema. It listens
// on loopback only. With no rule set on a repository, a push starts no process
// but git's own, so it can be the direct side of a benchmark.
//
// Each subject has a file, with its state, its JSON and a function that adds its
// routes. rest.go lists those functions, and objects.go shows the state to GraphQL.
//
// A method that is told of a user or pull request that does not exist panics:
// that is a mistake in the caller's script.
package fakegithub

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gitdoor/gitdoor/policy"
)

// Options say how a stand-in starts.
type Options struct {
	Dir         string            // holds repositories and LFS objects; the caller removes it
	TLS         bool              // serve https under Server.CertPEM
	TokenTTL    time.Duration     // 0 is an hour
	Permissions map[string]string // the App's; nil is contents:write and pull_requests:write
}

// Server is a running stand-in. Its methods are safe for concurrent use.
type Server struct {
	APIURL     string // ends /api/v3, as on GHES
	GitURL     string
	AppID      int64
	PrivateKey []byte // PEM
	Bot        policy.Account
	CertPEM    []byte // with Options.TLS
	// Site answers at GitURL. A test on a simulated clock, which can use no socket, calls it directly.
	Site http.Handler

	options    Options
	storageURL string
	secret     string // signs LFS addresses
	ctx        context.Context
	stop       context.CancelFunc
	servers    []*http.Server
	running    sync.RWMutex // read-held by each request that may write under Dir
	delay      atomic.Int64
	proxying   *http.Transport

	mu            sync.Mutex // guards all below, and every Repo's state
	serial        int64
	accounts      map[policy.UserID]*account
	installations map[string]*installation // by owner, in lower case
	repos         map[policy.RepoID]*Repo
	names         map[policy.RepoName]*Repo // current and former, in lower case
	tokens        map[string]*token
	tokenLag      time.Duration
	clockOffset   time.Duration
	graphQLSpent  bool
	throttle      Throttle
	rateLimit     int
	rateWindow    time.Duration
	counted       int
	interceptors  []*Interceptor
	requests      []*Request
	lastPush      ReceivedPush
	writes        []Write
	faults        []string
	leaks         bool
	stray         *Repo
	visitor       string
	registration  registration
}

const slug = "gitdoor-demo"

// Start starts a stand-in with no users and no repositories.
func Start(options Options) (_ *Server, err error) {
	if options.Dir == "" {
		return nil, errors.New("the GitHub stand-in needs a directory")
	}
	options.Dir, err = filepath.Abs(options.Dir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(options.Dir, 0o700); err != nil {
		return nil, err
	}
	options.TokenTTL = cmp.Or(options.TokenTTL, time.Hour)
	options.Permissions = maps.Clone(options.Permissions)
	if options.Permissions == nil {
		options.Permissions = map[string]string{"contents": "write", "pull_requests": "write"}
	}
	options.Permissions["metadata"] = "read"

	s := &Server{
		AppID: 1234, PrivateKey: appKey().pem, Bot: policy.Account{Login: slug + "[bot]", ID: 900001},
		options: options, secret: randomText(32), proxying: &http.Transport{DisableCompression: true},
		serial: 7000, rateLimit: 5000, rateWindow: time.Hour,
		accounts: map[policy.UserID]*account{}, installations: map[string]*installation{},
		repos: map[policy.RepoID]*Repo{}, names: map[policy.RepoName]*Repo{}, tokens: map[string]*token{},
	}
	if err := s.installHook(); err != nil {
		return nil, err
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.accounts[s.Bot.ID] = &account{Account: s.Bot, kind: "Bot"}
	if options.TLS {
		s.CertPEM = certificate().pem
	}

	if err := s.serveRoutes(); err != nil {
		s.Close()
		return nil, fmt.Errorf("start the GitHub stand-in: %w", err)
	}
	s.APIURL = s.GitURL + apiPrefix
	return s, nil
}

// serveRoutes starts two listeners: the site, and the storage of LFS objects.
func (s *Server) serveRoutes() (err error) {
	site := http.NewServeMux()
	storage := http.NewServeMux()
	s.routeREST(site)
	s.routeGit(site)
	s.routeManifest(site)
	s.routeLFS(site, storage)
	s.Site = s.noteWrites(site)
	s.GitURL, err = s.listen(s.Site)
	if err != nil {
		return err
	}
	s.storageURL, err = s.listen(storage)
	return err
}

func (s *Server) listen(routes http.Handler) (url string, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	server := &http.Server{
		Handler:     s.observe(routes),
		BaseContext: func(net.Listener) context.Context { return s.ctx },
		ErrorLog:    slog.NewLogLogger(slog.DiscardHandler, slog.LevelError), // tests cut connections on purpose
	}
	s.servers = append(s.servers, server)
	if !s.options.TLS {
		go func() { _ = server.Serve(distantListener{listener, s, 1}) }()
		return "http://" + listener.Addr().String(), nil
	}
	server.TLSConfig = &tls.Config{Certificates: []tls.Certificate{certificate().pair}}
	go func() { _ = server.ServeTLS(distantListener{listener, s, 2}, "", "") }()
	return "https://" + listener.Addr().String(), nil
}

// Close stops the stand-in and waits for the git processes that it started.
func (s *Server) Close() {
	s.stop()
	for _, server := range s.servers {
		_ = server.Close()
	}
	s.proxying.CloseIdleConnections()
	s.running.Lock()
	defer s.running.Unlock()
}

// locked takes the server's lock and returns its release: defer s.locked()().
func (s *Server) locked() func() {
	s.mu.Lock()
	return s.mu.Unlock
}

func (s *Server) nextID() int64 {
	s.serial++
	return s.serial
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// each converts every item. The result is never nil, so that JSON shows an empty list.
func each[In, Out any](items []In, convert func(In) Out) []Out {
	converted := make([]Out, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
