package packfile

import (
	"errors"
	"fmt"
	"io"

	"github.com/gitdoor/gitdoor/oid"
)

var (
	// ErrMalformed means that the sender's bytes are not a valid pack.
	ErrMalformed = errors.New("malformed pack")
	// ErrNotFound means that a Pack or a Store does not hold the object.
	ErrNotFound = errors.New("object not found")
	// ErrCorrupt means that a Store's own files are damaged.
	ErrCorrupt = errors.New("corrupt object store")
)

// MissingBaseError reports a delta whose base is in neither the pack nor the store.
type MissingBaseError struct{ ID oid.ID }

func (e *MissingBaseError) Error() string { return fmt.Sprintf("delta base %s is missing", e.ID) }

// formatError is a fault in the bytes being decoded. The same decoder reads
// the sender's pack and the store's, so its caller says whose bytes they were.
type formatError string

func (e formatError) Error() string { return string(e) }

func formatErrorf(format string, args ...any) error { return formatError(fmt.Sprintf(format, args...)) }

// formatErrorAs turns a formatError into sentinel, and leaves any other error as it is.
func formatErrorAs(sentinel, err error) error {
	if _, ok := errors.AsType[formatError](err); ok {
		return fmt.Errorf("%w: %s", sentinel, err.Error())
	}
	return err
}

// readError marks a failure to get bytes, which says nothing about the bytes.
type readError struct{ error }

func (e readError) Unwrap() error { return e.error }

// decodeError takes the error of a read that had to succeed. Unless the reader
// itself failed, the bytes are at fault, and it returns a formatError.
func decodeError(err error) error {
	if failure, ok := errors.AsType[readError](err); ok {
		return failure
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return formatError("the data ends early")
	}
	return formatError(err.Error())
}

// isEOF reports a clean end. A failure that merely wraps io.EOF is not one.
func isEOF(err error) bool { return err == io.EOF } //nolint:errorlint // on purpose

// notFoundError is ErrNotFound with the id. It is cheap to make, since a walk misses often.
type notFoundError oid.ID

func (e notFoundError) Error() string { return fmt.Sprintf("%v: %s", ErrNotFound, oid.ID(e)) }

func (notFoundError) Unwrap() error { return ErrNotFound }
