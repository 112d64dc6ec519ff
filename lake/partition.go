package lake

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"lakefeed/buffer"
)

// PartitionField is a column, or one of Iceberg's transforms of it.
type PartitionField struct {
	Column    string
	transform iceberg.Transform
}

var (
	timeTransform  = regexp.MustCompile(`(?is)^(identity|year|month|day|hour)s?\s*\(\s*(.+?)\s*\)$`)
	widthTransform = regexp.MustCompile(`(?is)^(bucket|truncate)\s*\(\s*(?:(\d+)\s*,\s*(.+?)|(.+?)\s*,\s*(\d+))\s*\)$`)
	notPlain       = regexp.MustCompile(`[^a-z0-9_]|^[0-9]`)
)

// ParsePartitionField reads a field as Spark or Trino spell it, such as region,
// day(created_at), bucket(16, id) or truncate(name, 2).
func ParsePartitionField(text string) (PartitionField, error) {
	column, transform := strings.TrimSpace(text), "identity"
	if m := timeTransform.FindStringSubmatch(column); m != nil {
		column, transform = m[2], strings.ToLower(m[1])
	} else if m := widthTransform.FindStringSubmatch(column); m != nil {
		if n, err := strconv.ParseInt(m[2]+m[5], 10, 32); err != nil || n < 1 {
			return PartitionField{}, fmt.Errorf("%q needs a number from 1 to 2147483647", text)
		}
		column, transform = m[3]+m[4], strings.ToLower(m[1])+"["+m[2]+m[5]+"]"
	} else if column == "" || strings.ContainsAny(column, "()") {
		return PartitionField{}, fmt.Errorf("%q is not a partition field: write a column, year, month, day or hour of one, "+
			`"bucket(16, id)" or "truncate(4, name)", in quotes if it has a comma`, text)
	}
	parsed, err := iceberg.ParseTransform(transform)
	return PartitionField{column, parsed}, err
}

// Partitionable returns an error unless rows of a schema can be split by the fields.
func Partitionable(schema *buffer.Schema, by []PartitionField) error {
	for i, f := range by {
		column := schema.Index(f.Column)
		if column < 0 {
			return fmt.Errorf("it has no column %q to partition by", f.Column)
		}
		t := schema.Columns[column].Type
		if t.List || t.Kind == buffer.Float || t.Kind == buffer.Double || !f.transform.CanTransform(scalarType(t)) {
			return fmt.Errorf("column %q is %s, which cannot be partitioned by %s", f.Column, t, f.transform)
		}
		for _, earlier := range by[:i] {
			_, wasTime := earlier.transform.(iceberg.TimeTransform)
			_, isTime := f.transform.(iceberg.TimeTransform)
			if earlier.Column == f.Column && (wasTime && isTime || earlier.transform.Equals(f.transform)) {
				return fmt.Errorf("column %q is partitioned by both %s and %s", f.Column, earlier.transform, f.transform)
			}
		}
	}
	return nil
}

// partition is a data file's, and that of its position deletes.
type partition struct {
	spec   int
	values map[int]any // by partition field id, as iceberg-go has them
}

// key is equal for equal partitions that were read from manifests.
func (p partition) key() string { return fmt.Sprintf("%d %#v", p.spec, p.values) }

// partitioning splits rows by a spec. It never changes.
type partitioning struct {
	spec iceberg.PartitionSpec
	// plain has no fields. Equality deletes take it, since they reach a row only
	// in their own partition otherwise, and a row may have moved.
	plain iceberg.PartitionSpec
}

// Partition makes the fields the table's partitioning, and that of the files
// written from now on. Upkeep rewrites the older ones.
//
// A spec can name only columns of the current schema, so a load that changes
// such a column stays unpartitioned. Call Partition again once it is published.
func (t *Table) Partition(ctx context.Context, by []PartitionField) error {
	if err := t.dropUnboundSpecs(ctx); err != nil {
		return err
	}
	spec := t.specFor(by)
	if !binds(&spec, t.schema) {
		spec = t.specFor(nil)
	} else if err := t.addSpec(ctx, spec, true); err != nil {
		return err
	}
	plain := t.specFor(nil)
	if err := t.addSpec(ctx, plain, false); err != nil {
		return err
	}
	t.partitioning = &partitioning{spec: spec, plain: plain}
	return nil
}

// WasPartitionedBy reports whether any spec of the table, past or present, names
// the i'th column. Such a column can be dropped or retyped only by a load.
func (t *Table) WasPartitionedBy(i int) bool {
	return slices.ContainsFunc(t.specs, func(spec iceberg.PartitionSpec) bool {
		return len(spec.FieldsBySourceID(t.layout.fields[i].ID)) > 0
	})
}

