package lake

import (
	"context"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/iceberg-go"
	"github.com/parquet-go/parquet-go"

	"lakefeed/buffer"
)

// positionLayout is that of a position delete file, with Iceberg's reserved ids.
//
// lakefeed keeps one such file for a data file, and replaces it to add to it. A
// reader then opens no delete file in vain, and the manifests alone say how much
// of each data file is dead.
var positionLayout = &layout{
	source: &buffer.Schema{Columns: []buffer.Column{
		{Name: "file_path", Type: buffer.Type{Kind: buffer.String}}, {Name: "pos", Type: buffer.Type{Kind: buffer.Long}}}},
	fields: []iceberg.NestedField{
		{ID: 2147483546, Name: "file_path", Type: iceberg.PrimitiveTypes.String, Required: true},
		{ID: 2147483545, Name: "pos", Type: iceberg.PrimitiveTypes.Int64, Required: true}},
}

// readPositions returns the rows of a data file that the given files delete.
func (t *Table) readPositions(ctx context.Context, data file, deletes []file, memory int) (*roaring.Bitmap, error) {
	hidden := roaring.New()
	for _, f := range deletes {
		columns := []int{1, 0}
		if f.isForOneFile() {
			columns = columns[:1]
		}
		err := t.readFile(ctx, f, positionLayout, memory, func(r *fileReader) error {
			for _, group := range r.parquet.RowGroups() {
				if err := addPositions(hidden, r.cursor(group, columns), group.NumRows(), data.path); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return hidden, nil
}

// addPositions takes a cursor on the positions, and on the paths if they vary.
func addPositions(hidden *roaring.Bitmap, cursor rowCursor, rows int64, path string) error {
	defer cursor.close()
	for row := range rows {
		if len(cursor) > 1 {
			if v, err := cursor[1].at(row); err != nil {
				return err
			} else if string(v[0].ByteArray()) != path {
				continue
			}
		}
		v, err := cursor[0].at(row)
		if err != nil {
			return err
		}
		if position := v[0].Int64(); 0 <= position && position <= math.MaxUint32 {
			hidden.Add(uint32(position))
		}
	}
	return nil
}

// writePositions writes the position deletes of one data file, which has some.
func (t *Table) writePositions(ctx context.Context, data file, hidden *roaring.Bitmap, memory int) ([]iceberg.DataFile, error) {
	w := t.Format().newFileWriter(ctx, positionLayout, iceberg.EntryContentPosDeletes, *t.specByID(data.partition.spec), memory)
	w.partition = data.partition
	defer w.abort()
	if err := w.open(func(column int) bool { return column == 0 }); err != nil {
		return nil, err
	}
	path := parquet.ByteArrayValue([]byte(data.path)).Level(0, 0, 0)
	paths := slices.Repeat([]parquet.Value{path}, int(min(hidden.GetCardinality(), valuesPerWrite)))
	positions, values := make([]uint32, len(paths)), make([]parquet.Value, len(paths))
	for rest := hidden.ManyIterator(); ; {
		n := rest.NextMany(positions)
		if n == 0 {
			break
		}
		for i, position := range positions[:n] {
			values[i] = parquet.Int64Value(int64(position)).Level(0, 0, 1)
		}
		for column, content := range [][]parquet.Value{paths[:n], values[:n]} {
			if _, err := w.encoders[column].out.WriteRowValues(content); err != nil {
				return nil, err
			}
		}
	}
	err := w.finish()
	return w.done, err
}
