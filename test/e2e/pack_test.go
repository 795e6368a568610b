package e2e

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/fakegithub"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/doortest"
	"github.com/gitdoor/gitdoor/test/packtest"
)

func TestStrayObjectsNeverReachUpstream(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	tip := s.Commit("Work")
	foreign := s.Commit("Foreign", doortest.AsRaj)
	blob := s.Object("blob", "a secret")
	tag := s.Object("tag", "object "+tip+"\ntype commit\ntag v1\ntagger Raj <raj@example.com> 1 +0000\n\nx\n")
	needed := s.Git("rev-list", "--objects", "--no-object-names", tip, "^origin/main")
	packWith := func(extra ...string) []byte {
		return s.Input(needed+"\n"+strings.Join(extra, "\n")+"\n").Bytes("pack-objects", "-q", "--stdout")
	}
	for _, stray := range []string{foreign, blob, tag} {
		s.LeavesNoTrace(policy.StrayObject, func() {
			assert.Contains(t, s.RawPush(doortest.Zero, tip, packWith(stray)), stray[:12]+", which "+tip[:12]+" does not reach")
		})
	}

	// Nor can a commit ride along as a file or as a submodule.
	raw, err := hex.DecodeString(foreign)
	require.NoError(t, err)
	for mode, code := range map[string]policy.Code{"100644": policy.MalformedPack, "160000": policy.StrayObject} {
		tree := s.Object("tree", mode+" x\x00"+string(raw))
		carrier := s.Git("commit-tree", "-p", tip, "-m", "Carrier", tree)
		s.LeavesNoTrace(code, func() { s.RawPush(doortest.Zero, carrier, packWith(carrier, tree, foreign)) })
	}
	s.LeavesNoTrace(policy.MalformedPack, func() {
		assert.Contains(t, s.RawPush(doortest.Zero, tag, packWith(tag)), "is a tag where a commit is needed")
	})
}

func TestDamagedPacksGetTheirCode(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	tip := s.CommitFile("a.bin", noise(1, 2000), "Work")
	pack := s.Pack(tip, "^origin/main")
	flipped := bytes.Clone(pack)
	flipped[len(pack)/2] ^= 1
	var thin packtest.Builder
	thin.RefDelta(oid.ID{1}, packtest.Append(10, "x"))
	for name, c := range map[string]struct {
		pack []byte
		code policy.Code
	}{
		"cut in an entry":    {pack[:len(pack)/2], policy.MalformedPack},
		"with no checksum":   {pack[:len(pack)-20], policy.MalformedPack},
		"with a flipped bit": {flipped, policy.MalformedPack},
		"twice":              {slices.Concat(pack, pack), policy.MalformedPack},
		"with no base":       {thin.Bytes(), policy.MissingObject},
		"with no blob":       {s.Input(tip+"\n"+s.Git("rev-parse", "HEAD^{tree}")+"\n").Bytes("pack-objects", "-q", "--stdout"), policy.MissingObject},
		"of a billion":       {packtest.Header(2, 1<<30), policy.LimitExceeded},
	} {
		s.LeavesNoTrace(c.code, func() {
			assert.Contains(t, s.RawPush(doortest.Zero, tip, c.pack), "ng refs/heads/w "+string(c.code)+": ", name)
		})
	}
}

func TestMissingObjectRefreshesTheMirrorOnce(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	s.Commit("First")
	s.Push()

	// The sandbox builds on a file that came upstream behind the mirror's back.
	text := hex.EncodeToString([]byte(noise(1, 4000)))
	w.Maya.CommitFile("shared.txt", text, "Share")
	w.Maya.Git("push", "-q", "origin", "main")
	s.Git("pull", "-q", "--no-rebase", "--no-edit", w.Repo.Dir, "main")
	id := s.CommitFile("shared.txt", text+"more", "Extend")
	w.GitHub.ResetRequests()
	s.Push()
	assert.Equal(t, id, w.Tip("w"))
	assert.Equal(t, 1, w.Count(fakegithub.Fetch))
}

func TestDeletingTheCacheLosesNothing(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	start := startBranch(w, "Hers")
	s := w.Sandbox("w")
	advanceMain(w, s)
	s.Git("rebase", "-q", "origin/main")
	s.Push("--force")

	// The original is now nowhere but in the database.
	w.Upstream("gc", "-q", "--prune=now")
	require.False(t, w.Holds(start))
	require.NoError(t, w.Stop())
	require.NoError(t, os.RemoveAll(w.CacheDir))
	w.Start()
	advanceMain(w, s)
	s.Git("rebase", "-q", "origin/main")
	s.Push("--force")
	assert.Equal(t, start, w.Last(api.KindPush).Carried[0].Original.String())
	assert.Equal(t, "Maya", w.Upstream("log", "-1", "--format=%an", "w"))
}

func TestMirrorIsRepackedWhileInUse(t *testing.T) {
	t.Parallel()
	w := doortest.New(t)
	s := w.Sandbox("w")
	text := hex.EncodeToString([]byte(noise(1, 4000)))
	for i := range 40 {
		text += fmt.Sprintln(i)
		s.CommitFile("long.txt", text, "Append")
		s.Push()
		if i == 0 {
			w.GitHub.ResetRequests()
		}
	}
	assert.Zero(t, w.Count(fakegithub.Fetch), "a push missed the base that the one before it brought")
	require.Eventually(t, func() bool {
		packs, _ := filepath.Glob(filepath.Join(w.Mirror(), "objects/pack/pack-*.pack"))
		return len(packs) < 20
	}, time.Minute, 10*time.Millisecond)
	require.NoError(t, w.Stop())
	(&doortest.Checkout{T: t, Dir: w.Mirror()}).Git("fsck", "--strict", s.Head())
}
