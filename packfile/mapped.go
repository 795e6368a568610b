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
	info, err := file.Stat()
	if err != nil {
		return mapping{}, err
	}
	if info.Size() == 0 {
		return mapping{path: path, info: info}, nil // mmap refuses an empty file
	}
	data, err := unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return mapping{}, &fs.PathError{Op: "mmap", Path: path, Err: err}
	}
	return mapping{data: data, path: path, info: info}, nil
}

// unchanged reports whether the path still names the file that was mapped.
func (m mapping) unchanged() bool {
	info, err := os.Stat(m.path)
	return err == nil && os.SameFile(info, m.info) && info.Size() == m.info.Size()
}

// readMapped runs read, which touches mapped files. If one was cut short or its disk
// fails, the kernel sends SIGBUS, which would otherwise end the process.
func readMapped(read func() error) (err error) {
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
	return formatErrorAs(ErrCorrupt, read())
}

// storedPack is a pack and its index, unmapped when its last user releases it.
type storedPack struct {
	index
	packFile  mapping
	indexFile mapping
	cache     *packCache
	users     atomic.Int64
}

// openStoredPack opens name.pack and name.idx.
func openStoredPack(name string, budget *Budget) (*storedPack, error) {
	p := &storedPack{cache: &packCache{shared: budget.cache}}
	p.users.Store(1)
	if err := p.mapFiles(name); err != nil {
		p.release()
		return nil, fmt.Errorf("open %s: %w", name, err)
	}
	return p, nil
}

func (p *storedPack) mapFiles(name string) error {
	var packErr, indexErr error
	p.packFile, packErr = mapFile(name + packSuffix)
	p.indexFile, indexErr = mapFile(name + indexSuffix)
	if err := errors.Join(packErr, indexErr); err != nil {
		return err
	}
	return readMapped(p.readIndex)
}

// readIndex parses the index, and checks that it belongs to the pack.
func (p *storedPack) readIndex() (err error) {
	p.index, err = parseIndex(p.indexFile.data)
	if err != nil {
		return err
	}
	data := p.packFile.data
	if len(data) < packHeaderLen+checksumLen {
		return formatError("the pack is cut short")
	}
	count, err := parsePackHeader(data)
	if err != nil {
		return err
	}
	if count != int64(p.count) || !bytes.HasSuffix(data, p.packChecksum) {
		return formatError("the pack does not match its index")
	}
	return nil
}

func (p *storedPack) release() {
	if p.users.Add(-1) == 0 {
		p.cache.clear()
		// These fail only for a file that was never mapped.
		_ = unix.Munmap(p.packFile.data)
		_ = unix.Munmap(p.indexFile.data)
	}
}

// seek points d.mapped at an entry.
func (p *storedPack) seek(d *decoder, offset int64) error {
	end := int64(len(p.packFile.data) - checksumLen)
	if offset < packHeaderLen || offset >= end {
		return formatErrorf("offset %d is outside the pack", offset)
	}
	d.mapped.Reset(p.packFile.data[offset:end])
	return nil
}

func (p *storedPack) open(d *decoder, offset int64) error {
	if err := p.seek(d, offset); err != nil {
		return err
	}
	return d.open(&d.mapped, offset)
}

// walkChain visits the entry at offset and then each base under it, until visit
// says to stop or an entry is no delta. It returns the last header that it read.
func (p *storedPack) walkChain(d *decoder, offset int64, visit func(offset int64) (more bool)) (h header, err error) {
	for range p.count { // a longer chain is a loop
		if !visit(offset) {
			return h, nil
		}
		if err := p.seek(d, offset); err != nil {
			return h, err
		}
		h, err = readHeader(&d.mapped, offset)
		if err != nil {
			return h, err
		}
		switch h.kind {
		case plumbing.OFSDeltaObject:
			offset = h.baseOffset
		case plumbing.REFDeltaObject:
			baseOffset, ok := p.find(h.baseID)
			if !ok {
				return h, formatErrorf("delta base %s is not in the pack", h.baseID)
			}
			offset = baseOffset
		default:
			return h, nil
		}
	}
	return h, formatError("a chain of deltas is circular")
}

// stat returns the type and size of the object at offset. A delta has the type of the end of its chain.
func (p *storedPack) stat(d *decoder, offset int64) (plumbing.ObjectType, int64, error) {
	root, err := p.walkChain(d, offset, func(int64) bool { return true })
	if err != nil {
		return plumbing.InvalidObject, 0, err
	}
	if err := p.open(d, offset); err != nil {
		return plumbing.InvalidObject, 0, err
	}
	return root.kind, d.objectSize, nil
}

// load builds the object at offset, starting from its nearest cached base.
func (p *storedPack) load(d *decoder, offset int64) (*content, error) {
	var cached *content
	var chain []int64
	_, err := p.walkChain(d, offset, func(offset int64) (more bool) {
		cached = p.cache.get(offset)
		if cached != nil {
			return false
		}
		chain = append(chain, offset)
		return true
	})
	if err != nil {
		return nil, err
	}
	return d.buildChain(chain, cached, p.cache, p.open)
}
