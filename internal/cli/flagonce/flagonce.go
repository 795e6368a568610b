// Package flagonce refuses a second value for a flag that takes one, where pflag would keep
// only the last. Both programs use it, and it uses nothing of theirs.
package flagonce

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const repeatable = "repeatable"

// Repeatable exempts a flag that collects its values itself. One of pflag's own lists needs no call.
func Repeatable(cmd *cobra.Command, name string) {
	cobra.CheckErr(cmd.Flags().SetAnnotation(name, repeatable, nil))
}

// Enforce covers the flags of a command, and of all beneath it.
func Enforce(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		_, isList := flag.Value.(pflag.SliceValue)
		_, isRepeatable := flag.Annotations[repeatable]
		if !isList && !isRepeatable {
			flag.Value = &once{Value: flag.Value, flag: flag}
		}
	})
	for _, child := range cmd.Commands() {
		Enforce(child)
	}
}

type once struct {
	pflag.Value
	flag  *pflag.Flag
	first string
}

func (o *once) Set(text string) error {
	if !o.flag.Changed {
		o.first = text
		return o.Value.Set(text)
	}
	if text != o.first {
		return errors.New("it takes one value, and has one already")
	}
	return nil
}
