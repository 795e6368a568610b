package confine

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// system is what every program may need. Most of /etc is left out: it holds keys, and
// settings with tokens. Without its profile, a login shell keeps the PATH that it is given.
var system = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store", "/gnu/store",
	"/sys/devices/system/cpu", "/var/lib/ca-certificates",
	"/etc/alternatives", "/etc/ld.so.*", "/etc/ld-musl-*", "/etc/passwd", "/etc/group", "/etc/nsswitch.conf",
	"/etc/hosts", "/etc/protocols", "/etc/services", "/etc/localtime", "/etc/timezone", "/etc/locale.alias",
	"/etc/os-release", "/etc/debian_version", "/etc/shells", "/etc/inputrc", "/etc/terminfo", "/etc/mime.types",
	"/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/ca-bundle.pem", "/etc/ssl/openssl.cnf", "/etc/ca-certificates",
	"/etc/pki/ca-trust", "/etc/pki/java", "/etc/pki/tls/certs", "/etc/pki/tls/cert.pem", "/etc/pki/tls/openssl.cnf",
	"/etc/crypto-policies", "/etc/fonts", "/etc/java*", "/etc/maven/m2.conf", "/etc/maven/logging",
	"/etc/perl", "/etc/php", "/etc/python3*", "/etc/R", "/etc/chromium.d",
	"/etc/claude-code", "/etc/codex", "/etc/gemini-cli", // an organization's rules for its agents
}

// systemSettings are the places under /usr that stand for /etc and /var.
var systemSettings = []string{"/usr/etc", "/usr/local/etc", "/usr/local/var"}

var (
	// programDirs are the names of the directories in which an installation keeps its programs.
	programDirs = []string{"bin", "sbin", "shims"}
	// besidePrograms is what those programs need of their installation.
	besidePrograms = []string{"bin", "lib", "lib64", "libexec", "include", "share", "Cellar", "opt", "pyvenv.cfg"}
	// besideShims is what a version manager needs too, such as pyenv, rbenv, asdf or mise.
	besideShims = []string{"versions", "version", "installs", "plugins", "pyenv.d", "rbenv.d"}
	// toolchainMarks tell an installation that is needed whole: Go, a JDK, Maven or conda.
	toolchainMarks = []string{"go.env", "lib/modules", "bin/m2.conf", "conda-meta"}
	// toolchainSettings may hold a registry's password.
	toolchainSettings = []string{
		".*", "lib/.*", "lib/*/.npmrc", "lib/*/.env", "bin/*activate*", "pip.conf", "conf/settings.xml",
		"condarc", "conda-meta", "pkgs", "etc/conda", "etc/jupyter", "etc/npmrc", "etc/gemrc", "etc/gitconfig",
	}
	// toolchainPlaces are where an installation has toolchains: as itself, as a version manager's, as conda's or Volta's.
	toolchainPlaces = []string{".", "versions/*", "installs/*/*", "envs/*", "tools/image/*/*"}
)

func (v *View) addSystem() {
	for _, pattern := range system {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			v.add(path)
		}
	}
}

// addTools adds the programs on PATH, and the places where version managers keep what those start.
func (v *View) addTools(getenv func(string) string) {
	for _, dir := range filepath.SplitList(getenv("PATH")) {
		if filepath.IsAbs(dir) {
			v.addProgramsIn(dir)
		}
	}
	v.add(realPath(cmp.Or(getenv("RUSTUP_HOME"), filepath.Join(v.home, ".rustup"))))
	v.hideSettings(filepath.Join(v.home, ".volta"))
	v.add(filepath.Join(v.home, ".volta", "tools"))
	v.add(filepath.Join(v.home, ".tool-versions"))
}

// addProgramsIn adds a directory of programs with its installation, and those that it links to.
func (v *View) addProgramsIn(path string) {
	dir := realPath(path)
	files, err := os.ReadDir(dir)
	if err != nil {
		return
	}
	if v.isPrivate(dir) {
		return
	}
	v.addLinks(path)
	if v.scanned[dir] {
		return
	}
	v.scanned[dir] = true
	// Any other directory on PATH may be the user's downloads, or their home.
	isForPrograms := slices.Contains(programDirs, filepath.Base(dir))
	if isForPrograms {
		v.add(dir)
		v.addInstallation(filepath.Dir(dir))
	}
	for _, file := range files {
		if isForPrograms && isLeftAmongPrograms(file) {
			v.private = append(v.private, filepath.Join(dir, file.Name()))
			continue
		}
		if !isForPrograms || file.Type()&fs.ModeSymlink != 0 {
			v.AddProgram(filepath.Join(dir, file.Name()))
		}
	}
}

// isLeftAmongPrograms is true of a hidden file or directory that is no program, such as .env or .git.
func isLeftAmongPrograms(file fs.DirEntry) bool {
	if !strings.HasPrefix(file.Name(), ".") {
		return false
	}
	info, err := file.Info()
	return err != nil || info.IsDir() || info.Mode()&0o111 == 0
}

// AddProgram shows the program at an absolute path, with its installation. It passes over any other file.
func (v *View) AddProgram(path string) {
	info, err := os.Stat(path)
	if err != nil {
		return
	}
	isProgram := info.Mode().IsRegular() && info.Mode()&0o111 != 0
	if !isProgram {
		return
	}
	v.add(path)
	resolved := realPath(path)
	const packages = "/node_modules"
	for _, name := range []string{path, resolved} {
		if project, _, isPackaged := strings.Cut(name, packages+"/"); isPackaged {
			v.add(project + packages)
		}
	}
	if dir := filepath.Dir(resolved); slices.Contains(programDirs, filepath.Base(dir)) {
		v.addProgramsIn(dir)
	}
}

// addInstallation adds what programs need of the directory above theirs. The rest of it may
// be anything, such as cargo's credentials.
func (v *View) addInstallation(root string) {
	has := func(name string) bool {
		_, err := os.Stat(filepath.Join(root, name))
		return err == nil
	}
	isThisCheckout := has(".git") && Holds(root, realPath("."))
	needed := besidePrograms
	switch {
	case Holds(root, v.home) || isThisCheckout:
		return
	case root == realPath(filepath.Join(v.home, ".local")):
		needed = []string{"lib"} // its share holds keyrings
	case slices.ContainsFunc(toolchainMarks, has):
		needed = []string{"."}
	case has("shims"):
		needed = slices.Concat(besidePrograms, besideShims)
	}
	v.hideSettings(root)
	for _, name := range needed {
		v.add(filepath.Join(root, name))
	}
}

func (v *View) hideSettings(root string) {
	for _, place := range toolchainPlaces {
		for _, name := range toolchainSettings {
			found, _ := fs.Glob(os.DirFS(root), filepath.Join(place, name)) // the patterns are sound
			for _, file := range found {
				v.unshown = append(v.unshown, realPath(filepath.Join(root, file)))
			}
		}
	}
}
