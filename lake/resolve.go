package lake

import (
	"cmp"
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/iceberg-go"
	"github.com/parquet-go/parquet-go"
	"golang.org/x/sync/errgroup"

	"lakefeed/buffer"
)

// filesAtOnce are worked on together, because each takes several requests in a row.
const filesAtOnce = 4

// eachFile stops at the first error.
func eachFile(ctx context.Context, files []file, work func(ctx context.Context, i int, f file) error) error {
	workers, working := errgroup.WithContext(ctx)
	workers.SetLimit(filesAtOnce)
	for i := 0; i < len(files) && working.Err() == nil; i++ {
		workers.Go(func() error { return work(working, i, files[i]) })
	}
	return cmp.Or(workers.Wait(), ctx.Err())
}

// resolution swaps delete files for position deletes that hide the same rows.
type resolution struct {
	removed []file
	added   []iceberg.DataFile
	// touched are the data files whose deletes change.
	touched []file
}

// resolve finds the rows that some equality deletes hide. It also splits other
// engines' shared position delete files, and drops those with no data file.
func (t *Table) resolve(ctx context.Context, v *inventory, deletes []file, memory int) (*resolution, error) {
	r := &resolution{removed: slices.Concat(deletes, v.shared, v.dangling())}
	found := make([]*roaring.Bitmap, len(v.data))
	for len(deletes) > 0 {
		n := fitting(deletes, memory)
		if err := t.locate(ctx, v.data, deletes[:n], found, memory); err != nil {
			return nil, err
		}
		deletes = deletes[n:]
	}
	parts := make([]resolution, len(v.data))
	err := eachFile(ctx, v.data, func(ctx context.Context, i int, data file) error {
		return parts[i].hide(ctx, t, v, data, found[i], memory/filesAtOnce)
	})
	if err != nil {
		return nil, err
	}
	for _, part := range parts {
		r.removed, r.added, r.touched = append(r.removed, part.removed...), append(r.added, part.added...), append(r.touched, part.touched...)
	}
	return r, nil
}

// hide gives a data file one position delete file, with more rows if there are any.
func (r *resolution) hide(ctx context.Context, t *Table, v *inventory, data file, more *roaring.Bitmap, memory int) error {
	own, all := v.positions[data.path], v.deletesOf(data)
	if more == nil && len(all) == len(own) {
		return nil
	}
	hidden, err := t.readPositions(ctx, data, all, memory)
	if err != nil {
		return err
	}
	before := hidden.GetCardinality()
	if more != nil {
		hidden.Or(more)
	}
	if hidden.IsEmpty() || hidden.GetCardinality() == before && len(all) == len(own) {
		return nil // only rows that were dead already
	}
	written, err := t.writePositions(ctx, data, hidden, memory)
	r.removed, r.added, r.touched = append(r.removed, own...), append(r.added, written...), append(r.touched, data)
	return err
}

// fitting returns how many of the files' keys fit in memory, and at least one.
func fitting(deletes []file, memory int) int {
	const keyCost = 96 // in a batch, a set and a probe, apart from its text
	size := int64(0)
	for n, f := range deletes {
		if size += f.rows*(keyCost+2*int64(len(f.high))) + 4*f.size; size > int64(memory) && n > 0 {
			return n
		}
	}
	return len(deletes)
}

// locate adds to found, by data file, the rows that equality deletes hide.
func (t *Table) locate(ctx context.Context, data, deletes []file, found []*roaring.Bitmap, memory int) error {
	keyLayout := t.layout.keys()
	batch := buffer.NewBatch(keyLayout.source)
	ends := make([]int, len(deletes)) // where each file's keys end in the batch
	for i, f := range deletes {
		err := t.readAll(ctx, f, keyLayout, memory/4, func(keys *buffer.Record) error {
			batch.Append(keys)
			return nil
		})
		if err != nil {
			return err
		}
		ends[i] = batch.Len()
	}
	// A key's owner is the newest file that deletes it.
	keys, owner := buffer.NewKeySet(batch.Seal()), len(deletes)-1
	for row := ends[owner] - 1; row >= 0; row-- {
		for owner > 0 && row < ends[owner-1] {
			owner--
		}
		keys.Add(int32(row), owner)
	}

	// A search has buffers for the key's columns only, so each may be told the same memory.
	s := t.newSearch(keys, 0, memory/4)
	return eachFile(ctx, data, func(ctx context.Context, i int, f file) error {
		if f.sequence >= deletes[len(deletes)-1].sequence {
			return nil
		}
		hides := func(owner int) bool { return f.sequence < deletes[owner].sequence }
		return s.file(ctx, f, hides, func(_ *fileReader, _ parquet.RowGroup, _ int64, positions []uint32) error {
			if found[i] == nil {
				found[i] = roaring.New()
			}
			found[i].AddMany(positions)
			return nil
		})
	})
}

// resolveDraft leaves a draft with no equality deletes, of its own or inherited.
func (t *Table) resolveDraft(ctx context.Context, d *draft, memory int) error {
	parent := d.parent
	if d.truncate {
		parent = nil
	}
	isEquality := func(e iceberg.ManifestEntry) bool { return e.DataFile().ContentType() == iceberg.EntryContentEqDeletes }
	if count(parent, totalEqualityDeletes) == 0 && !slices.ContainsFunc(d.added, isEquality) {
		return nil
	}
	v, err := t.inventoryOf(ctx, parent)
	if err != nil {
		return err
	}
	for _, e := range d.added {
		v.add(t.fileOf(e.DataFile(), e.SequenceNum()))
	}
	v.sort()
	r, err := t.resolve(ctx, v, v.equality, memory)
	if err != nil {
		return err
	}
	d.added = slices.DeleteFunc(d.added, isEquality)
	d.add(d.sequence, r.added)
	d.remove(slices.DeleteFunc(r.removed, func(f file) bool { return f.manifest == "" })...)
	return nil
}

// applies reports whether a resolution that was planned on one inventory holds
// for another: its rows are where they were, and have the same deletes.
func (r *resolution) applies(planned, now *inventory) bool {
	gone := func(f file) bool { return now.live[f.path].path == "" }
	return !slices.ContainsFunc(r.removed, gone) && !slices.ContainsFunc(r.touched, func(data file) bool {
		return gone(data) || !samePaths(planned.deletesOf(data), now.deletesOf(data))
	})
}

func samePaths(a, b []file) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(x file) bool {
		return !slices.ContainsFunc(b, func(y file) bool { return x.path == y.path })
	})
}
