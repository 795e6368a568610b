//go:build linux

package faults

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
)

// node is one door's files, across its restarts.
type node struct {
	stage.Files
	cluster *cluster
	name    string
	listen  string // for sandboxes
	starts  int
	current atomic.Pointer[instance]
}

// instance is a door from one start to its exit.
type instance struct {
	url, adminURL string
	process       *os.Process // nil for a door in the test's own process
	terminate     func()
	exited        chan struct{}
	err           error       // set before exited is closed
	unreachable   atomic.Bool // the balancer passes it over
}

func (c *cluster) newNode(name string) *node {
	n := &node{cluster: c, name: name, listen: freeAddress(c.T)}
	n.configure()
	return n
}

var addressesUsed atomic.Int32

// freeAddress returns a free port on a loopback address that no other node has,
// so that nothing else is given the port while its door is down.
func freeAddress(t testing.TB) string {
	count := addressesUsed.Add(1)
	host := fmt.Sprintf("127.%d.%d.%d", 1+os.Getpid()%250, count/250, 1+count%250)
	listener, err := net.Listen("tcp", host+":0")
	require.NoError(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

func (n *node) configure() {
	c := n.cluster
	config := fmt.Sprintf("public_url: %s\ndatabase_url: %q\n%s", c.git.URL, c.database, c.config)
	host, _, err := net.SplitHostPort(n.listen)
	require.NoError(c.T, err)
	n.Files, err = c.Configure(n.name, n.listen, host+":0", config)
	require.NoError(c.T, err)
}

func (n *node) logPath(start int) string {
	return filepath.Join(n.cluster.Dir, fmt.Sprintf("%s.%d.log", n.name, start))
}

// logOf returns what the door logged after one of its starts, counted from 1.
func (n *node) logOf(start int) string {
	text, _ := os.ReadFile(n.logPath(start))
	return string(text)
}

func (n *node) log() (all string) {
	for start := range n.starts {
		all += n.logOf(start + 1)
	}
	return all
}

// raceReport returns the log from the race detector's first report on, or "" if
// there is none. The exit status would not do, since a killed door has none.
func (n *node) raceReport() string {
	_, report, _ := strings.Cut(n.log(), "WARNING: DATA RACE")
	return report[:min(len(report), 8000)]
}

func (n *node) start() {
	c := n.cluster
	c.T.Helper()
	n.starts++
	log, err := os.Create(n.logPath(n.starts))
	require.NoError(c.T, err)
	inst := &instance{exited: make(chan struct{})}
	if c.process {
		n.spawn(inst, log)
	} else {
		d, err := c.Serve(n.Files, log)
		require.NoError(c.T, err)
		inst.terminate = sync.OnceFunc(func() {
			inst.err = d.Stop()
			log.Close()
			close(inst.exited)
		})
	}
	c.eventually("the door is open", func() bool {
		for line := range strings.Lines(n.logOf(n.starts)) {
			var first struct {
				AdminURL string `json:"admin_url"`
			}
			if json.Unmarshal([]byte(line), &first) == nil && first.AdminURL != "" {
				inst.adminURL = first.AdminURL
				return true
			}
		}
		require.False(c.T, inst.hasExited(), "the door did not start:\n%s", n.logOf(n.starts))
		return false
	})
	inst.url = "http://" + n.listen
	if strings.HasPrefix(c.config, "tls:") {
		inst.url = "https://" + n.listen
	}
	n.current.Store(inst)
}

// spawn starts the door in a session of its own, by which its descendants are known even as orphans.
func (n *node) spawn(inst *instance, log *os.File) {
	script := `exec "$@"`
	for option := range strings.SplitSeq(n.cluster.ulimit, ",") {
		if option != "" {
			script = "ulimit " + option + " && " + script
		}
	}
	program, err := os.Executable()
	require.NoError(n.cluster.T, err)
	cmd := exec.Command("sh", "-c", script, "sh", program, "serve", "--config", n.Config)
	// Through a pipe, since a limit on the size of files would bind the log too.
	cmd.Stderr = struct{ io.Writer }{log}
	// By default the race detector sleeps for a second at exit.
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), runAsGitdoor + "=1", "GORACE=atexit_sleep_ms=0"}
	cmd.Env = append(cmd.Env, n.cluster.env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	require.NoError(n.cluster.T, cmd.Start())
	inst.process = cmd.Process
	inst.terminate = func() { _ = cmd.Process.Signal(syscall.SIGTERM) }
	go func() {
		inst.err = cmd.Wait()
		log.Close()
		close(inst.exited)
	}()
	go func() {
		for ; !inst.hasExited(); time.Sleep(250 * time.Millisecond) {
			n.descendants()
		}
	}()
}

func (inst *instance) hasExited() bool {
	select {
	case <-inst.exited:
		return true
	default:
		return false
	}
}

// stop shuts the door down as an operator would, unless it was killed.
func (n *node) stop() {
	inst := n.current.Load()
	if inst == nil || inst.hasExited() && inst.unreachable.Load() {
		return
	}
	n.get("/metrics")
	inst.terminate()
	n.awaitExit()
}

func (n *node) restart() {
	n.stop()
	n.start()
}

// awaitExit requires a clean end that leaves no process behind.
func (n *node) awaitExit() {
	inst := n.current.Load()
	await(n.cluster.T, "the door to exit", inst.exited)
	inst.unreachable.Store(true)
	assert.NoError(n.cluster.T, inst.err)
	n.awaitNoDescendants()
}

// kill sends SIGKILL, and returns once the door is dead.
func (n *node) kill() {
	inst := n.current.Load()
	inst.unreachable.Store(true)
	_ = inst.process.Kill()
	<-inst.exited
}

// awaitNoDescendants waits less than the default stall_timeout, which would end a stray fetch too.
func (n *node) awaitNoDescendants() {
	assert.EventuallyWithT(n.cluster.T, func(t *assert.CollectT) { assert.Empty(t, n.descendants()) }, 20*time.Second, 5*time.Millisecond,
		"processes outlive the door")
}

// descendants returns the argument lists of the processes that the door started,
// and keeps them for the search for secrets.
func (n *node) descendants() (commands []string) {
	inst := n.current.Load()
	if inst == nil || inst.process == nil {
		return nil
	}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == inst.process.Pid {
			continue
		}
		if session, _ := unix.Getsid(pid); session == inst.process.Pid {
			if arguments, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); len(arguments) > 0 { // a zombie has none
				commands = append(commands, strings.ReplaceAll(string(arguments), "\x00", " "))
				n.cluster.outputs.add(inArguments, string(arguments))
			}
		}
	}
	return commands
}

