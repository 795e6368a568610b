package rights

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// Act is what a person does to a run, in the words of a refusal.
type Act string

// The acts.
const (
	Ask     Act = "ask for"
	SetOff  Act = "set off" // ask for a run that is for no person
	Steer   Act = "steer"
	Approve Act = "approve"
)

// Asker returns who brought a run about, and how.
func Asker(run *store.Run) (policy.Principal, Act) {
	if run.TriggeredBy != "" {
		return run.TriggeredBy, SetOff
	}
	return run.Requester, Ask
}

// Claim is that a person may do something to a run.
type Claim struct {
	Who policy.Principal
	Act Act
	Run *store.Run
	// Reading is a private repository, not its own, that the run reads. The claim is then about that one.
	Reading policy.Repo
	// Since is how new GitHub's answer must be. If it is zero, one that the door has kept will do.
	Since time.Time
}

// level returns the least role on GitHub that the claim takes. To steer a run is
// to have it do what one says, so that takes as much as starting it.
func (c Claim) level() policy.Level {
	switch {
	case c.Reading.ID != 0:
		return policy.ReadLevel
	case c.Act == Approve:
		return policy.WriteLevel
	case c.Run.Class.Synthetic():
		return policy.TriageLevel
	case c.Run.Access == api.Write:
		return policy.WriteLevel
	}
	return policy.ReadLevel
}

// CheckClaim returns a refusal if the person or the run is frozen, or the person lacks what requester_needs asks for.
func (s *Service) CheckClaim(ctx context.Context, claim Claim) error {
	return s.checkClaim(ctx, claim, func(rules config.Policy) config.RequesterNeeds { return rules.RequesterNeeds })
}

// checkLiveClaim is CheckClaim for a run that exists. One that an earlier release
// made is held to what it was admitted by, until it expires. A renewal meets CheckClaim.
func (s *Service) checkLiveClaim(ctx context.Context, claim Claim) error {
	if claim.Run.PeopleChecked {
		return s.CheckClaim(ctx, claim)
	}
	return s.checkClaim(ctx, claim, func(rules config.Policy) config.RequesterNeeds {
		if claim.Act == Ask && rules.RequesterNeedsGiven {
			return rules.RequesterNeeds
		}
		return config.NeedsNothing
	})
}

func (s *Service) checkClaim(
	ctx context.Context, claim Claim, needsUnder func(config.Policy) config.RequesterNeeds,
) error {
	repos := []policy.Repo{claim.Run.Repository()}
	if claim.Reading.ID != 0 {
		repos = append(repos, claim.Reading)
	}
	for _, repo := range repos {
		if err := s.Freezes.Check(ctx, repo, append(claim.Run.People(), claim.Who)...); err != nil {
			return err
		}
	}
	if claim.Who.Synthetic() {
		return nil
	}
	// Either repository's policy can ask for the permission.
	for _, repo := range repos {
		rules, err := s.Repos.Policy(ctx, repo)
		if err != nil {
			return err
		}
		if err := s.checkNeeds(ctx, claim, needsUnder(rules), repo.Name); err != nil {
			return err
		}
	}
	return nil
}

// checkNeeds holds a claim to the setting of one repository.
func (s *Service) checkNeeds(
	ctx context.Context, claim Claim, needs config.RequesterNeeds, setFor policy.RepoName,
) error {
	if needs == config.NeedsNothing {
		return nil
	}
	refuse := func(lack, wayOut string) error {
		return api.Errorf(http.StatusForbidden, api.CallerRefused,
			"%s (policy.requester_needs is %s for %s); %s", lack, needs, setFor, wayOut)
	}
	account, err := s.boundAccount(ctx, claim)
	if err != nil {
		return err
	}
	if account.ID == 0 && needs == config.NeedsPermission {
		account.ID = claim.Who.GitHubID()
	}
	if account.ID == 0 {
		lack := fmt.Sprintf("%s has no binding to a GitHub account, and needs one to %s this run", claim.Who, claim.Act)
		command := "gitdoor binding set " + policy.ShellQuote(string(claim.Who)) + " LOGIN"
		return refuse(lack, "an identity admin can make one with `"+command+"`")
	}
	if needs == config.NeedsBinding {
		return nil
	}
	repo := cmp.Or(claim.Reading, claim.Run.Repository())
	role, err := s.Role(ctx, repo, account, claim.level(), claim.Since)
	if err != nil {
		return err
	}
	if claim.level().HeldBy(role) {
		return nil
	}
	name := cmp.Or(account.Login, string(claim.Who))
	lack := fmt.Sprintf("%s may not %s %s on GitHub, so may not %s this run", name, claim.level(), repo.Name, claim.Act)
	if claim.Reading.ID != 0 {
		lack = fmt.Sprintf("%s may not read %s on GitHub, so may not %s a run that does", name, repo.Name, claim.Act)
	}
	return refuse(lack, fmt.Sprintf("an admin of %s can give them the role %s", repo.Name, claim.level()))
}

// boundAccount returns the zero account for a person with no binding.
func (s *Service) boundAccount(ctx context.Context, claim Claim) (policy.Account, error) {
	if claim.Who == claim.Run.Requester && claim.Run.Account.ID != 0 {
		return claim.Run.Account, nil
	}
	account, _, err := s.Bindings.Stored(ctx, claim.Who)
	return account, err
}
