package lake

import (
	"fmt"
	"math"
	"reflect"
	"slices"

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

// icebergSchema returns the schema of a new table, with provisional field ids.
func icebergSchema(s *buffer.Schema) *iceberg.Schema {
	fields := make([]iceberg.NestedField, len(s.Columns))
	var keys []int
	for i, c := range s.Columns {
		isKey := slices.Contains(s.Key, i)
		fields[i] = iceberg.NestedField{ID: i + 1, Name: c.Name, Type: icebergType(c.Type, len(fields)+i+1), Required: isKey}
		if isKey {
			keys = append(keys, i+1)
		}
	}
	return iceberg.NewSchemaWithIdentifiers(0, keys, fields...)
}

func icebergType(t buffer.Type, itemID int) iceberg.Type {
	if t.List {
		t.List = false
		return &iceberg.ListType{ElementID: itemID, Element: icebergType(t, 0)}
	}
	p := iceberg.PrimitiveTypes
	return [...]iceberg.Type{
		buffer.Boolean: p.Bool, buffer.Int: p.Int32, buffer.Long: p.Int64,
		buffer.Float: p.Float32, buffer.Double: p.Float64,
		buffer.Decimal: iceberg.DecimalTypeOf(max(t.Precision, 1), t.Scale),
		buffer.Date:    p.Date, buffer.Timestamp: p.Timestamp, buffer.TimestampTZ: p.TimestampTz,
		buffer.String: p.String, buffer.Binary: p.Binary,
	}[t.Kind]
}

func sameType(t buffer.Type, other iceberg.Type) bool {
	if list, ok := other.(*iceberg.ListType); ok {
		return t.List && !list.ElementRequired && icebergType(t, 0).(*iceberg.ListType).Element.Equals(list.Element)
	}
	return icebergType(t, 0).Equals(other)
}

// newLayout returns an error that names the first difference, unless the
// schema has exactly the source's columns, types and key.
func newLayout(source *buffer.Schema, schema *iceberg.Schema) (*layout, error) {
	fields := schema.Fields()
	for i, c := range source.Columns {
		switch {
		case !slices.ContainsFunc(fields, func(f iceberg.NestedField) bool { return f.Name == c.Name }):
			return nil, fmt.Errorf("column %q is not in the lake table", c.Name)
		case i >= len(fields) || fields[i].Name != c.Name:
			return nil, fmt.Errorf("the columns before %q are not those of the lake table", c.Name)
		case !sameType(c.Type, fields[i].Type):
			return nil, fmt.Errorf("column %q is %s, and %s in the lake table", c.Name, c.Type, fields[i].Type)
		case slices.Contains(source.Key, i) != fields[i].Required:
			return nil, fmt.Errorf("column %q has joined or left the key", c.Name)
		}
	}
	if len(fields) > len(source.Columns) {
		return nil, fmt.Errorf("column %q of the lake table is not at the source", fields[len(source.Columns)].Name)
	}
	return &layout{source: source, schema: schema, fields: fields}, nil
}

// parquetSchema returns the schema of a file with the given source columns.
func (l *layout) parquetSchema(columns []int) *parquet.Schema {
	root := orderedGroup{Group: parquet.Group{}}
	for _, i := range columns {
		t, field := l.source.Columns[i].Type, l.fields[i]
		node := parquetLeaf(t)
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
