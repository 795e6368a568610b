package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gitdoor/gitdoor/internal/config"
	sandboxclient "github.com/gitdoor/gitdoor/sandbox-client"
)

const (
	envAdminURL = "GITDOOR_ADMIN_URL"
	envAPIKey   = "GITDOOR_API_KEY"
	envCAFile   = "GITDOOR_CA_FILE"
)

// remote is the door that a command calls. A flag beats the config file, which
// beats the environment.
type remote struct {
	*sandboxclient.Client
	config *config.Config // nil without --config

	getenv                           func(string) string
	configFile, url, keyFile, caFile string
}

// calling makes a command call a door. With a config file it takes a key that
// holds the first of the grants that any key holds; with no grants it needs no key.
func calling(cmd *cobra.Command, getenv func(string) string, grants ...config.Grant) *remote {
	r := &remote{getenv: getenv}
	flags := cmd.Flags()
	flags.StringVar(&r.configFile, "config", "", "find the door in its config `file`, and a key if one is needed")
	flags.StringVar(&r.url, "admin-url", "", "the admin listener's `URL` (default $"+envAdminURL+", or http://"+config.DefaultAdminListen+")")
	flags.StringVar(&r.caFile, "ca-file", "", "trust only the certificates in this PEM `file` (default $"+envCAFile+")")
	if len(grants) > 0 {
		flags.StringVar(&r.keyFile, "key-file", "", "read the API key, which needs "+string(grants[0])+", from this `file` (default: the key in $"+envAPIKey+")")
	}
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if err := cmd.ValidateRequiredFlags(); err != nil {
			return err
		}
		return r.connect(grants)
	}
	return r
}

func (r *remote) connect(grants []config.Grant) (err error) {
	if r.configFile != "" {
		if r.config, err = config.Load(r.configFile); err != nil {
			return err
		}
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	dial := transport.DialContext
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			err = fmt.Errorf("%w; start the door, or say where it is with --admin-url or --config", err)
		}
		return conn, err
	}
	r.Client = &sandboxclient.Client{HTTP: &http.Client{Transport: transport}}
	if r.URL, transport.TLSClientConfig, err = r.address(); err != nil {
		return err
	}
	if parsed, err := url.Parse(r.URL); err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "" || parsed.User != nil {
		return fmt.Errorf("the admin URL must look like http://%s", config.DefaultAdminListen)
	}
	if len(grants) > 0 {
		r.Key, err = r.key(grants)
	}
	return err
}

func (r *remote) address() (string, *tls.Config, error) {
	if r.config == nil || r.url != "" {
		trust, err := trustFile(cmp.Or(r.caFile, r.getenv(envCAFile)))
		return cmp.Or(r.url, r.getenv(envAdminURL), "http://"+config.DefaultAdminListen), trust, err
	}
	host, port, _ := net.SplitHostPort(r.config.AdminListen)
	if port == "0" {
		return "", nil, errors.New("admin_listen takes a free port, so add --admin-url with the admin_url that the door logged")
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	if !r.config.AdminTLS.Enabled() {
		return "http://" + net.JoinHostPort(host, port), nil, nil
	}
	trust, err := trustFile(cmp.Or(r.caFile, r.config.AdminTLS.CertFile))
	if err == nil {
		trust.ServerName, err = certifiedName(r.config.AdminTLS.CertFile)
	}
	return "https://" + net.JoinHostPort(host, port), trust, err
}

// trustFile returns nil, the system's roots, for no file.
func trustFile(path string) (*tls.Config, error) {
	if path == "" {
		return nil, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no certificate in PEM", path)
	}
	return &tls.Config{RootCAs: roots}, nil
}

// certifiedName returns a name that the door's own certificate is good for: it
// is seldom good for the address that the door listens on.
func certifiedName(path string) (string, error) {
	rest, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	for block, rest := pem.Decode(rest); block != nil; block, rest = pem.Decode(rest) {
		if leaf, err := x509.ParseCertificate(block.Bytes); err == nil {
			names := slices.Concat(leaf.DNSNames, each(leaf.IPAddresses, net.IP.String))
			return strings.Replace(cmp.Or(names...), "*", "door", 1), nil
		}
	}
	return "", fmt.Errorf("%s holds no certificate in PEM", path)
}

func (r *remote) key(grants []config.Grant) (string, error) {
	key := r.getenv(envAPIKey)
	switch {
	case r.keyFile != "":
		text, err := os.ReadFile(r.keyFile)
		if err != nil {
			return "", err
		}
		key = string(text)
	case r.config != nil:
		for _, grant := range grants {
			if i := slices.IndexFunc(r.config.APIKeys, func(k config.APIKey) bool { return slices.Contains(k.Grants, grant) }); i >= 0 {
				return r.config.APIKeys[i].Token.Reveal(), nil
			}
		}
		return "", fmt.Errorf("no key under api_keys in %s has the grant %s", r.configFile, grants[0])
	}
	if fields := strings.Fields(key); len(fields) == 1 {
		return fields[0], nil
	}
	return "", fmt.Errorf("this needs one API key with the grant %s: set %s, or give --key-file or --config", grants[0], envAPIKey)
}
