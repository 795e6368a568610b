package config

import "github.com/gitdoor/gitdoor/policy"

// Signing is the machine user that commits and signs for runs. The zero value signs nothing.
type Signing struct {
	Login   string
	KeyFile string
}

// Enabled reports whether new runs' commits are signed.
func (s Signing) Enabled() bool { return s.KeyFile != "" }

func (s *Signing) read(v value) {
	v.fields(fields{
		"login":    scalar(&s.Login, policy.ParseLogin),
		"key_file": scalar(&s.KeyFile, v.doc.filePath),
	}, "login", "key_file")
}

// KeyFiles returns the private keys that the door uses towards GitHub.
func (c *Config) KeyFiles() []string {
	files := []string{c.GitHub.PrivateKeyFile}
	if c.Signing.Enabled() {
		files = append(files, c.Signing.KeyFile)
	}
	return files
}
