package packfile

import (
	"context"
	"io"

	"github.com/gitdoor/gitdoor/oid"
)

// Copy writes an object that was sent, or that the store of its bases holds, or returns ErrNotFound.
// Unlike Read, it stays within the budget whatever the object's size. It returns w's error as it is.
func (p *Pack) Copy(ctx context.Context, w io.Writer, id oid.ID) error {
	d := newDecoder(ctx, p.budget, p.dir)
	defer d.release()
	row, wasSent := p.rowOf(id)
	if wasSent && p.entries[row].base == noBase {
		if err := p.openRow(d, row); err != nil {
			return err
		}
		return d.inflate(w)
	}
	var object *content
	var err error
	if wasSent {
		object, err = p.load(d, row)
	} else {
		object, err = p.bases.load(d, id)
	}
	if err != nil {
		return err
	}
	defer object.release()
	return d.copyAll(w, object)
}
