package packtest

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/gitdoor/gitdoor/oid"
)

// Outcome is what the resolver must make of a golden pack, under the default limits.
type Outcome string

// The outcomes.
const (
	Resolved      Outcome = "resolved"
	Malformed     Outcome = "malformed"
	MissingBase   Outcome = "missing-base"
	LimitExceeded Outcome = "limit-exceeded"
)

// GoldenBase is the one blob that the store holds when a golden pack is resolved.
const GoldenBase = "stored"

// Golden is one file of testdata/packs, and its entry in expected.json.
type Golden struct {
	Name       string   `json:"name"`
	Outcome    Outcome  `json:"outcome"`
	Error      string   `json:"error,omitempty"`   // a part of the error's text
	Objects    []string `json:"objects,omitempty"` // "<id> <type> <size>", in the pack's order
	GitAccepts bool     `json:"git_accepts"`       // git index-pack --stdin --fix-thin

	Pack  []byte `json:"-"`
	Delta []byte `json:"-"` // set if the pack is the blob "base" and this one delta on it
}

// GoldenPacks generates the contents of testdata/packs. No entry's data may
// reach minCompressed bytes, so that no upgrade of a library changes a pack.
func GoldenPacks() []Golden {
	return slices.Concat(validPacks(), badContainers(), badEntries(), badDeltas(), badBases(), packsPastLimits())
}

func describe(kind plumbing.ObjectType, content string) string {
	return fmt.Sprintf("%s %s %d", oid.Sum(kind, []byte(content)), kind, len(content))
}

// valid is a pack that resolves to these blobs.
func valid(name string, pack []byte, blobs ...string) Golden {
	g := Golden{Name: name, Outcome: Resolved, GitAccepts: true, Pack: pack}
	for _, content := range blobs {
		g.Objects = append(g.Objects, describe(plumbing.BlobObject, content))
	}
	return g
}

func malformed(name, cause string, pack []byte) Golden {
	return Golden{Name: name, Outcome: Malformed, Error: cause, Pack: pack}
}

// acceptedByGit marks a pack on which the resolver is stricter than git.
func (g Golden) acceptedByGit() Golden {
	g.GitAccepts = true
	return g
}

func oneEntry(kind plumbing.ObjectType, size int, rest ...[]byte) []byte {
	return Build(func(b *Builder) { b.Raw(kind, size, rest...) })
}

func oneDelta(delta []byte) []byte {
	return Build(func(b *Builder) { b.OfsDelta(b.Blob([]byte("base")), delta) })
}

func validPacks() []Golden {
	const base = GoldenBase
	huffmanA := []byte{0x78, 0x9c, 0x4b, 0x04, 0x00, 0x00, 0x62, 0x00, 0x62} // "a", as zlib compresses it
	copyAndInsert := Delta(4, 6, Copy(2, 2), Insert("--"), Copy(0, 2))
	withDelta := valid("delta-copy-and-insert", oneDelta(copyAndInsert), "base", "se--ba")
	withDelta.Delta = copyAndInsert
	return []Golden{
		valid("base", Blobs(base), base),
		valid("no-objects", Blobs()),
		valid("empty-blob", Blobs(""), ""),
		valid("compressed-blob", oneEntry(plumbing.BlobObject, 1, huffmanA), "a"),
		valid("version-3", Seal(append(Header(3, 1), Unseal(Blobs("a"))[headerLen:]...)), "a"),
		oneCommit(),
		withDelta,
		deltaOfEachType(),
		valid("thin", Build(func(b *Builder) {
			b.OfsDelta(b.RefDelta(BlobID(base), Append(6, "1")), Append(7, "2"))
			b.RefDelta(BlobID(base), Append(6, "3"))
		}), base+"1", base+"12", base+"3"),
		valid("ofs-chain", Chain(3, 0), "", "x", "xx", "xxx"),
		valid("ref-chain", Build(func(b *Builder) {
			b.Blob([]byte("a"))
			b.RefDelta(BlobID("a"), Append(1, "b"))
			b.RefDelta(BlobID("ab"), Append(2, "c"))
		}), "a", "ab", "abc"),
		valid("base-comes-later", Build(func(b *Builder) {
			b.RefDelta(BlobID("a"), Append(1, "b"))
			b.Blob([]byte("a"))
		}), "ab", "a"),
		valid("base-is-a-later-delta", Build(func(b *Builder) {
			b.RefDelta(BlobID("ab"), Append(2, "c"))
			b.RefDelta(BlobID("a"), Append(1, "b"))
			b.Blob([]byte("a"))
		}), "abc", "ab", "a"),
		valid("base-is-a-later-thin-delta", Build(func(b *Builder) {
			b.RefDelta(BlobID(base+"1"), Append(7, "2"))
			b.RefDelta(BlobID(base), Append(6, "1"))
		}), base+"12", base+"1"),
		valid("base-is-sent-and-stored", Build(func(b *Builder) {
			b.RefDelta(BlobID(base), Append(6, "1"))
			b.Blob([]byte(base))
		}), base+"1", base),
		expandsTo32MiB(),
	}
}

