// Package packfile resolves a git pack from a sender that is not trusted.
//
// Start with [Resolve]. It spools a pack into a quarantine directory, names
// every object in it, and takes the bases of a thin pack from a [Store]. The
// [Pack] that it returns can be read, forwarded byte for byte, and installed
// where git finds it.
//
// Memory is bounded whatever a pack claims, and for the process as a whole.
// Objects being patched share 64 MiB and go through temporary files beyond it.
// Commits, trees and bases share a cache of 32 MiB. A pack of more than a few thousand
// objects waits, once it has arrived, for room for its table (52 to 80 bytes an
// object), and never behind a pack of a larger class.
//
// An error says whose fault it is: [ErrMalformed], [LimitError] and
// [MissingBaseError] are the sender's, [ErrCorrupt] is the store's, and a
// failure of the reader, the disk or the context is wrapped as it is.
package packfile
