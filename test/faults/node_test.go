//go:build linux

package faults

import (
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gitdoor/gitdoor/internal/fakegithub/stage"
)

// node is one door's files, across its restarts.
type node struct {
	stage.Files
	rig    *rig
	name   string
	listen string // for sandboxes
	lives  int
	life   atomic.Pointer[life]
}

// life is a door from one start to its end.
type life struct {
	url, adminURL string
	process       *os.Process // nil for a door in the test's own process
	shutDown      func()
	ended         chan struct{}
	failure       error       // set before ended is closed
	unreachable   atomic.Bool // the balancer passes it over
}

func (r *rig) newNode(name string) *node {
	n := &node{rig: r, name: name}
	n.configure()
	return n
}

func (n *node) configure() {
	r := n.rig
	config := fmt.Sprintf("public_url: %s\ndatabase_url: %q\n%s", r.git.URL, r.database, r.config)
	// A loopback address of its own, so that nothing else is given its port while it is down.
	host := fmt.Sprintf("127.%d.%d.%d", 1+rand.N(250), rand.N(250), 1+rand.N(250))
	n.listen = fmt.Sprint(host, ":", 10000+rand.N(10000))
	var err error
	n.Files, err = r.Configure(n.name, n.listen, host+":0", config)
	require.NoError(r.T, err)
}

func (n *node) logPath(life int) string {
	return filepath.Join(n.rig.Dir, fmt.Sprintf("%s.%d.log", n.name, life))
}

// logOf returns what the door logged in one of its lives, counted from 1.
func (n *node) logOf(life int) string {
	text, _ := os.ReadFile(n.logPath(life))
	return string(text)
}

func (n *node) log() (all string) {
	for life := range n.lives {
		all += n.logOf(life + 1)
	}
	return all
}

func (n *node) start() {
	r := n.rig
	r.T.Helper()
	n.lives++
	log, err := os.Create(n.logPath(n.lives))
	require.NoError(r.T, err)
	l := &life{ended: make(chan struct{})}
	if r.process {
		n.spawn(l, log)
	} else {
		d, err := r.Serve(n.Files, log)
		require.NoError(r.T, err)
		l.shutDown = sync.OnceFunc(func() {
			l.failure = d.Stop()
			log.Close()
			close(l.ended)
		})
	}
	r.eventually("the door is open", func() bool {
		for line := range strings.Lines(n.logOf(n.lives)) {
			var first struct {
				AdminURL string `json:"admin_url"`
			}
			if json.Unmarshal([]byte(line), &first) == nil && first.AdminURL != "" {
				l.adminURL = first.AdminURL
				return true
			}
		}
		require.False(r.T, l.over(), "the door did not start:\n%s", n.logOf(n.lives))
		return false
	})
	l.url = "http://" + n.listen
	n.life.Store(l)
}

// spawn starts the door in a session of its own, by which its descendants are known even as orphans.
func (n *node) spawn(l *life, log *os.File) {
	script := `exec "$@"`
	for option := range strings.SplitSeq(n.rig.ulimit, ",") {
		if option != "" {
			script = "ulimit " + option + " && " + script
		}
	}
	cmd := exec.Command("sh", "-c", script, "sh", program, "serve", "--config", n.Config)
	// Through a pipe, since a limit on the size of files would bind the log too.
	cmd.Stderr, cmd.Env = struct{ io.Writer }{log}, []string{"PATH=" + os.Getenv("PATH")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	require.NoError(n.rig.T, cmd.Start())
	l.process, l.shutDown = cmd.Process, func() { _ = cmd.Process.Signal(syscall.SIGTERM) }
	go func() {
		l.failure = cmd.Wait()
		log.Close()
		close(l.ended)
	}()
	go func() {
		for ; !l.over(); time.Sleep(250 * time.Millisecond) {
			n.descendants()
		}
	}()
}

func (l *life) over() bool {
	select {
	case <-l.ended:
		return true
	default:
		return false
	}
}

// stop shuts the door down as an operator would, unless it was killed.
func (n *node) stop() {
	l := n.life.Load()
	if l == nil || l.over() && l.unreachable.Load() {
		return
	}
	n.get("/metrics")
	l.shutDown()
	n.awaitExit()
}

func (n *node) restart() {
	n.stop()
	n.start()
}

// awaitExit requires a clean end that leaves no process behind.
func (n *node) awaitExit() {
	l := n.life.Load()
	await(n.rig.T, "the door to exit", l.ended)
	l.unreachable.Store(true)
	assert.NoError(n.rig.T, l.failure)
	n.awaitNoDescendants()
}

// kill sends SIGKILL, and returns once the door is dead.
func (n *node) kill() {
	l := n.life.Load()
	l.unreachable.Store(true)
	_ = l.process.Kill()
	<-l.ended
}

// awaitNoDescendants waits less than the default stall_timeout, which would end a stray fetch too.
func (n *node) awaitNoDescendants() {
	assert.EventuallyWithT(n.rig.T, func(t *assert.CollectT) { assert.Empty(t, n.descendants()) }, 20*time.Second, 5*time.Millisecond,
		"processes outlive the door")
}

// descendants returns the argument lists of the processes that the door started,
// and keeps them for the search for secrets.
func (n *node) descendants() (commands []string) {
	l := n.life.Load()
	if l == nil || l.process == nil {
		return nil
	}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == l.process.Pid {
			continue
		}
		if session, _ := unix.Getsid(pid); session == l.process.Pid {
			if arguments, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); len(arguments) > 0 { // a zombie has none
				commands = append(commands, strings.ReplaceAll(string(arguments), "\x00", " "))
				n.rig.exposed.add(inArguments, string(arguments))
			}
		}
	}
	return commands
}

// peakRSS returns the most memory that the door's process has ever held, in bytes.
func (n *node) peakRSS() (bytes int64) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", n.life.Load().process.Pid))
	require.NoError(n.rig.T, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(rest, &bytes)
	require.NoError(n.rig.T, err)
	return bytes << 10
}

// get asks the door's own admin listener. The status is 0 if nothing answers.
func (n *node) get(path string) (status int, text string) {
	response, err := unpooled.Get(n.life.Load().adminURL + path)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	n.rig.exposed.add(inMonitoring, string(body))
	return response.StatusCode, string(body)
}

var unpooled = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}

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

// awaitTidy requires that no quarantine, lock or half-written file stays in the cache.
func (n *node) awaitTidy() {
	require.EventuallyWithT(n.rig.T, func(t *assert.CollectT) {
		quarantined, _ := os.ReadDir(filepath.Join(n.CacheDir, "quarantine"))
		assert.Empty(t, quarantined)
		for path := range files(n.CacheDir) {
			assert.NotRegexp(t, `\.(lock|keep|new)$|^\.?tmp[-_]`, filepath.Base(path), path)
		}
	}, patience, 5*time.Millisecond)
}
