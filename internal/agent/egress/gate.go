package egress

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"
)

const connectTimeout = 30 * time.Second

// Gate connects a command to what its rules allow.
type Gate struct {
	Rules

	lookUp   func(ctx context.Context, network, name string) ([]netip.Addr, error)
	ownProxy func(*http.Request) (*url.URL, error) // the one that this machine must use, if any

	mu      sync.Mutex
	refused []string
}

// New returns a gate that obeys this process's own HTTPS_PROXY and NO_PROXY.
func New(rules Rules) *Gate {
	return &Gate{Rules: rules, lookUp: net.DefaultResolver.LookupNetIP, ownProxy: http.ProxyFromEnvironment}
}

// Refusals returns the reasons of the first few refusals, each once.
func (g *Gate) Refusals() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.refused)
}

// Forward connects each client of the listener to one of [Rules.LoopbackAddresses], until the listener is closed.
func (g *Gate) Forward(listener net.Listener, address string) {
	for {
		client, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(10 * time.Millisecond) // until a descriptor is free
			continue
		}
		go func() {
			defer client.Close()
			if server, err := net.DialTimeout("tcp", address, connectTimeout); err == nil {
				splice(client, client, server)
			}
		}()
	}
}

// ServeProxy serves an HTTP proxy until the listener is closed.
func (g *Gate) ServeProxy(listener net.Listener) {
	quiet := slog.NewLogLogger(slog.DiscardHandler, slog.LevelError) // the terminal is the command's
	transport := &http.Transport{DialContext: g.dial, DisableCompression: true, IdleConnTimeout: time.Minute}
	defer transport.CloseIdleConnections()
	plain := &httputil.ReverseProxy{
		Rewrite:       func(*httputil.ProxyRequest) {},
		Transport:     transport,
		FlushInterval: -1,
		ErrorLog:      quiet,
		ErrorHandler:  func(w http.ResponseWriter, _ *http.Request, err error) { g.fail(w, err) },
	}
	server := &http.Server{ReadHeaderTimeout: connectTimeout, ErrorLog: quiet}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodConnect {
			g.tunnel(w, r)
		} else {
			plain.ServeHTTP(w, r)
		}
	})
	defer server.Close()
	_ = server.Serve(listener)
}

func (g *Gate) tunnel(w http.ResponseWriter, r *http.Request) {
	server, err := g.dial(r.Context(), "tcp", r.Host)
	if err != nil {
		g.fail(w, err)
		return
	}
	defer server.Close()
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	if _, err := io.WriteString(client, "HTTP/1.1 200 Connection established\r\n\r\n"); err == nil {
		splice(client, buffered.Reader, server)
	}
}

func (g *Gate) fail(w http.ResponseWriter, err error) {
	const maxRefusals = 5
	refused, isRefusal := errors.AsType[*refusal](err)
	if !isRefusal {
		http.Error(w, "gitdoor: "+err.Error(), http.StatusBadGateway)
		return
	}
	g.mu.Lock()
	if len(g.refused) < maxRefusals && !slices.Contains(g.refused, refused.reason) {
		g.refused = append(g.refused, refused.reason)
	}
	g.mu.Unlock()
	http.Error(w, "gitdoor: "+refused.reason, http.StatusForbidden)
}

// splice copies both ways until the server has no more to send, and closes it.
func splice(toClient io.Writer, fromClient io.Reader, server net.Conn) {
	defer server.Close()
	go func() {
		_, _ = io.Copy(server, fromClient)
		_ = server.(interface{ CloseWrite() error }).CloseWrite()
	}()
	_, _ = io.Copy(toClient, server)
}

