package lake

import (
	"context"
	"fmt"
	"math"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"
	"github.com/parquet-go/parquet-go"

	"lakefeed/buffer"
	"lakefeed/catalog"
)

const (
	targetFileSize  = 512 << 20
	maxRowGroupSize = 128 << 20
	// rowsPerStep is how often the size of a row group is looked at.
	rowsPerStep = 4096
)

// FileSet is data files and equality deletes that share one sequence number,
// so that its deletes hide earlier rows and not its own.
type FileSet struct {
	data, deletes []iceberg.DataFile
}

// Rows returns the number of rows in the set's data files.
func (s FileSet) Rows() int64 {
	var rows int64
	for _, f := range s.data {
		rows += f.Count()
	}
	return rows
}

// Writer writes one FileSet. Its files stay invisible until they are
// committed. It is not safe for concurrent use.
type Writer struct{ data, deletes *fileWriter }

// NewWriter returns a writer that holds about memory bytes at most. It may be
// used beside the table's commits.
func (t *Table) NewWriter(ctx context.Context, memory int) *Writer {
	deletes := t.newFileWriter(ctx, t.layout, iceberg.EntryContentEqDeletes, memory)
	deletes.columns = t.layout.source.Key
	return &Writer{t.newFileWriter(ctx, t.layout, iceberg.EntryContentData, memory), deletes}
}

// Add writes the given rows of a record.
func (w *Writer) Add(r *buffer.Record, rows []int32) error { return w.data.write(r, rows) }

// AddAll writes every row of a record.
func (w *Writer) AddAll(r *buffer.Record) error { return w.data.writeAll(r) }

// Delete writes all of the set's equality deletes: the keys of the given rows.
func (w *Writer) Delete(r *buffer.Record, rows []int32) error {
	if err := w.deletes.write(r, rows); err != nil {
		return err
	}
	return w.deletes.finish()
}

// Close finishes the files.
func (w *Writer) Close() (FileSet, error) {
	err := w.data.finish()
	return FileSet{w.data.done, w.deletes.done}, err
}

// Abort drops the files that are unfinished. After Close it does nothing.
func (w *Writer) Abort() {
	w.data.abort()
	w.deletes.abort()
}

// fileWriter writes Parquet files of one kind, one after another.
type fileWriter struct {
	ctx     context.Context
	storage *catalog.Storage
	folder  string
	layout  *layout
	memory  int
	content iceberg.ManifestEntryContent
	columns []int
	done    []iceberg.DataFile

	location string
	file     catalog.File // nil between files
	parquet  *parquet.Writer
	encoders []encoder
	flushed  int64 // the file's size when its last row group ended
}

func (t *Table) newFileWriter(ctx context.Context, l *layout, content iceberg.ManifestEntryContent, memory int) *fileWriter {
	w := &fileWriter{ctx: ctx, storage: t.catalog.Storage, folder: t.location + "/data/", layout: l, memory: memory, content: content}
	for i := range l.fields {
		w.columns = append(w.columns, i)
	}
	return w
}

func (w *fileWriter) abort() {
	if w.file != nil {
		w.file.Abort()
	}
}

func (w *fileWriter) writeAll(r *buffer.Record) error {
	rows := make([]int32, r.Len())
	for i := range rows {
		rows[i] = int32(i)
	}
	return w.write(r, rows)
}

func (w *fileWriter) write(r *buffer.Record, rows []int32) error {
	for len(rows) > 0 {
		n := min(len(rows), rowsPerStep)
		if err := w.step(r, rows[:n]); err != nil {
			return fmt.Errorf("write %s: %w", w.location, err)
		}
		if w.flushed >= targetFileSize {
			if err := w.finish(); err != nil {
				return err
			}
		}
		rows = rows[n:]
	}
	return nil
}

func (w *fileWriter) step(r *buffer.Record, rows []int32) error {
	if w.file == nil {
		if err := w.open(); err != nil {
			return err
		}
	}
	for i, column := range w.columns {
		if err := w.encoders[i].write(r.Column(column), rows); err != nil {
			return err
		}
	}
	if w.parquet.Size()-w.flushed < int64(min(w.memory/2, maxRowGroupSize)) {
		return nil
	}
	err := w.parquet.Flush()
	w.flushed = w.parquet.Size()
	return err
}

func (w *fileWriter) open() error {
	w.location = w.folder + filePrefix + uuid.NewString() + ".parquet"
	file, err := w.storage.CreateFile(w.ctx, w.location)
	if err != nil {
		return err
	}
	pageSize := min(max(w.memory/4/len(w.columns), 8<<10), 256<<10)
	// Plain values in version 1 pages are what every engine's fast reader takes.
	w.parquet = parquet.NewWriter(file, w.layout.parquetSchema(w.columns),
		parquet.Compression(&parquet.Zstd), parquet.DefaultEncoding(&parquet.Plain), parquet.DataPageVersion(1),
		parquet.DataPageStatistics(false), parquet.PageBufferSize(pageSize), parquet.MaxRowsPerRowGroup(math.MaxInt64))
	w.file, w.flushed, w.encoders = file, 0, make([]encoder, len(w.columns))
	shared := new(scratch)
	for i, out := range w.parquet.ColumnWriters() {
		column := w.columns[i]
		w.encoders[i] = encoder{out: out, index: i, pageSize: pageSize, scratch: shared,
			leaf: parquetLeaf(w.layout.source.Columns[column].Type).Type()}
		if !w.layout.fields[column].Required {
			w.encoders[i].present = 1
		}
	}
	return nil
}

func (w *fileWriter) finish() error {
	if w.file == nil {
		return nil
	}
	err := w.parquet.Close()
	if err == nil {
		err = w.file.Close()
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", w.location, err)
	}
	described, err := w.describe()
	if err != nil {
		return err
	}
	w.done = append(w.done, described)
	w.file, w.parquet, w.encoders, w.flushed = nil, nil, nil, 0
	return nil
}
