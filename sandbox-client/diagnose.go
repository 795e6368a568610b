package sandboxclient

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/policy"
)

// diagnosis is Status at work on the git of the current directory. Each fault is a row with its cure.
type diagnosis struct {
	*Sandbox
	own          api.OwnRun
	in           installer
	settings     gitSettings
	inRepository bool
	here         []api.OwnRun // the write runs that this checkout has a remote for
	hasFault     bool
}

func (d *diagnosis) fault(name, format string, args ...any) {
	d.hasFault = true
	d.row(name, format, args...)
}

func (s *Sandbox) diagnose(ctx context.Context, own api.OwnRun) error {
	version, err := readGitVersion(ctx)
	if err != nil {
		return err
	}
	settings, err := git{}.readSettings(ctx)
	if err != nil {
		cure := "mend the file that it names"
		if strings.Contains(err.Error(), "hasconfig:remote") {
			cure = "run `gitdoor-sandbox setup`"
		}
		s.row("git", "cannot read its config: %v; %s", err, cure)
		return ErrFault
	}
	d := &diagnosis{Sandbox: s, own: own, settings: settings, here: s.writeRunsHere(settings, own)}
	d.in, _ = newInstaller() // without a home, no setting is setup's
	d.showAll(ctx, version)
	if d.hasFault {
		return ErrFault
	}
	return nil
}

func (d *diagnosis) showAll(ctx context.Context, version gitVersion) {
	gitDir, err := commonGitDir(ctx)
	d.inRepository = err == nil
	cannotSign := signs(d.own) && version.before(gitWithSSHSigning)
	if shortfall := version.shortfall(signs(d.own)); shortfall != "" {
		d.row("git", "%s", shortfall)
		d.hasFault = cannotSign || version.before(gitWithConfigEnv)
	}
	if version.before(gitWithConfigEnv) {
		return
	}
	d.showRoute(ctx)
	if len(writeRuns(d.own)) == 0 || !d.inRepository {
		return
	}
	if len(d.here) == 0 && d.settings.last("author.name").isFrom(d.in.home) {
		d.fault("git", "still has the run's names here, from an earlier remote; run `gitdoor-sandbox setup`")
		return
	}
	if len(d.here) == 0 {
		d.row("hook", "idle here, as are the run's names and signing: no remote is one that the token may push to")
		return
	}
	d.showIdentity(ctx)
	d.showTracking()
	if !cannotSign {
		d.showSigning(ctx)
	}
	// The hook is optional, so none of this is a fault.
	state := d.in.hookFault(ctx, gitDir, d.settings, version)
	if state == "" && !holdsRun(d.in.home, d.own.ID) {
		state = "not set up for this run; run `gitdoor-sandbox setup`"
	}
	d.row("hook", "%s", cmp.Or(state, "installed"))
}

// showRoute tries the user's own git, with no help, since that is what will push.
func (d *diagnosis) showRoute(ctx context.Context) {
	setUp := setUpCure(ctx, len(d.here) > 0)
	faults := d.detours(d.settings, d.own, setUp)
	target := d.own.RemoteURL
	url := target
	if d.inRepository {
		faults = append(faults, d.strayRemotes(ctx, d.settings, d.own)...)
		if len(faults) == 0 {
			faults = d.strayPushURLs(d.settings, d.own, d.here)
		}
		fetch, push := d.settings.usualRemotes(ctx)
		remote := cmp.Or(remoteForToken(ctx, d.own), fetch)
		if len(d.here) > 0 && !slices.Contains(d.remotesFor(d.settings, d.own, d.here[0].Repo), push) && remote != push {
			d.row("push to", "the remote %s, by name: a plain git push goes to %s", remote, push)
		}
		if urls := d.settings.all("remote." + remote + ".url"); len(urls) > 0 {
			target = remote
			url = d.settings.fetchRoute(urls[0].value).url
		}
	}
	if d.isAtDoor(d.own, url) {
		faults = append(faults, d.foreignHeaders(ctx, url)...)
	}
	if len(faults) == 0 {
		faults = d.pushURLFaults(ctx, target)
	}
	for _, fault := range faults {
		d.fault("git", "%s", fault)
	}
	if len(faults) > 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	probe := []string{"ls-remote", "--heads", "--", target, "HEAD"}
	_, err := git{env: []string{"GIT_TERMINAL_PROMPT=0"}}.run(ctx, probe...)
	mayPush := len(d.here) > 0 || !d.inRepository
	switch {
	case err == nil && mayPush && len(writeRuns(d.own)) > 0:
		d.row("git", "fetches and pushes through the door")
		return
	case err == nil:
		d.row("git", "fetches through the door")
		return
	}
	if _, err := d.authenticatedGit().run(ctx, probe...); err != nil {
		direct := d.authenticatedGit()
		direct.env = append(direct.env, "no_proxy=*")
		if _, directErr := direct.run(ctx, probe...); directErr == nil {
			d.fault("git", "does not get through its proxy to the door; %s", d.skipProxy())
			return
		}
		d.fault("git", "reaches no repository: %s", withoutCredential(err.Error()))
		return
	}
	cure := d.tokenCure(setUp)
	if urlCredential.MatchString(url) {
		bare := urlCredential.ReplaceAllString(url, "$1")
		cure = d.settings.change("git remote set-url %s %s && gitdoor-sandbox setup", quote(target), quote(bare))
	}
	d.fault("git", "sends the door no token, or an old one; %s", cure)
}

