package sqlserver

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"lakefeed/capture"
)

// catalogTable is what the catalog says of a table.
type catalogTable struct {
	id      int64
	name    capture.Name
	columns []catalogColumn
	// indexes are the unique ones, with the primary key first.
	indexes    []catalogIndex
	instances  []instance
	captured   map[int64][]capturedColumn // by instance
	rows       int64
	partitions int
}

type catalogColumn struct {
	column
	// derived columns have no values of their own.
	derived, masked, encrypted bool
}

type catalogIndex struct {
	id    int
	name  string
	parts []keyPart
}

type capturedColumn struct {
	id, ordinal int
	name        string
}

func listTables(ctx context.Context, q querier) ([]catalogTable, error) {
	tables, err := collect(ctx, q, "SELECT object_id, SCHEMA_NAME(schema_id), name FROM sys.tables WHERE is_ms_shipped = 0", nil,
		func(t *catalogTable) []any { return []any{&t.id, &t.name.Schema, &t.name.Table} })
	if err != nil {
		return nil, fmt.Errorf("list the source's tables: %w", err)
	}
	slices.SortFunc(tables, func(a, b catalogTable) int {
		return cmp.Or(strings.Compare(a.name.Schema, b.name.Schema), strings.Compare(a.name.Table, b.name.Table))
	})
	return tables, nil
}

func (s *source) Tables(ctx context.Context) ([]capture.Name, error) {
	tables, err := listTables(ctx, s.db)
	names := make([]capture.Name, len(tables))
	for i, t := range tables {
		names[i] = t.name
	}
	return names, err
}

// readCatalog returns those of the named tables that exist, in order.
func (s *source) readCatalog(ctx context.Context, names []capture.Name) (f facts, tables []*catalogTable, err error) {
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return f, nil, classify(ctx, err)
	}
	defer conn.Close()
	if f, err = readFacts(ctx, conn); err != nil {
		return f, nil, err
	}
	all, err := listTables(ctx, conn)
	if err != nil {
		return f, nil, err
	}
	byName := map[capture.Name]*catalogTable{}
	for i := range all {
		byName[all[i].name] = &all[i]
	}
	r := catalogReader{conn, f, map[int64]*catalogTable{}}
	var ids []int64
	for _, name := range names {
		if t := byName[name]; t != nil {
			if tables = append(tables, t); r.tables[t.id] == nil {
				r.tables[t.id], ids = t, append(ids, t.id)
			}
		}
	}
	for _, read := range []func(context.Context, []int64) error{r.columns, r.indexes, r.partitions, r.instances} {
		if err := read(ctx, ids); err != nil {
			return f, nil, fmt.Errorf("read the source's catalog: %w", err)
		}
	}
	// A table with no columns was dropped meanwhile.
	return f, slices.DeleteFunc(tables, func(t *catalogTable) bool { return len(t.columns) == 0 }), nil
}

type catalogReader struct {
	q      querier
	facts  facts
	tables map[int64]*catalogTable
}

// about runs a query that has %s for a list of object ids, a thousand at a time.
func (r catalogReader) about(ctx context.Context, ids []int64, query string, targets []any, do func()) error {
	for some := range slices.Chunk(ids, 1000) {
		texts := make([]string, len(some))
		for i, id := range some {
			texts[i] = strconv.FormatInt(id, 10)
		}
		if err := each(ctx, r.q, fmt.Sprintf(query, strings.Join(texts, ", ")), nil, targets, func() error { do(); return nil }); err != nil {
			return err
		}
	}
	return nil
}

func (r catalogReader) columns(ctx context.Context, ids []int64) error {
	var (
		c                               catalogColumn
		table, defaultID                int64
		systemType, userType, collation sql.NullString
		bytes, precision, scale         int
		nullable, computed, columnSet   bool
		codePage, encryption            sql.NullInt64
	)
	return r.about(ctx, ids, `SELECT object_id, column_id, name, TYPE_NAME(system_type_id), TYPE_NAME(user_type_id), max_length, [precision], scale,
		collation_name, CONVERT(int, COLLATIONPROPERTY(collation_name, 'CodePage')), is_nullable, default_object_id,
		is_computed, is_column_set, is_masked, encryption_type
		FROM sys.columns WHERE object_id IN (%s) ORDER BY object_id, column_id`,
		[]any{&table, &c.ID, &c.Name, &systemType, &userType, &bytes, &precision, &scale,
			&collation, &codePage, &nullable, &defaultID, &computed, &columnSet, &c.masked, &encryption},
		func() {
			// An alias goes by its base type. The CLR types share a system type that has no name.
			c.Type = catalogType(cmp.Or(systemType.String, userType.String), bytes, precision, scale)
			c.Collation, c.Foreign = collation.String, c.Type.coded() && int(codePage.Int64) != r.facts.defaultCodePage
			c.NotNull, c.HasDefault, c.derived, c.encrypted = !nullable, defaultID != 0, computed || columnSet, encryption.Valid
			r.tables[table].columns = append(r.tables[table].columns, c)
		})
}

func (r catalogReader) indexes(ctx context.Context, ids []int64) error {
	var table int64
	var index catalogIndex
	err := r.about(ctx, ids, `SELECT object_id, index_id, name FROM sys.indexes
		WHERE object_id IN (%s) AND is_unique = 1 AND has_filter = 0 AND is_disabled = 0 AND is_hypothetical = 0
		ORDER BY object_id, is_primary_key DESC, index_id`, []any{&table, &index.id, &index.name},
		func() { r.tables[table].indexes = append(r.tables[table].indexes, index) })
	if err != nil {
		return err
	}
	var part keyPart
	return r.about(ctx, ids, `SELECT object_id, index_id, column_id, is_descending_key FROM sys.index_columns
		WHERE object_id IN (%s) AND key_ordinal > 0 ORDER BY object_id, index_id, key_ordinal`,
		[]any{&table, &index.id, &part.Column, &part.Descending}, func() {
			indexes := r.tables[table].indexes
			if i := slices.IndexFunc(indexes, func(x catalogIndex) bool { return x.id == index.id }); i >= 0 {
				indexes[i].parts = append(indexes[i].parts, part)
			}
		})
}

func (r catalogReader) partitions(ctx context.Context, ids []int64) error {
	var table, rows int64
	return r.about(ctx, ids, "SELECT object_id, [rows] FROM sys.partitions WHERE object_id IN (%s) AND index_id <= 1", []any{&table, &rows}, func() {
		r.tables[table].rows += rows
		r.tables[table].partitions++
	})
}

func (r catalogReader) instances(ctx context.Context, _ []int64) error {
	if !r.facts.readsCDC {
		return nil
	}
	all, err := readInstances(ctx, r.q)
	if err != nil {
		return err
	}
	var ids []int64
	owners := map[int64]*catalogTable{}
	for _, i := range all {
		if t := r.tables[i.table]; t != nil {
			t.instances, t.captured = append(t.instances, i), map[int64][]capturedColumn{}
			owners[i.id], ids = t, append(ids, i.id)
		}
	}
	var id int64
	var c capturedColumn
	return r.about(ctx, ids, "SELECT object_id, column_id, column_ordinal, column_name FROM cdc.captured_columns WHERE object_id IN (%s) AND column_id IS NOT NULL",
		[]any{&id, &c.id, &c.ordinal, &c.name}, func() { owners[id].captured[id] = append(owners[id].captured[id], c) })
}
