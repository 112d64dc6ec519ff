package lake

import (
	"errors"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"lakefeed/buffer"
)

// Bind says which rows the table holds as of its checkpoint. It returns an
// error unless the table has exactly their shape.
func (t *Table) Bind(source *buffer.Schema) error {
	schema := t.schema
	if head := t.head(); t.history.Loading != nil && head.SchemaID != nil {
		schema = t.schemaByID(*head.SchemaID)
	}
	if schema == nil || schema.NumFields() != len(source.Columns) {
		return errors.New("the lake table has other columns than its checkpoint says")
	}
	for i, f := range schema.Fields() {
		if !fits(source, i, f) {
			return fmt.Errorf("column %q of the lake table is not as its checkpoint says", f.Name)
		}
	}
	t.layout = &layout{source: source, schema: schema, fields: schema.Fields()}
	return nil
}

// bindCurrent binds the table to its own current schema, for work that has no source.
func (t *Table) bindCurrent() error {
	source := new(buffer.Schema)
	for i, f := range t.schema.Fields() {
		column, known := columnOf(f)
		if !known {
			return fmt.Errorf("column %q of lake table %s has the type %s, which lakefeed does not write", f.Name, t.name, f.Type)
		}
		if source.Columns = append(source.Columns, column); f.Required {
			source.Key = append(source.Key, i)
		}
	}
	t.layout = &layout{source: source, schema: t.schema, fields: t.schema.Fields()}
	return nil
}

func columnOf(f iceberg.NestedField) (buffer.Column, bool) {
	c, scalar := buffer.Column{Name: f.Name}, f.Type
	if list, ok := scalar.(*iceberg.ListType); ok {
		c.Type.List, scalar = true, list.Element
	}
	if decimal, ok := scalar.(iceberg.DecimalType); ok {
		c.Type.Kind, c.Type.Precision, c.Type.Scale = buffer.Decimal, decimal.Precision(), decimal.Scale()
		return c, true
	}
	for c.Type.Kind = buffer.Boolean; c.Type.Kind <= buffer.Binary; c.Type.Kind++ {
		if c.Type.Kind != buffer.Decimal && scalarType(c.Type).Equals(scalar) {
			return c, true
		}
	}
	return c, false
}

// Reshape gives the table the schema of a load that is about to begin. It
// becomes current when the load is published. A column keeps its field id only
// if its name, type and role are the same.
func (t *Table) Reshape(source *buffer.Schema) {
	current := t.schema.Fields()
	kept := make([]*iceberg.NestedField, len(source.Columns))
	for i := range kept {
		if j := slices.IndexFunc(current, func(f iceberg.NestedField) bool { return fits(source, i, f) }); j >= 0 {
			kept[i] = &current[j]
		}
	}
	t.setSchema(source, kept)
}

// Evolve changes the schema in place, as of the next commit. Files written from
// now on have the new columns. origins is as for Evolvable, which must agree.
func (t *Table) Evolve(source *buffer.Schema, origins []int) {
	kept := make([]*iceberg.NestedField, len(origins))
	for i, origin := range origins {
		if origin >= 0 {
			kept[i] = &t.layout.fields[origin]
		}
	}
	t.setSchema(source, kept)
}

// Evolvable returns an error unless files with one schema can be read under the
// other. origins has, for each column of to, its index in from, or -1.
func Evolvable(from, to *buffer.Schema, origins []int) error {
	// Readers miss equality deletes whose columns were widened or reordered.
	sameKey := slices.EqualFunc(from.Key, to.Key, func(was, is int) bool {
		return origins[is] == was && from.Columns[was].Type == to.Columns[is].Type
	})
	if !sameKey || from.DeferredKey != to.DeferredKey {
		return errors.New("its key was changed")
	}
	for i, origin := range origins {
		if origin >= 0 && !from.Columns[origin].Type.Widens(to.Columns[i].Type) {
			return fmt.Errorf("column %q went from %s to %s", to.Columns[i].Name, from.Columns[origin].Type, to.Columns[i].Type)
		}
	}
	return nil
}

func (t *Table) setSchema(source *buffer.Schema, kept []*iceberg.NestedField) {
	nextID := 0
	for _, s := range t.schemas {
		nextID = max(nextID, s.ID+1)
	}
	// An id that an uncommitted schema has used may be in staged files already.
	t.lastFieldID = max(t.lastFieldID, t.lastColumnID)
	schema := deriveSchema(source, kept, nextID, t.lastFieldID)
	t.lastFieldID = max(t.lastFieldID, schema.HighestFieldID())
	for _, s := range t.schemas {
		if s.Equals(schema) {
			schema = s
		}
	}
	t.layout = &layout{source: source, schema: schema, fields: schema.Fields()}
}

// schemaUpdates add the layout's schema if it is new, and make it current.
func (t *Table) schemaUpdates(current bool) []table.Update {
	var updates []table.Update
	if t.schemaByID(t.layout.schema.ID) == nil {
		updates = append(updates, table.NewAddSchemaUpdate(t.layout.schema))
	}
	if current && t.layout.schema.ID != t.schema.ID {
		if !binds(t.specByID(t.specID), t.layout.schema) {
			updates = append(updates, table.NewSetDefaultSpecUpdate(t.unpartitioned().ID()))
		}
		updates = append(updates, table.NewSetCurrentSchemaUpdate(t.layout.schema.ID))
	}
	return updates
}

// deriveSchema takes ids and comments from the kept fields, and new ids from
// after lastID for the columns that have none.
func deriveSchema(source *buffer.Schema, kept []*iceberg.NestedField, id, lastID int) *iceberg.Schema {
	fields := make([]iceberg.NestedField, len(source.Columns))
	var keys []int
	for i, c := range source.Columns {
		f := iceberg.NestedField{Name: c.Name, Type: scalarType(c.Type), Required: slices.Contains(source.Key, i)}
		if kept[i] != nil {
			f.ID, f.Doc = kept[i].ID, kept[i].Doc
		} else {
			lastID++
			f.ID = lastID
		}
		switch {
		case c.Type.List && kept[i] != nil:
			f.Type = &iceberg.ListType{ElementID: kept[i].Type.(*iceberg.ListType).ElementID, Element: f.Type}
		case c.Type.List:
			lastID++
			f.Type = &iceberg.ListType{ElementID: lastID, Element: f.Type}
		}
		if fields[i] = f; f.Required {
			keys = append(keys, f.ID)
		}
	}
	return iceberg.NewSchemaWithIdentifiers(id, keys, fields...)
}

func scalarType(t buffer.Type) iceberg.Type {
	if t.Kind == buffer.Decimal {
		return iceberg.DecimalTypeOf(t.Precision, t.Scale)
	}
	p := iceberg.PrimitiveTypes
	return [...]iceberg.Type{
		buffer.Boolean: p.Bool, buffer.Int: p.Int32, buffer.Long: p.Int64, buffer.Float: p.Float32, buffer.Double: p.Float64,
		buffer.Date: p.Date, buffer.Timestamp: p.Timestamp, buffer.TimestampTZ: p.TimestampTz, buffer.String: p.String, buffer.Binary: p.Binary,
	}[t.Kind]
}

// fits reports whether a field is exactly the source's i'th column.
func fits(source *buffer.Schema, i int, f iceberg.NestedField) bool {
	c, scalar := source.Columns[i], f.Type
	list, isList := f.Type.(*iceberg.ListType)
	if isList {
		scalar = list.Element
	}
	return f.Name == c.Name && f.Required == slices.Contains(source.Key, i) &&
		isList == c.Type.List && (!isList || !list.ElementRequired) && scalarType(c.Type).Equals(scalar)
}
