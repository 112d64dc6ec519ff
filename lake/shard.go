package lake

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow/array"

	"lakefeed/buffer"
)

// DeleteWhere returns a set that deletes every key, committed or staged, that has
// a text in one of its columns.
//
// It lists the keys. One equality delete on that column alone would do for most
// engines, but upkeep resolves whole keys only.
func (t *Table) DeleteWhere(ctx context.Context, staged []FileSet, column int, text string, memory int) (FileSet, error) {
	// Our own last snapshot may have been compacted and expired since.
	if err := t.Refresh(ctx); err != nil {
		return FileSet{}, err
	}
	v, err := t.inventoryOf(ctx, t.head())
	if err != nil {
		return FileSet{}, err
	}
	for _, set := range staged {
		for _, f := range set.data {
			v.data = append(v.data, t.fileOf(f, 0))
		}
	}
	w := t.Format().NewWriter(ctx, memory/2)
	defer w.Abort()
	var rows []int32
	held := 0
	for _, f := range v.data {
		err := t.readColumns(ctx, f, memory/2, nil, func(r *buffer.Record, _ []uint32) error {
			rows = rows[:0]
			for row := range r.Len() {
				if string(r.Column(column).(*array.LargeBinary).Value(row)) == text {
					rows = append(rows, int32(row))
				}
			}
			err := w.Delete(r, rows)
			if held += len(rows) * r.Size() / r.Len(); err != nil || held < memory {
				return err
			}
			held = 0 // upkeep holds all keys of a file at once
			return w.deletes.finish()
		})
		if err != nil {
			return FileSet{}, err
		}
	}
	return w.Close()
}
