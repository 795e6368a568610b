package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strings"

	"github.com/gitdoor/gitdoor/policy"
)

// Checkout is what the user's checkout says of the work.
type Checkout struct {
	Host string // of its remote, or an alias of ssh's
	Repo policy.RepoName
	Base policy.Branch // the branch that it tracks there, if any
}

// remoteURL matches a URL in any of git's forms, and has its host and its last two segments.
var remoteURL = regexp.MustCompile(`^(?:[\w+]+://)?(?:[^/]*@)?([^/:]+)[:/](?:.*/)?([^/:]+/[^/]+?)(?:\.git)?/*$`)

// ReadCheckout reads the current directory's, with commands that run none of its hooks or filters.
func ReadCheckout(ctx context.Context) (Checkout, error) {
	git := func(args ...string) string {
		out, _ := exec.CommandContext(ctx, "git", args...).Output() // git fails for what is not set
		return strings.TrimSpace(string(out))
	}
	if git("rev-parse", "--git-dir") == "" {
		return Checkout{}, errors.New("this is no git checkout; start in one, or give --repo OWNER/NAME")
	}
	branch := git("symbolic-ref", "--short", "--quiet", "HEAD")
	var checkout Checkout
	remote := git("config", "branch."+branch+".remote")
	if remote != "" && remote != "." {
		checkout.Base, _ = policy.Ref(git("config", "branch."+branch+".merge")).Branch()
	} else {
		remotes := strings.Fields(git("remote"))
		remote = "origin"
		if len(remotes) == 1 {
			remote = cmp.Or(remotes...)
		}
	}
	parts := remoteURL.FindStringSubmatch(git("remote", "get-url", "--", remote))
	if parts == nil {
		return Checkout{}, fmt.Errorf("this checkout has no remote %s on GitHub; give --repo OWNER/NAME", remote)
	}
	checkout.Host = strings.ToLower(parts[1])
	var err error
	checkout.Repo, err = policy.ParseRepoName(parts[2])
	return checkout, err
}
