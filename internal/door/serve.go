package door

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gitdoor/gitdoor/internal/door/explain"
)

// Serve serves until ctx ends, and then for shutdown_delay while /readyz says no. It takes
// no new requests after that, gives those under way limits.stall_timeout to finish, and closes the door.
func (d *Door) Serve(ctx context.Context) error {
	d.log.Info("the door is open", "url", d.URL, "admin_url", d.AdminURL, "health_url", d.HealthURL)
	d.logHead(ctx)
	group, ctx := errgroup.WithContext(ctx)
	for _, l := range d.listeners {
		group.Go(func() error {
			if err := l.server.Serve(l.Listener); !errors.Is(err, http.ErrServerClosed) {
				return err
			}
			return nil
		})
		group.Go(func() error {
			<-ctx.Done()
			d.stopping.Store(true)
			time.Sleep(d.services.config.For(ctx).ShutdownDelay)
			return d.drain(context.WithoutCancel(ctx), l)
		})
	}
	var background sync.WaitGroup
	background.Go(func() { d.services.reconciler.Watch(ctx) })
	background.Go(func() { d.services.webhooks.Run(ctx) })
	background.Go(func() { d.prewarm(ctx) })
	err := group.Wait()
	background.Wait()
	d.logHead(context.WithoutCancel(ctx))
	if errors.Is(err, errStuck) {
		return err // they may still read the mirrors, so it is the process's exit that closes those
	}
	d.close()
	d.log.Info("the door is closed")
	return err
}

var errStuck = errors.New("some requests did not end when they were cut")

// drain lets a listener's requests finish, and cuts those that take too long. A push
// that is cut after its verdict has its outcome settled by the next door.
func (d *Door) drain(ctx context.Context, l listener) error {
	const timeToEnd = 20 * time.Second // a push that is cut takes up to 10 s to store its outcome
	timeout := d.services.config.For(ctx).Limits.StallTimeout
	log := d.log.With("listener", l.Addr().String())
	if busy := l.connections.Busy(); busy > 0 {
		log.Info("waiting for requests to finish", "requests", busy, "timeout", timeout.String())
	}
	if l.shutDownWithin(ctx, timeout) == nil {
		return nil
	}
	log.Warn("cutting the requests that did not finish", "requests", l.connections.Busy())
	l.abort(explain.Unavailable("the door is shutting down"))
	_ = l.shutDownWithin(ctx, time.Second) // time for them to say so
	_ = l.server.Close()
	for start := time.Now(); l.connections.Busy() > 0; time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > timeToEnd {
			return errStuck
		}
	}
	return nil
}

func (l listener) shutDownWithin(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return l.server.Shutdown(ctx)
}

// logHead leaves the end of the audit chain where the database's owner cannot change it.
func (d *Door) logHead(ctx context.Context) {
	if head, err := d.services.store.Head(ctx); err == nil && head.Seq > 0 {
		d.log.Info("audit chain", "head", head.String())
	}
}

// ready speaks of the door alone: GitHub being down is no reason to take every door out.
// Anyone may ask, so the causes go to the log.
func (d *Door) ready(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	switch {
	case d.stopping.Load():
		return errors.New("the door is shutting down")
	case !d.warm.Load():
		return errors.New("the mirrors under prewarm are still being filled")
	}
	if err := d.services.store.Ping(ctx); err != nil {
		return d.cannotWrite("database", err)
	}
	if err := CheckWritable(d.services.config.For(ctx).CacheDir); err != nil {
		return d.cannotWrite("cache directory", err)
	}
	return nil
}

func (d *Door) cannotWrite(what string, cause error) error {
	d.log.Error("the door is not ready", "cannot_write", what, "error", cause)
	return fmt.Errorf("the %s cannot be written", what)
}

// CheckWritable writes and removes a small file in the directory, which it makes if need be.
func CheckWritable(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, "probe-")
	if err != nil {
		return err
	}
	_, err = file.Write(make([]byte, 64<<10))
	return errors.Join(err, file.Close(), os.Remove(file.Name()))
}
