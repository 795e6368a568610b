// Command gitdoor is the git remote for sandboxes, and its operator's tools.
package main

import (
	"os"

	"github.com/gitdoor/gitdoor/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }
