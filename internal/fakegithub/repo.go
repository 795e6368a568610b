package fakegithub

import (
	"bytes"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/storage/filesystem/dotgit"
	"github.com/google/go-github/v66/github"

	"github.com/gitdoor/gitdoor/internal/git/gitcmd"
	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// Repo is a repository on the stand-in.
type Repo struct {
	ID  policy.RepoID
	Dir string // the bare repository; no rule hinders a push to this path, whose pusher PusherEnv names

	server            *Server
	name              policy.RepoName
	public, installed bool
	defaultBranch     policy.Branch
	born              bool          // it has had a branch
	firstPushed       policy.Branch // by the latest push while it had none
	roles             map[policy.UserID]string
	rules             []rule
	checkWorkflows    bool
	workflowTimeouts  int
	archived          bool
	pullsOff          bool
	pulls             []*pull
	issues            []*Issue
	checks            []Check
	hasSamples        bool
	playing           *playingRun
	activity          activity
	headLag           int
	lfsLocks          []lfsLock
	maxLFSBatch       int
	gitFrom           *url.URL
}

// AddRepo adds an empty, private repository, with the App installed on it and
// main as its default branch.
func (s *Server) AddRepo(name policy.RepoName) (*Repo, error) {
	if _, err := policy.ParseRepoName(string(name)); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(s.options.Dir, "repo-*.git")
	if err != nil {
		return nil, err
	}
	// Written out, since thousands of tests would each wait for `git init`.
	r := &Repo{Dir: dir, server: s, installed: true, defaultBranch: "main", roles: map[policy.UserID]string{}}
	r.activity = activity{tips: map[policy.Branch]oid.ID{}, announced: map[policy.Branch][]*move{}}
	if err := r.files().Initialize(); err != nil {
		return nil, err
	}
	config := "[receive]\n\tautogc = false\n" +
		fmt.Sprintf("[core]\n\trepositoryformatversion = 0\n\tbare = true\n\thooksPath = %q\n", s.hooksDir())
	if err := r.replaceFile("config", config); err != nil {
		return nil, err
	}
	if err := r.setHead("main"); err != nil {
		return nil, err
	}
	defer s.locked()()
	if err := r.claim(name); err != nil {
		return nil, err
	}
	r.ID = policy.RepoID(s.nextID())
	s.repos[r.ID] = r
	return r, nil
}

func (r *Repo) claim(name policy.RepoName) error {
	if holder, moved := r.server.lookUp(name.Owner(), name.Name()); holder != nil && holder != r && !moved {
		return fmt.Errorf("the repository %s exists", name)
	}
	r.name = name
	r.server.names[name.Lower()] = r
	r.server.installationOn(name.Owner())
	return nil
}

// lookUp returns the repository that has the name or, if it has moved, had it last.
func (s *Server) lookUp(owner, name string) (r *Repo, moved bool) {
	key := policy.RepoName(owner + "/" + name).Lower()
	r = s.names[key]
	return r, r != nil && r.name.Lower() != key
}

// Name returns the repository's current name.
func (r *Repo) Name() policy.RepoName {
	defer r.server.locked()()
	return r.name
}

// Rename renames or transfers the repository. The old name leads to it until
// another takes that name. It panics if the new name is taken.
func (r *Repo) Rename(name policy.RepoName) {
	defer r.server.locked()()
	must(r, r.claim(name))
}

// SetDefaultBranch points the repository's HEAD at a branch.
func (r *Repo) SetDefaultBranch(branch policy.Branch) {
	defer r.server.locked()()
	must(r, r.setHead(branch))
}

// SetPublic lets anyone read the repository, or stops that.
func (r *Repo) SetPublic(public bool) {
	defer r.server.locked()()
	r.public = public
}

// SetArchived makes every push to the repository get a 403, or stops that.
func (r *Repo) SetArchived(archived bool) {
	defer r.server.locked()()
	r.archived = archived
}

// UseSHA256 turns an empty repository into one with SHA-256 object ids. Only git can read it then.
func (r *Repo) UseSHA256() {
	const config = "[core]\n\trepositoryformatversion = 1\n\tbare = true\n[extensions]\n\tobjectFormat = sha256\n"
	defer r.server.locked()()
	must(r, r.replaceFile("config", config))
}

// SetInstalled adds the repository to its owner's installation, or takes it out.
func (r *Repo) SetInstalled(installed bool) {
	defer r.server.locked()()
	r.installed = installed
}

// SetRole gives a user a role: admin, maintain, write, triage, read or none.
// Any other name is a custom role built on write.
func (r *Repo) SetRole(login, role string) {
	defer r.server.locked()()
	r.roles[r.server.mustAccount(login).ID] = role
}

// permission returns the coarse form of a user's role.
func (r *Repo) permission(a *account) string {
	switch role := r.roles[a.ID]; role {
	case "admin":
		return role
	case "triage", "read":
		return "read"
	case "", "none":
		if r.public {
			return "read"
		}
		return "none"
	}
	return "write"
}

func (r *Repo) canPush(a *account) bool {
	return r.permission(a) == "write" || r.permission(a) == "admin"
}

// ServeGitFrom sends the repository's git traffic, once it is authorized, to the
// repository at this loopback URL, with the URL's user and password. Rules are
// then that server's, and pull requests still read Dir.
func (r *Repo) ServeGitFrom(repoURL string) {
	defer r.server.locked()()
	r.gitFrom = must(url.Parse(repoURL))
}

func (r *Repo) installation() *installation {
	if !r.installed {
		return nil
	}
	return r.server.installationOn(r.name.Owner())
}

func (r *Repo) json() *github.Repository {
	return &github.Repository{
		ID: new(int64(r.ID)), Name: new(r.name.Name()), FullName: new(string(r.name)), Private: new(!r.public),
		Owner: &github.User{Login: new(r.name.Owner())}, DefaultBranch: new(string(r.defaultBranch)),
		URL: new(r.apiURL()),
	}
}

// fullJSON has what GitHub tells only when it is asked for the repository itself.
func (r *Repo) fullJSON() any {
	full := struct {
		*github.Repository
		HasPulls   bool   `json:"has_pull_requests"`
		CloneToken string `json:"temp_clone_token"`
		Parent     any    `json:"parent,omitempty"`
	}{Repository: r.json(), HasPulls: !r.pullsOff, CloneToken: Credential}
	if stray := r.server.stray; stray != nil && stray != r {
		full.Parent = stray.fullJSON()
	}
	return full
}

func (r *Repo) url() string { return r.server.GitURL + "/" + string(r.name) }

func (r *Repo) apiURL() string { return r.server.APIURL + "/repos/" + string(r.name) }

func (r *Repo) files() *dotgit.DotGit { return dotgit.New(osfs.New(r.Dir)) }

// tip returns the zero id for a branch that does not exist.
func (r *Repo) tip(branch policy.Branch) oid.ID {
	ref, err := r.files().Ref(plumbing.ReferenceName(branch.Ref()))
	if err != nil {
		return oid.ID{}
	}
	return oid.ID(ref.Hash())
}

func (r *Repo) branches() (branches []policy.Branch) {
	refs, _ := r.files().Refs()
	for _, ref := range refs {
		if branch, ok := policy.Ref(ref.Name()).Branch(); ok && !strings.HasSuffix(string(branch), ".lock") {
			branches = append(branches, branch)
		}
	}
	return branches
}

func (r *Repo) isAncestor(ancestor, of oid.ID) bool {
	_, err := r.git(nil, nil, "merge-base", "--is-ancestor", ancestor.String(), of.String())
	return err == nil
}

func (r *Repo) setHead(branch policy.Branch) error {
	r.defaultBranch = branch
	return r.replaceFile("HEAD", "ref: "+string(branch.Ref())+"\n")
}

// replaceFile never lets a running git read half of a file.
func (r *Repo) replaceFile(name, text string) error {
	path := filepath.Join(r.Dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(path+".lock", []byte(text), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".lock", path)
}

// settle does what GitHub does after a push. It runs before each answer, since
// a push to Dir is not seen. A write that fails is tried again by the next call.
func (r *Repo) settle() {
	if !r.born {
		r.born = r.chooseDefault()
	}
	for _, p := range r.pulls {
		p.follow(r)
	}
}

// chooseDefault makes the first branch of an empty repository its default.
func (r *Repo) chooseDefault() bool {
	candidates := append([]policy.Branch{r.firstPushed, r.defaultBranch}, r.branches()...)
	for _, branch := range candidates {
		if branch != "" && !r.tip(branch).IsZero() {
			return r.setHead(branch) == nil
		}
	}
	return false
}

func (r *Repo) git(env []string, stdin io.Reader, args ...string) (string, error) {
	env = append([]string{"GIT_DIR=" + r.Dir}, env...)
	return gitcmd.Command{Dir: r.Dir, Args: args, Env: env, Stdin: stdin}.Output(r.server.ctx)
}

// gitBytes returns git's output untrimmed.
func (r *Repo) gitBytes(args ...string) ([]byte, error) {
	var out bytes.Buffer
	err := gitcmd.Command{Dir: r.Dir, Args: args, Env: []string{"GIT_DIR=" + r.Dir}, Stdout: &out}.Run(r.server.ctx)
	return out.Bytes(), err
}
