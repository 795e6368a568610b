package strangers

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// digestOf stands for one text by one author. An edit gives another, so what is admitted cannot change.
func digestOf(author policy.UserID, text string) policy.Digest {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %s", author, strings.ReplaceAll(text, "\r\n", "\n")))
	return policy.Digest(fmt.Sprintf("%x", sum[:16]))
}

// AdmitIssue returns the digests of a new run's issue. It returns none where nothing is withheld,
// or where the App cannot see such an issue.
func (s *Service) AdmitIssue(ctx context.Context, run *store.Run) ([]policy.Digest, error) {
	if run.Issue == 0 {
		return nil, nil
	}
	isFiltered, err := s.IsFiltered(ctx, Place{run, run.Repository()})
	if err != nil || !isFiltered {
		return nil, err
	}
	digests, err := s.digestsAt(ctx, run.Repository(), fmt.Sprint("repositories/", run.RepoID), itemPaths(run.Issue))
	if _, isRefused := errors.AsType[*githubapp.CallError](err); isRefused {
		return nil, nil
	}
	return digests, err
}

// itemPaths has pulls second, since only that takes no permission for issues.
func itemPaths[T int | string](number T) []string {
	return []string{fmt.Sprint("issues/", number), fmt.Sprint("pulls/", number)}
}

var (
	itemPath     = regexp.MustCompile(`^/([^/]+/[^/]+)/(?:issues|pull)/(\d+)(?:/[\w./]*)?$`)
	itemFragment = regexp.MustCompile(`^(issue-|issuecomment-|discussion_r|r|pullrequestreview-)(\d+)$`)
)

// parseItem returns the repository of an item's URL, and the paths below it at which REST may have the item.
func parseItem(address, githubURL string) (policy.RepoName, []string, error) {
	invalid := api.Invalidf("%.200q is not the URL of an issue, a pull request, a comment or a review on %s",
		address, githubURL)
	parsed, parseErr := url.Parse(address)
	github, githubErr := url.Parse(githubURL)
	if parseErr != nil || githubErr != nil {
		return "", nil, invalid
	}
	path := itemPath.FindStringSubmatch(parsed.Path)
	isOnGitHub := strings.EqualFold(parsed.Host, github.Host) || strings.EqualFold(parsed.Host, "github.com")
	if path == nil || !isOnGitHub {
		return "", nil, invalid
	}
	name, err := policy.ParseRepoName(path[1])
	if err != nil {
		return "", nil, invalid
	}
	fragment := itemFragment.FindStringSubmatch(parsed.Fragment)
	switch {
	case parsed.Fragment == "":
	case fragment == nil:
		return "", nil, invalid
	case fragment[1] == "issuecomment-":
		return name, []string{"issues/comments/" + fragment[2]}, nil
	case fragment[1] == "pullrequestreview-":
		return name, []string{"pulls/" + path[2] + "/reviews/" + fragment[2]}, nil
	case fragment[1] != "issue-":
		return name, []string{"pulls/comments/" + fragment[2]}, nil
	}
	return name, itemPaths(path[2]), nil
}

// Admit returns the digests of the items at these URLs, as they now stand.
func (s *Service) Admit(ctx context.Context, run *store.Run, addresses []string) ([]policy.Digest, error) {
	var all []policy.Digest
	for _, address := range addresses {
		name, paths, err := parseItem(address, s.Config.For(ctx).GitHub.GitURL)
		if err != nil {
			return nil, err
		}
		scope, err := s.Repos.Scope(ctx, run, name)
		if code := api.CodeOf(err); code == api.Forbidden || code == api.RepoNotFound {
			return nil, api.Invalidf("the run may not read %s, so grant read_repos with admit", name)
		}
		if err != nil {
			return nil, err
		}
		tokenFor, root := scope.Target.Repo, fmt.Sprint("repositories/", scope.Target.ID)
		if scope.Target.Public {
			tokenFor, root = run.Repository(), "repos/"+string(name)
		}
		digests, err := s.digestsAt(ctx, tokenFor, root, paths)
		if refusal, isRefused := errors.AsType[*githubapp.CallError](err); isRefused {
			return nil, api.Invalidf("%.200s cannot be admitted, since GitHub says: %s", address, policy.Escape(refusal.Message))
		}
		if err != nil {
			return nil, err
		}
		all = append(all, digests...)
	}
	return all, nil
}

// digestsAt reads the first of the paths that GitHub does not refuse.
func (s *Service) digestsAt(
	ctx context.Context, tokenFor policy.Repo, root string, paths []string,
) ([]policy.Digest, error) {
	response, err := s.App.Send(ctx, githubapp.Call{
		Repo: tokenFor, Access: githubapp.ReadAPI, Method: http.MethodGet, Path: root + "/" + paths[0],
	})
	if _, isRefused := errors.AsType[*githubapp.CallError](err); isRefused && len(paths) > 1 {
		return s.digestsAt(ctx, tokenFor, root, paths[1:])
	}
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var item struct {
		User        struct{ ID policy.UserID }
		Title, Body string
	}
	if err := json.NewDecoder(response.Body).Decode(&item); err != nil {
		return nil, fmt.Errorf("%w: %w", githubapp.ErrBadAnswer, err)
	}
	return []policy.Digest{digestOf(item.User.ID, item.Title), digestOf(item.User.ID, item.Body)}, nil
}
