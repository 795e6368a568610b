package gitwire

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/policy"
)

var (
	one = strings.Repeat("1", 40)
	two = strings.Repeat("a", 40)
)

func packets(lines ...string) (body string) {
	for _, line := range lines {
		if line != Flush && line != Delim {
			line = string(Appendf(nil, "%s", line))
		}
		body += line
	}
	return body
}

var gitsPush = packets("shallow "+one+"\n", "shallow "+two+"\n",
	one+" "+two+" refs/heads/a\u00a0b\x00 report-status-v2 side-band-64k push-options",
	two+" "+one+" refs/heads/PACK\n", Flush, "ci.skip", Flush) + "PACK"

func TestReadPushStopsAtThePack(t *testing.T) {
	t.Parallel()
	r := NewReader(strings.NewReader(gitsPush))
	push, err := ReadPush(r, 2)
	require.NoError(t, err)
	assert.Equal(t, []policy.Ref{"refs/heads/a\u00a0b", "refs/heads/PACK"},
		[]policy.Ref{push.Updates[0].Ref, push.Updates[1].Ref})
	assert.Equal(t, []bool{true, true, false}, []bool{push.Report, push.SideBand, push.Quiet})
	rest, err := io.ReadAll(r)
	require.NoError(t, err)
	assert.Equal(t, "PACK", string(rest))

	_, err = ReadPush(NewReader(strings.NewReader(gitsPush)), 1)
	assert.ErrorIs(t, err, ErrTooManyCommands)
	_, err = ReadPush(NewReader(strings.NewReader(strings.Repeat(packets("shallow "+one), 101)+Flush)), 1)
	assert.ErrorIs(t, err, ErrTooManyCommands)
}

// go-git, reading what the door would forward, finds the update that the door judged.
func FuzzPush(f *testing.F) {
	for _, seed := range []string{gitsPush, Flush, "0003", "ffff", packets("push-cert\x00report-status"),
		packets(one+" "+strings.ToUpper(two)+" refs/heads/w", Flush)} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		push, err := ReadPush(NewReader(bytes.NewReader(body)), 4)
		require.LessOrEqual(t, len(push.Updates), 4)
		for _, u := range push.Updates {
			require.NoError(t, NewReader(bytes.NewReader(EncodeReport([]Status{{u.Ref, "no"}}))).Section(func(Packet) error {
				return nil
			}))
			name, _ := u.Ref.Branch()
			if branch, unsafe := policy.ParseBranch(string(name)); err != nil || unsafe != nil || branch.Ref() != u.Ref ||
				u.Old.IsZero() && u.New.IsZero() {
				continue // never forwarded
			}
			decoded := packp.NewReferenceUpdateRequest()
			require.NoError(t, decoded.Decode(bytes.NewReader(EncodePush(u, false))))
			require.Equal(t, []*packp.Command{{Name: plumbing.ReferenceName(u.Ref), Old: plumbing.Hash(u.Old),
				New: plumbing.Hash(u.New)}}, decoded.Commands)
		}
	})
}

func cloneBy(agent string, more ...string) []byte {
	return []byte(packets(slices.Concat([]string{"command=fetch\n", "agent=" + agent + "\n", Delim, "thin-pack\n",
		"include-tag\n"}, more, []string{"done\n", Flush})...))
}

func TestEqualFetchesEncodeAlike(t *testing.T) {
	t.Parallel()
	encode := func(body []byte) string {
		f, err := ParseFetch(body, true)
		require.NoError(t, err)
		require.True(t, f.Plain)
		return string(f.Encode())
	}
	clone := encode(cloneBy("git/2.39", "want "+one, "want "+two))
	assert.Equal(t, clone, encode(cloneBy("git/2.56", "no-progress", "session-id=x", "want "+two+"\n", "want "+one,
		"want "+one)))
	assert.NotEqual(t, clone, encode(cloneBy("git/2.39", "want "+one, "want "+two, "deepen 1")))

	// These lean on refs or on other objects, so only upstream may answer.
	for _, line := range []string{"deepen-not main", "deepen-relative", "want-ref refs/heads/main",
		"filter sparse:oid=main:x", "packfile-uris https", "command=object-info",
		"server-option=x", "deepen 6442450943"} {
		f, err := ParseFetch(cloneBy("git", "want "+one, line), true)
		require.NoError(t, err)
		assert.False(t, f.Plain, line)
	}
}

// What the mirror is asked wants exactly what the door checked.
func FuzzFetch(f *testing.F) {
	f.Add(cloneBy("git", "want "+one, "shallow "+two, "deepen 1", "filter blob:none"), true)
	f.Add([]byte(packets("want "+one+" side-band-64k include-tag agent=git\n", "want "+two, Flush, "have "+two,
		"done")), false)
	f.Add(EncodeLsRefs([]policy.Ref{"refs/"}, true), true)
	f.Fuzz(func(t *testing.T, body []byte, v2 bool) {
		request, err := ParseFetch(body, v2)
		if err != nil || !request.Plain {
			return
		}
		again, err := ParseFetch(request.Encode(), v2)
		require.NoError(t, err)
		require.True(t, again.Plain)
		require.Equal(t, request.Wants, again.Wants)
		require.Equal(t, request.Encode(), again.Encode())
		require.Equal(t, len(request.Wants), bytes.Count(request.Encode(), []byte("want ")))
	})
}

func TestReportIsNeverTakenForASuccess(t *testing.T) {
	t.Parallel()
	banded := func(lines ...string) string { return packets("\x02Hello\n", "\x01"+packets(lines...), Flush) }
	for answer, want := range map[string]string{
		banded("unpack ok\n", "ok refs/heads/w\n", "option forced-update\n", Flush): "",
		banded("unpack ok\n", "ng refs/heads/w hook declined\n", Flush):             "hook declined",
		banded("unpack bad object\n", "ng refs/heads/w unpacker error\n", Flush):    "unpacker error; unpack bad object",
		banded("unpack ok\n", "ng refs/heads/w \n", Flush):                          "failed",
		banded("unpack ok\n", "ok refs/heads/other\n", Flush):                       "error",
		banded("unpack ok\n", "ok refs/heads/w\n"):                                  "error",
		packets("\x03fatal\n"): "error",
		"":                     "error",
	} {
		status, err := NewPushResponse(strings.NewReader(answer), io.Discard).Report("refs/heads/w")
		if err != nil {
			status.Failure = "error"
		}
		assert.Equal(t, want, status.Failure, "%q", answer)
	}
}
