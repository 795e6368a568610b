package fakegithub

import (
	"cmp"
	"encoding/json"
	"fmt"
	"html"
	"net/http"
	"net/url"
)

const appPath = "/github-apps/" + slug

// registration is a manifest that a browser has posted. It becomes the stand-in's one App.
type registration struct {
	URL         string            `json:"url"`
	RedirectURL string            `json:"redirect_url"`
	Permissions map[string]string `json:"default_permissions"`

	owner, state, code string
}

// SignIn says whose browser visits the site, and takes the App off every repository.
func (s *Server) SignIn(login string) {
	defer s.locked()()
	s.visitor = login
	for _, r := range s.repos {
		r.installed = false
	}
}

func (s *Server) routeManifest(site *http.ServeMux) {
	site.HandleFunc("POST /settings/apps/new", s.showManifest)
	site.HandleFunc("POST /organizations/{org}/settings/apps/new", s.showManifest)
	site.HandleFunc("POST /settings/apps", s.register)
	site.HandleFunc("GET "+appPath+"/installations/new", func(w http.ResponseWriter, _ *http.Request) {
		showButton(w, appPath+"/installations", "install")
	})
	site.HandleFunc("POST "+appPath+"/installations", s.install)
}

func showButton(w http.ResponseWriter, action, name string) {
	fmt.Fprintf(w, `<!doctype html><form method=post action=%q><button id=%s>%[2]s</button></form>`, action, name)
}

func (s *Server) showManifest(w http.ResponseWriter, r *http.Request) {
	var posted registration
	err := json.Unmarshal([]byte(r.PostFormValue("manifest")), &posted)
	if err != nil || posted.URL == "" {
		http.Error(w, "Invalid GitHub App configuration", http.StatusUnprocessableEntity)
		return
	}
	unlock := s.locked()
	posted.owner = cmp.Or(r.PathValue("org"), s.visitor, "ivy-dev")
	posted.state = r.URL.Query().Get("state")
	s.registration = posted
	unlock()
	showButton(w, "/settings/apps", "create")
}

func (s *Server) register(w http.ResponseWriter, r *http.Request) {
	unlock := s.locked()
	s.registration.code = randomText(40)
	s.options.Permissions = s.registration.Permissions
	query := url.Values{"code": {s.registration.code}, "state": {s.registration.state}}
	next := s.registration.RedirectURL + "?" + query.Encode()
	unlock()
	http.Redirect(w, r, next, http.StatusFound)
}

func (s *Server) convertManifest(c *call) answer {
	if c.PathValue("code") != s.registration.code {
		return notFound
	}
	s.registration.code = ""
	return created(map[string]any{
		"id": s.AppID, "slug": slug, "owner": s.userJSON(s.registration.owner), "pem": string(s.PrivateKey),
	})
}

// install takes only the owner's repositories, as the App is private.
func (s *Server) install(w http.ResponseWriter, _ *http.Request) {
	unlock := s.locked()
	owner := s.registration.owner
	for _, r := range s.repos {
		r.installed = r.name.Owner() == owner
	}
	unlock()
	fmt.Fprintf(w, "<!doctype html><p id=installed>Installed on %s", html.EscapeString(owner))
}
