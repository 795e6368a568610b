package gitwire

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/gitdoor/gitdoor/oid"
	"github.com/gitdoor/gitdoor/policy"
)

// PushCapabilities are what the door offers a pusher. push-cert is not among
// them: its commands travel inside the certificate.
const PushCapabilities = "report-status delete-refs side-band-64k quiet atomic ofs-delta " +
	"push-options object-format=sha1 agent=gitdoor"

// ErrTooManyCommands is returned with the commands up to the limit.
var ErrTooManyCommands = errors.New("too many commands")

// Push is what precedes the pack in a push.
type Push struct {
	Updates  []policy.Update // none in the probe that git sends before a large push
	Report   bool
	SideBand bool
	Quiet    bool
	// HasOptions is set if the client sent push options.
	HasOptions bool
}

// ReadPush reads the commands, and leaves r at the pack. Shallow lines and push
// options are dropped. With an error it still returns what it read, so that the
// refusal can take the form that the client asked for.
func ReadPush(r *Reader, maxCommands int) (Push, error) {
	const droppedPerCommand = 100
	var push Push
	optionsFollow := false
	dropped := 0
	drop := func(Packet) error {
		dropped++
		if dropped > droppedPerCommand*maxCommands {
			return ErrTooManyCommands
		}
		return nil
	}
	err := r.Section(func(p Packet) error {
		line, capabilities, hasCapabilities := bytes.Cut(p.Line(), []byte{0})
		if id, ok := bytes.CutPrefix(line, []byte("shallow ")); ok && !hasCapabilities {
			if _, err := oid.Parse(id); err != nil {
				return protocolError("%v", err)
			}
			return drop(p)
		}
		if hasCapabilities && len(push.Updates) > 0 {
			return protocolError("capabilities follow a later command")
		}
		if hasCapabilities {
			chosen := strings.Fields(string(capabilities))
			push.Report = slices.Contains(chosen, "report-status") || slices.Contains(chosen, "report-status-v2")
			push.SideBand = slices.Contains(chosen, "side-band-64k")
			push.Quiet = slices.Contains(chosen, "quiet")
			optionsFollow = slices.Contains(chosen, "push-options")
		}
		update, err := parseCommand(line)
		if err != nil {
			return err
		}
		if len(push.Updates) == maxCommands {
			return ErrTooManyCommands
		}
		push.Updates = append(push.Updates, update)
		return nil
	})
	if err != nil {
		return push, err
	}
	if optionsFollow {
		err = r.Section(func(p Packet) error {
			push.HasOptions = true
			return drop(p)
		})
	}
	return push, err
}

// parseCommand reads "OLD NEW REF".
func parseCommand(line []byte) (policy.Update, error) {
	const maxRefLength = 1024
	if string(line) == "push-cert" {
		return policy.Update{}, protocolError("signed pushes are not taken")
	}
	fields := bytes.SplitN(line, []byte(" "), 3)
	if len(fields) != 3 || len(fields[2]) == 0 || len(fields[2]) > maxRefLength {
		return policy.Update{}, protocolError("%.100q is not a command", line)
	}
	oldID, oldErr := oid.Parse(fields[0])
	newID, newErr := oid.Parse(fields[1])
	if errors.Join(oldErr, newErr) != nil {
		return policy.Update{}, protocolError("%.100q is not a command with SHA-1 ids", line)
	}
	return policy.Update{Ref: policy.Ref(fields[2]), Old: oldID, New: newID}, nil
}

// EncodePush returns the commands of a push of one update.
func EncodePush(u policy.Update, quiet bool) []byte {
	return EncodeAtomicPush([]policy.Update{u}, quiet)
}

// EncodeAtomicPush returns the commands of a push that makes all of its updates, or none.
func EncodeAtomicPush(updates []policy.Update, quiet bool) []byte {
	capabilities := "\x00 report-status side-band-64k agent=gitdoor"
	if quiet {
		capabilities += " quiet"
	}
	if len(updates) > 1 {
		capabilities += " atomic"
	}
	var commands []byte
	for _, u := range updates {
		commands = Appendf(commands, "%s %s %s%s", u.Old, u.New, u.Ref, capabilities)
		capabilities = "" // only the first command has them
	}
	return append(commands, Flush...)
}