// peakRSS returns the most memory that the door's process has ever held, in bytes.
func (n *node) peakRSS() (bytes int64) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", n.current.Load().process.Pid))
	require.NoError(n.cluster.T, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(rest, &bytes)
	require.NoError(n.cluster.T, err)
	return bytes << 10
}

// get asks the door's own admin listener. The status is 0 if nothing answers.
func (n *node) get(path string) (status int, text string) {
	response, err := noKeepAliveClient.Get(n.current.Load().adminURL + path)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	n.cluster.outputs.add(inMonitoring, string(body))
	return response.StatusCode, string(body)
}

// trustAnyDoor accepts the certificates that tests make for their own doors.
var trustAnyDoor = &tls.Config{InsecureSkipVerify: true}

var noKeepAliveClient = &http.Client{
	Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: trustAnyDoor},
	Timeout:   waitTimeout,
}

func (n *node) ready() bool {
	status, _ := n.get("/readyz")
	return status == http.StatusOK
}

// metrics returns every series, by its name and labels as /metrics writes them.
func (n *node) metrics() map[string]float64 {
	_, text := n.get("/metrics")
	series := map[string]float64{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), " "); ok && name != "#" {
			series[name], _ = strconv.ParseFloat(value, 64)
		}
	}
	return series
}

// mirrorDir returns the directory of the door's only mirror.
func (n *node) mirrorDir() string {
	dirs, _ := filepath.Glob(filepath.Join(n.CacheDir, "mirrors", "*.git"))
	require.Len(n.cluster.T, dirs, 1)
	return dirs[0]
}

// files returns the files below a directory that may change meanwhile, with their sizes.
func files(dir string) map[string]int64 {
	sizes := map[string]int64{}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				sizes[path] = info.Size()
			}
		}
		return nil
	})
	return sizes
}

// awaitCleanCache requires that no quarantine, lock or half-written file stays in the cache.
func (n *node) awaitCleanCache() {
	require.EventuallyWithT(n.cluster.T, func(t *assert.CollectT) {
		quarantined, _ := os.ReadDir(filepath.Join(n.CacheDir, "quarantine"))
		assert.Empty(t, quarantined)
		for path := range files(n.CacheDir) {
			assert.NotRegexp(t, `\.(lock|keep|new)$|^\.?tmp[-_]`, filepath.Base(path), path)
		}
	}, waitTimeout, 5*time.Millisecond)
}
