package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/audit"
	"github.com/gitdoor/gitdoor/internal/audit/verify"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/store"
)

// storeOptions says where the store is that a config file names.
func storeOptions(configFile string) (store.Options, error) {
	where, err := config.LoadStorage(configFile)
	if err != nil {
		return store.Options{}, err
	}
	return store.Options{DataDir: where.DataDir, DatabaseURL: where.DatabaseURL.Reveal()}, nil
}

// withStore opens the store that a config file names, as it is.
func withStore(ctx context.Context, configFile string, use func(*store.Store) error) error {
	options, err := storeOptions(configFile)
	if err != nil {
		return err
	}
	s, err := store.OpenExisting(ctx, options)
	if err != nil {
		return err
	}
	return errors.Join(use(s), s.Close())
}

func auditVerify() *cobra.Command {
	var path string
	var options verify.Options
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check that the audit log is as it was written",
		Args:  arguments(),
		Long: "Check the audit chain in the database, with or without a running door. " +
			"The exit status is 0 only if it is whole.",
		Example: "  gitdoor audit verify --config gitdoor.yaml\n" +
			"  gitdoor audit verify --config gitdoor.yaml --head \"$(cat kept-head)\"",
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withStore(cmd.Context(), path, func(s *store.Store) error { return verifyLog(cmd, s, options) })
		},
	}
	configFlag(cmd, &path)
	jsonFlag(cmd)
	parsedFlag(cmd, &options.Head, "head",
		"a head kept elsewhere, as `SEQ:HASH`, which must be on the chain", parseHead)
	cmd.Flags().StringVar(&options.Archives, "archives", "", "prove the pruned records too, from this `directory`")
	return cmd
}

func parseHead(text string) (*audit.Head, error) {
	head, err := audit.ParseHead(text)
	return &head, err
}

func verifyLog(cmd *cobra.Command, s *store.Store, options verify.Options) error {
	report, finish := progress(cmd, "verifying")
	options.Progress = report
	head, err := verify.Log(cmd.Context(), s.DB, options)
	finish()
	if err != nil {
		return err
	}
	pruned, err := s.PrunedThrough(cmd.Context())
	if err != nil {
		return err
	}
	type result struct {
		Head          string  `json:"head"`
		PrunedThrough api.Seq `json:"pruned_through,omitempty"`
	}
	return show(cmd, result{head.String(), pruned}, func(r result) (t table) {
		switch {
		case pruned > 0 && options.Archives == "":
			t.row(fmt.Sprintf("Records up to %d were pruned, and only --archives proves those.", pruned))
		case pruned > 0:
			t.row(fmt.Sprintf("Records up to %d were pruned, and their archives are whole.", pruned))
		}
		t.row("The audit log is whole. Its head is " + r.Head)
		return t
	})
}

func storeCommand() *cobra.Command {
	return group("store", "Back the database up, or move it to PostgreSQL", storeBackup(), storeCopy())
}

func storeBackup() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:     "backup FILE",
		Short:   "Write one moment of the SQLite store to a new file; the door may be running",
		Args:    arguments("FILE"),
		Example: "  gitdoor store backup --config gitdoor.yaml /backups/gitdoor-monday.db",
		RunE: func(cmd *cobra.Command, args []string) error {
			options, err := storeOptions(path)
			if err != nil {
				return err
			}
			return store.Backup(cmd.Context(), options, args[0])
		},
	}
	configFlag(cmd, &path)
	return cmd
}

func storeCopy() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:   "copy",
		Short: "Copy the SQLite store in data_dir to the empty database at database_url",
		Args:  arguments(),
		Long: "Copy the SQLite store in data_dir to the empty PostgreSQL database at database_url. " +
			"Stop the door first. The SQLite file is kept.",
		Example: "  gitdoor store copy --config gitdoor.yaml",
		RunE:    func(cmd *cobra.Command, _ []string) error { return copyStore(cmd, path) },
	}
	configFlag(cmd, &path)
	return cmd
}

func copyStore(cmd *cobra.Command, configFile string) error {
	ctx := cmd.Context()
	where, err := config.LoadStorage(configFile)
	if err != nil {
		return err
	}
	if where.DatabaseURL == "" {
		return fmt.Errorf("add database_url to %s, to say where the copy goes", configFile)
	}
	from, err := store.OpenExisting(ctx, store.Options{DataDir: where.DataDir})
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := store.Open(ctx, store.Options{DatabaseURL: where.DatabaseURL.Reveal()})
	if err != nil {
		return err
	}
	defer to.Close()
	report, finish := progress(cmd, "copying")
	err = store.Copy(ctx, from, to, report)
	finish()
	if err != nil {
		return err
	}
	head, err := to.Head(ctx)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), "Copied and verified. The audit log's head is", head)
	return err
}
