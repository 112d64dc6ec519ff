package lake

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/parquet-go/parquet-go"

	"lakefeed/buffer"
)

// fileReader reads single rows of a data file, ours or another engine's.
type fileReader struct {
	layout  *layout
	source  iceio.File
	parquet *parquet.File
	leaves  []*parquet.Column // by source column; nil if the file lacks it
}

func openFile(files iceio.IO, f iceberg.DataFile, l *layout) (*fileReader, error) {
	if f.FileFormat() != iceberg.ParquetFile {
		return nil, fmt.Errorf("it is %s, and lakefeed reads Parquet: rewrite the table as Parquet", f.FileFormat())
	}
	source, err := files.Open(f.FilePath())
	if err != nil {
		return nil, err
	}
	file, err := parquet.OpenFile(source, f.FileSizeBytes(), parquet.SkipBloomFilters(true),
		parquet.SkipMagicBytes(true), parquet.OptimisticRead(true), parquet.ReadBufferSize(256<<10))
	if err != nil {
		_ = source.Close()
		return nil, err
	}
	r := &fileReader{layout: l, source: source, parquet: file, leaves: make([]*parquet.Column, len(l.fields))}
	byID := map[int]*parquet.Column{}
	for _, top := range file.Root().Columns() {
		leaf := top
		for !leaf.Leaf() && len(leaf.Columns()) > 0 {
			leaf = leaf.Columns()[0]
		}
		byID[top.ID()] = leaf
	}
	for i, field := range l.fields {
		if r.leaves[i] = byID[field.ID]; r.leaves[i] == nil && field.Required {
			r.close()
			return nil, fmt.Errorf("it lacks key column %q", field.Name)
		}
	}
	return r, nil
}

// readAll delivers every row of the file, about memory bytes at a time.
func readAll(files iceio.IO, f iceberg.DataFile, l *layout, memory int, found func(*buffer.Record) error) error {
	r, err := openFile(files, f, l)
	if err != nil {
		return fmt.Errorf("read %s: %w", f.FilePath(), err)
	}
	defer r.close()
	for _, group := range r.parquet.RowGroups() {
		rows := make([]int64, group.NumRows())
		for i := range rows {
			rows[i] = int64(i)
		}
		if err := r.readRows(group, rows, slices.Repeat([]bool{true}, len(l.fields)), memory, found); err != nil {
			return fmt.Errorf("read %s: %w", f.FilePath(), err)
		}
	}
	return nil
}

func (r *fileReader) close() { _ = r.source.Close() }

// rowCursor reads some columns of a row group, at ascending rows.
type rowCursor []columnCursor

func (r *fileReader) cursor(group parquet.RowGroup, columns []int) rowCursor {
	cursor := make(rowCursor, len(columns))
	for i, column := range columns {
		if leaf := r.leaves[column]; leaf != nil {
			cursor[i] = columnCursor{typ: r.layout.source.Columns[column].Type, pages: group.ColumnChunks()[leaf.Index()].Pages()}
		}
	}
	return cursor
}

func (c rowCursor) close() {
	for i := range c {
		if c[i].pages != nil {
			c[i].release()
			_ = c[i].pages.Close()
		}
	}
}

// columnCursor holds the page of the row that was last read.
type columnCursor struct {
	typ    buffer.Type
	pages  parquet.Pages // nil reads as nulls
	page   parquet.Page
	values []parquet.Value // the page's, from row on
	store  []parquet.Value
	row    int64
	end    int64 // the row after the page
}

// read appends the value at row, which must lie after the last one read.
func (c *columnCursor) read(out *buffer.Vector, row int64) error {
	if c.pages == nil {
		out.Null()
		return nil
	}
	for row >= c.end {
		if err := c.nextPage(row); err != nil {
			return err
		}
	}
	for c.row < row {
		c.take()
	}
	values := c.take()
	switch level := values[0].DefinitionLevel(); {
	case !c.typ.List:
		appendValue(out, c.typ.Kind, values[0])
	case level == levelNullList:
		out.Null()
	default:
		out.List()
		for i := 0; i < len(values) && level != levelEmptyList; i++ {
			appendValue(out.Item(), c.typ.Kind, values[i])
		}
	}
	return nil
}

// take returns the values of the next row.
func (c *columnCursor) take() []parquet.Value {
	n := 1
	for n < len(c.values) && c.values[n].RepetitionLevel() > 0 {
		n++
	}
	row := c.values[:n]
	c.values, c.row = c.values[n:], c.row+1
	return row
}

func (c *columnCursor) nextPage(row int64) error {
	c.release()
	if row > c.end {
		if err := c.pages.SeekToRow(row); err != nil {
			return err
		}
	}
	page, err := c.pages.ReadPage()
	if err != nil {
		return err
	}
	c.page, c.row, c.end = page, row, row+page.NumRows()
	n := int(page.NumValues())
	if cap(c.store) < n {
		c.store = make([]parquet.Value, n)
	}
	c.values = c.store[:n]
	for reader, read := page.Values(), 0; read < n; {
		more, err := reader.ReadValues(c.values[read:])
		if read += more; err != nil && (read < n || !errors.Is(err, io.EOF)) {
			return err
		}
	}
	return nil
}

func (c *columnCursor) release() {
	if c.page != nil {
		parquet.Release(c.page)
		c.page = nil
	}
}

func appendValue(out *buffer.Vector, kind buffer.Kind, v parquet.Value) {
	if v.IsNull() {
		out.Null()
		return
	}
	switch kind {
	case buffer.Boolean:
		out.Bool(v.Boolean())
	case buffer.Int, buffer.Date:
		out.Int32(v.Int32())
	case buffer.Long, buffer.Timestamp, buffer.TimestampTZ:
		out.Int64(integerOf(v))
	case buffer.Float:
		out.Float32(v.Float())
	case buffer.Double:
		if v.Kind() == parquet.Float { // written before the column was widened
			out.Float64(float64(v.Float()))
		} else {
			out.Float64(v.Double())
		}
	case buffer.Decimal:
		out.Decimal(decimalOf(v))
	case buffer.String, buffer.Binary:
		out.Bytes(v.ByteArray())
	}
}

func integerOf(v parquet.Value) int64 {
	if v.Kind() == parquet.Int32 {
		return int64(v.Int32())
	}
	return v.Int64()
}

func decimalOf(v parquet.Value) decimal128.Num {
	if v.Kind() == parquet.Int32 || v.Kind() == parquet.Int64 {
		return decimal128.FromI64(integerOf(v))
	}
	var wide [16]byte
	b := v.ByteArray()
	b = b[max(len(b)-len(wide), 0):]
	if len(b) > 0 && b[0] >= 0x80 {
		for i := range wide {
			wide[i] = 0xff
		}
	}
	copy(wide[len(wide)-len(b):], b)
	return decimal128.New(int64(binary.BigEndian.Uint64(wide[:8])), binary.BigEndian.Uint64(wide[8:]))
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
