// Package gh tests GitHub's API through a real door, with stock gh and with plain requests.
// The tests run in a network namespace that has only loopback, so that gh can reach nothing else.
// GITDOOR_GH names gh, if it is not on PATH. Those that need it are skipped without it, unless CI is set.
package gh
