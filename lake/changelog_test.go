package lake

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"lakefeed/buffer"
	"lakefeed/checkpoint"
)

func TestRetainRemovesExactlyTheOldRows(t *testing.T) {
	schema := &buffer.Schema{Key: []int{0}, Columns: []buffer.Column{
		{Name: "seq", Type: buffer.Type{Kind: buffer.Long}}, {Name: "at", Type: buffer.Type{Kind: buffer.TimestampTZ}}}}
	lake := newTable(t, schema)
	for _, times := range [][]int64{{1, 2}, {5, 3, 4}, {6}} {
		b := buffer.NewBatch(schema)
		for _, at := range times {
			b.Column(0).Int64(at)
			b.Column(1).Int64(at)
			b.End(buffer.Insert)
		}
		w := lake.Format().NewWriter(t.Context(), testMemory)
		must(t, w.AddAll(b.Seal()))
		set, err := w.Close()
		must(t, err)
		must(t, lake.Commit(t.Context(), step(nil, set)))
	}
	for _, c := range []struct {
		from, files int64
		want        string
	}{{1, 3, "[1 2 3 4 5 6]"}, {4, 2, "[4 5 6]"}, {5, 2, "[5 6]"}, {6, 1, "[6]"}} {
		must(t, lake.Upkeep(testMemory, time.Hour).Retain(t.Context(), "at", time.UnixMicro(c.from)))
		now := reopen(t, lake)
		var got []string
		must(t, now.Preview(t.Context(), 100, func(r *buffer.Record, row int) { got = append(got, r.Text(0, row)) }))
		if slices.Sort(got); fmt.Sprint(got) != c.want || now.Stats().DataFiles != c.files || now.History().Tampered() != "" {
			t.Errorf("from %d: got %v in %+v, want %s in %d files", c.from, got, now.Stats(), c.want, c.files)
		}
	}
}

func TestAdoptedFilesOutliveTheirBranch(t *testing.T) {
	ctx, lake := t.Context(), newTable(t, testSchema)
	must(t, lake.Commit(ctx, step(nil, writeSet(t, lake, nil, rows{1: "old"}))))
	begin := step(&checkpoint.Load{}, writeSet(t, lake, nil, rows{2: "first"}))
	begin.Restart = true
	must(t, lake.Commit(ctx, begin))
	must(t, lake.Commit(ctx, step(lake.History().Loading.Load, writeSet(t, lake, nil, rows{3: "second"}))))
	all, err := lake.currentSnapshots(ctx)
	must(t, err)
	all[1].superseded = time.Now().Add(-time.Minute)
	must(t, lake.expire(ctx, all[1:2], 0))

	publish := step(nil)
	publish.KeepMain = true
	must(t, lake.Commit(ctx, publish))
	_, err = lake.reap(ctx, time.Now())
	must(t, err)
	wantRows(t, lake, rows{1: "old", 2: "first", 3: "second"})
	if all, err = lake.currentSnapshots(ctx); err != nil || len(all) != 2 || all[1].Parent != all[0].ID {
		t.Errorf("the snapshots are %+v, %v, want main's two alone", all, err)
	}
}