// dial connects to a host if the rules allow it. It dials the very addresses that it has
// checked, so a name cannot change its answer in between.
func (g *Gate) dial(ctx context.Context, _, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	target, err := parseTarget(address)
	if err != nil {
		return nil, err
	}
	if err := g.CheckHost(target); err != nil {
		return nil, err // before the name is looked up, which would tell a name server of it
	}
	addresses, lookUpErr := g.lookUp(ctx, "ip", target.name)
	own, err := ownAddresses()
	if err != nil {
		return nil, err
	}
	for _, found := range addresses {
		if err := g.checkAddress(target, found.Unmap().WithZone(""), own); err != nil {
			return nil, err
		}
	}
	proxy, err := g.ownProxy(&http.Request{URL: &url.URL{Scheme: "https", Host: target.String()}})
	if err != nil {
		return nil, errors.New("this machine's HTTPS_PROXY is not a URL")
	}
	if proxy != nil { // behind one, this machine may know no public name
		return dialThrough(ctx, proxy, target)
	}
	if lookUpErr != nil {
		return nil, lookUpErr
	}
	return dialAny(ctx, addresses, target.port)
}

// numericName is what some resolvers take for an address, such as 2130706433 or 0x7f.1.
var numericName = regexp.MustCompile(`(^|\.)(\d+|0x[0-9a-f]*)$`)

func parseTarget(address string) (Host, error) {
	name, port, _ := net.SplitHostPort(address)
	target := newHost(name, port)
	number, err := strconv.ParseUint(port, 10, 16)
	isPort := err == nil && strconv.FormatUint(number, 10) == port
	isName := hostName.MatchString(target.name) && target.name[0] != '*' && !numericName.MatchString(target.name)
	isHost := isName || target.address().IsValid()
	if !isHost || !isPort {
		return Host{}, refusef("%.80q is not a host and a port", address)
	}
	return target, nil
}

func ownAddresses() ([]netip.Addr, error) {
	assigned, err := net.InterfaceAddrs()
	var own []netip.Addr
	for _, each := range assigned {
		if prefix, err := netip.ParsePrefix(each.String()); err == nil {
			own = append(own, prefix.Addr().Unmap())
		}
	}
	return own, err
}

// dialAny tries IPv4 first, since a broken route for IPv6 is common and silent.
func dialAny(ctx context.Context, addresses []netip.Addr, port string) (conn net.Conn, err error) {
	slices.SortStableFunc(addresses, func(a, b netip.Addr) int {
		return cmp.Compare(a.Unmap().BitLen(), b.Unmap().BitLen())
	})
	dialer := net.Dialer{Timeout: connectTimeout / 3}
	for _, address := range addresses {
		conn, err = dialer.DialContext(ctx, "tcp", net.JoinHostPort(address.Unmap().String(), port))
		if err == nil {
			break
		}
	}
	return conn, err
}

// dialThrough asks this machine's own proxy for a tunnel. The command never sees that proxy's password.
func dialThrough(ctx context.Context, proxy *url.URL, target Host) (net.Conn, error) {
	at, err := HostOf(proxy.String())
	if err != nil {
		return nil, fmt.Errorf("this machine's HTTPS_PROXY: %w", err)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", at.String())
	if err != nil {
		return nil, err
	}
	if proxy.Scheme == "https" {
		conn = tls.Client(conn, &tls.Config{ServerName: at.name})
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Host: target.String()}, Header: http.Header{}}
	if proxy.User != nil {
		password, _ := proxy.User.Password()
		credential := base64.StdEncoding.EncodeToString([]byte(proxy.User.Username() + ":" + password))
		request.Header.Set("Proxy-Authorization", "Basic "+credential)
	}
	if err := request.Write(conn); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	// A byte at a time, so that nothing of the tunnel is read with the answer. That has no body to close.
	answer, err := http.ReadResponse(bufio.NewReader(oneByte{conn}), request) //nolint:bodyclose
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	if answer.StatusCode != http.StatusOK {
		return nil, errors.Join(fmt.Errorf("this machine's proxy answered %s", answer.Status), conn.Close())
	}
	return conn, nil
}

type oneByte struct{ io.Reader }

func (o oneByte) Read(p []byte) (int, error) { return o.Reader.Read(p[:1]) }
