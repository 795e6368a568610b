// Package shell writes text into commands that sh will read.
package shell

import "strings"

const safeCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._/-"

// Quote returns text as one word of a command. It adds quotes only where they are needed.
func Quote(text string) string {
	if text != "" && strings.Trim(text, safeCharacters) == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
