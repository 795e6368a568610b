//go:build compat

package compat

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gitdoor/gitdoor/test/doortest"
)

// lockAPrivatePackage has a client lock a project that depends on acme/lib. That declares
// all its metadata, so that no client needs a registry to build it.
func lockAPrivatePackage(t *testing.T, client, command string) {
	doortest.Needs(t, client)
	doortest.Offline(t, func() {
		w := doortest.New(t)
		_, lib := w.AddRepo("acme/lib")
		lib.CommitFile("pyproject.toml", "[project]\nname = 'private'\nversion = '1.2.3'\ndependencies = []\n"+
			"[tool.poetry]\n[build-system]\nrequires = ['poetry-core']\nbuild-backend = 'poetry.core.masonry.api'\n", "Package")
		lib.Git("push", "-q", "origin", "main")
		s := w.EmptySandbox(reading("w", "acme/lib"))
		s.Write("pyproject.toml", "[project]\nname = 'app'\nversion = '0.1.0'\nrequires-python = '>=3.9'\n"+
			"dependencies = ['private @ git+https://github.com/acme/lib.git']\n")
		out := s.Shell(command + " && cat *.lock")
		assert.Contains(t, out, lib.Head())
		assert.NotContains(t, out, "api.github.com")
	})
}

func TestUVLocksAPrivateDependency(t *testing.T) { lockAPrivatePackage(t, "uv", "uv lock --verbose") }

func TestPoetryLocksAPrivateDependency(t *testing.T) {
	lockAPrivatePackage(t, "poetry", "POETRY_VIRTUALENVS_CREATE=false poetry lock")
}
