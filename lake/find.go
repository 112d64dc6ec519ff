package lake

import (
	"context"
	"slices"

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
	s := t.newSearch(l.Keys, t.layout.source.Key[0], l.Memory)
	search := func(f file) error {
		return s.file(ctx, f, nil, func(r *fileReader, group parquet.RowGroup, offset int64, positions []uint32) error {
			return r.readRows(group, offset, slices.Values(positions), l.Columns, func(found *buffer.Record, _ []uint32) error { return l.Found(found) })
		})
	}
	for _, set := range slices.Backward(l.Staged) {
		for _, f := range set.data {
			if err := search(t.fileOf(f, 0)); err != nil {
				return err
			}
		}
	}
	if l.Truncated || l.Keys.Len() == 0 {
		return nil
	}
	// Our own last snapshot may have been compacted and expired since.
	if err := t.Refresh(ctx); err != nil {
		return err
	}
	v, err := t.inventoryOf(ctx, t.head())
	if err != nil {
		return err
	}
	for _, f := range slices.Backward(v.data) {
		if err := search(f); err != nil {
			return err
		}
	}
	return nil
}

// search finds keys in data files by reading key columns only, and only where
// the bounds of the first allow a match.
type search struct {
	table  *Table
	keys   *buffer.KeySet
	probe  probe
	memory int
}

// newSearch is told which column of the set's record is the first of the key.
func (t *Table) newSearch(keys *buffer.KeySet, firstColumn, memory int) *search {
	return &search{table: t, keys: keys, probe: newProbe(keys, firstColumn), memory: memory}
}

// file calls found for each row group with the positions whose keys are wanted,
// and whose owners pass accept if there is one. The group begins at offset.
func (s *search) file(ctx context.Context, f file, accept func(owner int) bool,
	found func(r *fileReader, group parquet.RowGroup, offset int64, positions []uint32) error) error {
	if s.keys.Len() == 0 || !s.probe.overlaps(f.low, f.high) {
		return nil
	}
	l := s.table.layout
	return s.table.readFile(ctx, f, l, s.memory, func(r *fileReader) error {
		var offset int64
		for i, group := range r.parquet.RowGroups() {
			stats := r.parquet.Metadata().RowGroups[i].Columns[r.leaves[l.source.Key[0]].Index()].MetaData.Statistics
			if s.keys.Len() > 0 && s.probe.overlaps(stats.MinValue, stats.MaxValue) {
				positions, err := s.matches(r, group, offset, accept)
				if err == nil && len(positions) > 0 {
					err = found(r, group, offset, positions)
				}
				if err != nil {
					return err
				}
			}
			offset += group.NumRows()
		}
		return ctx.Err()
	})
}

func (s *search) matches(r *fileReader, group parquet.RowGroup, offset int64, accept func(int) bool) (positions []uint32, err error) {
	source := r.layout.source
	cursor := r.cursor(group, source.Key)
	defer cursor.close()
	var key []byte
	for row := range group.NumRows() {
		key = key[:0]
		for i := range cursor {
			values, err := cursor[i].at(row)
			if err != nil {
				return nil, err
			}
			key = appendKey(key, cursor[i].typ.Kind, values[0])
		}
		if owner, wanted := s.keys.Find(key); wanted && (accept == nil || accept(owner)) {
			positions = append(positions, uint32(offset+row))
		}
	}
	return positions, nil
}
