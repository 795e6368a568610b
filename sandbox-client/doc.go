// Package sandboxclient is what runs in a sandbox, and the Go client of the
// admin API. It links no code that can mint a GitHub token.
//
// A bot starts at [Client.CreateRun], and ends a run with [Client.PullRequest].
package sandboxclient
