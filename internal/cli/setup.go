package cli

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/gitdoor/gitdoor/internal/cli/doctor"
	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/policy"
)

// keyPrefix marks the keys that init makes, for secret scanners and for run exec.
const keyPrefix = "gdk_"

func initCommand() *cobra.Command {
	var setup appSetup
	values := &setup.values
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Create the GitHub App, and write a first config",
		Args:  arguments(),
		Long: "Create a GitHub App in your browser, wait for you to install it, and check the result. " +
			"Run it again to go on after Ctrl-C.\nWith --app-id, only write a config for an App that you have made.",
		Example: "  gitdoor init\n  gitdoor init --org acme --login ivy-dev\n" +
			"  gitdoor init --app-id 1234 --private-key-file ~/Downloads/my-app.private-key.pem",
		RunE: func(cmd *cobra.Command, _ []string) error {
			setup.cmd = cmd
			setup.path = cmp.Or(setup.path, os.Getenv(envConfig))
			if cmd.Flags().Changed("app-id") {
				return initConfig(cmd, cmp.Or(setup.path, defaultConfig), *values)
			}
			if values.PrivateKeyFile != "" {
				return errors.New("--private-key-file needs --app-id")
			}
			return setup.run()
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&setup.path, "config", "", "the `file` to write (default $"+envConfig+
		", or ~/.gitdoor/"+defaultConfig+"; with --app-id, ./"+defaultConfig+")")
	parsedFlag(cmd, &setup.org, "org", "create the App in this `organization`", policy.ParseLogin)
	parsedFlag(cmd, &values.Login, "login", "your GitHub `login` (default: the new App's owner)", policy.ParseLogin)
	flags.BoolVar(&setup.noBrowser, "no-browser", false, "the browser is on another machine (default over SSH)")
	flags.Int64Var(&values.AppID, "app-id", 0, "the numeric `id` of an App that exists")
	flags.StringVar(&values.PrivateKeyFile, "private-key-file", "",
		"the App's private key `file` (default app.pem, beside the config)")
	flags.StringVar(&values.GitURL, "git-url", config.DefaultGitURL,
		"GitHub's `URL`: github.com, NAME.ghe.com or an Enterprise Server")
	flags.StringVar(&values.APIURL, "api-url", "", "GitHub's API `URL` (default: derived from --git-url)")
	flags.StringVar(&values.NoreplyDomain, "noreply-domain", "",
		"the `domain` of commit addresses (default: derived from --git-url, which fails for GHE.com)")
	flags.StringVar(&values.Listen, "listen", config.DefaultListen, "the `address` for sandboxes")
	flags.StringVar(&values.AdminListen, "admin-listen", config.DefaultAdminListen,
		"the `address` for the bot and for you")
	cmd.MarkFlagsMutuallyExclusive("app-id", "org")
	return cmd
}

func initConfig(cmd *cobra.Command, path string, values config.TemplateValues) error {
	// In the file, a relative path starts at its folder and not here.
	if values.PrivateKeyFile != "" && filepath.Dir(path) != "." {
		absolute, err := filepath.Abs(values.PrivateKeyFile)
		if err != nil {
			return err
		}
		values.PrivateKeyFile = absolute
	}
	cfg, err := writeConfig(path, values)
	if err != nil {
		return err
	}
	const next = `Wrote %[1]s. It holds four API keys, so keep it to yourself.
Commit addresses will end in @%[3]s. Next:

  gitdoor doctor --config %[2]s
  gitdoor serve --config %[2]s
`
	_, err = fmt.Fprintf(cmd.OutOrStdout(), next,
		printable(path), printable(policy.ShellQuote(path)), printable(cfg.GitHub.NoreplyDomain))
	return err
}

// writeConfig leaves a file with fresh keys that loads, or none.
func writeConfig(path string, values config.TemplateValues) (*config.Config, error) {
	values.BotKey = keyPrefix + rand.Text()
	values.AdminKey = keyPrefix + rand.Text()
	values.AuditKey = keyPrefix + rand.Text()
	values.IncidentKey = keyPrefix + rand.Text()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("%s exists, and init never overwrites; give another name with --config", path)
	}
	if err != nil {
		return nil, err
	}
	discard := func(err error) error {
		return errors.Join(fmt.Errorf("nothing was written: %w", err), os.Remove(path))
	}
	_, writeErr := file.Write(config.Template(values))
	if err := errors.Join(writeErr, file.Close()); err != nil {
		return nil, discard(err)
	}
	cfg, err := config.Load(path)
	if err != nil {
		return nil, discard(err)
	}
	return cfg, nil
}

func doctorCommand() *cobra.Command {
	var path string
	options := doctor.Options{Branch: exampleBranch}
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the config, this machine and the GitHub App",
		Args:  arguments(),
		Long: "Check what a door needs, and say how to mend what is wrong. " +
			"It needs no running door. A warning leaves the exit status 0.",
		Example: "  gitdoor doctor\n  gitdoor doctor --repo acme/api --branch agent/fix-retry",
		RunE:    func(cmd *cobra.Command, _ []string) error { return examine(cmd, path, options) },
	}
	configFlag(cmd, &path)
	jsonFlag(cmd)
	listFlag(cmd, &options.Repos, "repo",
		"check this `owner/name`, and not those in the config and the App's first 100", policy.ParseRepoName)
	parsedFlag(cmd, &options.Branch, "branch",
		"check the rulesets of this `branch`, named as a run's would be (default agent/example)", policy.ParseBranch)
	return cmd
}

const exampleBranch = "agent/example"

// examine shows the doctor's results, and fails if a check did.
func examine(cmd *cobra.Command, path string, options doctor.Options) error {
	results := doctor.Examine(cmd.Context(), path, options)
	if err := show(cmd, results, resultsTable); err != nil {
		return err
	}
	if slices.ContainsFunc(results, func(r doctor.Result) bool { return r.Status == doctor.Failed }) {
		return exitStatus(1)
	}
	return nil
}

func resultsTable(results []doctor.Result) (t table) {
	for _, r := range results {
		t.row(string(r.Status), r.Check, r.Found)
		if r.Mend != "" {
			t.row(" ", " ", "to mend: "+r.Mend)
		}
	}
	return t
}
