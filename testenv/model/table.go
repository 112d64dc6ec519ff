package model

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
)

// Latest is the version after every commit.
const Latest = math.MaxInt64

// Column is a column as it was declared.
type Column struct {
	// ID counts from 1, survives a rename and is never used again in its table.
	ID   int
	Name string
	// Type is in lower case, with no space around its brackets and commas.
	Type    string
	NotNull bool
	// Default and Computed are expressions, or "".
	Default, Computed string
	// Options are the declaration's other words, such as IDENTITY or COLLATE x.
	Options string
}

// Index is a key or an index.
type Index struct {
	Name            string
	Columns         []int // their IDs
	Unique, Primary bool
}

// Table is a table between two DDL statements. Its fields never change.
type Table struct {
	// ID survives a rename.
	ID      int
	Name    string
	Columns []Column
	Indexes []Index
	// Version is that of the DDL that made it so.
	Version    int64
	lastColumn int
	data       *data
}

// Row is one state of a row. Its values are in the order of the table's columns,
// and must not be changed.
type Row struct {
	// ID stays the same through updates, and is never used again in its Store.
	ID     int64
	Values []Value
}

// data is a table's rows, shared by all its shapes.
type data struct {
	rows    []*row
	inPlace map[int64]*row // by SQLite's rowid
	taken   map[string]int // how many rows have each unique key
	locked  int            // rows that open transactions hold
}

type row struct {
	id, place int64
	now       []Value // nil if deleted; perhaps not committed
	history   []state
	owner     *Tx
}

type state struct {
	version int64
	values  []Value
}

// Rows returns the rows that were committed up to a version, in order of ID.
// They have the columns that the table has now.
func (t *Table) Rows(version int64) []Row {
	rows := make([]Row, 0, len(t.data.inPlace))
	for _, r := range t.data.rows {
		i := len(r.history) - 1
		for i >= 0 && r.history[i].version > version {
			i--
		}
		if i >= 0 && r.history[i].values != nil {
			rows = append(rows, Row{r.id, r.history[i].values})
		}
	}
	return rows
}

// Find returns the index in Columns of a name in any case, or -1.
func (t *Table) Find(name string) int {
	return slices.IndexFunc(t.Columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
}

// FindID returns the index in Columns of an ID, or -1.
func (t *Table) FindID(id int) int {
	return slices.IndexFunc(t.Columns, func(c Column) bool { return c.ID == id })
}

// Key returns the indexes in Columns of the primary key, or nil.
func (t *Table) Key() (columns []int) {
	for _, index := range t.Indexes {
		if index.Primary {
			for _, id := range index.Columns {
				columns = append(columns, t.FindID(id))
			}
		}
	}
	return columns
}

// keys returns a text for each unique index that has no null in a row.
func (t *Table) keys(values []Value) (keys []string) {
	for i, index := range t.Indexes {
		whole, key := index.Unique && values != nil, fmt.Sprint(i)
		for _, id := range index.Columns {
			if whole = whole && values[t.FindID(id)] != nil; whole {
				key += fmt.Sprintf(" %#v", values[t.FindID(id)])
			}
		}
		if whole {
			keys = append(keys, key)
		}
	}
	return keys
}

// set changes what a row holds now.
func (t *Table) set(r *row, values []Value) {
	for _, key := range t.keys(r.now) {
		if t.data.taken[key]--; t.data.taken[key] == 0 {
			delete(t.data.taken, key)
		}
	}
	for _, key := range t.keys(values) {
		t.data.taken[key]++
	}
	r.now = values
}

func (t *Table) duplicated(values []Value) bool {
	return slices.ContainsFunc(t.keys(values), func(key string) bool { return t.data.taken[key] > 1 })
}

func same(a, b []Value) bool { return reflect.DeepEqual(a, b) }
