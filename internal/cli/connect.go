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
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/door/httpx"
	sandboxclient "github.com/gitdoor/gitdoor/sandbox-client"
)

const (
	envAdminURL = "GITDOOR_ADMIN_URL"
	envAPIKey   = "GITDOOR_API_KEY"
	envCAFile   = "GITDOOR_CA_FILE"
)

// doorClient calls the admin API of the door that a command's flags name. A flag
// beats the file of --config, which beats the environment, which beats a config that is found.
type doorClient struct {
	*sandboxclient.Client
	config *config.Config // nil if there is none

	getenv func(string) string
	scopes []config.Scope // the key needs one of these

	// The flags.
	configFile string
	url        string
	keyFile    string
	caFile     string
}

// connectFlags adds the flags that say where the door is, and returns a client that
// is ready by the time the command runs. The command needs a key with one of the
// scopes, which are in order of preference. With no scopes it needs no key.
func connectFlags(cmd *cobra.Command, getenv func(string) string, scopes ...config.Scope) *doorClient {
	c := &doorClient{getenv: getenv, scopes: scopes}
	flags := cmd.Flags()
	flags.StringVar(&c.configFile, "config", "", configUsage)
	flags.StringVar(&c.url, "admin-url", "",
		"the admin listener's `URL` (default $"+envAdminURL+", or http://"+config.DefaultAdminListen+")")
	flags.StringVar(&c.caFile, "ca-file", "",
		"trust only the certificates in this PEM `file` (default $"+envCAFile+")")
	if len(scopes) > 0 {
		flags.StringVar(&c.keyFile, "key-file", "", fmt.Sprintf(
			"read the API key, which needs %s, from this `file` (default: the key in $%s)", scopes[0], envAPIKey))
	}
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if err := cmd.ValidateRequiredFlags(); err != nil {
			return err
		}
		isNamed := cmp.Or(c.configFile, c.url, c.keyFile, getenv(envAdminURL), getenv(envAPIKey)) != ""
		if !isNamed {
			c.configFile = findConfig(cmd, getenv)
		}
		return c.connect(c.scopes)
	}
	return c
}

func (c *doorClient) connect(scopes []config.Scope) error {
	if c.configFile != "" {
		cfg, err := config.Load(c.configFile)
		if err != nil {
			return err
		}
		c.config = cfg
	}
	adminURL, tlsConfig, err := c.address()
	if err != nil {
		return err
	}
	if httpx.WebURL(adminURL) == nil {
		return fmt.Errorf("the admin URL must look like http://%s", config.DefaultAdminListen)
	}
	c.Client = &sandboxclient.Client{URL: adminURL, HTTP: &http.Client{Transport: newTransport(tlsConfig)}}
	if len(scopes) == 0 {
		return nil
	}
	c.Key, err = c.key(scopes)
	if file, _ := os.Stat(c.keyFile); file != nil && file.Mode().IsRegular() { // a pipe can be read only once
		c.KeyFile = c.keyFile
	}
	return err
}

// newTransport returns a transport that says what to do when nothing answers.
func newTransport(tlsConfig *tls.Config) *http.Transport {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = tlsConfig
	dial := transport.DialContext
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, fmt.Errorf("%w; start the door, or say where it is with --admin-url or --config", err)
		}
		return conn, nil
	}
	return transport
}

// address returns the admin listener's URL, and the certificates to trust there.
func (c *doorClient) address() (string, *tls.Config, error) {
	if c.config == nil || c.url != "" {
		trust, err := trustFile(cmp.Or(c.caFile, c.getenv(envCAFile)))
		return cmp.Or(c.url, c.getenv(envAdminURL), "http://"+config.DefaultAdminListen), trust, err
	}
	host, port, _ := net.SplitHostPort(c.config.AdminListen)
	if port == "0" {
		return "", nil, errors.New(
			"admin_listen takes a free port, so add --admin-url with the admin_url that the door logged")
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	if !c.config.AdminTLS.Enabled() {
		return "http://" + net.JoinHostPort(host, port), nil, nil
	}
	trust, err := trustFile(cmp.Or(c.caFile, c.config.AdminTLS.CertFile))
	if err != nil {
		return "", nil, err
	}
	trust.ServerName, err = certifiedName(c.config.AdminTLS.CertFile)
	return "https://" + net.JoinHostPort(host, port), trust, err
}

// trustFile trusts only the certificates in a file. With no file it returns nil, which means the system's roots.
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
			names := slices.Concat(leaf.DNSNames, formatEach(leaf.IPAddresses, net.IP.String))
			return strings.Replace(cmp.Or(names...), "*", "door", 1), nil
		}
	}
	return "", fmt.Errorf("%s holds no certificate in PEM", path)
}

func (c *doorClient) key(scopes []config.Scope) (string, error) {
	key := c.getenv(envAPIKey)
	switch {
	case c.keyFile != "":
		text, err := os.ReadFile(c.keyFile)
		if err != nil {
			return "", err
		}
		key = string(text)
	case c.config != nil:
		return keyIn(c.config, scopes, c.configFile)
	}
	if fields := strings.Fields(key); len(fields) == 1 {
		return fields[0], nil
	}
	return "", fmt.Errorf("this needs one API key with the grant %s: set %s, give --key-file or --config, "+
		"or run gitdoor init",
		scopes[0], envAPIKey)
}

// keyIn returns a config's key with one of the scopes. It takes a narrowed one last, since that sees only a part.
func keyIn(cfg *config.Config, scopes []config.Scope, path string) (string, error) {
	for _, narrowed := range []bool{false, true} {
		for _, scope := range scopes {
			for _, key := range cfg.APIKeys {
				isUsable := key.OIDC == nil && !key.ExpiredAt(time.Now())
				if isUsable && key.HasAny(scope) && key.Bounds.IsNarrowed() == narrowed {
					return key.Token.Reveal(), nil
				}
			}
		}
	}
	return "", fmt.Errorf("no key under api_keys in %s has the grant %s, a token and time left", path, scopes[0])
}
