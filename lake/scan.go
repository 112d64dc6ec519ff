package lake

import (
	"context"
	"errors"
	"slices"

	"lakefeed/buffer"
)

// previewMemory is ample for a screen of rows.
const previewMemory = 8 << 20

// Schema returns the shape of main's rows.
func (t *Table) Schema() (*buffer.Schema, error) {
	if err := t.bindCurrent(); err != nil {
		return nil, err
	}
	return t.layout.source, nil
}

// Visitor takes what Scan reads, each record with its data sequence number. A
// row is live unless its key is among the deletes with a higher one.
type Visitor struct {
	Rows, Deletes func(r *buffer.Record, sequence int64) error
}

// Scan reads main in about memory bytes. It applies the position deletes and
// leaves the equality deletes to the visitor, since they may not fit.
func (t *Table) Scan(ctx context.Context, memory int, visit Visitor) error {
	v, err := t.mainInventory(ctx)
	if err != nil {
		return err
	}
	for _, f := range v.equality {
		if err := t.readAll(ctx, f, t.layout.keys(), memory, func(r *buffer.Record) error { return visit.Deletes(r, f.sequence) }); err != nil {
			return err
		}
	}
	for _, f := range v.data {
		if err := t.readData(ctx, v, f, memory, func(r *buffer.Record) error { return visit.Rows(r, f.sequence) }); err != nil {
			return err
		}
	}
	return nil
}

func (t *Table) mainInventory(ctx context.Context) (*inventory, error) {
	if err := t.bindCurrent(); err != nil {
		return nil, err
	}
	return t.inventoryOf(ctx, t.main)
}

func (t *Table) readData(ctx context.Context, v *inventory, f file, memory int, found func(*buffer.Record) error) error {
	hidden, err := t.readPositions(ctx, f, v.deletesOf(f), memory)
	if err != nil {
		return err
	}
	return t.readFile(ctx, f, t.layout, memory, func(r *fileReader) error {
		return r.readLive(hidden, func(record *buffer.Record, _ []uint32) error { return errors.Join(found(record), ctx.Err()) })
	})
}

var errEnough = errors.New("enough rows")

// Preview calls row for up to limit live rows of main, latest writes first.
func (t *Table) Preview(ctx context.Context, limit int, row func(r *buffer.Record, row int)) error {
	v, err := t.mainInventory(ctx)
	if err != nil || limit == 0 {
		return err
	}
	for _, f := range slices.Backward(v.data) {
		err := t.readData(ctx, v, f, previewMemory, func(r *buffer.Record) error {
			live, err := t.survivors(ctx, r, f.sequence, v.equality)
			for _, i := range live {
				row(r, int(i))
				if limit--; limit == 0 {
					return errEnough
				}
			}
			return err
		})
		if errors.Is(err, errEnough) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// survivors returns the rows of a record that no equality delete hides.
func (t *Table) survivors(ctx context.Context, r *buffer.Record, sequence int64, deletes []file) ([]int32, error) {
	if len(deletes) == 0 {
		return allRows(r), nil
	}
	keys := buffer.NewKeySet(r)
	for row := range int32(r.Len()) {
		keys.Add(row, 0)
	}
	for _, f := range deletes {
		if f.sequence <= sequence {
			continue
		}
		err := t.readAll(ctx, f, t.layout.keys(), previewMemory, func(deleted *buffer.Record) error {
			for row := range deleted.Len() {
				keys.Take(deleted, row)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	_, rows := keys.Rows()
	return rows, nil
}