// pushURLFaults says why a remote's pushurl would not carry the run's token. A fetch does not try that URL.
func (d *diagnosis) pushURLFaults(ctx context.Context, remote string) (faults []string) {
	for _, pushURL := range d.settings.all("remote." + remote + ".pushurl") {
		url := d.settings.fetchRoute(pushURL.value).url
		faults = append(faults, d.foreignHeaders(ctx, url)...)
		if urlPassword.MatchString(url) && !strings.Contains(url, ":"+d.Token+"@") {
			faults = append(faults, fmt.Sprintf("%s has a password that is not the run's token; %s",
				pushURL.key(), pushURL.unsetValue()))
		}
	}
	return faults
}

var urlPassword = regexp.MustCompile(`^https?://[^/]*:[^/]*@`)

// foreignHeaders returns a sentence for each Authorization header, not the run's, that git sends to the URL.
func (d *diagnosis) foreignHeaders(ctx context.Context, url string) []string {
	var sentences []string
	for _, header := range d.settings.named("http", "extraheader") {
		name, value, _ := strings.Cut(header.value, ":")
		isAuthorization := strings.EqualFold(name, "Authorization")
		if header.value != "" && !isAuthorization {
			continue
		}
		if !holdsFor(ctx, header, url) {
			continue
		}
		isRunsEnv := header.file == "" && d.isAtDoor(d.own, header.subsection) // an old one has a cure of its own
		switch {
		case header.value == "": // git forgets the earlier ones
			sentences = nil
		case !isRunsEnv && !d.carriesToken(value):
			sentences = append(sentences, fmt.Sprintf("%s in %s sends the door an %s header that is not the run's; %s",
				withoutCredential(header.key()), header.place(), name, header.unset("^"+name+":")))
		}
	}
	return slices.Compact(sentences)
}

// holdsFor asks git whether a setting that may be for some URLs only is for this one.
func holdsFor(ctx context.Context, s gitSetting, url string) bool {
	config := configText([]entry{{s.section, s.subsection, s.name, "set"}})
	_, err := git{stdin: strings.NewReader(config)}.run(ctx,
		"config", "--file", "-", "--get-urlmatch", s.section+"."+s.name, url)
	return err == nil
}

func (d *diagnosis) carriesToken(authorization string) bool {
	_, credential, _ := strings.Cut(strings.TrimSpace(authorization), " ")
	basic, _ := base64.StdEncoding.DecodeString(credential)
	return credential == d.Token || strings.HasSuffix(string(basic), ":"+d.Token)
}

// tokenCure is for a git that has no foreign header, and still does not send the token.
func (d *diagnosis) tokenCure(setUp string) string {
	netrc := expandHome("~/.netrc")
	entryForDoor := regexp.MustCompile(`(?im)^[^#\n]*\bmachine\s+` + regexp.QuoteMeta(d.host()) + `\s|^\s*default\s`)
	if entryForDoor.MatchString(readRegular(netrc)) {
		return fmt.Sprintf("git prefers what %s has for %s, or as its default, so take that entry out", netrc, d.host())
	}
	helpers := d.settings.named("credential", "helper")
	for _, helper := range slices.Backward(helpers) {
		if helper.isFrom(d.in.home) {
			break
		}
		isReset := helper.value == "" && (helper.subsection == "" || d.isAtDoor(d.own, helper.subsection+"/"))
		followsOurs := slices.ContainsFunc(helpers, func(s gitSetting) bool { return s.isFrom(d.in.home) })
		if isReset && followsOurs && helper.file != "" {
			return fmt.Sprintf("%s in %s turns setup's helper off; %s", helper.key(), helper.file, helper.unsetValue())
		}
	}
	return "use the run's latest env whole, or " + unsetting(setUp, "GIT_CONFIG_COUNT", "GIT_CONFIG_PARAMETERS")
}

