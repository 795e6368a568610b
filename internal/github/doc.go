// Package github has no code. Its folders hold all that the door knows of GitHub:
//
//   - conventions has GitHub's names and addresses, such as a bot's login and the noreply domain.
//   - githubapp holds the App's key and tokens, and makes every call of the API.
//   - upstream talks git to GitHub, with those tokens.
//   - gateway serves the API to gh in a sandbox, within the run's scope.
//
// The first three may use only the door's plumbing and gitwire. The gateway is a listener, and may use runs and ship.
package github
