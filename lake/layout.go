package lake

import (
	"math"
	"reflect"

	"github.com/apache/iceberg-go"
	"github.com/parquet-go/parquet-go"

	"lakefeed/buffer"
)

// layout ties a source's columns to an Iceberg schema. It never changes.
type layout struct {
	source *buffer.Schema
	schema *iceberg.Schema
	fields []iceberg.NestedField // by source column
}

// keys returns the layout of the key columns alone, as delete files hold them.
func (l *layout) keys() *layout {
	keys := &layout{source: new(buffer.Schema)}
	for i, column := range l.source.Key {
		keys.source.Columns, keys.source.Key = append(keys.source.Columns, l.source.Columns[column]), append(keys.source.Key, i)
		keys.fields = append(keys.fields, l.fields[column])
	}
	return keys
}

// hasBinaryKey reports whether Trino would ignore the table's equality deletes.
func (l *layout) hasBinaryKey() bool {
	for _, column := range l.source.Key {
		if l.source.Columns[column].Type.Kind == buffer.Binary {
			return true
		}
	}
	return false
}

// parquetSchema returns the schema of a file with the given source columns.
func (l *layout) parquetSchema(columns []int, dictionary func(column int) bool) *parquet.Schema {
	root := orderedGroup{Group: parquet.Group{}}
	for _, i := range columns {
		t, field := l.source.Columns[i].Type, l.fields[i]
		node := parquetLeaf(t)
		if dictionary(i) {
			node = parquet.Encoded(node, &parquet.RLEDictionary)
		}
		if list, ok := field.Type.(*iceberg.ListType); ok {
			node = parquet.List(parquet.FieldID(parquet.Optional(node), list.ElementID))
		}
		if !field.Required {
			node = parquet.Optional(node)
		}
		root.fields = append(root.fields, namedNode{parquet.FieldID(node, field.ID), field.Name})
	}
	return parquet.NewSchema("table", root)
}

// parquetLeaf follows Iceberg's specification of Parquet types.
func parquetLeaf(t buffer.Type) parquet.Node {
	switch t.Kind {
	case buffer.Boolean:
		return parquet.Leaf(parquet.BooleanType)
	case buffer.Int:
		return parquet.Int(32)
	case buffer.Long:
		return parquet.Int(64)
	case buffer.Float:
		return parquet.Leaf(parquet.FloatType)
	case buffer.Double:
		return parquet.Leaf(parquet.DoubleType)
	case buffer.Decimal:
		return parquet.Decimal(t.Scale, t.Precision, decimalStorage(t.Precision))
	case buffer.Date:
		return parquet.Date()
	case buffer.Timestamp, buffer.TimestampTZ:
		return parquet.TimestampAdjusted(parquet.Microsecond, t.Kind == buffer.TimestampTZ)
	case buffer.String:
		return parquet.String()
	default:
		return parquet.Leaf(parquet.ByteArrayType)
	}
}

func decimalStorage(precision int) parquet.Type {
	switch {
	case precision <= 9:
		return parquet.Int32Type
	case precision <= 18:
		return parquet.Int64Type
	}
	return parquet.FixedLenByteArrayType(int(math.Ceil((float64(precision)*math.Log2(10) + 1) / 8)))
}

// orderedGroup keeps its fields in order, where parquet.Group sorts them.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g orderedGroup) Fields() []parquet.Field { return g.fields }

type namedNode struct {
	parquet.Node
	name string
}

func (n namedNode) Name() string { return n.name }

// Value is for writing Go structs, which this package never does.
func (namedNode) Value(reflect.Value) reflect.Value { return reflect.Value{} }
