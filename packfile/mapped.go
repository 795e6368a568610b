package packfile

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"sync/atomic"

	"github.com/go-git/go-git/v5/plumbing"
	"golang.org/x/sys/unix"
)

const (
	packSuffix  = ".pack"
	indexSuffix = ".idx"
)

// mapping is a file in memory. It stays readable after the file is deleted.
type mapping struct {
	data []byte
	path string
	info fs.FileInfo
}

func mapFile(path string) (mapping, error) {
	file, err := os.Open(path)
	if err != nil {
		return mapping{}, err
	}
	defer func() { _ = file.Close() }()
	m := mapping{path: path}
	if m.info, err = file.Stat(); err != nil || m.info.Size() == 0 {
		return m, err
	}
	if m.data, err = unix.Mmap(int(file.Fd()), 0, int(m.info.Size()), unix.PROT_READ, unix.MAP_SHARED); err != nil {
		return m, &fs.PathError{Op: "mmap", Path: path, Err: err}
	}
	return m, nil
}

// current reports whether the path still names the file that was mapped.
func (m mapping) current() bool {
	info, err := os.Stat(m.path)
	return err == nil && os.SameFile(info, m.info) && info.Size() == m.info.Size()
}

// guard runs read, which touches mapped files. If one was cut short or its disk
// fails, the kernel sends SIGBUS, which would otherwise end the process.
func guard(read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch fault := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = fmt.Errorf("%w: a mapped file is cut short or unreadable", ErrCorrupt)
		default:
			panic(fault)
		}
	}()
	return blame(ErrCorrupt, read())
}

// storedPack is a pack and its index, unmapped when its last user releases it.
type storedPack struct {
	index
	packFile, indexFile mapping
	serial              uint64
	users               atomic.Int64
}

// openStoredPack opens name.pack and name.idx.
func openStoredPack(name string) (*storedPack, error) {
	p := &storedPack{serial: packSerial.Add(1)}
	p.users.Store(1)
	var packErr, indexErr error
	p.packFile, packErr = mapFile(name + packSuffix)
	p.indexFile, indexErr = mapFile(name + indexSuffix)
	err := errors.Join(packErr, indexErr)
	if err == nil {
		err = guard(p.check)
	}
	if err != nil {
		p.release()
		return nil, fmt.Errorf("open %s: %w", name, err)
	}
	return p, nil
}

func (p *storedPack) check() (err error) {
	if p.index, err = parseIndex(p.indexFile.data); err != nil {
		return err
	}
	data := p.packFile.data
	if len(data) < packHeaderLen+checksumLen {
		return formatError("the pack is cut short")
	}
	count, err := parsePackHeader(data)
	if err == nil && (count != int64(p.count) || !bytes.HasSuffix(data, p.packChecksum)) {
		return formatError("the pack does not match its index")
	}
	return err
}

func (p *storedPack) release() {
	if p.users.Add(-1) == 0 {
		cache.forget(p.serial)
		// These fail only for a file that was never mapped.
		_ = unix.Munmap(p.packFile.data)
		_ = unix.Munmap(p.indexFile.data)
	}
}

// seek points d.memory at an entry.
func (p *storedPack) seek(d *decoder, offset int64) error {
	end := int64(len(p.packFile.data) - checksumLen)
	if offset < packHeaderLen || offset >= end {
		return badFormat("offset %d is outside the pack", offset)
	}
	d.memory.Reset(p.packFile.data[offset:end])
	return nil
}

func (p *storedPack) open(d *decoder, offset int64) error {
	if err := p.seek(d, offset); err != nil {
		return err
	}
	return d.open(&d.memory, offset)
}

// follow visits the entry at offset and then each base under it, until visit
// says to stop or an entry is no delta. It returns the last header that it read.
func (p *storedPack) follow(d *decoder, offset int64, visit func(offset int64) (more bool)) (h header, err error) {
	for range p.count { // a longer chain is a loop
		if !visit(offset) {
			return h, nil
		}
		if err := p.seek(d, offset); err != nil {
			return h, err
		}
		if h, err = readHeader(&d.memory, offset); err != nil || !h.kind.IsDelta() {
			return h, err
		}
		offset = h.baseOffset
		if h.kind == plumbing.REFDeltaObject {
			var ok bool
			if offset, ok = p.find(h.baseID); !ok {
				return h, badFormat("delta base %s is not in the pack", h.baseID)
			}
		}
	}
	return h, formatError("a chain of deltas is circular")
}

func (p *storedPack) stat(d *decoder, offset int64) (plumbing.ObjectType, int64, error) {
	root, err := p.follow(d, offset, func(int64) bool { return true })
	if err == nil {
		err = p.open(d, offset)
	}
	return root.kind, d.outSize, err
}

func (p *storedPack) load(d *decoder, offset int64) (*content, error) {
	var base *content
	var chain []int64
	_, err := p.follow(d, offset, func(offset int64) bool {
		if base = cache.get(place{p.serial, offset}); base == nil {
			chain = append(chain, offset)
		}
		return base == nil
	})
	if err != nil {
		return nil, err
	}
	return d.rebuild(base, p.serial, chain, p.open)
}
