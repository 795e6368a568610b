package fakegithub

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	lfsType       = "application/vnd.git-lfs+json"
	storagePrefix = "/lfs-storage/"
	hrefLife      = 15 * time.Minute
)

var lfsID = regexp.MustCompile(`^[0-9a-f]{64}$`)

type lfsObject struct {
	OID     string               `json:"oid"`
	Size    int64                `json:"size"`
	Actions map[string]lfsAction `json:"actions,omitempty"`
	Error   *lfsError            `json:"error,omitempty"`
}

type lfsAction struct {
	Href      string            `json:"href"`
	Header    map[string]string `json:"header,omitempty"`
	ExpiresIn int               `json:"expires_in"`
}

type lfsError struct {
	Code    int    `json:"code,omitempty"`
	Message string `json:"message"`
}

// routeLFS puts the objects on another listener, as GitHub's are on S3.
func (s *Server) routeLFS(site, storage *http.ServeMux) {
	site.HandleFunc("POST /{owner}/{repo}/info/lfs/objects/batch", s.batch)
	site.HandleFunc("POST /{owner}/{repo}/info/lfs/locks/verify", s.verifyLocks)
	const object = storagePrefix + "{repoID}/{oid}"
	for _, mux := range []*http.ServeMux{storage, site} { // the site is where RedirectLFS leads
		mux.HandleFunc("GET "+object, s.signedHref(serveObject))
		mux.HandleFunc("PUT "+object, s.signedHref(s.upload))
	}
	storage.HandleFunc("POST "+object+"/verify", s.verify)
}

func serveObject(w http.ResponseWriter, r *http.Request, path string) {
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeFile(w, r, path)
}

// RedirectLFS has storage answer each request with a redirect of this status, until
// remove is called. Transfers go to another host. Verification, which has a
// credential in a header, stays on the same one.
func (s *Server) RedirectLFS(status int) (remove func()) {
	return s.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		query := r.URL.Query()
		if !strings.HasPrefix(r.URL.Path, storagePrefix) || query.Has("redirected") {
			next.ServeHTTP(w, r)
			return
		}
		query.Set("redirected", "true")
		location := r.URL.Path + "?" + query.Encode()
		if r.Method != http.MethodPost {
			location = s.GitURL + location
		}
		http.Redirect(w, r, location, status)
	})
}

func writeLFS(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", lfsType)
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

// authorizeLFS returns the repository and the caller's token, or refuses the request and returns nil.
func (s *Server) authorizeLFS(w http.ResponseWriter, r *http.Request, write bool) (*Repo, *token) {
	if refuseGitAgent(w, r) {
		return nil, nil
	}
	repo, t, status, text := s.authorize(r, write)
	if status != 0 {
		w.Header().Set("LFS-Authenticate", `Basic realm="GitHub"`)
		writeLFS(w, status, lfsError{Message: text})
	}
	return repo, t
}

// refuseGitAgent refuses a request that has git's own User-Agent, as GitHub is
// reported to. The status and the words are a guess.
func refuseGitAgent(w http.ResponseWriter, r *http.Request) (refused bool) {
	refused = strings.HasPrefix(r.UserAgent(), "git/")
	if refused {
		writeLFS(w, http.StatusForbidden, lfsError{Message: "This User-Agent is not that of an LFS client"})
	}
	return refused
}

type lfsLock struct {
	ID       string    `json:"id"`
	Path     string    `json:"path"`
	LockedAt time.Time `json:"locked_at"`
	Owner    struct {
		Name string `json:"name"`
	} `json:"owner"`
}

// LockFile takes an LFS lock on a path for a person.
func (r *Repo) LockFile(path, login string) {
	defer r.server.locked()()
	lock := lfsLock{ID: fmt.Sprint(r.server.nextID()), Path: path, LockedAt: time.Now()}
	lock.Owner.Name = login
	r.lfsLocks = append(r.lfsLocks, lock)
}

// verifyLocks lists the locks, a page at a time, as the caller's own or as others'.
func (s *Server) verifyLocks(w http.ResponseWriter, r *http.Request) {
	const pageSize = 100
	repo, t := s.authorizeLFS(w, r, true)
	if repo == nil {
		return
	}
	var request struct{ Cursor string }
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		writeLFS(w, http.StatusUnprocessableEntity, lfsError{Message: "Not a request for locks"})
		return
	}
	s.mu.Lock()
	locks := repo.lfsLocks
	s.mu.Unlock()
	first := slices.IndexFunc(locks, func(lock lfsLock) bool { return lock.ID == request.Cursor })
	locks = locks[max(first, 0):]

	response := struct {
		Ours       []lfsLock `json:"ours"`
		Theirs     []lfsLock `json:"theirs"`
		NextCursor string    `json:"next_cursor,omitempty"`
	}{Ours: []lfsLock{}, Theirs: []lfsLock{}}
	if len(locks) > pageSize {
		response.NextCursor = locks[pageSize].ID
		locks = locks[:pageSize]
	}
	for _, lock := range locks {
		if lock.Owner.Name == t.login {
			response.Ours = append(response.Ours, lock)
		} else {
			response.Theirs = append(response.Theirs, lock)
		}
	}
	writeLFS(w, http.StatusOK, response)
}

// LimitLFSBatch lowers the number of objects past which a batch gets 413. It starts at 100.
func (r *Repo) LimitLFSBatch(objects int) {
	defer r.server.locked()()
	r.maxLFSBatch = objects
}

func (r *Repo) lfsBatchLimit() int {
	defer r.server.locked()()
	return cmp.Or(r.maxLFSBatch, 100)
}

