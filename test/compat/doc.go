// Package compat holds tests of the door with other people's programs:
// submodules, package managers, git clients and a git server.
//
// Those behind the build tag compat need more than Go and git. Run them with
// scripts/compat.
package compat
