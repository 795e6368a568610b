package confine

import (
	"errors"
	"net"
	"os"
	"syscall"
)

// A socket stays in the network namespace in which it was made. So the box listens on its own
// loopback and hands the listeners out, and no process inside has to relay anything.

// socketPair returns this process's end, and the one for the box.
func socketPair() (*net.UnixConn, *os.File, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	syscall.CloseOnExec(ends[0])
	syscall.CloseOnExec(ends[1])
	ours, err := unixConn(ends[0])
	return ours, os.NewFile(uintptr(ends[1]), "control"), err
}

func unixConn(descriptor int) (*net.UnixConn, error) {
	file := os.NewFile(uintptr(descriptor), "control")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UnixConn), nil
}

func receiveListeners(control *net.UnixConn, count int) ([]net.Listener, error) {
	const descriptorBytes = 4
	rights := make([]byte, syscall.CmsgSpace(count*descriptorBytes))
	_, length, _, _, err := control.ReadMsgUnix(make([]byte, 1), rights)
	if err != nil {
		return nil, err
	}
	messages, _ := syscall.ParseSocketControlMessage(rights[:length])
	if len(messages) == 0 {
		return nil, errors.New("it ended early")
	}
	descriptors, err := syscall.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	var listeners []net.Listener
	for _, descriptor := range descriptors {
		file := os.NewFile(uintptr(descriptor), "listener")
		listener, err := net.FileListener(file)
		file.Close()
		if err != nil {
			return listeners, err
		}
		listeners = append(listeners, listener)
	}
	return listeners, nil
}