// oneCommit is what a push of a first commit sends.
func oneCommit() Golden {
	const file = "hello\n"
	fileID := BlobID(file)
	tree := "100644 README\x00" + string(fileID[:])
	const signature = "A <a@example.com> 1700000000 +0000"
	commit := fmt.Sprintf("tree %s\nauthor %s\ncommitter %[2]s\n\nStart\n",
		oid.Sum(plumbing.TreeObject, []byte(tree)), signature)
	g := valid("one-commit", Build(func(b *Builder) {
		b.Object(plumbing.CommitObject, []byte(commit))
		b.Object(plumbing.TreeObject, []byte(tree))
		b.Blob([]byte(file))
	}))
	g.Objects = []string{
		describe(plumbing.CommitObject, commit),
		describe(plumbing.TreeObject, tree),
		describe(plumbing.BlobObject, file),
	}
	return g
}

// deltaOfEachType shows that a delta takes its base's type, so that any delta could be a commit.
func deltaOfEachType() Golden {
	g := valid("delta-of-each-type", nil)
	g.Pack = Build(func(b *Builder) {
		for _, kind := range []plumbing.ObjectType{plumbing.CommitObject, plumbing.TreeObject, plumbing.TagObject} {
			b.OfsDelta(b.Object(kind, []byte("a")), Append(1, "b"))
			g.Objects = append(g.Objects, describe(kind, "a"), describe(kind, "ab"))
		}
	})
	return g
}

// expandsTo32MiB is a blob of 32 bytes and five deltas, each of which repeats the one before 16 times.
func expandsTo32MiB() Golden {
	const repeats = 16
	content := strings.Repeat("x", 32)
	g := valid("expands-to-32-mib", nil, content)
	g.Pack = Build(func(b *Builder) {
		base := b.Blob([]byte(content))
		for range 5 {
			size := len(content)
			base = b.OfsDelta(base, Delta(size, repeats*size, bytes.Repeat(Copy(0, size), repeats)))
			content = strings.Repeat(content, repeats)
			g.Objects = append(g.Objects, describe(plumbing.BlobObject, content))
		}
	})
	return g
}

// badContainers have a fault in the header, in the checksum, or in the set of objects.
func badContainers() []Golden {
	good := Blobs("a")
	entries := Unseal(good)[headerLen:]
	return []Golden{
		malformed("no-bytes", "ends early", []byte{}),
		malformed("wrong-magic", "starts with", Seal([]byte("KCAP\x00\x00\x00\x02\x00\x00\x00\x00"))),
		malformed("version-4", "version 4", Seal(Header(4, 0))),
		malformed("count-overstated", "ends early", append(Header(2, 4_000_000), entries...)),
		malformed("count-understated", "follow the checksum", Seal(append(Header(2, 0), entries...))),
		malformed("checksum-absent", "checksum: the data ends early", Unseal(good)),
		malformed("checksum-wrong", "checksum is wrong", append(Unseal(good), make([]byte, 20)...)),
		malformed("junk-after", "follow the checksum", slices.Concat(good, []byte{0})).acceptedByGit(),
		malformed("second-pack", "follow the checksum", slices.Concat(good, good)).acceptedByGit(),
		malformed("second-checksum", "follow the checksum", Seal(good)).acceptedByGit(),
		malformed("duplicate", "appears twice", Blobs("a", "b", "a")).acceptedByGit(),
	}
}

