package policy

import "strings"

const safeInShell = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._/-"

// ShellQuote returns text as one word of a command. It adds quotes only where they are needed.
func ShellQuote(text string) string {
	if text != "" && strings.Trim(text, safeInShell) == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
