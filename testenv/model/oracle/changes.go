package oracle

import (
	"slices"
	"unicode/utf16"

	"lakefeed/testenv/model"
)

const (
	// placeholder is the ROW_ID of a change whose LOBs are still to come.
	placeholder = "AAAAAAAAAAAAAAAAAA"
	// longestInline is the most units of a LOB that are stored in its row.
	longestInline = 1982
	lobPiece      = 1024
)

func rowID(object, row int64) string {
	const digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
	var id []byte
	for _, part := range []struct{ n, width int64 }{{object, 6}, {12, 3}, {130 + row/64, 6}, {row % 64, 3}} {
		for i := part.width - 1; i >= 0; i-- {
			id = append(id, digits[part.n>>(6*i)&63])
		}
	}
	return string(id)
}

func (o *object) nothing() []model.Value {
	return slices.Repeat([]model.Value{omitted{}}, len(o.Columns))
}

// identifying returns what supplemental logging keeps of a row: never a LOB, and
// NULL for a default that the row does not store.
func (s *Server) identifying(o *object, c model.Change, values []model.Value) []model.Value {
	where := o.nothing()
	for i, column := range o.Columns {
		switch {
		case o.types[i].isLOB():
		case o.unstored[column.ID][c.RowID]:
			where[i] = nil
		case s.enabled[fullLogging], o.allLogged, c.New == nil, slices.Contains(c.Assigned, i):
			where[i] = values[i]
		}
	}
	return where
}

// lobLength counts a CLOB in UTF-16 units. An empty LOB of either kind is held as bytes.
func lobLength(v model.Value) int {
	if text, ok := v.(string); ok {
		return len(utf16.Encode([]rune(text)))
	}
	bytes, _ := v.([]byte)
	return len(bytes)
}

func (s *Server) logChange(tx *transaction, o *object, c model.Change) {
	id := rowID(o.id, c.RowID)
	first := &record{operation: opUpdate, object: o, rowID: id, set: o.nothing()}
	assigned := c.Assigned
	switch {
	case c.New == nil:
		s.log(tx, &record{operation: opDelete, object: o, rowID: id, where: s.identifying(o, c, c.Old)})
		return
	case c.Old == nil:
		first.operation = opInsert
		for i := range c.New {
			assigned = append(assigned, i)
		}
	default:
		first.where = s.identifying(o, c, c.Old)
	}

	// An insert starts its LOBs empty. Those in the row follow as an update, and
	// the others as writes. The last record has the row's ROWID.
	last := &record{operation: opInternal, object: o, rowID: id, set: o.nothing()}
	var outside []int
	for _, i := range assigned {
		delete(o.unstored[o.Columns[i].ID], c.RowID)
		switch isLOB := o.types[i].isLOB(); {
		case isLOB && lobLength(c.New[i]) > longestInline:
			if outside = append(outside, i); c.Old == nil {
				first.set[i] = []byte{}
			}
		case isLOB && c.Old == nil && lobLength(c.New[i]) > 0:
			first.set[i], last.set[i], last.operation = []byte{}, c.New[i], opUpdate
		default:
			first.set[i] = c.New[i]
		}
	}
	if outside == nil && last.operation == opInternal {
		s.log(tx, first)
		return
	}
	if first.rowID = placeholder; c.Old == nil || len(outside) < len(assigned) {
		s.log(tx, first)
	}
	last.where = s.identifying(o, c, c.New)
	for _, i := range outside {
		if s.logWrite(tx, o, last.where, i, 0, c.New[i]); c.Old != nil {
			s.log(tx, &record{operation: opTrimLOB, object: o, rowID: placeholder, column: i, amount: lobLength(c.New[i])})
		}
	}
	s.log(tx, last)
}

// logWrite logs the choice of a LOB, and the writing of data after its first units.
func (s *Server) logWrite(tx *transaction, o *object, where []model.Value, column, skipped int, data model.Value) {
	s.log(tx, &record{operation: opSelectLOB, object: o, rowID: placeholder, where: where, column: column})
	var pieces []model.Value
	if text, ok := data.(string); ok {
		for piece := range slices.Chunk([]rune(text), lobPiece) {
			pieces = append(pieces, string(piece))
		}
	} else {
		for piece := range slices.Chunk(data.([]byte), lobPiece) {
			pieces = append(pieces, piece)
		}
	}
	for _, piece := range pieces {
		r := &record{operation: opWriteLOB, object: o, rowID: placeholder, column: column, offset: skipped + 1, amount: lobLength(piece), set: o.nothing()}
		r.set[column], skipped = piece, skipped+r.amount
		s.log(tx, r)
	}
}

// logUndo logs one record for a change, however many that had. It names its row by ROWID alone.
func (s *Server) logUndo(tx *transaction, o *object, c model.Change) {
	r := &record{operation: opUpdate, undo: true, object: o, rowID: rowID(o.id, c.RowID), set: o.nothing()}
	switch {
	case c.Old == nil:
		r.operation = opDelete
	case c.New == nil:
		r.operation = opInsert
	}
	for i := range c.Old {
		switch {
		case c.New != nil && !slices.Contains(c.Assigned, i):
		case o.types[i].isLOB():
			r.set[i] = []byte{}
		default:
			r.set[i] = c.Old[i]
		}
	}
	s.log(tx, r)
}
