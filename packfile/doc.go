// Package packfile resolves a git pack from a sender that is not trusted.
//
// Start with [Resolve]. It spools a pack into a quarantine directory, computes
// the id of every object in it, and takes the bases of a thin pack from a
// [Store]. The [Pack] that it returns can be read, forwarded byte for byte, and
// installed where git finds it. It does the work of git's index-pack:
// https://github.com/git/git/blob/v2.39.5/builtin/index-pack.c
//
// Resolve works in three steps:
//
//  1. One pass over the pack as it arrives checks its form and its limits, and
//     hashes the objects that are not deltas (scan.go).
//  2. The entries go into a table, and each delta is filed under its base (deltatree.go).
//  3. The deltas are applied, each once, from the bases outwards (deltas.go).
//
// Memory is bounded whatever a pack claims, and for all the packs and stores
// that share a [Budget] together.
//
// An error says whose fault it is: [ErrMalformed], [LimitError] and
// [MissingBaseError] are the sender's, [ErrCorrupt] is the store's, and a
// failure of the reader, the disk or the context is wrapped as it is.
package packfile
