package cli

import (
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit/prune"
	"github.com/gitdoor/gitdoor/internal/store"
)

func auditPrune() *cobra.Command {
	var path string
	var options prune.Options
	cmd := &cobra.Command{
		Use:   "prune",
		Short: "Move old audit records to an archive; the door may be running",
		Args:  arguments(),
		Long: "Move old audit records to an archive file, and remove the bulk of the runs that ended before then. " +
			"What is unsettled, unrewritten or escaped stays. If it is stopped, run it again.",
		Example: "  gitdoor audit prune --before 2026-01-01 --archives /backups/audit --dry-run\n" +
			"  gitdoor audit prune --before 400d --archives /backups/audit",
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withStore(cmd.Context(), path, func(s *store.Store) error { return pruneLog(cmd, s, options) })
		},
	}
	configFlag(cmd, &path)
	jsonFlag(cmd)
	parsedFlag(cmd, &options.Before, "before", "prune what is older than this `time`: 2026-01-31 (UTC) or 400d",
		func(text string) (time.Time, error) { return api.ParseSince(text, time.Now()) })
	cmd.Flags().StringVar(&options.Archives, "archives", "",
		"the `directory` for the archive (default: archives in data_dir; required with PostgreSQL)")
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "count, and change nothing")
	required(cmd, "before")
	return cmd
}

func pruneLog(cmd *cobra.Command, s *store.Store, options prune.Options) error {
	reportArchiving, finish := progress(cmd, string(prune.Archiving))
	reportRemoving, _ := progress(cmd, string(prune.Removing))
	options.Progress = func(stage prune.Stage, done, total int64) {
		if stage == prune.Archiving {
			reportArchiving(done, total)
		} else {
			reportRemoving(done, total)
		}
	}
	pruned, err := prune.Run(cmd.Context(), s, options)
	finish()
	if err != nil {
		return err
	}
	if pruned.Unsent {
		note(cmd, "the prune stops at a record that a webhook has not had; mend its receiver, or take it out of the config")
	}
	if options.DryRun {
		note(cmd, "this was a dry run; nothing was changed")
	}
	return show(cmd, pruned, func(pruned prune.Result) (t table) {
		t.field("records removed", humanize.Comma(pruned.Removed))
		t.field("old records kept", humanize.Comma(pruned.Kept))
		t.field("runs trimmed", humanize.Comma(pruned.Runs))
		t.field("archive", pruned.Archives...)
		return t
	})
}
