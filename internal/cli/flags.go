package cli

import (
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gitdoor/gitdoor/internal/cli/flagonce"
	"github.com/gitdoor/gitdoor/oid"
)

// arguments requires exactly these arguments, and names them if they are not there.
func arguments(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return fmt.Errorf("%s is missing; see %s --help", strings.Join(names[len(args):], " "), cmd.CommandPath())
		case len(args) > len(names):
			return fmt.Errorf("%.60q is one argument too many; see %s --help", args[len(names)], cmd.CommandPath())
		}
		return nil
	}
}

// parsedFlag stores a flag's value as its real type, so a bad one fails before any call.
func parsedFlag[T any](cmd *cobra.Command, field *T, name, usage string, parse func(string) (T, error)) {
	cmd.Flags().Func(name, usage, func(text string) (err error) {
		*field, err = parse(text)
		return err
	})
}

// listFlag is parsedFlag for a flag that may be repeated.
func listFlag[T any](cmd *cobra.Command, field *[]T, name, usage string, parse func(string) (T, error)) {
	parsedFlag(cmd, field, name, usage+"; may be repeated", func(text string) ([]T, error) {
		item, err := parse(text)
		return append(*field, item), err
	})
	flagonce.Repeatable(cmd, name)
}

func asIs[T ~string](text string) (T, error) { return T(text), nil }

func parseID(text string) (oid.ID, error) { return oid.Parse(text) }

func parseSeconds(text string) (int64, error) {
	d, err := time.ParseDuration(text)
	if err != nil || d < time.Second {
		return 0, fmt.Errorf("%.40q is not a time of a second or more, as in 90s or 12h", text)
	}
	return int64(d / time.Second), nil
}

func required(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		cobra.CheckErr(cmd.MarkFlagRequired(name))
	}
}

// choices gives the shell a flag's values to complete.
func choices[T ~string](cmd *cobra.Command, name string, values ...T) {
	complete := cobra.FixedCompletions(texts(values), cobra.ShellCompDirectiveNoFileComp)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, complete))
}

func texts[T ~string](values []T) []string {
	all := make([]string, len(values))
	for i, value := range values {
		all[i] = string(value)
	}
	return all
}

// filterFlag is a flag with the name of one of the API's filters.
type filterFlag struct{ name, usage string }

// queryFlags adds the flags, and returns the query that they fill. The API's own parser reads it.
func queryFlags(cmd *cobra.Command, filters ...filterFlag) url.Values {
	query := url.Values{}
	for _, filter := range filters {
		cmd.Flags().Func(filter.name, filter.usage, func(value string) error {
			if strings.TrimSpace(value) == "" { // an unset shell variable must not match everything
				return fmt.Errorf("--%s needs a value", filter.name)
			}
			query.Add(filter.name, value)
			return nil
		})
	}
	return query
}

var (
	repoFilter      = filterFlag{"repo", "only this repository, as `owner/name`"}
	requesterFilter = filterFlag{"requester", "only this `principal`'s runs"}
	limitFilter     = filterFlag{"limit", "at most this `number`, up to 1000 (default 100)"}
	cursorFilter    = filterFlag{"cursor", "the `cursor` of the next page"}
)
