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
	schema := t.metadata.CurrentSchema()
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

// Reshape gives the table the schema of a load that is about to begin. It
// becomes current when the load is published. A column keeps its field id only
// if its name, type and role are the same.
func (t *Table) Reshape(source *buffer.Schema) {
	current := t.metadata.CurrentSchema().Fields()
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
		if origin >= 0 && !widens(from.Columns[origin].Type, to.Columns[i].Type) {
			return fmt.Errorf("column %q went from %s to %s", to.Columns[i].Name, from.Columns[origin].Type, to.Columns[i].Type)
		}
	}
	return nil
}

func widens(from, to buffer.Type) bool {
	switch {
	case from.List != to.List:
		return false
	case from.Kind == buffer.Decimal && to.Kind == buffer.Decimal:
		return from.Scale == to.Scale && from.Precision <= to.Precision
	}
	return from.Kind == to.Kind || from.Kind == buffer.Int && to.Kind == buffer.Long || from.Kind == buffer.Float && to.Kind == buffer.Double
}

func (t *Table) setSchema(source *buffer.Schema, kept []*iceberg.NestedField) {
	nextID := 0
	for _, s := range t.metadata.Schemas() {
		nextID = max(nextID, s.ID+1)
	}
	// An id that an uncommitted schema has used may be in staged files already.
	t.lastFieldID = max(t.lastFieldID, t.metadata.LastColumnID())
	schema := deriveSchema(source, kept, nextID, t.lastFieldID)
	t.lastFieldID = max(t.lastFieldID, schema.HighestFieldID())
	for _, s := range t.metadata.Schemas() {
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
	if current && t.layout.schema.ID != t.metadata.CurrentSchema().ID {
		updates = append(updates, table.NewSetCurrentSchemaUpdate(t.layout.schema.ID))
	}
	return updates
}

func (t *Table) schemaByID(id int) *iceberg.Schema {
	for _, s := range t.metadata.Schemas() {
		if s.ID == id {
			return s
		}
	}
	return nil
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
