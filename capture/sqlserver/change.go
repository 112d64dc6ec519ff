package sqlserver

import (
	"slices"

	"lakefeed/buffer"
)

// appendChange appends what became of one row. With before, an update is
// preceded by its old row.
func (s *shape) appendChange(batch *buffer.Batch, old, row *change, before bool) error {
	switch {
	case old == nil:
		return s.appendNew(batch, row, buffer.Insert, before)
	case row == nil:
		return s.appendOld(batch, old, nil, before)
	}
	// The server logs a new key as a delete and an insert, unless it compares equal, as in another case.
	key := s.table.Schema.Key
	moved := len(key) == 0 || slices.ContainsFunc(key, func(i int) bool { return !sameValue(old.values[i], row.values[i]) })
	if moved || before {
		if err := s.appendOld(batch, old, row, before); err != nil {
			return err
		}
	}
	if moved {
		return s.appendNew(batch, row, buffer.Move, before)
	}
	return s.appendNew(batch, row, buffer.Update, before)
}

// appendOld appends a Delete. row is the new row, if it is part of an update.
func (s *shape) appendOld(batch *buffer.Batch, old, row *change, whole bool) error {
	for i, c := range s.Columns {
		value, inKey := old.values[i], slices.Contains(s.table.Schema.Key, i)
		if value == nil && row != nil && !old.changed(c.Ordinal) { // a large value is logged once
			value = row.values[i]
		}
		switch {
		case value == nil && inKey:
			return s.stale("a change row lacks its key")
		case !whole && !inKey:
			batch.Column(i).Null()
		case value == nil && (c.Type.legacy() || c.NotNull):
			batch.Column(i).Omit()
		default:
			if err := s.put(batch, i, value); err != nil {
				return err
			}
		}
	}
	batch.End(buffer.Delete)
	return nil
}

// appendNew does not trust every null. A large value that an update left alone
// may be missing, and so is a default that an old row was given by ALTER TABLE.
// Omitting a true null only costs a look-up in the lake. A subscriber of whole
// rows has no such way out, and is given the null where the server documents it.
func (s *shape) appendNew(batch *buffer.Batch, row *change, op buffer.Op, whole bool) error {
	for i, c := range s.Columns {
		missing := row.values[i] == nil
		doubtful := c.NotNull || c.Type.legacy() || !whole && (c.Type.large() || c.HasDefault)
		switch {
		case missing && op != buffer.Insert && doubtful && !row.changed(c.Ordinal) && !s.inKey(c.ID):
			batch.Column(i).Omit()
		case missing && c.NotNull:
			return s.stale("a change row lacks the value of column %q, as after it was added with a default: rebuild the table's clustered index", c.Name)
		default:
			if err := s.put(batch, i, row.values[i]); err != nil {
				return err
			}
		}
	}
	batch.End(op)
	return nil
}
