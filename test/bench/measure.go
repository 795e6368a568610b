package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// command runs a program with nothing of the machine's git config, and returns
// its output and the CPU time that it and its children took.
func command(dir string, env []string, stdin io.Reader, program string, args ...string) ([]byte, time.Duration) {
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = dir, stdin, &stderr
	cmd.Env = environment(dir, env)
	stdout := must(cmd.StdoutPipe())
	check(cmd.Start())
	// Wait keeps one of Go's processors for up to 10 ms, which the door and the
	// stand-in would then lack. Reading keeps none, so it comes first.
	out := must(io.ReadAll(stdout))
	if err := cmd.Wait(); err != nil {
		check(fmt.Errorf("%s %s: %w\n%s%s", program, strings.Join(args, " "), err, out, &stderr))
	}
	return out, cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
}

func environment(home string, more []string) []string {
	return append([]string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + home, "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0", "GIT_SSL_CAINFO=" + os.Getenv("GIT_SSL_CAINFO"),
	}, more...)
}

func git(dir string, env []string, args ...string) string {
	out, _ := command(dir, env, nil, "git", args...)
	return strings.TrimSpace(string(out))
}

// cpuSoFar covers this process, and every child that has ended.
func cpuSoFar() (total time.Duration) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var usage syscall.Rusage
		check(syscall.Getrusage(who, &usage))
		total += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	return total
}

func timed(work func()) time.Duration {
	start := time.Now()
	work()
	return time.Since(start)
}

// interleave runs each of n sides once a round, the first in turn, after a round
// that warms them, and returns their medians.
func interleave(rounds, n int, sample func(side int) time.Duration) []time.Duration {
	samples := make([][]time.Duration, n)
	for round := range rounds + 1 {
		for turn := range n {
			side := (round + turn) % n
			if took := sample(side); round > 0 {
				samples[side] = append(samples[side], took)
			}
		}
	}
	medians := make([]time.Duration, n)
	for side := range n {
		medians[side] = median(samples[side])
	}
	return medians
}

func repeat(rounds int, sample func() time.Duration) time.Duration {
	return interleave(rounds, 1, func(int) time.Duration { return sample() })[0]
}

func median(samples []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}

func (o options) fewRounds() int { return max(1, o.rounds/5) }

func ms(d time.Duration) string {
	if d < 10*time.Millisecond {
		return fmt.Sprintf("%.2f ms", d.Seconds()*1000)
	} else if d < 100*time.Millisecond {
		return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
	}
	return fmt.Sprintf("%.0f ms", d.Seconds()*1000)
}

func ratio(a, b time.Duration) string { return fmt.Sprintf("%.2fx", a.Seconds()/b.Seconds()) }

func heading(columns ...string) {
	fmt.Printf("\n| %s |\n|%s\n", strings.Join(columns, " | "), strings.Repeat("---|", len(columns)))
}

func row(cells ...string) { fmt.Printf("| %s |\n", strings.Join(cells, " | ")) }

func comparisonHeading() { heading("Work", "Direct", "Plain proxy", "Door", "Door's time") }

// comparison takes the medians of the direct side, the plain proxy and the door.
func comparison(work string, took []time.Duration) {
	row(work, ms(took[0]), ratio(took[1], took[0]), ratio(took[2], took[0]), ms(took[2]))
}
