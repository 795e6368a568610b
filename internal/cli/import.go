package cli

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/runs/bindings"
)

func bindingImport(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Set the bindings in a CSV file, all or none",
		Args:  arguments("FILE"),
		Long: "Set the bindings in a CSV file, all or none. Its header names the columns principal, login and, " +
			"if there are any, aliases. For a directory's export, say with --column where the ids are. " +
			"No binding or alias is removed.",
		Example: "  gitdoor binding import people.csv --dry-run\n" +
			"  gitdoor binding import export.csv --column 'slack=Slack ID' --column email=Mail --skip-blank",
	}
	client := connectFlags(cmd, getenv, config.IdentityWrite)
	cmd.ValidArgsFunction = nil // The argument is a file.
	var options bindings.CSVOptions
	listFlag(cmd, &options.IDColumns, "column",
		"a column of bare ids, as `SURFACE=HEADER`; the first is the principal, the rest aliases",
		bindings.ParseIDColumn)
	cmd.Flags().StringVar(&options.LoginColumn, "login-column", "", "the `header` of the column of GitHub logins")
	cmd.Flags().BoolVar(&options.SkipBlank, "skip-blank", false, "leave out the rows that have no login")
	dryRun := cmd.Flags().Bool("dry-run", false, "check every row, say what would change, and change nothing")
	jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		sheet, err := readSheet(args[0], options)
		if err != nil {
			return err
		}
		imported, err := importSheet(cmd, client, sheet, *dryRun)
		if err != nil {
			return err
		}
		if len(sheet.Skipped) > 0 {
			note(cmd, "these rows have no login, and were left out: %s",
				strings.Join(formatEach(sheet.Skipped, strconv.Itoa), ", "))
		}
		if imported.DryRun {
			note(cmd, "this was a dry run; nothing was changed")
		}
		return show(cmd, imported, importedTable)
	}
	return cmd
}

func readSheet(path string, options bindings.CSVOptions) (bindings.Sheet, error) {
	file, err := os.Open(path)
	if err != nil {
		return bindings.Sheet{}, err
	}
	defer file.Close()
	sheet, err := bindings.ReadCSV(file, options)
	if err != nil {
		return sheet, fmt.Errorf("%s: %w", path, err)
	}
	if len(sheet.Rows)+len(sheet.Faults) == 0 {
		return sheet, fmt.Errorf("%s has no row with a login under its header", path)
	}
	return sheet, nil
}

// importSheet has the door check the readable rows even if others are not, so that one try shows every fault.
func importSheet(
	cmd *cobra.Command, client *doorClient, sheet bindings.Sheet, dryRun bool,
) (api.ImportedBindings, error) {
	if len(sheet.Faults) == 0 {
		return client.ImportBindings(cmd.Context(), api.ImportBindings{Rows: sheet.Rows, DryRun: dryRun})
	}
	faults := errors.New("some rows cannot be read, so nothing was imported\n" + strings.Join(sheet.Faults, "\n"))
	if len(sheet.Rows) == 0 {
		return api.ImportedBindings{}, faults
	}
	_, err := client.ImportBindings(cmd.Context(), api.ImportBindings{Rows: sheet.Rows, DryRun: true})
	return api.ImportedBindings{}, errors.Join(faults, err)
}

func importedTable(imported api.ImportedBindings) (t table) {
	t.row("ROW", "ACTION", "PRINCIPAL", "LOGIN", "ID", "ALIASES")
	for _, row := range imported.Rows {
		b := row.Binding
		aliases := strings.Join(texts(b.Aliases), " ")
		t.row(strconv.Itoa(row.Row), row.Action, string(b.Principal), b.Login, fmt.Sprint(b.ID), aliases)
	}
	return t
}
