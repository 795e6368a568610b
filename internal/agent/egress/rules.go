// Package egress decides where a confined command may connect, and connects it. Start at [New].
// Every connection goes through [Gate.dial]. The package knows nothing of namespaces or of runs.
package egress

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Host is a name or an address, with a port or for every port. The name may be "*.example.com", or "*".
type Host struct {
	name string
	port string
}

// Internet is every public host.
var Internet = Host{name: "*"}

var hostName = regexp.MustCompile(`^(\*|(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*)$`)

// ParseHost reads HOST or HOST:PORT, as a user writes it.
func ParseHost(text string) (Host, error) {
	name, port, err := net.SplitHostPort(text)
	if err != nil {
		name = strings.Trim(text, "[]")
	}
	host := newHost(name, port)
	_, portErr := strconv.ParseUint(port, 10, 16)
	isHost := hostName.MatchString(host.name) || host.address().IsValid()
	isPort := port == "" || portErr == nil
	if !isHost || !isPort {
		return Host{}, fmt.Errorf("%.80q is not a host: write example.com, *.example.com or localhost:11434", text)
	}
	if host.isLoopback() && port == "" {
		return Host{}, fmt.Errorf("%s is this machine, so name one service by its port, as in localhost:11434", name)
	}
	return host, nil
}

// HostOf returns the host and port of an http or https URL.
func HostOf(text string) (Host, error) {
	site, err := url.Parse(text)
	if err != nil {
		return Host{}, errNoURL
	}
	port, isWeb := map[string]string{"http": "80", "https": "443"}[site.Scheme]
	if !isWeb || site.Hostname() == "" {
		return Host{}, errNoURL
	}
	if site.Port() != "" {
		port = site.Port()
	}
	return newHost(site.Hostname(), port), nil
}

var errNoURL = errors.New("it is not an http or https URL")

func newHost(name, port string) Host {
	return Host{strings.TrimSuffix(strings.ToLower(name), "."), port}
}

func (h Host) String() string {
	if h.port == "" {
		return h.name
	}
	return net.JoinHostPort(h.name, h.port)
}

// address is not valid if the host is a name.
func (h Host) address() netip.Addr {
	address, _ := netip.ParseAddr(h.name)
	return address.Unmap()
}

func (h Host) isLoopback() bool { return h.name == "localhost" || h.address().IsLoopback() }

// is reports whether the target is this very host, and not just one that fits a pattern.
func (h Host) is(target Host) bool {
	return h.name == target.name && (h.port == "" || h.port == target.port)
}

func (h Host) matches(target Host) bool {
	suffix, isPattern := strings.CutPrefix(h.name, "*")
	if isPattern && strings.HasSuffix(target.name, suffix) {
		target.name = h.name
	}
	return h.is(target)
}

// Rules say where a command may connect.
type Rules struct {
	Door   Host
	GitHub []Host // out of reach whatever is allowed, with their subdomains
	// Allowed is all else. A pattern covers only public hosts. One of a private network must be
	// named in full, and a service of this machine as localhost:PORT.
	Allowed []Host
}

// refusal is why the rules forbid a connection.
type refusal struct{ reason string }

func (r *refusal) Error() string { return r.reason }

func refusef(format string, args ...any) error { return &refusal{fmt.Sprintf(format, args...)} }

// CheckHost says why a host is out of reach, as far as its name tells.
func (r Rules) CheckHost(target Host) error {
	switch {
	case r.Door.is(target):
		return nil
	case r.isGitHub(target):
		return refusef("%s is GitHub, which git and gh reach through the door alone", target)
	case r.names(target):
		return nil
	case target.address().IsValid(): // it could be one of GitHub's
		return refusef("%s is an address and not a name; %s", target, wayOut(target))
	case slices.ContainsFunc(r.Allowed, func(allowed Host) bool { return allowed.matches(target) }):
		return nil
	}
	return refusef("%s is not among the allowed hosts; %s", target, wayOut(target))
}

func (r Rules) isGitHub(target Host) bool {
	return slices.ContainsFunc(r.GitHub, func(github Host) bool {
		if github.isLoopback() { // it shares its address with other services
			return target.isLoopback() && target.port == github.port
		}
		return strings.HasSuffix("."+target.name, "."+github.name)
	})
}

func (r Rules) names(target Host) bool {
	return slices.ContainsFunc(r.Allowed, func(allowed Host) bool { return allowed.is(target) })
}

var (
	// Carriers and VPNs use this range as a private one.
	sharedRange = netip.MustParsePrefix("100.64.0.0/10")
	// Where these are, a machine's own cloud credentials are served.
	metadataAddresses = []netip.Addr{netip.MustParseAddr("fd00:ec2::254"), netip.MustParseAddr("100.100.100.200")}
)

// checkAddress says why a host that passed CheckHost is out of reach at this address. own are this machine's.
func (r Rules) checkAddress(target Host, address netip.Addr, own []netip.Addr) error {
	isOwn := address.IsLoopback() || address.IsUnspecified() || slices.Contains(own, address)
	isPrivate := address.IsPrivate() || sharedRange.Contains(address)
	switch {
	case r.Door.is(target):
		return nil
	case isOwn && target.isLoopback() && r.names(target):
		return nil
	case isOwn:
		return refusef("%s is this machine; %s", target, wayOut(Host{"localhost", target.port}))
	case !address.IsGlobalUnicast() || slices.Contains(metadataAddresses, address):
		return refusef("%s is at %s, which no command may reach", target, address)
	case isPrivate && !r.names(target):
		return refusef("%s is on a private network; %s", target, wayOut(target))
	}
	return nil
}

func wayOut(target Host) string {
	return fmt.Sprintf("to reach it, start gitdoor agent with --allow-host %s", target)
}

// LoopbackAddresses returns the services of this machine that the command may reach.
// Programs do not ask a proxy for those, so they must be on the command's own loopback.
func (r Rules) LoopbackAddresses() []string {
	var addresses []string
	for _, host := range append([]Host{r.Door}, r.Allowed...) {
		if host.isLoopback() && r.CheckHost(host) == nil {
			addresses = append(addresses, strings.Replace(host.String(), "localhost", "127.0.0.1", 1))
		}
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}
