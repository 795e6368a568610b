// Package sandboxclient is what runs in a sandbox, and the Go client of the
// admin API. It links no code that can mint a GitHub token.
//
// A bot starts at [Client.CreateRun], and ends a run with [Client.PullRequest].
// The commands of gitdoor-sandbox start at [Open]. They hold only the run's
// token, and nothing depends on them for safety: the door judges every push.
package sandboxclient