// unsetting begins a cure's command by unsetting those of the variables that are set.
func unsetting(cure string, variables ...string) string {
	variables = slices.DeleteFunc(variables, func(name string) bool {
		_, isSet := os.LookupEnv(name)
		return !isSet
	})
	if len(variables) == 0 {
		return cure
	}
	return strings.Replace(cure, "`", "`unset "+strings.Join(variables, " ")+" && ", 1)
}

// cureFor says how to make setup's values of these keys hold, in a checkout that the token may write.
func (d *diagnosis) cureFor(keys ...string) string {
	var cures []string
	for _, key := range keys {
		values := d.settings.all(key)
		ours := slices.IndexFunc(values, func(s gitSetting) bool { return s.isFrom(d.in.home) })
		last := d.settings.last(key)
		isOverruled := ours >= 0 && last.value != values[ours].value
		// Setup puts its include last in the repository's config, which only these come after.
		isBeyondSetup := last.file == "" || last.isUsers || strings.HasSuffix(last.file, "/config.worktree")
		isCheckouts := last.isUsers && last.name != "" && exists(filepath.Dir(last.file), "HEAD") // setup leaves it alone
		if isCheckouts || isOverruled && isBeyondSetup {
			cures = append(cures, last.unset())
		}
	}
	if len(cures) == 0 {
		return "run `gitdoor-sandbox setup`"
	}
	return strings.ReplaceAll(strings.Join(slices.Compact(cures), ", and "), "`, and run `", " && ")
}

// showIdentity speaks only if a commit made now would not have the run's names.
func (d *diagnosis) showIdentity(ctx context.Context) {
	run := d.here[0]
	for _, role := range []struct {
		name string
		want policy.Pair
	}{{"author", run.Author}, {"committer", run.Committer}} {
		variable := "GIT_" + strings.ToUpper(role.name)
		ident, _ := runGit(ctx, "var", variable+"_IDENT")
		pair := ident[:strings.LastIndexByte(ident, '>')+1]
		if pair != role.want.String() {
			cure := unsetting(d.cureFor(role.name+".name", role.name+".email"), variable+"_NAME", variable+"_EMAIL")
			d.fault("git", "commits with the %s \"%s\"; %s", role.name, pair, cure)
		}
	}
}

func (d *diagnosis) showTracking() {
	if missing := d.untrackedBranches(d.settings, d.own, d.here); len(missing) > 0 {
		d.fault("git", "does not track the run's branch on %s, which gh and --force-with-lease need; "+
			"run `gitdoor-sandbox setup && git fetch %s`", missing[0].subsection, quote(missing[0].subsection))
	}
}

func (d *diagnosis) showSigning(ctx context.Context) {
	signsAll := setting(ctx, "--type=bool", "commit.gpgsign") == "true"
	throughDoor := d.settings.last("gpg.format").value == "ssh" && d.settings.last("gpg.ssh.program").isFrom(d.in.home)
	switch {
	case signs(d.own) && signsAll && throughDoor:
		d.row("signing", "on")
	case signs(d.own):
		d.fault("signing", "off, so the door will have to rewrite each commit to sign it; %s",
			d.cureFor("commit.gpgsign", "gpg.format", "gpg.ssh.program"))
	case signsAll:
		if err := trySigning(ctx); err != nil {
			d.fault("signing", "commit.gpgsign is on, but git cannot sign; %s", d.settings.last("commit.gpgsign").unset())
		}
	}
}

// trySigning signs a commit of the empty tree with the user's own key, and stores it outside the repository.
func trySigning(ctx context.Context) error {
	const emptyTree = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
	objects, err := os.MkdirTemp("", "gitdoor-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(objects)
	env := []string{"GIT_OBJECT_DIRECTORY=" + objects}
	if !exists(cmp.Or(os.Getenv("GNUPGHOME"), expandHome("~/.gnupg"))) { // gpg would make it
		env = append(env, "GNUPGHOME="+objects)
	}
	_, err = git{env: env}.run(ctx, "commit-tree", "-S", "-m", "A try", emptyTree)
	return err
}
