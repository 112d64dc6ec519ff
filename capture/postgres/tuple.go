package postgres

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/jackc/pglogrepl"

	"lakefeed/buffer"
	"lakefeed/capture"
)

// followed is a table of the stream.
type followed struct {
	index      int
	name       capture.Name
	definition *definition
	decoders   []decoder
	key        []int

	// places says where each column is in the tuples that the server now sends.
	places []int
	width  int
	// mismatch says why those tuples cannot be used. It matters only if a change
	// is not skipped.
	mismatch   string
	partitions []*pglogrepl.RelationMessage
	old, new   []cell
}

// cell is one value of a tuple. It points into the message.
type cell struct {
	text      []byte // nil is null
	unchanged bool   // a TOAST value that the server left out
}

// announce takes the table's shape as of the changes that follow.
func (t *followed) announce(m *pglogrepl.RelationMessage) {
	d := t.definition
	t.places, t.width, t.mismatch = t.places[:0], len(m.Columns), ""
	for place, sent := range m.Columns {
		if slices.Contains(d.Generated, sent.Name) {
			continue
		}
		i := len(t.places)
		if i == len(d.Columns) || d.Columns[i].Name != sent.Name || d.Columns[i].Type != sent.DataType || d.Columns[i].Modifier != sent.TypeModifier {
			t.mismatch = fmt.Sprintf("column %q was added or changed", sent.Name)
			return
		}
		t.places = append(t.places, place)
	}
	if len(t.places) < len(d.Columns) {
		t.mismatch = fmt.Sprintf("the log lacks column %q", d.Columns[len(t.places)].Name)
	} else if !d.Partitioned {
		t.checkIdentity(m)
	}
}

// checkIdentity makes sure that a change of the key will come with the old one.
func (t *followed) checkIdentity(m *pglogrepl.RelationMessage) {
	holds := m.ReplicaIdentity == 'f' || !t.definition.Deferrable
	for _, i := range t.key {
		holds = holds && slices.ContainsFunc(m.Columns, func(c *pglogrepl.RelationMessageColumn) bool {
			return c.Name == t.definition.Columns[i].Name && c.Flags&1 != 0
		})
	}
	if !holds && t.mismatch == "" {
		t.mismatch = "its replica identity did not hold its key for a while"
	}
}

// apply appends an Insert, Update or Delete message, given without its OID.
func (t *followed) apply(b *buffer.Batch, kind pglogrepl.MessageType, body []byte) error {
	if t.mismatch != "" {
		return &capture.StaleError{Table: t.name, Reason: t.mismatch}
	}
	hasOld := len(body) > 0 && (body[0] == 'K' || body[0] == 'O')
	var ok bool
	if hasOld {
		if t.old, body, ok = split(t.old[:0], body[1:], t.width); !ok {
			return errProtocol
		}
	}
	if kind == pglogrepl.MessageTypeDelete {
		if !hasOld {
			return errProtocol
		}
		return t.append(b, buffer.Delete, t.old)
	}
	if len(body) == 0 || body[0] != 'N' {
		return errProtocol
	}
	if t.new, _, ok = split(t.new[:0], body[1:], t.width); !ok {
		return errProtocol
	}
	switch {
	case kind == pglogrepl.MessageTypeInsert:
		return t.append(b, buffer.Insert, t.new)
	case !hasOld:
		return t.append(b, buffer.Update, t.new)
	}

	// The old tuple has the TOAST values of the replica identity's columns. Its
	// others are null, which a TOAST value never is.
	for i, c := range t.new {
		if c.unchanged && t.old[i].text != nil {
			t.new[i] = t.old[i]
		}
	}
	op := buffer.Update
	for _, i := range t.key {
		if !bytes.Equal(t.old[t.places[i]].text, t.new[t.places[i]].text) {
			op = buffer.Move
		}
	}
	if op == buffer.Move || t.definition.Deferrable {
		if err := t.append(b, buffer.Delete, t.old); err != nil {
			return err
		}
	}
	return t.append(b, op, t.new)
}

func (t *followed) append(b *buffer.Batch, op buffer.Op, cells []cell) error {
	for i, place := range t.places {
		d, c := &t.decoders[i], cells[place]
		switch {
		case op == buffer.Delete && !d.column.Key && !t.definition.Deferrable:
			b.Column(i).Null()
		case c.unchanged && !d.column.Key:
			b.Column(i).Omit()
		default:
			if err := d.decode(b.Column(i), c.text); err != nil {
				return fmt.Errorf("table %s: %w", t.name, err)
			}
		}
	}
	b.End(op)
	return nil
}

// split cuts a tuple of the given width into cells.
func split(cells []cell, data []byte, width int) (_ []cell, rest []byte, ok bool) {
	if len(data) < 2 || width == 0 || int(binary.BigEndian.Uint16(data)) != width {
		return nil, nil, false
	}
	data = data[2:]
	for range width {
		if len(data) == 0 {
			return nil, nil, false
		}
		switch data[0] {
		case pglogrepl.TupleDataTypeNull, pglogrepl.TupleDataTypeToast:
			cells, data = append(cells, cell{unchanged: data[0] == pglogrepl.TupleDataTypeToast}), data[1:]
		case pglogrepl.TupleDataTypeText:
			if len(data) < 5 || uint64(len(data)-5) < uint64(binary.BigEndian.Uint32(data[1:])) {
				return nil, nil, false
			}
			end := 5 + int(binary.BigEndian.Uint32(data[1:]))
			cells, data = append(cells, cell{text: data[5:end]}), data[end:]
		default:
			return nil, nil, false
		}
	}
	return cells, data, true
}
