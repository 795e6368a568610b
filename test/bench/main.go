// Command bench times the door beside a direct connection and a plain reverse
// proxy, with real git, and prints the tables of docs/performance.md.
//
//	go run ./test/bench [-repo DIR] [-only REGEXP] [-rounds N]
//
// Everything runs on loopback, against the GitHub stand-in. The sides of a
// comparison take turns within one run, and each figure is a median.
package main

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"
	"sync"
)

type options struct {
	dir    string        // scratch
	repo   string        // to copy; empty for a generated one
	large  func() string // the same, or a generated one with a long history
	corpus string        // real text, for replay
	rounds int
}

func main() {
	var o options
	flag.StringVar(&o.repo, "repo", "", "a local repository to use in place of the generated one")
	flag.StringVar(&o.corpus, "corpus", "", "a `directory` of real text, in which replay lists what is found")
	flag.IntVar(&o.rounds, "rounds", 41, "rounds of each quick comparison; slow ones take a fifth as many")
	only := flag.String("only", "", "run only the parts whose name matches: "+
		"push, far, clone, prepared, refs, cold, lfs, api, sandbox, scale, copies, scan, sign, agent, replay")
	profile := flag.String("cpuprofile", "", "write a CPU profile of the door and the stand-in to this `file`")
	flag.Parse()
	if err := run(o, *only, *profile); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(o options, only, profile string) (err error) {
	defer func() {
		switch p := recover().(type) {
		case nil:
		case failure:
			err = p
		default:
			panic(p)
		}
	}()
	wanted := must(regexp.Compile(only))
	o.dir = must(os.MkdirTemp("", "gitdoor-bench-"))
	defer os.RemoveAll(o.dir)
	if profile != "" {
		check(pprof.StartCPUProfile(must(os.Create(profile))))
		defer pprof.StopCPUProfile()
	}
	fmt.Printf("%s, %s, %d cores\n", git(o.dir, nil, "version"), runtime.Version(), runtime.NumCPU())
	o.large = func() string { return o.repo }
	if o.repo == "" {
		o.large = sync.OnceValue(func() string {
			return generate(o.dir, shape{files: 4000, commits: 60_000, refs: 20, moreEdits: 1})
		})
		o.repo = generate(o.dir, shape{files: 4000, commits: 1000, refs: 20})
	}
	for _, part := range []struct {
		name string
		run  func(options)
	}{
		{"push", pushes}, {"far", farAway}, {"clone", clones},
		{"prepared", preparedClones}, {"refs", manyRefs}, {"cold", coldPush}, {"lfs", lfsTransfers}, {"api", apiCalls},
		{"sandbox", sandboxTool}, {"scale", scale}, {"copies", copies}, {"scan", scanning}, {"sign", signingCost},
		{"agent", agentStart}, {"replay", replay},
	} {
		// replay is slow, so it runs only when it is named.
		if wanted.MatchString(part.name) && (part.name != "replay" || only != "") {
			part.run(o)
		}
	}
	return nil
}

// failure ends the benchmark: a figure from a step that failed would be false.
type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
