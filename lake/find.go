package lake

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/parquet-go/parquet-go"

	"lakefeed/buffer"
)

// Lookup asks for the rows of keys that are known to exist.
type Lookup struct {
	Keys *buffer.KeySet
	// Columns says which values are wanted beside the key. The rest are null.
	Columns []bool
	// Staged are sets that are written and not yet committed, oldest first. If
	// Truncated, they are all that the table holds.
	Staged    []FileSet
	Truncated bool
	// Found is given the rows, about Memory bytes at a time, and must take
	// their keys out of Keys.
	Found  func(*buffer.Record) error
	Memory int
}

// Find looks keys up in the branch that the table is committing to.
//
// It reads no delete file. A delete hides every older row of its key, so if a
// key is live at all, its live row is the one with the highest sequence number.
func (t *Table) Find(ctx context.Context, l Lookup) error {
	files, err := t.catalog.Files(ctx, t.location)
	if err != nil {
		return err
	}
	f := finder{Lookup: l, layout: t.layout, files: files, probe: newProbe(l.Keys, t.layout.source.Key[0])}
	for _, set := range slices.Backward(l.Staged) {
		if err := f.search(set.data); err != nil {
			return err
		}
	}
	if l.Truncated || l.Keys.Len() == 0 {
		return nil
	}
	// Our own last snapshot may have been compacted and expired since.
	if err := t.refresh(ctx); err != nil {
		return err
	}
	entries, err := liveEntries(files, t.head(), iceberg.ManifestContentData)
	if err != nil {
		return err
	}
	slices.SortStableFunc(entries, func(a, b iceberg.ManifestEntry) int { return cmp.Compare(b.SequenceNum(), a.SequenceNum()) })
	newestFirst := make([]iceberg.DataFile, len(entries))
	for i, e := range entries {
		newestFirst[i] = e.DataFile()
	}
	return f.search(newestFirst)
}

type finder struct {
	Lookup
	layout *layout
	files  iceio.IO
	probe  probe
}

func (f *finder) search(files []iceberg.DataFile) error {
	id := f.layout.fields[f.layout.source.Key[0]].ID
	for _, file := range files {
		if f.Keys.Len() > 0 && f.probe.overlaps(file.LowerBoundValues()[id], file.UpperBoundValues()[id]) {
			if err := f.searchFile(file); err != nil {
				return fmt.Errorf("look keys up in %s: %w", file.FilePath(), err)
			}
		}
	}
	return nil
}

func (f *finder) searchFile(file iceberg.DataFile) error {
	r, err := openFile(f.files, file, f.layout)
	if err != nil {
		return err
	}
	defer r.close()
	first := r.leaves[f.layout.source.Key[0]].Index()
	for i, group := range r.parquet.RowGroups() {
		stats := r.parquet.Metadata().RowGroups[i].Columns[first].MetaData.Statistics
		if f.Keys.Len() == 0 || !f.probe.overlaps(stats.MinValue, stats.MaxValue) {
			continue
		}
		rows, err := f.matches(r, group)
		if err != nil {
			return err
		}
		if err := r.readRows(group, rows, f.Columns, f.Memory, f.Found); err != nil {
			return err
		}
	}
	return nil
}

// matches reads a row group's key columns and returns the rows that are wanted.
func (f *finder) matches(r *fileReader, group parquet.RowGroup) ([]int64, error) {
	source := f.layout.source
	keyOnly := new(buffer.Schema)
	for i, column := range source.Key {
		keyOnly.Columns, keyOnly.Key = append(keyOnly.Columns, source.Columns[column]), append(keyOnly.Key, i)
	}
	cursor := r.cursor(group, source.Key)
	defer cursor.close()
	batch := buffer.NewBatch(keyOnly)
	var rows []int64
	for start := int64(0); start < group.NumRows() && len(rows) < f.Keys.Len(); start += rowsPerStep {
		for row := start; row < min(start+rowsPerStep, group.NumRows()); row++ {
			for i := range cursor {
				if err := cursor[i].read(batch.Column(i), row); err != nil {
					return nil, err
				}
			}
			batch.End(buffer.Insert)
		}
		keys := batch.Seal()
		for i := range keys.Len() {
			if f.Keys.Has(keys, i) {
				rows = append(rows, start+int64(i))
			}
		}
	}
	return rows, nil
}

// readRows delivers the key and the wanted columns of a group's given rows.
func (r *fileReader) readRows(group parquet.RowGroup, rows []int64, wanted []bool, memory int, found func(*buffer.Record) error) error {
	if len(rows) == 0 {
		return nil
	}
	var read, skipped []int
	for column, field := range r.layout.fields {
		if wanted[column] || field.Required {
			read = append(read, column)
		} else {
			skipped = append(skipped, column)
		}
	}
	cursor := r.cursor(group, read)
	defer cursor.close()
	batch := buffer.NewBatch(r.layout.source)
	for n, row := range rows {
		for i, column := range read {
			if err := cursor[i].read(batch.Column(column), row); err != nil {
				return err
			}
		}
		for _, column := range skipped {
			batch.Column(column).Null()
		}
		batch.End(buffer.Insert)
		if batch.Size() >= memory || n == len(rows)-1 {
			if err := found(batch.Seal()); err != nil {
				return err
			}
		}
	}
	return nil
}

// probe holds the wanted values of the first key column, sorted, to prune by.
// Iceberg's bounds and Parquet's statistics encode these types alike. For any
// other type it is empty, and prunes nothing.
type probe struct {
	numbers []int64
	texts   [][]byte
}

func newProbe(keys *buffer.KeySet, column int) probe {
	var p probe
	record, rows := keys.Rows()
	for _, row := range rows {
		switch a := record.Column(column).(type) {
		case *array.Int64:
			p.numbers = append(p.numbers, a.Value(int(row)))
		case *array.Int32:
			p.numbers = append(p.numbers, int64(a.Value(int(row))))
		case *array.LargeBinary:
			p.texts = append(p.texts, a.Value(int(row)))
		}
	}
	slices.Sort(p.numbers)
	slices.SortFunc(p.texts, bytes.Compare)
	return p
}

func (p probe) overlaps(lower, upper []byte) bool {
	switch {
	case len(upper) == 0:
		return true
	case p.texts != nil:
		i, _ := slices.BinarySearchFunc(p.texts, lower, bytes.Compare)
		return i < len(p.texts) && bytes.Compare(p.texts[i], upper) <= 0
	case p.numbers != nil && len(lower) == len(upper):
		i, _ := slices.BinarySearch(p.numbers, littleEndian(lower))
		return i < len(p.numbers) && p.numbers[i] <= littleEndian(upper)
	}
	return true
}

func littleEndian(b []byte) int64 {
	if len(b) == 4 {
		return int64(int32(binary.LittleEndian.Uint32(b)))
	}
	return int64(binary.LittleEndian.Uint64(b))
}
