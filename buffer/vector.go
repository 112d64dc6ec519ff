package buffer

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// allocator leaves freeing to the collector, so nothing here needs a Release.
var allocator = memory.NewGoAllocator()

// Vector is one column of a Batch. Each row takes exactly one value, appended
// by the method that suits the column's Kind; another method panics.
type Vector struct {
	batch   *Batch
	column  int
	width   int
	builder array.Builder
	items   *Vector // of a list
}

func newVector(b *Batch, column int, t Type) Vector {
	storage, width := t.storage()
	if !t.List {
		return Vector{batch: b, column: column, width: width, builder: array.NewBuilder(allocator, storage)}
	}
	list := array.NewListBuilder(allocator, storage)
	items := &Vector{batch: b, column: column, width: width, builder: list.ValueBuilder()}
	return Vector{batch: b, column: column, width: 4, builder: list, items: items}
}

// Null appends a null.
func (v *Vector) Null() { v.builder.AppendNull() }

// Unrepresentable appends a null in place of a value that the column's type
// cannot hold, such as an infinite date, and counts it.
func (v *Vector) Unrepresentable() {
	v.batch.nulled[v.column]++
	v.builder.AppendNull()
}

// Omit says that the log left this value out because it did not change.
func (v *Vector) Omit() {
	v.batch.omit(v.column)
	v.builder.AppendNull()
}

// Bool appends a Boolean.
func (v *Vector) Bool(x bool) { v.builder.(*array.BooleanBuilder).Append(x) }

// Int32 appends an Int or a Date.
func (v *Vector) Int32(x int32) { v.builder.(*array.Int32Builder).Append(x) }

// Int64 appends a Long, a Timestamp or a TimestampTZ.
func (v *Vector) Int64(x int64) { v.builder.(*array.Int64Builder).Append(x) }

// Float32 appends a Float.
func (v *Vector) Float32(x float32) { v.builder.(*array.Float32Builder).Append(x) }

// Float64 appends a Double.
func (v *Vector) Float64(x float64) { v.builder.(*array.Float64Builder).Append(x) }

// Decimal appends an unscaled Decimal.
func (v *Vector) Decimal(x decimal128.Num) { v.builder.(*array.Decimal128Builder).Append(x) }

// Bytes appends a copy of a String or a Binary.
func (v *Vector) Bytes(x []byte) {
	v.batch.size += len(x)
	v.builder.(*array.BinaryBuilder).Append(x)
}

// List appends an empty list, which Item then extends.
func (v *Vector) List() { v.builder.(*array.ListBuilder).Append(true) }

// Item returns the vector that takes one more item of the last list.
func (v *Vector) Item() *Vector {
	v.batch.size += v.items.width
	return v.items
}

// copy appends the value at row of an array of the same type.
func (v *Vector) copy(from arrow.Array, row int) {
	if from.IsNull(row) {
		v.Null()
		return
	}
	switch a := from.(type) {
	case *array.Boolean:
		v.Bool(a.Value(row))
	case *array.Int32:
		v.Int32(a.Value(row))
	case *array.Int64:
		v.Int64(a.Value(row))
	case *array.Float32:
		v.Float32(a.Value(row))
	case *array.Float64:
		v.Float64(a.Value(row))
	case *array.Decimal128:
		v.Decimal(a.Value(row))
	case *array.LargeBinary:
		v.Bytes(a.Value(row))
	case *array.List:
		v.List()
		start, end := a.ValueOffsets(row)
		for i := start; i < end; i++ {
			v.Item().copy(a.ListValues(), int(i))
		}
	}
}
