package sandboxclient

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// gh can set a key of its config, but not remove one, so Undo edits gh's two files itself.

// ghChanges is what setup changed in gh's config. It holds no token, of the run's or of the user's.
type ghChanges struct {
	Dir     string   `json:"dir"`
	Doors   []string `json:"doors"`              // the hosts that were given a token
	Socket  string   `json:"socket,omitempty"`   // the user's own http_unix_socket
	APIHost string   `json:"api_host,omitempty"` // the user's own, for github.com
	// Fresh is the fingerprint of config.yml, for as long as that has nothing but what setup had gh write.
	Fresh string `json:"fresh,omitempty"`
}

const (
	ghSocketKey  = "http_unix_socket"
	ghAPIHostKey = "api_host"
	ghHome       = "github.com"
)

func (g ghChanges) configFile() string { return filepath.Join(g.Dir, "config.yml") }
func (g ghChanges) hostsFile() string  { return filepath.Join(g.Dir, "hosts.yml") }

// fingerprint leaves the socket out, which each setup names anew.
func (g ghChanges) fingerprint() string {
	lines := slices.Collect(strings.Lines(readRegular(g.configFile())))
	lines = slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, ghSocketKey) })
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(lines, ""))))
}

func ghConfigDir() (string, error) {
	if dir := os.Getenv("GH_CONFIG_DIR"); dir != "" {
		return filepath.Abs(dir)
	}
	if dir := os.Getenv("XDG_CONFIG_HOME"); dir != "" {
		return filepath.Join(dir, "gh"), nil
	}
	userHome, err := os.UserHomeDir()
	return filepath.Join(userHome, ".config", "gh"), err
}

// changeGH notes how gh's config is, and then calls change, which gives gh a token for the door's host.
func (in installer) changeGH(host string, change func() error) error {
	dir, err := ghConfigDir()
	if err != nil {
		return err
	}
	isNew := !exists(ghChanges{Dir: dir}.configFile())
	err = in.note(func(c *changes) {
		if c.GH.Dir != dir {
			c.GH = readGH(dir)
		}
		if !slices.Contains(c.GH.Doors, host) {
			c.GH.Doors = append(c.GH.Doors, host)
		}
		c.willCreate(c.GH.hostsFile())
	})
	if err != nil {
		return err
	}
	err = change()
	if !isNew {
		return err
	}
	return errors.Join(err, in.note(func(c *changes) { c.GH.Fresh = c.GH.fingerprint() }))
}

// readGH returns the user's own values of the keys that setup sets.
func readGH(dir string) ghChanges {
	g := ghChanges{Dir: dir}
	_, config := readYAML(g.configFile())
	if socket := yamlValue(config, ghSocketKey).Value; !isRelaySocket(socket) {
		g.Socket = socket
	}
	_, hosts := readYAML(g.hostsFile())
	g.APIHost = yamlValue(yamlValue(hosts, ghHome), ghAPIHostKey).Value
	return g
}

func isRelaySocket(path string) bool {
	return strings.HasPrefix(filepath.Base(filepath.Dir(path)), ghRelayPrefix)
}

func (in installer) undoGH(ctx context.Context, g ghChanges) error {
	if err := in.stopGHRelay(ctx); err != nil {
		return err
	}
	if g.Dir == "" {
		return nil
	}
	return errors.Join(g.restoreConfig(), g.restoreHosts())
}

func (g ghChanges) restoreConfig() error {
	if g.Fresh == g.fingerprint() {
		return os.RemoveAll(g.configFile())
	}
	document, config := readYAML(g.configFile())
	socket := yamlValue(config, ghSocketKey)
	if !isRelaySocket(socket.Value) {
		return nil
	}
	*socket = yaml.Node{Kind: yaml.ScalarNode, Value: g.Socket}
	if g.Socket == "" {
		deleteYAMLKey(config, ghSocketKey)
	}
	return writeYAML(g.configFile(), document)
}

func (g ghChanges) restoreHosts() error {
	document, hosts := readYAML(g.hostsFile())
	if hosts.Kind != yaml.MappingNode {
		return nil
	}
	for _, door := range g.Doors {
		deleteYAMLKey(hosts, door)
	}
	github := yamlValue(hosts, ghHome)
	// gh repeats the key for the user who is logged in.
	for _, mapping := range append(slices.Clone(yamlValue(github, "users").Content), github) {
		apiHost := yamlValue(mapping, ghAPIHostKey)
		if !slices.Contains(g.Doors, apiHost.Value) {
			continue
		}
		apiHost.Value = g.APIHost
		if g.APIHost == "" {
			deleteYAMLKey(mapping, ghAPIHostKey)
		}
	}
	if len(github.Content) == 0 {
		deleteYAMLKey(hosts, ghHome)
	}
	if len(hosts.Content) == 0 {
		return os.Truncate(g.hostsFile(), 0) // and Undo removes it, if setup made it
	}
	return writeYAML(g.hostsFile(), document)
}

// stopGHRelay makes the relay end, and waits until it has.
func (in installer) stopGHRelay(ctx context.Context) error {
	path := filepath.Join(in.home, ghRelayFile)
	var socket string
	_ = readJSON(path, &socket) // there is none if gh dials the door itself
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	if !isRelaySocket(socket) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 4*ghRelayPoll)
	defer cancel()
	for exists(filepath.Dir(socket)) && ctx.Err() == nil {
		time.Sleep(ghRelayPoll / 10)
	}
	// A relay that was killed has left these.
	_ = os.Remove(socket)
	_ = os.Remove(filepath.Dir(socket))
	return nil
}

// readYAML returns a file's document and its top value. That is empty if gh could not read the file either.
func readYAML(path string) (document, top *yaml.Node) {
	document = &yaml.Node{}
	_ = yaml.Unmarshal([]byte(readRegular(path)), document)
	if len(document.Content) == 0 {
		return document, &yaml.Node{}
	}
	return document, document.Content[0]
}

// writeYAML writes through a link, as gh does.
func writeYAML(path string, document *yaml.Node) error {
	text, err := yaml.Marshal(document)
	if err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o600)
}

func yamlKeyIndex(mapping *yaml.Node, key string) int {
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return i
		}
	}
	return -1
}

// yamlValue returns an empty node for a key that is not there.
func yamlValue(mapping *yaml.Node, key string) *yaml.Node {
	i := yamlKeyIndex(mapping, key)
	if i < 0 {
		return &yaml.Node{}
	}
	return mapping.Content[i+1]
}

func deleteYAMLKey(mapping *yaml.Node, key string) {
	if i := yamlKeyIndex(mapping, key); i >= 0 {
		mapping.Content = slices.Delete(mapping.Content, i, i+2)
	}
}
