package pipeline

import (
	"context"
	"sort"

	"lakefeed/buffer"
	"lakefeed/capture"
	"lakefeed/checkpoint"
	"lakefeed/internal/reading"
	"lakefeed/lake"
)

// filler writes the rows whose events omitted values. It takes those from the
// round, else from the table's files under the row's old key, and while the
// table is loading or inexact, from the source under its new key.
type filler struct {
	segment
	mirror  *mirror
	reduced *buffer.Reduction
	source  capture.Source
	writer  *lake.Writer
	// memory bounds the completed rows in hand, which can be far larger than
	// the round that asks for them.
	memory int
	out    capture.Rows
}

func (f *filler) fill(ctx context.Context) error {
	m, gaps := f.mirror, f.reduced.Gaps
	var flush func() error
	f.out, flush = reading.Batched(m.table.Schema, f.memory, f.writer.AddAll)
	inLake, atSource := buffer.NewKeySet(f.record), buffer.NewKeySet(f.record)
	lost := &reloadError{Table: m.table.Name, Reason: "the lake lacks a row that the log updates"}
	var key []byte
	for i, gap := range gaps {
		if gap.Origin < 0 {
			if err := f.complete(gap, nil, 0); err != nil {
				return err
			}
			continue
		}
		key = f.record.AppendKey(key[:0], int(gap.Origin))
		if m.load != nil && gap.FirstMove >= 0 && m.load.mayBeEarly(key, f.before(gap.FirstMove)) {
			atSource.Add(gap.Row, i)
		} else if !inLake.Add(gap.Origin, i) {
			return lost
		}
	}

	err := m.lake.Find(ctx, lake.Lookup{Keys: inLake, Columns: f.reduced.Missing(gaps),
		Staged: m.staged, Truncated: m.truncated, Found: f.taker(inLake), Memory: f.memory})
	if err != nil {
		return err
	}
	if inLake.Len() > 0 && m.complete() {
		return lost
	}
	for _, i := range inLake.Owners() {
		atSource.Add(gaps[i].Row, i)
	}
	if atSource.Len() > 0 {
		if err := f.fromSource(ctx, atSource); err != nil {
			return err
		}
	}
	return flush()
}

// before returns a position that the row's transaction lies after.
func (f *filler) before(row int32) checkpoint.Position {
	return f.marks[sort.Search(len(f.marks), func(i int) bool { return f.marks[i].row > row })-1].after
}

func (f *filler) fromSource(ctx context.Context, wanted *buffer.KeySet) error {
	m := f.mirror
	record, rows := wanted.Rows()
	keys := make(map[string]bool, len(rows))
	for _, row := range rows {
		keys[string(record.AppendKey(nil, int(row)))] = true
	}
	found, flush := reading.Batched(m.table.Schema, f.memory, f.taker(wanted))
	if err := f.source.ReadKeys(ctx, m.table, record, rows, found); err != nil {
		return err
	}
	if err := flush(); err != nil {
		return err
	}
	if m.load != nil {
		head, err := f.source.Head(ctx)
		if err != nil {
			return err
		}
		m.load.readEarly(keys, head, m.position)
	}
	// A row that the source lacks was deleted or moved since. The stream will
	// say so before a load is published, so any values will do.
	for _, i := range wanted.Owners() {
		if err := f.complete(f.reduced.Gaps[i], nil, 0); err != nil {
			return err
		}
	}
	return nil
}

// taker returns a function that completes the gaps whose keys are in a record.
func (f *filler) taker(wanted *buffer.KeySet) func(*buffer.Record) error {
	return func(found *buffer.Record) error {
		for row := range found.Len() {
			if i, ok := wanted.Take(found, row); ok {
				if err := f.complete(f.reduced.Gaps[i], found, row); err != nil {
					return err
				}
			}
		}
		return nil
	}
}

func (f *filler) complete(gap buffer.Gap, outside *buffer.Record, row int) error {
	f.reduced.Complete(f.out.Batch, gap, outside, row)
	return f.out.Added()
}
