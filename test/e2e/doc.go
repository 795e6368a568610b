// Package e2e holds the tests that run real git against a real door, with
// `git http-backend` upstream. It has no code of its own.
package e2e