// LFSPath returns the file that holds, or would hold, the LFS object with this SHA-256.
func (r *Repo) LFSPath(sum string) string { return r.server.lfsPath(fmt.Sprint(r.ID), sum) }

func (s *Server) lfsPath(repoID, sum string) string {
	return filepath.Join(s.options.Dir, "lfs-"+repoID+"-"+sum)
}

func (s *Server) batch(w http.ResponseWriter, r *http.Request) {
	var ask struct {
		Operation string
		Objects   []lfsObject
	}
	err := json.NewDecoder(r.Body).Decode(&ask)
	repo, _ := s.authorizeLFS(w, r, ask.Operation == "upload")
	switch {
	case repo == nil:
	case !strings.HasPrefix(r.Header.Get("Accept"), lfsType):
		writeLFS(w, http.StatusNotAcceptable, lfsError{Message: "Accept must be " + lfsType})
	case err != nil || (ask.Operation != "upload" && ask.Operation != "download"):
		writeLFS(w, http.StatusUnprocessableEntity, lfsError{Message: "Not a batch request"})
	case len(ask.Objects) > repo.lfsBatchLimit():
		message := fmt.Sprintf("More than %d objects specified.", repo.lfsBatchLimit())
		writeLFS(w, http.StatusRequestEntityTooLarge, lfsError{Message: message})
	default:
		objects := []lfsObject{}
		for _, o := range ask.Objects {
			objects = append(objects, repo.offer(lfsObject{OID: o.OID, Size: o.Size}, ask.Operation))
		}
		writeLFS(w, http.StatusOK, map[string]any{"transfer": "basic", "objects": objects})
	}
}

// offer says how to move one object.
func (r *Repo) offer(o lfsObject, operation string) lfsObject {
	if !lfsID.MatchString(o.OID) || o.Size < 0 {
		o.Error = &lfsError{http.StatusUnprocessableEntity, "Invalid object"}
		return o
	}
	s := r.server
	path := fmt.Sprintf("%s%d/%s", storagePrefix, r.ID, o.OID)
	life := int(hrefLife.Seconds())
	signed := func(method string) lfsAction {
		expires := strconv.FormatInt(time.Now().Add(hrefLife).Unix(), 10)
		query := "?expires=" + expires + "&signature=" + s.sign(method, path, expires)
		return lfsAction{Href: s.storageURL + path + query, ExpiresIn: life}
	}
	_, absent := os.Stat(r.LFSPath(o.OID))
	switch {
	case operation == "download" && absent != nil:
		o.Error = &lfsError{http.StatusNotFound, "Object does not exist on the server"}
	case operation == "download":
		o.Actions = map[string]lfsAction{"download": signed(http.MethodGet)}
	case absent != nil:
		o.Actions = map[string]lfsAction{"upload": signed(http.MethodPut), "verify": {s.storageURL + path + "/verify",
			map[string]string{"Authorization": "RemoteAuth " + s.sign(path+"/verify"), "Accept": lfsType}, life}}
	}
	return o
}

func (s *Server) sign(parts ...string) string {
	mac := hmac.New(sha256.New, []byte(s.secret))
	mac.Write([]byte(strings.Join(parts, "\n")))
	return hex.EncodeToString(mac.Sum(nil))
}

// signedHref is as strict as S3 is with a presigned address.
func (s *Server) signedHref(serve func(w http.ResponseWriter, r *http.Request, path string)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		expires, _ := strconv.ParseInt(query.Get("expires"), 10, 64)
		switch {
		case r.Header.Get("Authorization") != "":
			http.Error(w, "Only one auth mechanism allowed", http.StatusBadRequest)
		case query.Get("signature") != s.sign(r.Method, r.URL.Path, query.Get("expires")) || time.Now().Unix() > expires:
			http.Error(w, "The signature does not match, or has expired", http.StatusForbidden)
		case r.ContentLength < 0:
			http.Error(w, "You must provide the Content-Length HTTP header.", http.StatusLengthRequired)
		default:
			serve(w, r, s.lfsPath(r.PathValue("repoID"), r.PathValue("oid")))
		}
	}
}

func (s *Server) upload(w http.ResponseWriter, r *http.Request, path string) {
	s.running.RLock()
	defer s.running.RUnlock()
	file, err := os.CreateTemp(s.options.Dir, "upload-")
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	defer os.Remove(file.Name())
	defer file.Close()
	sum := sha256.New()
	_, err = io.Copy(io.MultiWriter(file, sum), r.Body)
	if err != nil || hex.EncodeToString(sum.Sum(nil)) != r.PathValue("oid") {
		http.Error(w, "The content does not match its SHA-256", http.StatusBadRequest)
	} else if err := os.Rename(file.Name(), path); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

func (s *Server) verify(w http.ResponseWriter, r *http.Request) {
	if refuseGitAgent(w, r) {
		return
	}
	if r.Header.Get("Authorization") != "RemoteAuth "+s.sign(r.URL.Path) {
		writeLFS(w, http.StatusUnauthorized, lfsError{Message: "Bad credentials"})
		return
	}
	var o lfsObject
	stored, absent := os.Stat(s.lfsPath(r.PathValue("repoID"), r.PathValue("oid")))
	switch err := json.NewDecoder(r.Body).Decode(&o); {
	case absent != nil:
		writeLFS(w, http.StatusNotFound, lfsError{Message: "Object does not exist on the server"})
	case err != nil || o.OID != r.PathValue("oid") || o.Size != stored.Size():
		writeLFS(w, http.StatusUnprocessableEntity, lfsError{Message: "The object's id or size is wrong"})
	default:
		writeLFS(w, http.StatusOK, o)
	}
}
