// Package doctor checks what a door needs before it is needed: the config, this
// machine and the GitHub App. Start at [Examine]. Each problem comes with how
// to mend it, and nothing is changed, here or on GitHub.
package doctor

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/gitdoor/gitdoor/internal/door"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/git/gitcmd"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// Status is how a check went.
type Status string

// The statuses. With a warning the door works, but less safely or not in every case.
const (
	OK      Status = "ok"
	Warning Status = "warn"
	Failed  Status = "FAIL"
)

// Result is one thing that a check found. Its texts are not escaped.
type Result struct {
	Status Status `json:"status"`
	Check  string `json:"check"`
	Found  string `json:"found"`
	Mend   string `json:"mend,omitempty"`
}

// Options say what to ask GitHub about.
type Options struct {
	Repos  []policy.RepoName // if none, those in the config and the App's first 100
	Branch policy.Branch     // named as a run's would be; it need not exist
}

type report []Result

func (r *report) ok(check, format string, args ...any) {
	*r = append(*r, Result{OK, check, fmt.Sprintf(format, args...), ""})
}

func (r *report) warn(check, found, mend string) {
	*r = append(*r, Result{Warning, check, found, mend})
}

func (r *report) fail(check, found, mend string) { *r = append(*r, Result{Failed, check, found, mend}) }

// Examine runs every check that the earlier ones leave possible.
func Examine(ctx context.Context, configFile string, options Options) []Result {
	var r report
	if version, err := gitcmd.Version(ctx); err != nil {
		r.fail("git", err.Error(), "install it, and put it on the door's PATH")
	} else {
		r.ok("git", "version %s", version)
	}
	cfg, err := config.Load(configFile)
	if err != nil {
		for fault := range strings.SplitSeq(err.Error(), "\n") {
			r.fail("config", fault, "correct the file, name another with --config, or write one with gitdoor init")
		}
		return r
	}
	r.ok("config", "%s", configFile)
	r.keys(cfg.APIKeys)
	r.listener("listen", "tls", cfg.Listen, cfg.TLS)
	r.listener("admin_listen", "admin_tls", cfg.AdminListen, cfg.AdminTLS)
	r.disk("data_dir", cfg.DataDir, humanize.GiByte)
	// A push needs room twice: it is spooled, and then moved into its mirror.
	r.disk("cache_dir", cfg.CacheDir, 2*uint64(cfg.Limits.MaxPackBytes))
	db := r.database(ctx, cfg)
	if db != nil {
		defer db.Close()
	}
	r.callers(ctx, cfg, db)
	r.github(ctx, cfg, db, options)
	return r
}

func (r *report) keys(keys []config.APIKey) {
	const check = "api_keys"
	const minLength = 20
	before := len(*r)
	if !slices.ContainsFunc(keys, func(k config.APIKey) bool { return slices.Contains(k.Scopes, config.RunsWrite) }) {
		r.fail(check, "no key has runs:write, so nobody can create a run", "add a key with that grant for the bot")
	}
	for _, key := range keys {
		if slices.Contains(key.Scopes, config.RunsWrite) && slices.Contains(key.Scopes, config.IdentityWrite) {
			r.warn(check, fmt.Sprintf("the key %s can both create runs and choose whose name they carry", key.Name),
				"give identity:write to a key that the bot does not hold")
		}
		if len(key.Token) < minLength {
			r.warn(check, fmt.Sprintf("the key %s is short enough to guess", key.Name),
				"replace it with the output of openssl rand -hex 24")
		}
	}
	if len(*r) == before {
		r.ok(check, "%d, and none can both create runs and set bindings", len(keys))
	}
}

