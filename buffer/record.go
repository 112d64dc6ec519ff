package buffer

import (
	"encoding/binary"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// Record is a sealed Batch. It never changes and is safe for concurrent use.
type Record struct {
	schema  *Schema
	columns []arrow.Array
	ops     []Op
	omitted []bitset
	nulled  []int64
	ends    []int32
}

// Len returns the number of rows.
func (r *Record) Len() int { return len(r.ops) }

// Column returns the values of the schema's i'th column. Dates and timestamps
// are plain integers, and strings are a LargeBinary.
func (r *Record) Column(i int) arrow.Array { return r.columns[i] }

// Nulled returns how many values of the i'th column were unrepresentable.
func (r *Record) Nulled(i int) int64 { return r.nulled[i] }

// AppendKey appends an encoding of the row's key, equal exactly for equal keys.
func (r *Record) AppendKey(dst []byte, row int) []byte {
	for _, c := range r.schema.Key {
		dst = appendValue(dst, r.columns[c], row)
	}
	return dst
}

// appendRow is AppendKey over every column.
func (r *Record) appendRow(dst []byte, row int) []byte {
	for _, c := range r.columns {
		dst = appendOptional(dst, c, row)
	}
	return dst
}

func appendOptional(dst []byte, column arrow.Array, row int) []byte {
	if column.IsNull(row) {
		return append(dst, 0)
	}
	return appendValue(append(dst, 1), column, row)
}

func appendValue(dst []byte, column arrow.Array, row int) []byte {
	le := binary.LittleEndian
	switch a := column.(type) {
	case *array.Int64:
		return le.AppendUint64(dst, uint64(a.Value(row)))
	case *array.LargeBinary:
		v := a.Value(row)
		return append(binary.AppendUvarint(dst, uint64(len(v))), v...)
	case *array.Int32:
		return le.AppendUint32(dst, uint32(a.Value(row)))
	case *array.Decimal128:
		v := a.Value(row)
		return le.AppendUint64(le.AppendUint64(dst, v.LowBits()), uint64(v.HighBits()))
	case *array.Float32:
		return le.AppendUint32(dst, math.Float32bits(a.Value(row)))
	case *array.Float64:
		return le.AppendUint64(dst, math.Float64bits(a.Value(row)))
	case *array.Boolean:
		if a.Value(row) {
			return append(dst, 1)
		}
		return append(dst, 0)
	case *array.List:
		start, end := a.ValueOffsets(row)
		dst = binary.AppendUvarint(dst, uint64(end-start))
		for i := start; i < end; i++ {
			dst = appendOptional(dst, a.ListValues(), int(i))
		}
	}
	return dst
}

func (r *Record) isOmitted(row, column int) bool {
	return r.omitted != nil && r.omitted[column].has(row)
}
