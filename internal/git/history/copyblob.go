package history

import (
	"context"
	"io"

	"github.com/gitdoor/gitdoor/oid"
)

// CopyBlob writes a file's content. On a graph from With, it never holds a large file in memory.
func (g *Graph) CopyBlob(ctx context.Context, w io.Writer, id oid.ID) error {
	_, isMade := g.madeObject(id)
	if g.pack != nil && !isMade && g.lender(id) == nil {
		return g.pack.Copy(ctx, w, id)
	}
	content, err := g.Blob(id)
	if err != nil {
		return err
	}
	_, err = w.Write(content)
	return err
}