// dropUnboundSpecs removes the specs whose columns a load has replaced, since
// Trino 434 reads no table that has one. The older snapshots must go with them,
// so a user's tag or branch keeps the specs too.
func (t *Table) dropUnboundSpecs(ctx context.Context) error {
	var unbound []int
	for _, spec := range t.specs {
		if !binds(&spec, t.schema) {
			unbound = append(unbound, spec.ID())
		}
	}
	if len(unbound) == 0 || len(t.refs) > 1 || !t.atRest() {
		return nil
	}
	all, err := t.currentSnapshots(ctx)
	if err != nil {
		return err
	}
	old := slices.DeleteFunc(all, func(s pastSnapshot) bool { return s.Sequence >= t.main.SequenceNumber })
	for i := range old {
		old[i].superseded = time.Now()
	}
	if err := t.expire(ctx, old, longestQuery); err != nil {
		_, err = jobOutcome(false, err)
		return err
	}
	return t.swap(ctx, attempt{
		prepare: func() ([]table.Update, error) { return []table.Update{table.NewRemoveSpecUpdate(unbound)}, nil },
		landed:  func(m table.Metadata) bool { return m.PartitionSpecByID(unbound[0]) == nil },
	})
}

func (t *Table) addSpec(ctx context.Context, spec iceberg.PartitionSpec, use bool) error {
	var updates []table.Update
	if t.specByID(spec.ID()) == nil {
		updates = append(updates, table.NewAddPartitionSpecUpdate(&spec, false))
	}
	if use && t.specID != spec.ID() {
		updates = append(updates, table.NewSetDefaultSpecUpdate(spec.ID()))
	}
	if len(updates) == 0 {
		return nil
	}
	err := t.swap(ctx, attempt{prepare: func() ([]table.Update, error) { return updates, nil }, landed: func(m table.Metadata) bool {
		return m.PartitionSpecByID(spec.ID()) != nil && (!use || m.DefaultPartitionSpec() == spec.ID())
	}})
	if added := t.specByID(spec.ID()); err == nil && (added == nil || !added.CompatibleWith(&spec)) {
		err = fmt.Errorf("%w: the partitioning of %s was changed meanwhile", ErrMoved, t.name)
	}
	return err
}

// specFor returns the table's spec with the given fields, or the one to add.
func (t *Table) specFor(by []PartitionField) iceberg.PartitionSpec {
	var known, fields []iceberg.PartitionField
	nextID, lastField := 0, max(t.lastPartitionID, iceberg.PartitionDataIDStart-1)
	for _, spec := range t.specs {
		nextID = max(nextID, spec.ID()+1)
		for _, f := range spec.Fields() {
			known = append(known, f)
		}
	}
	for _, f := range by {
		source := t.layout.fields[t.layout.source.Index(f.Column)].ID
		i := slices.IndexFunc(known, func(k iceberg.PartitionField) bool { return k.SourceID() == source && k.Transform.Equals(f.transform) })
		if i < 0 {
			lastField++
			i, known = len(known), append(known, iceberg.PartitionField{SourceIDs: []int{source}, FieldID: lastField,
				Name: t.partitionName(f, known, lastField), Transform: f.transform})
		}
		fields = append(fields, known[i])
	}
	wanted := iceberg.NewPartitionSpecID(nextID, fields...)
	for _, spec := range t.specs {
		if spec.CompatibleWith(&wanted) {
			return spec
		}
	}
	return wanted
}

// partitionName returns a name that Avro takes, and that no other partition
// field or column has. Not even an identity takes its column's name: engines
// refuse the whole table once another column has it, as after a rename.
func (t *Table) partitionName(f PartitionField, known []iceberg.PartitionField, id int) string {
	kind, _, _ := strings.Cut(f.transform.String(), "[")
	name := notPlain.ReplaceAllString(strings.ToLower(f.Column), "_") + "_" + kind
	isOtherColumn := func(c buffer.Column) bool { return strings.EqualFold(c.Name, name) }
	if slices.ContainsFunc(known, func(k iceberg.PartitionField) bool { return k.Name == name }) || slices.ContainsFunc(t.layout.source.Columns, isOtherColumn) {
		name += "_" + strconv.Itoa(id)
	}
	return name
}

// binds reports whether a schema has every column that a spec names.
func binds(spec *iceberg.PartitionSpec, schema *iceberg.Schema) bool {
	for _, f := range spec.Fields() {
		if _, ok := schema.FindFieldByID(f.SourceID()); !ok {
			return false
		}
	}
	return true
}

func (t *Table) unpartitioned() *iceberg.PartitionSpec { return new(t.specFor(nil)) }

// currentPartitioning returns what Partition set, or else the table's default.
func (t *Table) currentPartitioning() *partitioning {
	if t.partitioning != nil {
		return t.partitioning
	}
	return &partitioning{spec: *t.specByID(t.specID), plain: *t.unpartitioned()}
}
