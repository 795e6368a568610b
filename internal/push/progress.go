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
func (s *sandboxPush) showFirstFetch() (stop func()) {
	const interval = 500 * time.Millisecond
	stopped := make(chan struct{})
	var showing sync.WaitGroup
	showing.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		announced := false
		for s.mirror.Cold() {
			select {
			case <-stopped:
				return
			case <-ticker.C:
			}
			received, fetching := s.mirror.Progress()
			if !fetching || !s.request.Listening() {
				continue
			}
			if !announced {
				_, _ = io.WriteString(s.request.Messages,
					"gitdoor: the door is making its first copy of this repository; the push goes on after that\n")
				announced = true
			}
			if !s.request.Quiet {
				_, _ = fmt.Fprintf(s.request.Messages, "gitdoor: %s received\r", humanize.IBytes(received))
			}
		}
	})
	return func() {
		close(stopped)
		showing.Wait()
	}
}
