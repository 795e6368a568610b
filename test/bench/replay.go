package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gitdoor/gitdoor/internal/door/config"
	"github.com/gitdoor/gitdoor/internal/secrets"
	"github.com/gitdoor/gitdoor/policy"
	"github.com/gitdoor/gitdoor/test/secrettest"
)

// alarm is a finding of either scanner.
type alarm struct {
	RuleID    string
	File      string
	StartLine int
}

// replay gives the door's scanner and stock gitleaks the same files: planted keys, and then the text under -corpus.
func replay(o options) {
	planted := must(os.MkdirTemp(o.dir, "planted-"))
	cases := plantKeys(planted)
	heading("Scanner", "Planted keys", "Missed")
	for _, s := range scanners(o) {
		files := map[string]bool{}
		for _, found := range s.scan(planted) {
			files[found.File] = true
		}
		row(s.name, fmt.Sprint(cases), fmt.Sprint(cases-len(files)))
	}
	if o.corpus == "" {
		return
	}
	copied := must(os.MkdirTemp(o.dir, "corpus-"))
	origins, size := copyText(o.corpus, copied)
	fmt.Printf("\n%d files, %d MB of text\n", len(origins), size/1e6)
	for _, s := range scanners(o) {
		before := cpuSoFar()
		alarms := s.scan(copied)
		fmt.Printf("\n%s: %d findings in %s of CPU time\n", s.name, len(alarms), ms(cpuSoFar()-before))
		for _, found := range alarms {
			fmt.Printf("%s %s:%d\n", found.RuleID, origins[found.File], found.StartLine)
		}
	}
}

type scanner struct {
	name string
	scan func(dir string) []alarm
}

// scanners returns the door's, and gitleaks if it is on PATH.
func scanners(o options) []scanner {
	door := scanner{"door", scanWithDoor}
	if _, err := exec.LookPath("gitleaks"); err != nil {
		return []scanner{door}
	}
	scanWithGitleaks := func(dir string) (alarms []alarm) {
		report := filepath.Join(o.dir, "gitleaks.json")
		command(o.dir, nil, nil, "gitleaks", "dir", "--exit-code=0", "--redact", "--report-path", report, dir)
		check(json.Unmarshal(must(os.ReadFile(report)), &alarms))
		return alarms
	}
	return []scanner{door, {"gitleaks", scanWithGitleaks}}
}

func scanWithDoor(dir string) (alarms []alarm) {
	source := config.NewSource(&config.Config{Limits: config.Limits{ScanTimeout: time.Hour}})
	door := must(secrets.New(source, prometheus.NewRegistry()))
	eachFile(dir, func(path string, content []byte) {
		found, err := door.CheckText(ctx, secrets.Policy{Mode: policy.ObserveSecrets}, string(content))
		if len(found.Secrets) == 0 {
			check(err)
		}
		for _, finding := range found.Secrets {
			alarms = append(alarms, alarm{finding.Rule, path, finding.Line})
		}
	})
	return alarms
}

func eachFile(dir string, visit func(path string, content []byte)) {
	check(filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			visit(path, must(os.ReadFile(path)))
		}
		return err
	}))
}

// plantKeys writes a file for each kind of key in each surrounding and encoding. The seed is not the tests'.
func plantKeys(dir string) (cases int) {
	random := rand.New(rand.NewPCG(2027, 1))
	for _, surrounding := range secrettest.Surroundings() {
		for _, encoding := range slices.Concat(secrettest.Encodings(), secrettest.FileEncodings()) {
			for _, key := range secrettest.Keys(random) {
				if key.Fits(surrounding) && !strings.HasPrefix(key.Rule, "gitdoor-") {
					cases++
					text := encoding.Put(surrounding.Put(key.Text))
					check(os.WriteFile(filepath.Join(dir, fmt.Sprint(cases, ".yaml")), []byte(text), 0o600))
				}
			}
		}
	}
	return cases
}

// copyText copies each file that has no NUL byte, under a new name: gitleaks skips node_modules and lockfiles.
func copyText(from, to string) (origins map[string]string, size int) {
	origins = map[string]string{}
	eachFile(from, func(path string, content []byte) {
		if !bytes.Contains(content, []byte{0}) {
			name := filepath.Join(to, fmt.Sprint(len(origins), filepath.Ext(path)))
			check(os.WriteFile(name, content, 0o600))
			origins[name] = must(filepath.Rel(from, path))
			size += len(content)
		}
	})
	return origins, size
}
