package lake

import (
	"context"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/parquet-go/parquet-go"

	"lakefeed/buffer"
)

// positionLayout is that of a position delete file, with Iceberg's reserved ids.
var positionLayout = &layout{
	source: &buffer.Schema{Columns: []buffer.Column{
		{Name: "file_path", Type: buffer.Type{Kind: buffer.String}}, {Name: "pos", Type: buffer.Type{Kind: buffer.Long}}}},
	fields: []iceberg.NestedField{
		{ID: 2147483546, Name: "file_path", Type: iceberg.PrimitiveTypes.String, Required: true},
		{ID: 2147483545, Name: "pos", Type: iceberg.PrimitiveTypes.Int64, Required: true}},
}

func isEquality(e iceberg.ManifestEntry) bool {
	return e.DataFile().ContentType() == iceberg.EntryContentEqDeletes
}

// resolve replaces the equality deletes of a draft, and those that it would
// keep, by the positions of the rows that they hide.
func (t *Table) resolve(ctx context.Context, files iceio.IO, d *draft, memory int) error {
	var data, deletes []iceberg.ManifestEntry
	d.entries = slices.DeleteFunc(d.entries, func(e iceberg.ManifestEntry) bool {
		switch {
		case e.Status() != iceberg.EntryStatusADDED:
			return false
		case isEquality(e):
			deletes = append(deletes, e)
			return true
		}
		data = append(data, e)
		return false
	})
	inherited, err := d.dropEqualityDeletes(files)
	if deletes = append(deletes, inherited...); err != nil || len(deletes) == 0 {
		return err
	}
	if d.keep {
		old, err := liveEntries(files, d.parent, iceberg.ManifestContentData)
		if err != nil {
			return err
		}
		data = append(data, old...)
	}
	sortNewestFirst(data)
	sortNewestFirst(deletes)

	// On a table that was exact and resolved, a delete hides only its key's
	// newest row. Otherwise it may hide several, so every file is searched, and
	// for as many deletes at once as fit.
	r := resolver{table: t, files: files, data: data, newestOnly: len(inherited) == 0 && t.history.Loading == nil, memory: memory}
	for len(deletes) > 0 {
		var written []iceberg.DataFile
		if deletes, written, err = r.resolveSome(ctx, deletes); err != nil {
			return err
		}
		d.add(d.sequence, written)
	}
	return nil
}

// dropEqualityDeletes takes the parent's out of the draft and returns them.
func (d *draft) dropEqualityDeletes(files iceio.IO) (dropped []iceberg.ManifestEntry, err error) {
	if !d.keep || count(d.parent, "total-equality-deletes") == 0 {
		return nil, nil
	}
	manifests, err := liveManifests(files, d.parent)
	if err != nil {
		return nil, err
	}
	for _, m := range manifests {
		if m.ManifestContent() != iceberg.ManifestContentDeletes {
			continue
		}
		d.replaced = append(d.replaced, m.FilePath())
		for e, err := range m.Entries(files, true) {
			switch {
			case err != nil:
				return nil, err
			case isEquality(e):
				d.carry(e, iceberg.EntryStatusDELETED)
				dropped = append(dropped, e)
			default:
				d.carry(e, iceberg.EntryStatusEXISTING)
			}
		}
	}
	return dropped, nil
}

type resolver struct {
	table      *Table
	files      iceio.IO
	data       []iceberg.ManifestEntry // newest first
	newestOnly bool
	memory     int
}

// resolveSome resolves the first of the deletes, which are newest first, and
// returns the rest.
func (r *resolver) resolveSome(ctx context.Context, deletes []iceberg.ManifestEntry) (rest []iceberg.ManifestEntry, written []iceberg.DataFile, err error) {
	keyLayout := r.table.layout.keys()
	batch := buffer.NewBatch(keyLayout.source)
	var ends []int // where each delete file's keys end in the batch
	for _, e := range deletes {
		if len(ends) > 0 && (r.newestOnly || batch.Size() >= r.memory/2) {
			break
		}
		err := readAll(r.files, e.DataFile(), keyLayout, r.memory/8, func(keys *buffer.Record) error {
			batch.Append(keys)
			return nil
		})
		if err != nil {
			return nil, nil, err
		}
		ends = append(ends, batch.Len())
	}
	// A key's owner is the newest file that deletes it.
	keys, row := buffer.NewKeySet(batch.Seal()), 0
	for owner, end := range ends {
		for ; row < end; row++ {
			keys.Add(int32(row), owner)
		}
	}

	s := newSearch(r.files, r.table.layout, keys, 0)
	positions := map[string][]int64{}
	for _, e := range r.data {
		if e.SequenceNum() >= deletes[0].SequenceNum() {
			continue
		}
		hidden := func(found *buffer.Record, row int) bool {
			if r.newestOnly {
				_, ok := keys.Take(found, row)
				return ok
			}
			return e.SequenceNum() < deletes[keys.Owner(found, row)].SequenceNum()
		}
		path := e.DataFile().FilePath()
		err := s.file(e.DataFile(), hidden, func(_ *fileReader, _ parquet.RowGroup, offset int64, rows []int64) error {
			for _, row := range rows {
				positions[path] = append(positions[path], offset+row)
			}
			return nil
		})
		if err != nil {
			return nil, nil, err
		}
	}
	written, err = r.write(ctx, positions)
	return deletes[len(ends):], written, err
}

// write sorts by path and then by position, as Iceberg requires.
func (r *resolver) write(ctx context.Context, positions map[string][]int64) ([]iceberg.DataFile, error) {
	w := r.table.newFileWriter(ctx, positionLayout, iceberg.EntryContentPosDeletes, r.memory/4)
	defer w.abort()
	batch := buffer.NewBatch(positionLayout.source)
	for _, path := range slices.Sorted(maps.Keys(positions)) {
		text := []byte(path)
		for rows := range slices.Chunk(positions[path], rowsPerStep) {
			for _, row := range rows {
				batch.Column(0).Bytes(text)
				batch.Column(1).Int64(row)
				batch.End(buffer.Insert)
			}
			if err := w.writeAll(batch.Seal()); err != nil {
				return nil, err
			}
		}
	}
	err := w.finish()
	return w.done, err
}

// removeResolved deletes equality delete files that no snapshot ever named. One
// that stays behind is only an orphan.
func (t *Table) removeResolved(ctx context.Context, sets []FileSet) {
	files := t.catalog.Files(ctx)
	for _, set := range sets {
		for _, f := range set.deletes {
			_ = files.Remove(f.FilePath())
		}
	}
}
