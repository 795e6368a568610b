package sandboxclient

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/policy"
)

// route is where git takes a URL, and the setting that decides it, if any.
type route struct {
	url   string
	cause gitSetting
}

// rewrite applies "insteadof" or "pushinsteadof" as git does: the longest
// prefix wins, and among equals the base that git met first.
func (settings gitSettings) rewrite(url, name string) (route, bool) {
	rules := settings.named("url", name)
	rank := func(s gitSetting) int {
		return slices.IndexFunc(rules, func(other gitSetting) bool { return other.subsection == s.subsection })
	}
	var best gitSetting
	for _, s := range rules {
		if !strings.HasPrefix(url, s.value) {
			continue
		}
		winsTie := len(s.value) == len(best.value) && rank(s) < rank(best)
		if best.name == "" || len(s.value) > len(best.value) || winsTie {
			best = s
		}
	}
	return route{best.subsection + url[len(best.value):], best}, best.name != ""
}

func (settings gitSettings) fetchRoute(url string) route {
	r, _ := settings.rewrite(url, "insteadof")
	return r
}

// pushRoutes takes the remote's name, or "" for a bare URL. git pushes to each pushurl.
func (settings gitSettings) pushRoutes(url, remote string) []route {
	var routes []route
	for _, s := range settings.all("remote." + remote + ".pushurl") {
		routes = append(routes, route{settings.fetchRoute(s.value).url, s})
	}
	if len(routes) > 0 {
		return routes
	}
	if r, found := settings.rewrite(url, "pushinsteadof"); found {
		return []route{r}
	}
	return []route{settings.fetchRoute(url)}
}

// usualRemotes returns the remotes that `git fetch` and `git push` take here when they are given none.
func (settings gitSettings) usualRemotes(ctx context.Context) (fetch, push string) {
	fetch = "origin"
	if remotes := settings.named("remote", "url"); len(remotes) > 0 && settings.last("remote.origin.url").name == "" {
		fetch = remotes[0].subsection
	}
	branch, _ := runGit(ctx, "branch", "--show-current")
	if tracked := settings.last("branch." + branch + ".remote").value; tracked != "" && tracked != "." {
		fetch = tracked
	}
	return fetch, cmp.Or(
		settings.last("branch."+branch+".pushremote").value, settings.last("remote.pushdefault").value, fetch)
}

var urlCredential = regexp.MustCompile(`(https?://)[^/]+@`)

// withoutCredential hides a URL's user and password, in which an image may keep a token.
func withoutCredential(url string) string { return urlCredential.ReplaceAllString(url, "$1***@") }

// urlEndings are what may follow a repository's name in its URL.
var urlEndings = []string{"", ".git", "/", ".git/"}

// endsInRepo reports whether a URL, on any host, ends in the repository's name, and returns what comes before.
func endsInRepo(url string, repo policy.RepoName) (prefix string, found bool) {
	for _, ending := range urlEndings {
		at := len(url) - len(repo) - len(ending)
		startsAName := at > 0 && (url[at-1] == '/' || url[at-1] == ':')
		if startsAName && strings.EqualFold(url[at:], string(repo)+ending) {
			return url[:at], true
		}
	}
	return "", false
}

func isNamedBy(url string) func(api.OwnRun) bool {
	return func(run api.OwnRun) bool {
		_, found := endsInRepo(url, run.Repo)
		return found
	}
}

// doorPrefixes returns how the URLs start that are the door's, or that git sends there.
func (s *Sandbox) doorPrefixes(own api.OwnRun) []string {
	return slices.Compact(slices.Concat(own.UpstreamPrefixes, []string{doorPrefix(own.Run), s.prefix()}))
}

// remotesFor returns the names of the checkout's remotes that stand for the run's repository.
func (s *Sandbox) remotesFor(settings gitSettings, own api.OwnRun, repo policy.RepoName) []string {
	isRepo := func(url string) bool {
		prefix, found := endsInRepo(urlCredential.ReplaceAllString(url, "$1"), repo)
		return found && slices.Contains(s.doorPrefixes(own), prefix)
	}
	var names []string
	for _, remote := range slices.Concat(settings.named("remote", "url"), settings.named("remote", "pushurl")) {
		leadsThere := isRepo(remote.value) || isRepo(settings.fetchRoute(remote.value).url)
		if leadsThere && !slices.Contains(names, remote.subsection) {
			names = append(names, remote.subsection)
		}
	}
	return names
}

// writeRunsHere returns the token's write runs on the repositories that this checkout has a remote for.
// Where there is none, setup and the hook leave the checkout alone.
func (s *Sandbox) writeRunsHere(settings gitSettings, own api.OwnRun) []api.OwnRun {
	return slices.DeleteFunc(writeRuns(own), func(run api.OwnRun) bool {
		return len(s.remotesFor(settings, own, run.Repo)) == 0
	})
}

func (s *Sandbox) isAtDoor(own api.OwnRun, url string) bool {
	url = urlCredential.ReplaceAllString(url, "$1")
	return strings.HasPrefix(url, s.prefix()) || strings.HasPrefix(url, doorPrefix(own.Run))
}

