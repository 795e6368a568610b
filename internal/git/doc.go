// Package git has no code. Its folders know git's formats and protocols, and nothing of who may do what:
//
//   - gitwire reads and writes the smart HTTP protocol, and gitcmd runs the git program.
//   - history walks, compares and merges commits.
//   - mirror keeps the door's copy of each repository, and the quarantines of pushed packs.
//   - fetch and fetchcache answer clones and fetches, and lfs passes LFS files through.
//
// They may use github to reach upstream, and the store. They may not use identity, push or ship.
package git
