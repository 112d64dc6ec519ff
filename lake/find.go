package lake

import (
	"cmp"
	"context"
	"fmt"
	"slices"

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
	files := t.catalog.Files(ctx)
	s := newSearch(files, t.layout, l.Keys, t.layout.source.Key[0])
	search := func(data []iceberg.DataFile) error {
		for _, file := range data {
			err := s.file(file, nil, func(r *fileReader, group parquet.RowGroup, _ int64, rows []int64) error {
				return r.readRows(group, rows, l.Columns, l.Memory, l.Found)
			})
			if err != nil {
				return err
			}
		}
		return nil
	}
	for _, set := range slices.Backward(l.Staged) {
		if err := search(set.data); err != nil {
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
	sortNewestFirst(entries)
	data := make([]iceberg.DataFile, len(entries))
	for i, e := range entries {
		data[i] = e.DataFile()
	}
	return search(data)
}

func sortNewestFirst(entries []iceberg.ManifestEntry) {
	slices.SortStableFunc(entries, func(a, b iceberg.ManifestEntry) int { return cmp.Compare(b.SequenceNum(), a.SequenceNum()) })
}

// search finds keys in data files by reading key columns only, and only where
// the bounds of the first allow a match.
type search struct {
	files  iceio.IO
	layout *layout
	keys   *buffer.KeySet
	probe  probe
}

// newSearch is told which column of the set's record is the first of the key.
func newSearch(files iceio.IO, l *layout, keys *buffer.KeySet, firstColumn int) *search {
	return &search{files: files, layout: l, keys: keys, probe: newProbe(keys, firstColumn)}
}

// file calls found for each row group with the rows whose keys are wanted, and
// pass accept if there is one. offset is where the group begins in the file.
func (s *search) file(file iceberg.DataFile, accept func(keys *buffer.Record, row int) bool,
	found func(r *fileReader, group parquet.RowGroup, offset int64, rows []int64) error) (err error) {
	first := s.layout.source.Key[0]
	id := s.layout.fields[first].ID
	if s.keys.Len() == 0 || !s.probe.overlaps(file.LowerBoundValues()[id], file.UpperBoundValues()[id]) {
		return nil
	}
	defer func() {
		if err != nil {
			err = fmt.Errorf("look keys up in %s: %w", file.FilePath(), err)
		}
	}()
	r, err := openFile(s.files, file, s.layout)
	if err != nil {
		return err
	}
	defer r.close()
	var offset int64
	for i, group := range r.parquet.RowGroups() {
		stats := r.parquet.Metadata().RowGroups[i].Columns[r.leaves[first].Index()].MetaData.Statistics
		if s.keys.Len() > 0 && s.probe.overlaps(stats.MinValue, stats.MaxValue) {
			rows, err := s.matches(r, group, accept)
			if err == nil {
				err = found(r, group, offset, rows)
			}
			if err != nil {
				return err
			}
		}
		offset += group.NumRows()
	}
	return nil
}

func (s *search) matches(r *fileReader, group parquet.RowGroup, accept func(*buffer.Record, int) bool) ([]int64, error) {
	cursor := r.cursor(group, s.layout.source.Key)
	defer cursor.close()
	batch := buffer.NewBatch(s.layout.keys().source)
	var rows []int64
	for start := int64(0); start < group.NumRows() && s.keys.Len() > 0; start += rowsPerStep {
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
			if s.keys.Has(keys, i) && (accept == nil || accept(keys, i)) {
				rows = append(rows, start+int64(i))
			}
		}
	}
	return rows, nil
}