// detours returns a sentence for each cause that takes one of GitHub's URLs, or
// of the door's, anywhere but the door. It makes no network call.
func (s *Sandbox) detours(settings gitSettings, own api.OwnRun, setUp string) []string {
	var sentences []string
	seen := map[gitSetting]bool{}
	check := func(action, url string, r route) {
		if s.isAtDoor(own, r.url) || seen[r.cause] {
			return
		}
		seen[r.cause] = true
		cure := setUp
		if r.cause.name != "" {
			cure = r.cause.unsetValue()
		}
		sentences = append(sentences, fmt.Sprintf("a %s %s goes to %s, not to the door; %s",
			action, withoutCredential(url), withoutCredential(r.url), cure))
	}
	checkBoth := func(url, remote string) {
		check("fetch from", url, settings.fetchRoute(url))
		for _, r := range settings.pushRoutes(url, remote) {
			check("push to", url, r)
		}
	}
	for _, remote := range settings.named("remote", "url") {
		if s.isBehindDoor(settings, own, remote.value) {
			checkBoth(remote.value, remote.subsection)
		}
	}
	for _, prefix := range s.doorPrefixes(own) {
		checkBoth(prefix+string(own.Repo)+".git", "")
	}
	return sentences
}

// isBehindDoor reports whether a URL reaches the door, or would but for a detour.
func (s *Sandbox) isBehindDoor(settings gitSettings, own api.OwnRun, url string) bool {
	starts := func(prefix string) bool { return strings.HasPrefix(url, prefix) }
	return slices.ContainsFunc(s.doorPrefixes(own), starts) || s.isAtDoor(own, settings.fetchRoute(url).url)
}

// strayRemotes returns a sentence for each remote that git would use, and whose URL no setting
// sends to the door: one with a password, with an alias from an ssh config, or of a local copy.
func (s *Sandbox) strayRemotes(ctx context.Context, settings gitSettings, own api.OwnRun) []string {
	remotes := slices.DeleteFunc(settings.named("remote", "url"), func(remote gitSetting) bool {
		isCheckouts := exists(filepath.Dir(remote.file), "HEAD") // `git remote` can change no other
		return !isCheckouts && !s.isBehindDoor(settings, own, remote.value)
	})
	if len(remotes) == 0 {
		add := "git remote add origin %s"
		if settings.last("remote.origin.fetch").name != "" {
			add = "git config remote.origin.url %s"
		}
		return []string{fmt.Sprintf("this repository has no remote; if it is a checkout of %s, %s",
			own.Repo, settings.change(add, quote(own.RemoteURL)))}
	}
	fetch, push := settings.usualRemotes(ctx)
	runs := append([]api.OwnRun{own}, own.Group...)
	hasRemoteForRun := remoteForToken(ctx, own) != "" // the others may then be forks
	var sentences []string
	for _, remote := range remotes {
		if s.isBehindDoor(settings, own, remote.value) {
			continue
		}
		named := slices.IndexFunc(runs, isNamedBy(remote.value))
		isUsual := remote.subsection == fetch || remote.subsection == push
		isRunsOnAHost := named >= 0 && strings.Contains(remote.value, ":")
		mayBeMeant := isUsual && !hasRemoteForRun
		if !mayBeMeant && !isRunsOnAHost {
			continue
		}
		run := runs[max(named, 0)]
		cure := settings.change("git remote set-url %s %s", quote(remote.subsection), quote(run.RemoteURL))
		if len(settings.all(remote.key())) > 1 {
			cure = remote.unsetValue()
		}
		if named < 0 {
			cure = fmt.Sprintf("if this is a checkout of %s, %s", run.Repo, cure)
		}
		sentences = append(sentences, fmt.Sprintf("the remote %s goes to %s, not to the door; %s",
			remote.subsection, withoutCredential(settings.fetchRoute(remote.value).url), cure))
	}
	return sentences
}

// strayPushURLs returns a sentence for each URL of a remote for the run's repository to which git would push, and
// that is not at the door, or not a repository that the token may write. With no pushurl, git pushes to each url.
func (s *Sandbox) strayPushURLs(settings gitSettings, own api.OwnRun, here []api.OwnRun) []string {
	var sentences []string
	for _, run := range here {
		for _, remote := range s.remotesFor(settings, own, run.Repo) {
			urls := settings.all("remote." + remote + ".pushurl")
			if len(urls) == 0 {
				urls = settings.urlsForPush(remote)
			}
			for _, url := range urls {
				r := settings.fetchRoute(url.value)
				if url.name == "url" {
					r = settings.pushRoutes(url.value, "")[0]
				}
				if s.isAtDoor(own, r.url) && slices.ContainsFunc(here, isNamedBy(r.url)) {
					continue
				}
				if r.cause.name == "" || !slices.ContainsFunc(here, isNamedBy(url.value)) {
					r.cause = url
				}
				sentences = lists.AppendNew(sentences, fmt.Sprintf("a push to %s goes to %s, not to the run's repository; %s",
					remote, withoutCredential(r.url), r.cause.unsetValue()))
			}
		}
	}
	return sentences
}

// urlsForPush returns a remote's urls, but only those that a pushInsteadOf matches, if it matches any.
func (settings gitSettings) urlsForPush(remote string) gitSettings {
	urls := settings.all("remote." + remote + ".url")
	matched := lists.Filter(urls, func(url gitSetting) bool {
		_, found := settings.rewrite(url.value, "pushinsteadof")
		return found
	})
	if len(matched) > 0 {
		return matched
	}
	return urls
}
