package confine

import (
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/term"
)

// streams stand between a box and the user's standard streams, of which the box gets none.
// It could type into their terminal, and open a redirected file anew, for writing.
type streams struct {
	closers []func()
}

func (s *streams) onClose(closer func()) { s.closers = append(s.closers, closer) }

func (s *streams) close() {
	for _, closer := range slices.Backward(s.closers) {
		closer()
	}
}

// connectStreams gives the command a terminal of its own for each stream that is a terminal, and else a pipe.
func connectStreams(cmd *exec.Cmd, stdin io.Reader, stdout, stderr io.Writer) (*streams, error) {
	s := &streams{}
	cmd.Stdout = pipedWriter{stdout}
	cmd.Stderr = pipedWriter{stderr}
	if isSameFile(stdout, stderr) {
		cmd.Stderr = cmd.Stdout // one pipe keeps the order
	}
	keyboard := asTerminal(stdin)
	screen := asTerminal(stdout, stderr, stdin)
	if screen != nil {
		inner, err := s.openTerminal(keyboard, screen)
		if err != nil {
			s.close()
			return nil, err
		}
		if keyboard != nil {
			cmd.Stdin = inner
		}
		if asTerminal(stdout) != nil {
			cmd.Stdout = inner
		}
		if asTerminal(stderr) != nil {
			cmd.Stderr = inner
		}
	}
	if keyboard != nil {
		return s, nil
	}
	// Were os/exec to copy the input, it would wait for its end.
	input, err := cmd.StdinPipe()
	if err != nil {
		s.close()
		return nil, err
	}
	go func() {
		_, _ = io.Copy(input, stdin)
		input.Close()
	}()
	return s, nil
}

// pipedWriter is no *os.File, so os/exec makes a pipe for it.
type pipedWriter struct{ io.Writer }

func isSameFile(a, b io.Writer) bool {
	fileA, _ := a.(*os.File)
	fileB, _ := b.(*os.File)
	infoA, _ := fileA.Stat() // nil for what is no file, which is the same as nothing
	infoB, _ := fileB.Stat()
	return os.SameFile(infoA, infoB)
}

// asTerminal returns the first of the streams that is a terminal, or nil.
func asTerminal(streams ...any) *os.File {
	for _, stream := range streams {
		if file, ok := stream.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
			return file
		}
	}
	return nil
}

// openTerminal returns a new terminal that is shown on the screen, and takes the keys of the keyboard, if any.
func (s *streams) openTerminal(keyboard, screen *os.File) (*os.File, error) {
	outer, inner, err := pty.Open()
	if err != nil {
		return nil, err
	}
	s.onClose(func() { outer.Close() })
	s.followSize(screen, outer)
	shown := make(chan struct{})
	go func() {
		defer close(shown)
		_, _ = io.Copy(screen, outer)
		_, _ = io.Copy(io.Discard, outer) // a screen that has gone must not block the command
	}()
	drain := func() {
		inner.Close()
		<-shown
	}
	if keyboard == nil {
		s.onClose(drain)
		return inner, nil
	}
	before, err := term.MakeRaw(int(keyboard.Fd()))
	if err != nil {
		drain()
		return nil, err
	}
	s.onClose(func() {
		drain()
		_, _ = io.WriteString(screen, plainModes)
		_ = term.Restore(int(keyboard.Fd()), before)
	})
	// This goes on reading after the command's end. So the terminal's late answer to a
	// query of the command's is not left for the user's shell.
	go func() {
		_, _ = io.Copy(outer, keyboard)
		_, _ = io.Copy(io.Discard, keyboard)
	}()
	return inner, nil
}

// plainModes undoes what a full-screen program leaves when it crashes: colours, a hidden
// cursor, and reports of the mouse, of the focus and of pasting.
const plainModes = "\x1b[0m\x1b[?25h\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1004l\x1b[?2004l"

func (s *streams) followSize(screen, outer *os.File) {
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	_ = pty.InheritSize(screen, outer) // a terminal may have no size
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for range resized {
			_ = pty.InheritSize(screen, outer)
		}
	}()
	s.onClose(func() {
		signal.Stop(resized)
		close(resized)
		<-stopped
	})
}
