package main

import (
	"io"
	"strconv"
	"strings"
	"time"
)

// agentStart times gitdoor agent up to its command's start, with a warm mirror and no door running.
func agentStart(o options) {
	r := newRig(o, false, "")
	defer r.close()
	goTool("", "build", "-o", r.Dir, "github.com/gitdoor/gitdoor/cmd/...")
	repo := r.add(repoName, o.large())
	s := r.door(repoName)
	for r.metric(`gitdoor_fetches_total{result="prepared"}`) == 0 {
		command(s.dir, s.env, nil, "sh", "-c", `rm -rf clone && "$0" clone "$1" clone`, r.Dir+"/gitdoor-sandbox", s.url)
	}
	check(r.Stop())
	var whole []time.Duration
	start := repeat(o.fewRounds(), func() time.Duration {
		advance(repo, 1)
		began := time.Now()
		out, _ := command(s.dir, nil, nil, r.Dir+"/gitdoor", "agent", "--config", r.Config,
			"--repo", string(repoName), "--requester", "slack:UIVY", "--", "date", "+%s%N")
		whole = append(whole, time.Since(began))
		return time.Unix(0, must(strconv.ParseInt(strings.TrimSpace(string(out)), 10, 64))).Sub(began)
	})
	r.Door = must(r.Serve(r.Files, io.Discard))
	heading("`gitdoor agent`", "Until the command starts", "In all")
	row(git(o.large(), nil, "rev-list", "--count", "HEAD")+" commits", ms(start), ms(median(whole)))
}
