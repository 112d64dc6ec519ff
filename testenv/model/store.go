package model

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	_ "modernc.org/sqlite" // evaluates the application's statements
)

// Rules are what a vendor decides for a Store.
type Rules struct {
	// Fold gives the name that an unquoted identifier stands for. It may be nil.
	Fold func(string) string
	// Affinity says how SQLite is to hold a column: INT, REAL, NUMERIC, TEXT or
	// BLOB. Only TEXT keeps a long decimal exact. It refuses unknown types.
	Affinity func(Column) (string, error)
	// Coerce returns what a column holds when it is given a value that is not
	// null: nil, an int64, a float64, a string or a []byte. It must leave its own
	// results as they are, and may be nil.
	Coerce func(Column, Value) (Value, error)
}

// Store is one schema's tables. Callers hold its lock around every call on it,
// its tables and its transactions; a call that waits for another transaction
// lets go of the lock meanwhile. Versions are the model's own numbers for
// commits, and must rise.
//
// SQLite evaluates the statements, so a model registers its vendor's functions
// there. The application's queries see what others have not committed yet, and
// Table.Rows never does.
type Store struct {
	sync.Mutex
	rules     Rules
	db        *sql.DB
	engine    *sql.Conn
	released  *sync.Cond
	tables    []*Table
	lastTable int
	lastRow   int64
}

// NewStore returns an empty store.
func NewStore(rules Rules) (*Store, error) {
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		return nil, err
	}
	s := &Store{rules: rules, db: db}
	s.released = sync.NewCond(s)
	if s.engine, err = db.Conn(context.Background()); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

// Close frees the store.
func (s *Store) Close() { _, _ = s.engine.Close(), s.db.Close() }

// Tables returns the tables as they are now, oldest first.
func (s *Store) Tables() []*Table { return slices.Clone(s.tables) }

// Table returns the table of a name in any case, or nil.
func (s *Store) Table(name string) *Table {
	for _, t := range s.tables {
		if strings.EqualFold(t.Name, name) {
			return t
		}
	}
	return nil
}

// Query runs one of the application's queries, in SQLite's SQL.
func (s *Store) Query(query string, args ...any) (*Result, error) {
	rows, err := s.engine.QueryContext(context.Background(), query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	names, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	result := new(Result)
	for _, name := range names {
		result.Fields = append(result.Fields, Field{Name: name})
	}
	scanned, targets := make([]any, len(names)), make([]any, len(names))
	for i := range targets {
		targets[i] = &scanned[i]
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return nil, err
		}
		values := make([]Value, len(names))
		for i, v := range scanned {
			values[i] = v
		}
		result.Rows = append(result.Rows, values)
	}
	return result, rows.Err()
}

func (s *Store) exec(statement string) error {
	_, err := s.engine.ExecContext(context.Background(), statement)
	return err
}

func quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// coerce applies the columns' types and NOT NULL to a row, in place.
func (s *Store) coerce(t *Table, values []Value) (err error) {
	for i, c := range t.Columns {
		if values[i] != nil && s.rules.Coerce != nil {
			if values[i], err = s.rules.Coerce(c, values[i]); err != nil {
				return err
			}
		}
		if values[i] == nil && c.NotNull {
			return fmt.Errorf("column %s of %s cannot be null", c.Name, t.Name)
		}
	}
	return nil
}

// mirror makes SQLite hold what a row holds now, and returns the row as SQLite
// has it, with its computed columns.
func (s *Store) mirror(t *Table, r *row) ([]Value, error) {
	if t.data.inPlace[r.place] == r {
		delete(t.data.inPlace, r.place)
		if _, err := s.Query("DELETE FROM "+quote(t.Name)+" WHERE _rowid_ = ?", r.place); err != nil {
			return nil, err
		}
	}
	if r.now == nil {
		return nil, nil
	}
	var args []any
	for i, c := range t.Columns {
		if b, isBytes := r.now[i].([]byte); isBytes && b == nil {
			args = append(args, []byte{})
		} else if c.Computed == "" {
			args = append(args, r.now[i])
		}
	}
	result, err := s.Query("INSERT INTO "+quote(t.Name)+" VALUES (?"+strings.Repeat(", ?", len(args)-1)+") RETURNING _rowid_, *", args...)
	if err != nil {
		return nil, err
	}
	r.place = result.Rows[0][0].(int64)
	t.data.inPlace[r.place] = r
	return result.Rows[0][1:], nil
}

// build creates a table in SQLite. Keys are checked here and not there, where
// they would be checked after each row and not after each statement.
func (s *Store) build(t *Table) error {
	var columns []string
	for _, c := range t.Columns {
		affinity, err := s.rules.Affinity(c)
		if err != nil {
			return err
		}
		switch {
		case c.Computed != "":
			affinity += " AS (" + c.Computed + ")"
		case c.Default != "":
			affinity += " DEFAULT (" + c.Default + ")"
		}
		columns = append(columns, quote(c.Name)+" "+affinity)
	}
	statements := fmt.Sprintf("CREATE TABLE %s (%s);", quote(t.Name), strings.Join(columns, ", "))
	for i, index := range t.Indexes {
		first := t.Columns[t.FindID(index.Columns[0])].Name
		statements += fmt.Sprintf(`CREATE INDEX "index %d %d" ON %s (%s);`, t.ID, i, quote(t.Name), quote(first))
	}
	return s.exec(statements)
}
