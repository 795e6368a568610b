package flagonce_test

import (
	"io"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"

	"github.com/gitdoor/gitdoor/internal/cli/flagonce"
)

func TestOnlyAListTakesASecondValue(t *testing.T) {
	for line, passes := range map[string]bool{
		"--repo a --repo b":       false,
		"--repo= --repo b":        false,
		"--parsed a --parsed b":   false,
		"--all --all=false":       false,
		"--repo a --repo a --all": true,
		"--mine a --mine b":       true,
		"--role a --role b":       true,
	} {
		freeze := &cobra.Command{Use: "freeze", Run: func(*cobra.Command, []string) {}}
		freeze.Flags().String("repo", "", "")
		freeze.Flags().Bool("all", false, "")
		freeze.Flags().StringArray("mine", nil, "")
		freeze.Flags().Func("parsed", "", func(string) error { return nil })
		freeze.Flags().Func("role", "", func(string) error { return nil })
		flagonce.Repeatable(freeze, "role")
		root := &cobra.Command{SilenceUsage: true}
		root.AddCommand(freeze)
		flagonce.Enforce(root)
		root.SetErr(io.Discard)
		root.SetArgs(strings.Fields("freeze " + line))
		if passes {
			assert.NoError(t, root.Execute(), line)
		} else {
			assert.ErrorContains(t, root.Execute(), "takes one value", line)
		}
	}
}
