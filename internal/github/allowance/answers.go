package allowance

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/dustin/go-humanize"
	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const maxAnswerBytes = 2 * humanize.MiByte

// answers keeps GitHub's answers to reads, as GitHub sent them. One is given out only when GitHub has
// just called it unchanged, to a request with the caller's own token. So it is never stale, on any
// door, and reaches nobody whom GitHub would not have given it.
type answers struct {
	mu       sync.Mutex
	byKey    *simplelru.LRU[answerKey, *answer]
	bytes    int
	maxBytes int
}

type answerKey [sha256.Size]byte

type answer struct {
	header    http.Header
	body      []byte
	unchanged atomic.Bool // GitHub has called it so
}

// keptHeaders describe the body, or lead on from it.
var keptHeaders = []string{"Etag", "Link", "Content-Type", "Content-Disposition", "Content-Encoding"}

func (a *answer) size() int {
	const overhead = 1024
	return overhead + len(a.body) + len(a.header.Get("Link"))
}

func newAnswers(maxBytes int) *answers {
	a := &answers{maxBytes: maxBytes}
	onEvict := func(_ answerKey, gone *answer) { a.bytes -= gone.size() }
	a.byKey, _ = simplelru.NewLRU(math.MaxInt, onEvict) // fails only for a size of 0
	return a
}

func keyOf(route Route, request *http.Request) answerKey {
	header := request.Header
	return sha256.Sum256(fmt.Appendf(nil, "%d %q %q %q %q %q", route.Installation, route.Scope,
		request.Method, request.URL, header.Get("Accept"), header.Get("X-GitHub-Api-Version")))
}

func (a *answers) get(key answerKey) *answer {
	a.mu.Lock()
	defer a.mu.Unlock()
	kept, _ := a.byKey.Get(key)
	return kept
}

// conditional returns a copy of the request that can be sent, whether or not another copy has been.
func conditional(request *http.Request, kept *answer) (outgoing *http.Request, err error) {
	outgoing = request.Clone(request.Context())
	if kept != nil {
		outgoing.Header.Set("If-None-Match", kept.header.Get("Etag"))
	}
	if request.GetBody != nil {
		outgoing.Body, err = request.GetBody()
	}
	return outgoing, err
}

// inPlaceOf turns GitHub's 304 into the 200 that it stands for.
func (a *answer) inPlaceOf(response *http.Response) *http.Response {
	a.unchanged.Store(true)
	response.Body.Close()
	for name, values := range a.header {
		hasNewerLinks := name == "Link" && response.Header.Get(name) != ""
		if !hasNewerLinks {
			response.Header[name] = values
		}
	}
	response.StatusCode = http.StatusOK
	response.Status = "200 OK"
	response.Body = io.NopCloser(bytes.NewReader(a.body))
	response.ContentLength = int64(len(a.body))
	response.Header.Set("Content-Length", strconv.Itoa(len(a.body)))
	return response
}

// keep stores the response if it can be asked for conditionally. It closes the body if it fails.
func (a *answers) keep(key answerKey, request *http.Request, response *http.Response) error {
	isTagged := response.StatusCode == http.StatusOK && response.Header.Get("Etag") != ""
	if request.Method != http.MethodGet || !isTagged {
		a.set(key, nil)
		return nil
	}
	body, isWhole, err := peek(response, maxAnswerBytes)
	if err != nil {
		return err
	}
	if !isWhole || isFullLastPage(request, response, body) {
		a.set(key, nil)
		return nil
	}
	kept := &answer{header: http.Header{}, body: bytes.Clone(body)}
	for _, name := range keptHeaders {
		if value := response.Header.Get(name); value != "" {
			kept.header.Set(name, value)
		}
	}
	a.set(key, kept)
	return nil
}

// isFullLastPage reports whether a list can gain a next page while this one, and so its ETag, stays the same.
func isFullLastPage(request *http.Request, response *http.Response, body []byte) bool {
	if !bytes.HasPrefix(body, []byte("[")) || strings.Contains(response.Header.Get("Link"), `rel="next"`) {
		return false
	}
	perPage, _ := strconv.Atoi(request.URL.Query().Get("per_page"))
	if perPage < 1 {
		perPage = 30
	}
	var items []struct{}
	_ = json.Unmarshal(body, &items) // it counts even the items that are no objects
	return len(items) >= min(perPage, 100)
}

// set replaces the key's answer, or with nil removes it.
func (a *answers) set(key answerKey, kept *answer) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.byKey.Remove(key)
	if kept == nil {
		return
	}
	a.byKey.Add(key, kept)
	a.bytes += kept.size()
	for a.bytes > a.maxBytes {
		a.byKey.RemoveOldest()
	}
}
