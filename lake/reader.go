package lake

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"iter"
	"math/bits"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/iceberg-go"
	"github.com/parquet-go/parquet-go"

	"lakefeed/buffer"
)

// smallFile is read with one request.
const smallFile = 1 << 20

// fileReader reads rows of a Parquet file, ours or another engine's.
type fileReader struct {
	layout  *layout
	parquet *parquet.File
	source  *ranges           // nil if the file is in memory
	leaves  []*parquet.Column // by source column; nil if the file lacks it
	memory  int
}

// readFile calls read with the open file, which holds about memory bytes.
func (t *Table) readFile(ctx context.Context, f file, l *layout, memory int, read func(*fileReader) error) error {
	source := &ranges{ctx: ctx, store: t.catalog.Store, file: f}
	r, err := openFile(source, l, memory)
	if err == nil {
		err = read(r)
	}
	if err != nil && source.err != nil {
		err = source.err // parquet-go may have hidden its kind
	}
	if err != nil {
		return fmt.Errorf("read %s: %w", f.path, err)
	}
	if t.progress != nil && f.content == iceberg.EntryContentData {
		t.progress(f.rows)
	}
	return nil
}

func openFile(source *ranges, l *layout, memory int) (*fileReader, error) {
	f := source.file
	if f.format != iceberg.ParquetFile {
		return nil, fmt.Errorf("it is %s, and lakefeed reads Parquet: rewrite the table as Parquet", f.format)
	}
	var content io.ReaderAt = source
	bufferSize := min(max(memory/4/len(l.fields), 16<<10), 1<<20)
	if f.size <= smallFile {
		whole, err := source.store.ReadFile(source.ctx, f.path)
		if err != nil {
			return nil, err
		}
		content, source, bufferSize = bytes.NewReader(whole), nil, 4<<10
	}
	// Buffers are pooled by their size, so there must be few sizes.
	bufferSize = 1 << (bits.Len(uint(bufferSize)) - 1)
	opened, err := parquet.OpenFile(content, f.size, parquet.SkipBloomFilters(true),
		parquet.SkipMagicBytes(true), parquet.OptimisticRead(true), parquet.ReadBufferSize(bufferSize))
	if err != nil {
		return nil, err
	}
	r := &fileReader{layout: l, parquet: opened, source: source, leaves: make([]*parquet.Column, len(l.fields)), memory: memory}
	byID := map[int]*parquet.Column{}
	for _, top := range opened.Root().Columns() {
		leaf := top
		for !leaf.Leaf() && len(leaf.Columns()) > 0 {
			leaf = leaf.Columns()[0]
		}
		byID[top.ID()] = leaf
	}
	for i, field := range l.fields {
		if r.leaves[i] = byID[field.ID]; r.leaves[i] == nil && field.Required {
			return nil, fmt.Errorf("it lacks key column %q", field.Name)
		}
	}
	return r, nil
}

// rowsFound takes rows of a file, and the position of each. It may keep both.
type rowsFound func(r *buffer.Record, positions []uint32) error

// readLive delivers the file's rows but for the hidden ones, which may be nil.
func (r *fileReader) readLive(hidden *roaring.Bitmap, found rowsFound) error {
	return r.readSome(hidden, nil, found)
}

func (r *fileReader) readSome(hidden *roaring.Bitmap, wanted []bool, found rowsFound) error {
	var offset int64
	for i, group := range r.parquet.RowGroups() {
		live := roaring.New()
		if live.AddRange(uint64(offset), uint64(offset+group.NumRows())); hidden != nil {
			live.AndNot(hidden)
		}
		if wanted == nil && r.source != nil && !live.IsEmpty() {
			if err := r.source.fetch(&r.parquet.Metadata().RowGroups[i], r.memory*3/4); err != nil {
				return err
			}
		}
		if err := r.readRows(group, offset, roaring.Values(live), wanted, found); err != nil {
			return err
		}
		offset += group.NumRows()
	}
	return nil
}

// readRows delivers the key and the wanted columns, or all if that is nil, at
// ascending positions of the group that begins at offset.
func (r *fileReader) readRows(group parquet.RowGroup, offset int64, positions iter.Seq[uint32], wanted []bool, found rowsFound) error {
	var read, skipped []int
	for column, field := range r.layout.fields {
		if wanted == nil || wanted[column] || field.Required {
			read = append(read, column)
		} else {
			skipped = append(skipped, column)
		}
	}
	cursor := r.cursor(group, read)
	defer cursor.close()
	batch := buffer.NewBatch(r.layout.source)
	limit := batch.Size() + min(r.memory/4, 1<<20)
	var held []uint32
	for position := range positions {
		for i, column := range read {
			if err := cursor[i].read(batch.Column(column), int64(position)-offset); err != nil {
				return err
			}
		}
		for _, column := range skipped {
			batch.Column(column).Null()
		}
		batch.End(buffer.Insert)
		if held = append(held, position); batch.Size() >= limit {
			if err := found(batch.Next(), held); err != nil {
				return err
			}
			held = make([]uint32, 0, len(held))
		}
	}
	if len(held) == 0 {
		return nil
	}
	return found(batch.Seal(), held)
}

// readAll delivers every row of a file.
func (t *Table) readAll(ctx context.Context, f file, l *layout, memory int, found func(*buffer.Record) error) error {
	return t.readFile(ctx, f, l, memory, func(r *fileReader) error {
		return r.readLive(nil, func(record *buffer.Record, _ []uint32) error { return found(record) })
	})
}

// readColumns delivers the key and the given columns of every row of a data file.
func (t *Table) readColumns(ctx context.Context, f file, memory int, columns []int, found rowsFound) error {
	wanted := make([]bool, len(t.layout.fields))
	for _, column := range columns {
		wanted[column] = true
	}
	return t.readFile(ctx, f, t.layout, memory, func(r *fileReader) error { return r.readSome(nil, wanted, found) })
}
