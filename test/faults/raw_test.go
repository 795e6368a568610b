//go:build linux

package faults

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/internal/git/gitwire"
	"github.com/gitdoor/gitdoor/test/doortest"
	"github.com/gitdoor/gitdoor/test/packtest"
)

// upload is a POST straight to one door, whose body the test sends at its own pace.
type upload struct {
	net.Conn
	cluster *cluster
	rest    []byte
}

// post sends a request's head, and none of its body yet.
func (n *node) post(s *doortest.Sandbox, service gitwire.Service, body []byte) *upload {
	conn, err := net.Dial("tcp", n.listen)
	require.NoError(n.cluster.T, err)
	n.cluster.T.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(waitTimeout))
	fmt.Fprintf(conn, "POST /%s.git/%s HTTP/1.1\r\nHost: door\r\nAuthorization: Bearer %s\r\nGit-Protocol: version=2\r\n"+
		"Content-Type: %s\r\nContent-Length: %d\r\nConnection: close\r\n\r\n", s.Repo, service, s.Token, service.ContentType("request"), len(body))
	return &upload{conn, n.cluster, body}
}

// push starts a push of the run's branch. An empty old id creates it.
func (n *node) push(s *doortest.Sandbox, from, to string, pack []byte) *upload {
	command := gitwire.Appendf(nil, "%s %s %s\x00 report-status side-band-64k", cmp.Or(from, doortest.Zero), to, s.Branch.Ref())
	return n.post(s, gitwire.ReceivePack, append(append(command, gitwire.Flush...), pack...))
}

// pushHead starts the push that creates the run's branch at the sandbox's HEAD.
func (n *node) pushHead(s *doortest.Sandbox) *upload {
	return n.push(s, "", s.Head(), s.Pack("HEAD", "^origin/main"))
}

// sendAllBut sends the body up to its last bytes. A door that has gone shows in the answer.
func (u *upload) sendAllBut(last int) *upload {
	cut := len(u.rest) - last
	_, _ = u.Write(u.rest[:cut])
	u.rest = u.rest[cut:]
	return u
}

// response returns what the door says, however that ends.
func (u *upload) response() string {
	defer u.Close()
	response, err := http.ReadResponse(bufio.NewReader(u), nil)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	u.cluster.outputs.add(toSandbox, string(text))
	return string(text)
}

func (u *upload) finish() string { return u.sendAllBut(0).response() }

// okStatus is how an answer says that the run's branch was moved.
func okStatus(s *doortest.Sandbox) string { return "ok " + string(s.Branch.Ref()) + "\n" }

func (n *node) quarantined() int {
	entries, _ := os.ReadDir(filepath.Join(n.CacheDir, "quarantine"))
	return len(entries)
}

func (n *node) awaitQuarantined(count int) {
	n.cluster.eventually(fmt.Sprint(count, " packs are in quarantine"), func() bool { return n.quarantined() == count })
}

// packBuilder is a pack in the making, for histories that git would take long to make.
type packBuilder struct{ packtest.Builder }

func (p *packBuilder) add(kind plumbing.ObjectType, content []byte) plumbing.Hash {
	p.Object(kind, content)
	return plumbing.ComputeHash(kind, content)
}

// tree adds a tree whose entries all name one object. It has 33 bytes for each, or 34 for files.
func (p *packBuilder) tree(entries int, mode string, id plumbing.Hash) plumbing.Hash {
	var content bytes.Buffer
	for i := range entries {
		fmt.Fprintf(&content, "%s %06d\x00%s", mode, i, id[:])
	}
	return p.add(plumbing.TreeObject, content.Bytes())
}

const (
	fileMode = "100644"
	treeMode = "40000"
)

// nest adds levels of trees above one, each naming the one below so many times.
func (p *packBuilder) nest(levels, entries int, tree plumbing.Hash) plumbing.Hash {
	for range levels {
		tree = p.tree(entries, treeMode, tree)
	}
	return tree
}

// commit adds a clean commit of the run, padded to size bytes if it has fewer.
func (p *packBuilder) commit(s *doortest.Sandbox, tree plumbing.Hash, parent string, size int) string {
	content := fmt.Appendf(nil, "tree %s\n", tree)
	if parent != "" {
		content = fmt.Appendf(content, "parent %s\n", parent)
	}
	content = fmt.Appendf(content, "author %s 1700000000 +0000\ncommitter %s 1700000000 +0000\n\nWork\n", s.Author, s.Committer)
	return p.add(plumbing.CommitObject, append(content, bytes.Repeat([]byte("\n"), max(0, size-len(content)))...)).String()
}

// file adds a tree that holds one file.
func (p *packBuilder) file(content string) plumbing.Hash {
	return p.tree(1, fileMode, p.add(plumbing.BlobObject, []byte(content)))
}