func (r *report) listener(check, tlsKey, address string, files config.TLS) {
	if !files.Enabled() {
		host, _, _ := net.SplitHostPort(address)
		if host == "localhost" || net.ParseIP(host).IsLoopback() {
			r.ok(check, "%s, for this machine only", address)
		} else {
			r.warn(check, address+" takes credentials in plain HTTP",
				"set "+tlsKey+", unless the network is private or a proxy ends TLS")
		}
		return
	}
	const soon = 14 * 24 * time.Hour
	const renew = "renew it, and send the door SIGHUP"
	pair, err := tls.LoadX509KeyPair(files.CertFile, files.KeyFile)
	switch {
	case err != nil:
		r.fail(check, err.Error(), "give "+tlsKey+" a certificate and its key, in PEM")
	case time.Until(pair.Leaf.NotAfter) < 0:
		r.fail(check, "its certificate expired on "+pair.Leaf.NotAfter.Format(time.DateOnly), renew)
	case time.Until(pair.Leaf.NotAfter) < soon:
		r.warn(check, "its certificate expires on "+pair.Leaf.NotAfter.Format(time.DateOnly), renew)
	default:
		r.ok(check, "%s, with TLS until %s", address, pair.Leaf.NotAfter.Format(time.DateOnly))
	}
}

// disk checks the nearest folder that exists. It creates none, since that could belong to the wrong user.
func (r *report) disk(check, dir string, minFree uint64) {
	existing := dir
	for absent(existing) {
		existing = filepath.Dir(existing)
	}
	var disk syscall.Statfs_t
	if err := errors.Join(door.CheckWritable(existing), syscall.Statfs(existing, &disk)); err != nil {
		r.fail(check, strings.ReplaceAll(err.Error(), "\n", "; "),
			"make "+dir+" a folder that the door's user can write, on a disk with room")
		return
	}
	free := disk.Bavail * uint64(disk.Bsize)
	if free < minFree {
		r.warn(check, fmt.Sprintf("%s has only %s free", dir, humanize.IBytes(free)),
			"make room for "+humanize.IBytes(minFree)+", or move it")
		return
	}
	r.ok(check, "%s, %s free", dir, humanize.IBytes(free))
}

func absent(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// database returns the open store, or nil.
func (r *report) database(ctx context.Context, cfg *config.Config) *store.Store {
	const check = "database"
	db, err := store.OpenExisting(ctx, store.Options{DataDir: cfg.DataDir, DatabaseURL: cfg.DatabaseURL.Reveal()})
	switch {
	case errors.Is(err, store.ErrNoStore):
		r.ok(check, "none yet; the door creates it when it starts")
	case err != nil:
		r.fail(check, err.Error(), checkDatabase)
	default:
		r.ok(check, "format %d", store.FormatVersion)
		return db
	}
	return nil
}

const checkDatabase = "check data_dir and database_url, and that the door's user may use the database"

// asksGitHubEverywhere reports whether people need their own permission in every repository.
func asksGitHubEverywhere(cfg *config.Config) bool {
	optsOut := func(override config.Override) bool {
		return cfg.PolicyFor(policy.RepoName(override.Repo)).RequesterNeeds != config.NeedsPermission
	}
	return cfg.Policy.RequesterNeeds == config.NeedsPermission && !slices.ContainsFunc(cfg.Repos, optsOut)
}

// callers counts a surface as in use once it has had a run, or a binding in the file.
func (r *report) callers(ctx context.Context, cfg *config.Config, db *store.Store) {
	if asksGitHubEverywhere(cfg) {
		r.ok("callers", "whoever asks, steers or approves needs that right on GitHub")
		return
	}
	var surfaces []policy.Surface
	if db != nil {
		used, err := db.Surfaces(ctx)
		if err != nil {
			r.fail("database", err.Error(), checkDatabase)
		}
		surfaces = used
	}
	for _, binding := range cfg.Bindings {
		for _, principal := range binding.Principals() {
			surfaces = append(surfaces, principal.Surface())
		}
	}
	surfaces = slices.DeleteFunc(surfaces, func(s policy.Surface) bool {
		_, listed := cfg.Callers[s]
		return listed || policy.Class(s).Synthetic()
	})
	slices.Sort(surfaces)
	for _, surface := range slices.Compact(surfaces) {
		r.warn("callers", fmt.Sprintf("%s is in use and has no list, and requester_needs is not permission everywhere, "+
			"so people there may start runs that they could not push themselves", surface),
			fmt.Sprintf(`remove requester_needs; or under callers, add %s: {allow: ["user:ID", "role:NAME"]}, `, surface)+
				"or {allow: [any]} if that is meant")
	}
	if len(surfaces) == 0 {
		r.ok("callers", "no surface in use lacks a list")
	}
}
