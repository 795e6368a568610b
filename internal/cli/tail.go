package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
	"github.com/gitdoor/gitdoor/internal/door/config"
	sandboxclient "github.com/gitdoor/gitdoor/sandbox-client"
)

func auditTail(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tail",
		Short: "Follow the audit log until Ctrl-C",
		Args:  arguments(),
		Long: `Print the newest records, oldest first, and then each new one. It waits through a restart of the door.
A record that is printed with the outcome "unknown" is printed once more when its outcome arrives.`,
		Example: "  gitdoor audit tail --verdict refused\n  gitdoor audit tail --last 0 --json | jq .reason",
	}
	client := connectFlags(cmd, getenv, config.AuditRead)
	query := auditFilters(cmd)
	last := cmd.Flags().Uint16P("last", "n", 10, "begin with this `number` of past records")
	interval := cmd.Flags().Duration("interval", time.Second, "the `time` between two looks")
	cmd.Flags().Bool("json", false, "print JSON Lines")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		filter, err := api.ParseAuditFilter(query)
		if err != nil {
			return err
		}
		if *interval <= 0 {
			return errors.New("--interval must be above 0")
		}
		return follow(cmd, &follower{client: client.Client, filter: filter}, int(*last), *interval)
	}
	return cmd
}

// follow prints the last records, and then the new ones until the command is interrupted.
func follow(cmd *cobra.Command, f *follower, last int, interval time.Duration) error {
	ctx := cmd.Context()
	notices, err := noticesOf(ctx, f.client, f.filter)
	if err != nil {
		return err
	}
	noteEach(cmd, notices)
	records, err := f.start(ctx, last)
	if err != nil {
		return err
	}
	failing := false
	for {
		if err := printRecords(cmd, records); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(interval):
		}
		records, err = f.next(ctx)
		switch {
		case err == nil || ctx.Err() != nil:
		case !isTemporary(err):
			return err
		case !failing: // an outage is noted once
			note(cmd, "%v; still trying", err)
		}
		failing = err != nil
	}
}

// printRecords uses columns of fixed width, since it cannot see the rows to come.
func printRecords(cmd *cobra.Command, records []api.Record) error {
	lines := audit.NewJSONL(cmd.OutOrStdout())
	for _, record := range records {
		var err error
		if wantsJSON(cmd) {
			err = lines.Write(record)
		} else {
			row := recordRow(record)
			for i, width := range []int{6, 20, 12, 14, 16, 16, 16} {
				row[i] = fmt.Sprintf("%-*s", width, printable(row[i]))
			}
			err = table{{strings.Join(row, "  ")}}.write(cmd.OutOrStdout())
		}
		if err != nil {
			return err
		}
	}
	return lines.Flush()
}

// follower reads what is new in the audit log. Records become visible in the order
// of their numbers, so the newest one seen is all that it needs to miss none.
type follower struct {
	client  *sandboxclient.Client
	filter  api.AuditFilter
	newest  api.Record
	pending []api.Seq // given out before their outcome was known
}

func (f *follower) start(ctx context.Context, last int) ([]api.Record, error) {
	// Even if no record is wanted, one is read, to learn where the log ends.
	records, err := f.read(ctx, func(taken int, _ api.Record) bool { return taken < max(last, 1) })
	if err != nil {
		return nil, err
	}
	f.advance(records)
	if last == 0 {
		f.pending = nil
		return nil, nil
	}
	return records, nil
}

// next returns the records that have got their outcome, then the new ones. After
// an error the follower is unchanged, so the call can be repeated.
func (f *follower) next(ctx context.Context) ([]api.Record, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	wasRestored := false
	records, err := f.read(ctx, func(_ int, record api.Record) bool {
		if record.Seq > f.newest.Seq {
			return true
		}
		wasRestored = record.Seq != f.newest.Seq || !record.Time.Equal(f.newest.Time)
		return false
	})
	if err != nil {
		return nil, err
	}
	if wasRestored {
		return nil, api.Errorf(http.StatusConflict, api.CursorLost,
			"the log no longer has record %d as it was printed, as after a restore; start again", f.newest.Seq)
	}
	var settled []api.Record
	var pending []api.Seq
	for _, seq := range f.pending {
		record, err := f.client.Record(ctx, seq)
		if err != nil {
			return nil, err
		}
		if awaitsOutcome(record) {
			pending = append(pending, seq)
		} else {
			settled = append(settled, record)
		}
	}
	f.pending = pending
	f.advance(records)
	return append(settled, records...), nil
}

// read takes records from the newest back while they are wanted, and returns them oldest first.
func (f *follower) read(ctx context.Context, wanted func(taken int, record api.Record) bool) ([]api.Record, error) {
	var records []api.Record
	for record, err := range f.client.AllAudit(ctx, f.filter) {
		if err != nil {
			return nil, err
		}
		if !wanted(len(records), record) {
			break
		}
		records = append(records, record)
	}
	slices.Reverse(records)
	return records, nil
}

func (f *follower) advance(records []api.Record) {
	for _, record := range records {
		f.newest = record
		if awaitsOutcome(record) {
			f.pending = append(f.pending, record.Seq)
		}
	}
}

// awaitsOutcome reports whether the outcome may still arrive. One that will stay unknown has a reason.
func awaitsOutcome(record api.Record) bool {
	return record.Outcome == api.Unknown && record.OutcomeReason == ""
}
