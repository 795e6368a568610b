package strangers

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gitdoor/gitdoor/internal/door/lists"
	"github.com/gitdoor/gitdoor/policy"
)

const (
	// roleTTL is how soon a role that is given or taken shows in what a run reads.
	roleTTL = 4 * time.Minute
	// maxAskedSingly is the most authors of one answer about whom GitHub is asked one by one.
	maxAskedSingly = 4
)

type roleKey struct {
	repo    policy.RepoID
	account policy.UserID
}

type knownRole struct {
	name string
	at   time.Time
}

// passingAuthors asks GitHub only about those for whom a role would make a difference.
func (s *Service) passingAuthors(
	ctx context.Context, at Place, authors []policy.TextAuthor,
) (map[policy.TextAuthor]bool, error) {
	callers := s.Config.For(ctx).Callers
	bot, err := s.App.Bot(ctx)
	if err != nil {
		return nil, err
	}
	known, err := s.lookUp(ctx, at.Repo)
	if err != nil {
		return nil, err
	}
	// In a repository that is not the App's, roles cannot be asked, and the bots are somebody else's.
	isForeign := known.ID == 0
	rolesIn := at.Repo
	if isForeign || callers.ListsGitHub() {
		rolesIn = at.Run.Repository()
	}
	passing := map[policy.TextAuthor]bool{}
	var open []policy.TextAuthor
	for author := range lists.Set(authors) {
		switch {
		case author.ID == 0:
		case author.ID == bot.ID:
			passing[author] = true
		case author.IsBot && isForeign && !callers.ListsGitHub():
		case callers.PassesText(author, ""):
			passing[author] = true
		case !author.IsBot && callers.PassesText(author, "admin"):
			open = append(open, author)
		}
	}
	roles, err := s.rolesOf(ctx, rolesIn, open)
	for _, author := range open {
		passing[author] = callers.PassesText(author, roles[author.ID])
	}
	return passing, err
}

func (s *Service) rolesOf(
	ctx context.Context, repo policy.Repo, authors []policy.TextAuthor,
) (map[policy.UserID]string, error) {
	roles := map[policy.UserID]string{}
	unknown := slices.DeleteFunc(slices.Clone(authors), func(author policy.TextAuthor) bool {
		known, _ := s.roles.Get(roleKey{repo.ID, author.ID})
		roles[author.ID] = known.name
		return time.Since(known.at) < roleTTL
	})
	ask := s.askSingly
	if len(unknown) > maxAskedSingly {
		ask = s.askForList
	}
	asked := time.Now()
	answers, err := ask(ctx, repo, unknown)
	if err != nil {
		return nil, err
	}
	for i, author := range unknown {
		roles[author.ID] = answers[i]
		s.roles.Add(roleKey{repo.ID, author.ID}, knownRole{answers[i], asked})
	}
	return roles, nil
}

func (s *Service) askSingly(ctx context.Context, repo policy.Repo, authors []policy.TextAuthor) ([]string, error) {
	roles := make([]string, len(authors))
	var group errgroup.Group
	group.SetLimit(8)
	for i, author := range authors {
		group.Go(func() (err error) {
			roles[i], err = s.App.RoleOf(ctx, repo, author.Account)
			return err
		})
	}
	return roles, group.Wait()
}

// askForList reads who has a role, unless that list would take more calls than there are authors.
func (s *Service) askForList(ctx context.Context, repo policy.Repo, authors []policy.TextAuthor) ([]string, error) {
	listed, isWhole, err := s.App.Collaborators(ctx, repo, len(authors))
	if err != nil {
		return nil, err
	}
	if !isWhole {
		return s.askSingly(ctx, repo, authors)
	}
	known, err := s.lookUp(ctx, repo)
	everyones := ""
	if !known.Private {
		everyones = string(policy.ReadLevel)
	}
	return lists.Map(authors, func(author policy.TextAuthor) string { return cmp.Or(listed[author.ID], everyones) }), err
}
