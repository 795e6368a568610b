package packfile

import (
	"bufio"
	"context"
	"crypto/sha1"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gitdoor/gitdoor/oid"
)

// Install puts the pack, completed with the bases that it left out, and its
// index into packDir: a repository's objects/pack, which exists and is on the
// quarantine's file system. It overwrites nothing and syncs nothing. An empty
// pack is skipped.
func (p *Pack) Install(packDir string) error {
	if p.Len() == 0 {
		return nil
	}
	if err := p.install(packDir); err != nil {
		return fmt.Errorf("install the pack: %w", err)
	}
	return nil
}

func (p *Pack) install(packDir string) error {
	d := newDecoder(context.Background(), p.dir)
	defer d.release()
	if p.appended == nil {
		if err := p.appendBases(d); err != nil {
			return err
		}
	}
	rows, checksum, err := p.seal(d)
	if err != nil {
		return err
	}
	index, err := os.CreateTemp(p.dir, "index-")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(index.Name()) }() // at worst it goes with the quarantine
	const readOnly = 0o444
	err = errors.Join(writeIndex(index, d.out, rows, checksum), index.Chmod(readOnly), index.Close(), p.raw.spool.Chmod(readOnly))
	if err != nil {
		return err
	}
	// Readers look for the index, so the pack goes first.
	name := filepath.Join(packDir, fmt.Sprintf("pack-%x", checksum))
	if err := linkOnce(p.raw.spool.Name(), name+packSuffix); err != nil {
		return err
	}
	return linkOnce(index.Name(), name+indexSuffix)
}

// linkOnce keeps a file that is already there: it is named for its content.
func linkOnce(from, to string) error {
	if err := os.Link(from, to); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// span is an appended base, which ends where the next one starts.
type span struct {
	id  oid.ID
	end int64
}

// appendBases writes the outside bases over the spool's checksum.
func (p *Pack) appendBases(d *decoder) error {
	slices.SortFunc(p.outside, func(a, b oid.ID) int { return compareIDs(&a, &b) }) // the same pack gets the same name
	start := p.raw.size - checksumLen
	file := io.NewOffsetWriter(p.raw.spool, start)
	out := bufio.NewWriterSize(file, 16<<10)
	var appended []span
	for _, id := range p.outside {
		c, err := p.loadOutside(d, id)
		if err != nil {
			return err
		}
		err = writeEntry(out, c.kind, c.size, func(w io.Writer) error { return d.copyAll(w, c) })
		c.release()
		if err != nil {
			return err
		}
		written, _ := file.Seek(0, io.SeekCurrent) // only arithmetic
		appended = append(appended, span{id, start + written + int64(out.Buffered())})
	}
	if err := out.Flush(); err != nil {
		return err
	}
	p.appended = appended
	return nil
}

// seal reads the spool once for the index's CRCs and, if bases were appended,
// for a new checksum, which it writes along with the new count.
func (p *Pack) seal(d *decoder) ([]indexRow, [checksumLen]byte, error) {
	checksum := p.raw.checksum
	rows := make([]indexRow, 0, p.Len()+len(p.appended))
	for row := range p.entries {
		rows = append(rows, indexRow{id: &p.entries[row].id, offset: p.entries[row].offset})
	}
	end := p.raw.size - checksumLen
	for i := range p.appended {
		rows = append(rows, indexRow{id: &p.appended[i].id, offset: end})
		end = p.appended[i].end
	}

	header, sum, thin := packHeader(len(rows)), sha1.New(), len(p.appended) > 0
	_, _ = sum.Write(header)
	var body io.Reader = io.NewSectionReader(p.raw.spool, packHeaderLen, end-packHeaderLen)
	if thin {
		body = io.TeeReader(body, sum)
	}
	d.spooled.Reset(body)
	for i := range rows {
		next := end
		if i+1 < len(rows) {
			next = rows[i+1].offset
		}
		for at := rows[i].offset; at < next; at += chunkLen {
			piece := d.chunk[:min(next-at, chunkLen)]
			if _, err := io.ReadFull(d.spooled, piece); err != nil {
				return nil, checksum, err
			}
			rows[i].crc = crc32.Update(rows[i].crc, crc32.IEEETable, piece)
		}
	}
	if !thin {
		return rows, checksum, nil
	}
	sum.Sum(checksum[:0])
	_, headerErr := p.raw.spool.WriteAt(header, 0)
	_, checksumErr := p.raw.spool.WriteAt(checksum[:], end)
	return rows, checksum, errors.Join(headerErr, checksumErr)
}
