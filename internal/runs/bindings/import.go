package bindings

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// parallelLookups stays well below the concurrency at which GitHub starts to refuse calls.
const parallelLookups = 8

// importRow is a row on its way through an import.
type importRow struct {
	number  int
	claim   policy.Binding
	account policy.Account
	fault   *api.Error
}

// note keeps an error that is the row's fault, and returns any other.
func (r *importRow) note(err error) error {
	fault, ok := errors.AsType[*api.Error](err)
	if !ok || fault.Status >= http.StatusInternalServerError {
		return err
	}
	r.fault = fault
	return nil
}

// errDryRun rolls back an import that has passed every check.
var errDryRun = errors.New("dry run")

// Import is Put for many rows in one transaction, except that a binding keeps the
// aliases that it has. The caller has checked that the key holds identity:write.
func (s *Service) Import(
	ctx context.Context, key api.KeyName, request api.ImportBindings,
) (api.ImportedBindings, error) {
	if len(request.Rows) == 0 || len(request.Rows) > api.MaxImportRows {
		return api.ImportedBindings{}, api.Invalidf("an import takes 1 to %d rows, and this has %d",
			api.MaxImportRows, len(request.Rows))
	}
	rows := make([]*importRow, len(request.Rows))
	for i, row := range request.Rows {
		claim := policy.Binding{Principal: row.Principal, Login: row.Login, Aliases: row.Aliases}
		rows[i] = &importRow{number: cmp.Or(row.Row, i+1), claim: claim}
	}
	if err := s.lookUpRows(ctx, rows); err != nil {
		return api.ImportedBindings{}, err
	}
	var before, planned set
	after, err := s.edit(ctx, key, func(tx *store.Tx, all set) error {
		before = maps.Clone(all)
		planned = all
		if err := all.bindRows(tx, rows); err != nil {
			return err
		}
		if request.DryRun {
			return errDryRun
		}
		return nil
	})
	if errors.Is(err, errDryRun) {
		after = planned
	} else if err != nil {
		return api.ImportedBindings{}, err
	}
	result := api.ImportedBindings{DryRun: request.DryRun}
	for _, row := range rows {
		b := after[row.claim.Principal]
		action := cmp.Or(changeOf(before[b.Principal], b), "unchanged")
		result.Rows = append(result.Rows, api.ImportedBinding{Row: row.number, Action: action, Binding: b})
	}
	return result, nil
}

// lookUpRows gives each row its account or its fault. A principal that is bound to
// the row's login already keeps its account, so a repeated import asks GitHub nothing.
func (s *Service) lookUpRows(ctx context.Context, rows []*importRow) error {
	stored, err := s.store.Bindings(ctx)
	if err != nil {
		return err
	}
	known := map[policy.Principal]policy.Account{}
	for _, b := range stored {
		known[b.Principal] = b.Account
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelLookups)
	for _, row := range rows {
		group.Go(func() (err error) {
			if err := s.checkClaim(row.claim); err != nil {
				return row.note(err)
			}
			row.account = known[row.claim.Principal]
			if strings.EqualFold(row.account.Login, row.claim.Login) {
				return nil
			}
			row.account, err = s.lookUp(ctx, row.claim.Login)
			return row.note(err)
		})
	}
	return group.Wait()
}

// bindRows applies the rows, and returns one error that has the faults of them all.
func (s set) bindRows(tx *store.Tx, rows []*importRow) error {
	rowOf := map[policy.Principal]*importRow{}
	for _, row := range rows {
		p := row.claim.Principal
		switch {
		case row.fault != nil:
		case rowOf[p] != nil:
			row.fault = api.Invalidf("%s is in row %d too", p, rowOf[p].number)
		default:
			rowOf[p] = row
			if err := row.note(s.bindRow(tx, row)); err != nil {
				return err
			}
		}
	}
	s.noteConflicts(rows, rowOf)
	var faults []string
	for _, row := range rows {
		if row.fault != nil {
			faults = append(faults, fmt.Sprintf("row %d: %s", row.number, row.fault.Message))
		}
	}
	if len(faults) > 0 {
		return api.Invalidf("nothing was imported\n%s", strings.Join(faults, "\n"))
	}
	return nil
}

func (s set) bindRow(tx *store.Tx, row *importRow) error {
	claim := row.claim
	old := s[claim.Principal]
	claim.Aliases = slices.Clone(old.Aliases)
	for _, alias := range row.claim.Aliases {
		if !slices.Contains(claim.Aliases, alias) {
			claim.Aliases = append(claim.Aliases, alias)
		}
	}
	if old.Account == row.account && len(claim.Aliases) == len(old.Aliases) {
		return nil // A directory also lists the people who are bound in the config file.
	}
	return s.bind(tx, claim, row.account)
}

// noteConflicts blames each row that claims what a stored binding or an earlier row holds.
func (s set) noteConflicts(rows []*importRow, rowOf map[policy.Principal]*importRow) {
	holders := map[string]policy.Principal{}
	hold := func(b api.Binding) {
		for _, claim := range claimsOf(b) {
			holders[claim] = b.Principal
		}
	}
	for p, b := range s {
		if rowOf[p] == nil || rowOf[p].fault != nil {
			hold(b)
		}
	}
	for _, row := range rows {
		if row.fault != nil {
			continue
		}
		b := s[row.claim.Principal]
		claims := claimsOf(b)
		taken := slices.IndexFunc(claims, func(claim string) bool { return holders[claim] != "" })
		if taken < 0 {
			hold(b)
			continue
		}
		holder := holders[claims[taken]]
		where := "the binding of " + string(holder)
		if rowOf[holder] != nil {
			where += fmt.Sprintf(" in row %d", rowOf[holder].number)
		}
		row.fault = api.Invalidf("%s belongs to %s; one person on several surfaces is one binding with aliases",
			claims[taken], where)
	}
}

// claimsOf names what no two bindings may share.
func claimsOf(b api.Binding) []string {
	claims := []string{"the login " + strings.ToLower(b.Login), fmt.Sprintf("the account with id %d", b.ID)}
	for _, p := range append([]policy.Principal{b.Principal}, b.Aliases...) {
		claims = append(claims, string(p))
	}
	return claims
}
