// Package identity has no code. Its folders answer whose work a commit is, by the rule in package policy:
//
//   - judge gathers the facts that the rule needs, from the pack, the mirror, the store and GitHub.
//   - repair rebuilds a refused history, for `gitdoor-sandbox fix`.
//
// They may use git, github and the store. They send nothing upstream, and may not use push or ship.
package identity
