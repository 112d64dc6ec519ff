package model

import (
	"errors"
	"slices"
)

// Apply makes and commits what Plan has just returned. If the rows do not fit
// the new table, nothing changes.
func (s *Store) Apply(d *DDL, version int64) error {
	if err := s.exec("BEGIN"); err != nil {
		return err
	}
	if err := s.rebuild(d, version); err != nil {
		return errors.Join(err, s.exec("ROLLBACK"))
	}
	switch i := slices.Index(s.tables, d.Old); d.Kind {
	case CreateTable:
		s.tables, s.lastTable = append(s.tables, d.New), d.New.ID
	case DropTable:
		s.tables = slices.Delete(s.tables, i, i+1)
	default:
		s.tables[i] = d.New
	}
	return s.exec("COMMIT")
}

func (s *Store) rebuild(d *DDL, version int64) error {
	if d.Old != nil {
		if err := s.exec("DROP TABLE " + quote(d.Old.Name)); err != nil || d.New == nil {
			return err
		}
	}
	t := d.New
	old := *t.data
	t.Version, *t.data = version, data{inPlace: map[int64]*row{}, taken: map[string]int{}}
	err := s.build(t)
	if err == nil && d.Old != nil && d.Kind != Truncate {
		err = s.refill(d, old.rows)
	}
	if err != nil {
		*t.data = old
	}
	return err
}

// refill gives every state of every row the new table's columns.
func (s *Store) refill(d *DDL, rows []*row) error {
	t, fill := d.New, Value(nil)
	if i := t.FindID(d.Column); d.Kind == AddColumn && d.Fill && t.Columns[i].Default != "" {
		result, err := s.Query("SELECT " + t.Columns[i].Default)
		if err != nil {
			return err
		}
		fill = result.Rows[0][0]
	}
	reshape := func(old []Value) (values []Value) {
		for _, c := range t.Columns {
			if i := d.Old.FindID(c.ID); old != nil && i >= 0 {
				values = append(values, old[i])
			} else if old != nil {
				values = append(values, fill)
			}
		}
		return values
	}
	for _, old := range rows {
		r := &row{id: old.id, now: reshape(old.now)}
		for _, h := range old.history {
			r.history = append(r.history, state{h.version, reshape(h.values)})
		}
		if t.data.rows = append(t.data.rows, r); r.now == nil {
			continue
		}
		values, err := s.mirror(t, r) // which converts them to their columns' affinities
		if err != nil {
			return err
		}
		raw := slices.Clone(values)
		if err := s.coerce(t, values); err != nil {
			return err
		}
		r.now, r.history[len(r.history)-1].values = nil, values
		if t.set(r, values); t.duplicated(values) {
			return ErrDuplicate
		}
		if !same(raw, values) {
			if _, err := s.mirror(t, r); err != nil {
				return err
			}
		}
	}
	return nil
}
