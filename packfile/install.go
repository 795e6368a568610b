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
	d := newDecoder(context.Background(), p.budget, p.dir)
	defer d.release()
	if p.appended == nil {
		if err := p.appendBases(d); err != nil {
			return err
		}
	}
	rows, end := p.indexRows()
	checksum, err := p.finishSpool(d, rows, end)
	if err != nil {
		return err
	}
	index, err := os.CreateTemp(p.dir, "index-")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(index.Name()) }() // at worst it goes with the quarantine
	const readOnly = 0o444
	err = errors.Join(
		writeIndex(index, d.out, rows, checksum),
		index.Chmod(readOnly),
		index.Close(),
		p.raw.spool.Chmod(readOnly),
	)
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

// appendedBase is a base that Install added to a thin pack. It ends where the next one starts.
type appendedBase struct {
	id  oid.ID
	end int64
}

// appendBases writes the external bases after the spool's last entry, over its checksum.
func (p *Pack) appendBases(d *decoder) error {
	slices.SortFunc(p.externalBases, oid.Compare) // so that the same pack always gets the same name
	start := p.raw.size - checksumLen
	file := io.NewOffsetWriter(p.raw.spool, start)
	out := bufio.NewWriterSize(file, 16<<10)
	var appended []appendedBase
	for _, id := range p.externalBases {
		c, err := p.loadExternalBase(d, id)
		if err != nil {
			return err
		}
		err = writeEntry(out, c.kind, c.size, func(w io.Writer) error { return d.copyAll(w, c) })
		c.release()
		if err != nil {
			return err
		}
		written, _ := file.Seek(0, io.SeekCurrent) // an OffsetWriter's Seek makes no call, and cannot fail here
		appended = append(appended, appendedBase{id: id, end: start + written + int64(out.Buffered())})
	}
	if err := out.Flush(); err != nil {
		return err
	}
	p.appended = appended
	return nil
}

// indexRows lists the entries, appended bases included, in the pack's order and
// without their CRCs. It also returns the offset at which the last one ends.
func (p *Pack) indexRows() (rows []indexRow, end int64) {
	rows = make([]indexRow, 0, p.Len()+len(p.appended))
	for row := range p.entries {
		rows = append(rows, indexRow{id: &p.entries[row].id, offset: p.entries[row].offset})
	}
	end = p.raw.size - checksumLen
	for i := range p.appended {
		rows = append(rows, indexRow{id: &p.appended[i].id, offset: end})
		end = p.appended[i].end
	}
	return rows, end
}

// finishSpool fills in the rows' CRCs and returns the pack's checksum. If bases
// were appended, the same read gives a new checksum, which it writes along with the new count.
func (p *Pack) finishSpool(d *decoder, rows []indexRow, end int64) (checksum [checksumLen]byte, err error) {
	entries := io.NewSectionReader(p.raw.spool, packHeaderLen, end-packHeaderLen)
	if len(p.appended) == 0 {
		return p.raw.checksum, fillCRCs(d, entries, rows, end)
	}
	header := packHeader(len(rows))
	sum := sha1.New()
	_, _ = sum.Write(header)
	if err := fillCRCs(d, io.TeeReader(entries, sum), rows, end); err != nil {
		return checksum, err
	}
	sum.Sum(checksum[:0])
	_, headerErr := p.raw.spool.WriteAt(header, 0)
	_, checksumErr := p.raw.spool.WriteAt(checksum[:], end)
	return checksum, errors.Join(headerErr, checksumErr)
}

// fillCRCs reads all entries, of which the last ends at end, and sets each row's CRC.
func fillCRCs(d *decoder, entries io.Reader, rows []indexRow, end int64) error {
	d.spooled.Reset(entries)
	for i := range rows {
		next := end
		if i+1 < len(rows) {
			next = rows[i+1].offset
		}
		for at := rows[i].offset; at < next; at += chunkLen {
			piece := d.chunk[:min(next-at, chunkLen)]
			if _, err := io.ReadFull(d.spooled, piece); err != nil {
				return err
			}
			rows[i].crc = crc32.Update(rows[i].crc, crc32.IEEETable, piece)
		}
	}
	return nil
}
