package lake

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"lakefeed/buffer"
)

// adoptsKey marks a snapshot that added a load's files to main's.
const adoptsKey = "lakefeed.adopts-load"

// adoptBranch moves a draft from the load branch onto main, along with the
// branch's files. The updates remove the branch's snapshots in the same commit:
// another engine that expired them later would delete what they had added.
func (t *Table) adoptBranch(ctx context.Context, d *draft) ([]table.Update, error) {
	manifests, err := t.liveManifests(ctx, t.branch)
	if err != nil {
		return nil, err
	}
	d.parent, d.summary[adoptsKey] = t.main, "true"
	for _, m := range manifests {
		err := t.eachEntry(ctx, m, func(e iceberg.ManifestEntry) error {
			d.add(d.sequence, []iceberg.DataFile{e.DataFile()})
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	metadata, err := t.catalog.Load(ctx, t.name)
	if err != nil {
		return nil, err
	}
	var ids []int64
	for s := t.branch; s != nil; s = metadata.SnapshotByID(orZero(s.ParentSnapshotID)) {
		ids = append(ids, s.SnapshotID)
	}
	for name, ref := range t.refs {
		if name != loadBranch {
			ids = slices.DeleteFunc(ids, func(id int64) bool { return id == ref.SnapshotID })
		}
	}
	return []table.Update{table.NewRemoveSnapshotsUpdate(ids, false)}, nil
}

// Restate replaces staged sets, which have no deletes, by one that has what
// change makes of their rows.
func (t *Table) Restate(ctx context.Context, sets []FileSet, memory int, change func(*buffer.Record) *buffer.Record) (FileSet, error) {
	w := t.Format().NewWriter(ctx, memory/2)
	defer w.Abort()
	for _, set := range sets {
		for _, f := range set.data {
			if err := t.readAll(ctx, t.fileOf(f, 0), t.layout, memory/2, func(r *buffer.Record) error { return w.AddAll(change(r)) }); err != nil {
				return FileSet{}, err
			}
		}
		t.discard(ctx, set.data)
	}
	return w.Close()
}

// Retain removes the rows whose timestamp in a column is before a time.
func (u *Upkeep) Retain(ctx context.Context, column string, from time.Time) error {
	t, v, err := u.plan(ctx)
	if v == nil {
		return err
	}
	place := t.layout.source.Index(column)
	if place < 0 || t.layout.source.Columns[place].Type != (buffer.Type{Kind: buffer.TimestampTZ}) {
		return fmt.Errorf("lake table %s has no time in a column %q", t.name, column)
	}
	r, err := t.planRetention(ctx, v, place, from.UnixMicro(), u.memory)
	if err != nil || len(r.touched) == 0 {
		return err
	}
	_, err = jobOutcome(false, t.commitResolution(ctx, "retain", table.OpDelete, r, v))
	return err
}

func (t *Table) planRetention(ctx context.Context, v *inventory, column int, from int64, memory int) (*resolution, error) {
	manifests, err := t.liveManifests(ctx, t.main)
	if err != nil {
		return nil, err
	}
	id, r := t.layout.fields[column].ID, new(resolution)
	judge := func(e iceberg.ManifestEntry) error {
		f, low, high := v.live[e.DataFile().FilePath()], e.DataFile().LowerBoundValues()[id], e.DataFile().UpperBoundValues()[id]
		if f.content != iceberg.EntryContentData || len(low) == 8 && int64(binary.LittleEndian.Uint64(low)) >= from {
			return nil
		}
		if len(high) == 8 && int64(binary.LittleEndian.Uint64(high)) < from {
			r.removed, r.touched = append(append(r.removed, f), v.positions[f.path]...), append(r.touched, f)
			return nil
		}
		old, err := t.rowsBefore(ctx, f, column, from, memory)
		if err != nil {
			return err
		}
		return r.hide(ctx, t, v, f, old, memory)
	}
	for _, m := range manifests {
		if err := t.eachEntry(ctx, m, judge); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func (t *Table) rowsBefore(ctx context.Context, f file, column int, from int64, memory int) (*roaring.Bitmap, error) {
	old := roaring.New()
	return old, t.readColumns(ctx, f, memory, []int{column}, func(r *buffer.Record, positions []uint32) error {
		for row, at := range r.Column(column).(*array.Int64).Int64Values() {
			if at < from && r.Column(column).IsValid(row) {
				old.Add(positions[row])
			}
		}
		return nil
	})
}