func badEntries() []Golden {
	const blob = plumbing.BlobObject
	abc := Deflate([]byte("abc"))
	return []Golden{
		malformed("type-0", "type 0", oneEntry(0, 3, abc)),
		malformed("type-5", "type 5", oneEntry(5, 3, abc)),
		malformed("size-understated", "longer than", oneEntry(blob, 2, abc)),
		malformed("size-overstated", "shorter than", oneEntry(blob, 4, abc)),
		malformed("claims-200-mib", "shorter than", oneEntry(plumbing.CommitObject, 200<<20, abc)),
		malformed("size-of-62-bits", "too long", oneEntry(blob, 1<<62, abc)),
		malformed("not-zlib", "not a zlib", oneEntry(blob, 3, []byte("abc"))),
		malformed("zlib-dictionary", "not a zlib", oneEntry(blob, 3, []byte{0x78, 0x20, 0, 0, 0, 1}, abc[2:])),
		malformed("zlib-corrupt", "corrupt input", oneEntry(blob, 3, []byte{0x78, 0x01, 0xff})),
		malformed("zlib-checksum-wrong", "zlib checksum", oneEntry(blob, 3, abc[:len(abc)-4], make([]byte, 4))),
	}
}

func badDeltas() []Golden {
	bad := func(name, cause string, delta []byte) Golden {
		g := malformed("delta-"+name, cause, oneDelta(delta))
		g.Delta = delta
		return g
	}
	return []Golden{
		bad("base-size-wrong", "base of 3 bytes", Append(3, "x")),
		bad("result-understated", "more than its declared", Delta(4, 3, Copy(0, 4))),
		bad("result-overstated", "ends early", Delta(4, 200<<20, Copy(0, 4))),
		bad("copy-past-base", "beyond its base", Delta(4, 4, Copy(1, 4))),
		bad("insert-cut-short", "ends early", Delta(4, 4, Insert("abcd")[:3])),
		bad("instruction-0", "instruction 0", Delta(4, 1, []byte{0}, Insert("a"))),
		bad("without-instructions", "cannot give", Delta(4, 0)),
		bad("far-too-long", "cannot give", Delta(4, 1, make([]byte, 100))),
		bad("result-empty", "cannot give 0", []byte{0x84, 0, 0x80, 0}).acceptedByGit(),
		bad("result-is-duplicate", "appears twice", Delta(4, 4, Copy(0, 4))).acceptedByGit(),
	}
}

func badBases() []Golden {
	deltaOn := func(base func(own int) int) []byte {
		return Build(func(b *Builder) {
			b.Blob([]byte("base"))
			b.OfsDelta(base(b.Next()), Append(4, "x"))
		})
	}
	// The store lets both deltas resolve, but once installed each would be the other's base.
	circle := Build(func(b *Builder) {
		b.OfsDelta(b.RefDelta(BlobID(GoldenBase), Append(6, "1")), Delta(7, 6, Copy(0, 6)))
	})
	return []Golden{
		malformed("base-is-itself", "not an earlier entry", deltaOn(func(own int) int { return own })),
		malformed("base-in-header", "not an earlier entry", deltaOn(func(int) int { return 11 })),
		malformed("base-inside-entry", "no entry starts at byte 13", deltaOn(func(int) int { return 13 })),
		malformed("circle-through-store", "a delta on itself", circle),
		{
			Name:    "base-missing",
			Outcome: MissingBase,
			Error:   BlobID("absent").String(),
			Pack:    Build(func(b *Builder) { b.RefDelta(BlobID("absent"), Append(6, "1")) }),
		},
	}
}

// packsPastLimits only claim their sizes: the resolver must refuse them before it finds that out.
func packsPastLimits() []Golden {
	past := func(name, limit string, pack []byte) Golden {
		return Golden{Name: name, Outcome: LimitExceeded, Error: limit, Pack: pack}
	}
	return []Golden{
		past("too-many-objects", "max_objects", Seal(Header(2, 4_000_001))),
		past("object-too-large", "max_object_bytes", oneEntry(plumbing.BlobObject, 256<<20+1, Deflate(nil))),
		past("delta-result-too-large", "max_object_bytes", oneDelta(Delta(4, 256<<20+1, Copy(0, 4)))),
		past("results-too-large-together", "max_inflated_bytes", Build(func(b *Builder) {
			base := b.Blob([]byte("base"))
			for range 128 {
				b.OfsDelta(base, Delta(4, 256<<20, Copy(0, 4)))
			}
		})),
	}
}
