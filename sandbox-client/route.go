package sandboxclient

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/shell"
)

// urlSetting is a setting of git's that holds or rewrites a URL, such as url.BASE.insteadOf.
type urlSetting struct {
	section, subsection, name, value string
	file                             string // "" for the env
}

// urlSettings are in the order in which git reads them.
type urlSettings []urlSetting

func readURLSettings(ctx context.Context) urlSettings {
	listed := setting(ctx, "-z", "--show-origin", "--get-regexp",
		`^(url\..+\.(push)?insteadof|remote\..+\.(push)?url)$`)
	// git names a repository's own files from the top of its work tree.
	top, _ := runGit(ctx, "rev-parse", "--show-toplevel")
	var settings urlSettings
	for pair := range slices.Chunk(strings.Split(listed, "\x00"), 2) {
		if len(pair) < 2 {
			break
		}
		key, value, _ := strings.Cut(pair[1], "\n")
		section, rest, _ := strings.Cut(key, ".")
		dot := strings.LastIndexByte(rest, '.')
		s := urlSetting{section: section, subsection: rest[:dot], name: rest[dot+1:], value: value}
		if file, inFile := strings.CutPrefix(pair[0], "file:"); inFile {
			s.file = file
			if !filepath.IsAbs(file) {
				s.file = filepath.Join(top, file)
			}
		}
		settings = append(settings, s)
	}
	return settings
}

// route is where git takes a URL, and the setting that decides it, if any.
type route struct {
	url   string
	cause urlSetting
}

// rewrite applies "insteadof" or "pushinsteadof" as git does: the longest
// prefix wins, and among equals the base that git met first.
func (settings urlSettings) rewrite(url, name string) (route, bool) {
	rank := func(s urlSetting) int {
		return slices.IndexFunc(settings, func(other urlSetting) bool {
			return other.name == name && other.subsection == s.subsection
		})
	}
	var best urlSetting
	for _, s := range settings {
		if s.name != name || !strings.HasPrefix(url, s.value) {
			continue
		}
		winsTie := len(s.value) == len(best.value) && rank(s) < rank(best)
		if best.name == "" || len(s.value) > len(best.value) || winsTie {
			best = s
		}
	}
	return route{best.subsection + url[len(best.value):], best}, best.name != ""
}

func (settings urlSettings) fetchRoute(url string) route {
	r, _ := settings.rewrite(url, "insteadof")
	return r
}

// pushRoute takes the remote's name, or "" for a bare URL.
func (settings urlSettings) pushRoute(url, remote string) route {
	for _, s := range settings {
		if s.name == "pushurl" && s.subsection == remote {
			return route{settings.fetchRoute(s.value).url, s}
		}
	}
	if r, found := settings.rewrite(url, "pushinsteadof"); found {
		return r
	}
	return settings.fetchRoute(url)
}

var urlCredential = regexp.MustCompile(`(https?://)[^/]+@`)

// withoutCredential hides a URL's user and password, in which an image may keep a token.
func withoutCredential(url string) string { return urlCredential.ReplaceAllString(url, "$1***@") }

// wayOut says how to take the setting away.
func (s urlSetting) wayOut() string {
	key := s.section + "." + s.subsection + "." + s.name
	switch {
	case s.name == "":
		return "run `gitdoor-sandbox setup`"
	case s.file == "":
		return "take " + withoutCredential(key) + " out of the env's GIT_CONFIG_* variables"
	case urlCredential.MatchString(s.subsection):
		return "take " + withoutCredential(key) + " out of " + s.file
	case s.name == "pushurl":
		return fmt.Sprintf("run `git config --file %s --unset-all %s`", shell.Quote(s.file), shell.Quote(key))
	}
	return fmt.Sprintf("run `git config --file %s --fixed-value --unset-all %s %s`",
		shell.Quote(s.file), shell.Quote(key), shell.Quote(s.value))
}

// detours returns a sentence for each cause that takes one of GitHub's URLs, or
// of the door's, anywhere but the door. It makes no network call.
func (s *Sandbox) detours(ctx context.Context, run api.OwnRun) []string {
	settings := readURLSettings(ctx)
	var sentences []string
	seen := map[urlSetting]bool{}
	check := func(action, url string, r route) {
		if strings.HasPrefix(r.url, s.prefix()) || strings.HasPrefix(r.url, run.RemoteURL) || seen[r.cause] {
			return
		}
		seen[r.cause] = true
		sentences = append(sentences, fmt.Sprintf("a %s %s goes to %s, not to the door; %s",
			action, withoutCredential(url), withoutCredential(r.url), r.cause.wayOut()))
	}
	checkBoth := func(url, remote string) {
		check("fetch from", url, settings.fetchRoute(url))
		check("push to", url, settings.pushRoute(url, remote))
	}
	prefixes := append(slices.Clone(run.UpstreamPrefixes), s.prefix())
	for _, remote := range settings {
		isBehindDoor := func(prefix string) bool { return strings.HasPrefix(remote.value, prefix) }
		if remote.name == "url" && slices.ContainsFunc(prefixes, isBehindDoor) {
			checkBoth(remote.value, remote.subsection)
		}
	}
	for _, prefix := range prefixes {
		checkBoth(prefix+string(run.Repo)+".git", "")
	}
	return sentences
}
