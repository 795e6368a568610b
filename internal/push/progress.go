package push

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
)

// showFirstFetch tells the sender why its push waits, for as long as the mirror has its
// first fetch. That takes as long as a clone, and an agent would take silence for a hang.
func (p *Push) showFirstFetch() (stop func()) {
	const interval = 500 * time.Millisecond
	stopped := make(chan struct{})
	var showing sync.WaitGroup
	showing.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		announced := false
		for p.mirror.Cold() {
			select {
			case <-stopped:
				return
			case <-ticker.C:
			}
			received, fetching := p.mirror.Progress()
			if !fetching || !p.request.Listening() {
				continue
			}
			if !announced {
				_, _ = io.WriteString(p.request.Messages,
					"gitdoor: the door is making its first copy of this repository; the push goes on after that\n")
				announced = true
			}
			if !p.request.Quiet {
				_, _ = fmt.Fprintf(p.request.Messages, "gitdoor: %s received\r", humanize.IBytes(received))
			}
		}
	})
	return func() {
		close(stopped)
		showing.Wait()
	}
}
