package model

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrDuplicate is the error of a statement that breaks a unique key.
var ErrDuplicate = errors.New("duplicate key")

// Change is what one statement did to one row.
type Change struct {
	Table *Table
	RowID int64
	// Old is nil in an insert, and New in a delete. Neither may be changed.
	Old, New []Value
	// Assigned has the indexes of the columns that an UPDATE sets.
	Assigned []int
	row      *row
}

// Tx is a transaction. Any number may be open; one that meets another's row waits.
type Tx struct {
	// Changes are those that stand, in order.
	Changes []Change
	store   *Store
	held    []Change // one for each row that it has locked
}

// Begin opens a transaction.
func (s *Store) Begin() *Tx { return &Tx{store: s} }

// Exec runs an INSERT, UPDATE or DELETE in SQLite's SQL, and returns its changes.
// With ErrDuplicate it returns the changes that it made and then undid.
func (tx *Tx) Exec(statement string) ([]Change, error) {
	s := tx.store
	for {
		changes, err := tx.attempt(statement)
		free := !slices.ContainsFunc(changes, func(c Change) bool { return c.row.owner != nil && c.row.owner != tx })
		if err == nil && free {
			if err := s.exec("COMMIT"); err != nil {
				return nil, err
			}
			return changes, tx.apply(changes)
		}
		if err = errors.Join(err, s.exec("ROLLBACK")); err != nil {
			return nil, err
		}
		s.released.Wait()
	}
}

// attempt runs a statement in a transaction of SQLite's, which it leaves open.
func (tx *Tx) attempt(statement string) ([]Change, error) {
	s := tx.store
	if err := s.exec("BEGIN"); err != nil {
		return nil, err
	}
	p := newParser(statement, s.rules.Fold)
	verb := strings.ToUpper(p.next())
	_ = p.accept("INTO") || p.accept("FROM")
	name := p.tableName()
	t := s.Table(name)
	if t == nil || !slices.Contains([]string{"INSERT", "UPDATE", "DELETE"}, verb) {
		return nil, fmt.Errorf("%.60s: not a change to a table that exists", statement)
	}
	var assigned []int
	for more := verb == "UPDATE" && p.accept("SET"); more; more = p.accept(",") {
		assigned = append(assigned, t.Find(p.name()))
		p.until(",", "WHERE")
	}
	result, err := s.Query(verb + map[string]string{"INSERT": " INTO ", "UPDATE": " ", "DELETE": " FROM "}[verb] +
		quote(t.Name) + " " + strings.TrimSuffix(p.afterTable, ";") + " RETURNING _rowid_, *")
	if err != nil {
		return nil, err
	}
	changes := make([]Change, len(result.Rows))
	for i, values := range result.Rows {
		place := values[0].(int64)
		c := Change{Table: t, Assigned: assigned, row: t.data.inPlace[place]}
		if verb == "INSERT" {
			s.lastRow++
			c.row = &row{id: s.lastRow, place: place}
		}
		if c.RowID, c.Old = c.row.id, c.row.now; verb != "DELETE" {
			c.New = values[1:]
			if err := s.coerce(t, slices.Clone(c.New)); err != nil {
				return nil, err
			}
		}
		changes[i] = c
	}
	return changes, nil
}

// apply takes over what SQLite has done.
func (tx *Tx) apply(changes []Change) error {
	s, mark := tx.store, len(tx.Changes)
	var coerced []Change
	for _, c := range changes {
		data := c.Table.data
		if c.Old == nil {
			data.rows, data.inPlace[c.row.place] = append(data.rows, c.row), c.row
		}
		if raw := slices.Clone(c.New); c.New == nil {
			delete(data.inPlace, c.row.place)
		} else if err := s.coerce(c.Table, c.New); err != nil {
			return err
		} else if !same(raw, c.New) {
			coerced = append(coerced, c)
		}
		if c.Table.set(c.row, c.New); c.row.owner == nil {
			c.row.owner, tx.held = tx, append(tx.held, c)
			data.locked++
		}
	}
	tx.Changes = append(tx.Changes, changes...)
	for _, c := range coerced {
		if _, err := s.mirror(c.Table, c.row); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(changes, func(c Change) bool { return c.Table.duplicated(c.New) }) {
		_, err := tx.RollbackTo(mark)
		return errors.Join(ErrDuplicate, err)
	}
	return nil
}

// RollbackTo keeps the first n changes, and returns the others, newest first.
func (tx *Tx) RollbackTo(n int) ([]Change, error) {
	undone := slices.Clone(tx.Changes[n:])
	slices.Reverse(undone)
	tx.Changes = tx.Changes[:n]
	for _, c := range undone {
		c.Table.set(c.row, c.Old)
		if _, err := tx.store.mirror(c.Table, c.row); err != nil {
			return nil, err
		}
	}
	return undone, nil
}

// Rollback undoes and ends the transaction.
func (tx *Tx) Rollback() error {
	_, err := tx.RollbackTo(0)
	tx.release()
	return err
}

// Commit ends the transaction. Table.Rows shows it from a version on.
func (tx *Tx) Commit(version int64) {
	for _, c := range tx.held {
		c.row.history = append(c.row.history, state{version, c.row.now})
	}
	tx.release()
}

func (tx *Tx) release() {
	for _, c := range tx.held {
		c.row.owner = nil
		c.Table.data.locked--
	}
	tx.held = nil
	tx.store.released.Broadcast()
}
