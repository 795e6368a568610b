package sandboxclient

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// checkRegular fails if the path leads to something that is not a regular file,
// such as a device or a FIFO. Setup calls it before every write. Both git and
// writeFile write by renaming a new file over the old one, and git follows links
// first, so root could replace the null device for the whole machine.
func checkRegular(path string) error {
	if isSpecial(path) {
		return fmt.Errorf(
			"skipped %s, which is not a regular file, and stopped; move it away and run setup again", path)
	}
	return nil
}

// isSpecial reports whether the path, with links followed, exists and is not a regular file.
func isSpecial(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.Mode().IsRegular()
}

// readRegular returns a regular file's text, and "" for anything else: reading a FIFO or a device may never end.
func readRegular(path string) string {
	if isSpecial(path) {
		return ""
	}
	text, _ := os.ReadFile(path)
	return string(text)
}

// entry is one setting in a git config file.
type entry struct{ section, subsection, key, value string }

func configText(entries []entry) string {
	quote := func(text string) string {
		return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(text) + `"`
	}
	var text strings.Builder
	for _, e := range entries {
		if e.subsection != "" {
			e.section += " " + quote(e.subsection)
		}
		fmt.Fprintf(&text, "[%s]\n\t%s = %s\n", e.section, e.key, quote(e.value))
	}
	return text.String()
}

// writeFile replaces a file atomically, since git may be reading or running it.
func writeFile(path, text string, mode fs.FileMode) error {
	if err := checkRegular(path); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".gitdoor-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(text)
	if err := errors.Join(err, file.Chmod(mode), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
