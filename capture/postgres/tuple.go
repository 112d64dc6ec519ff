package postgres

import (
	"bytes"
	"encoding/binary"

	"github.com/jackc/pglogrepl"

	"lakefeed/buffer"
)

// cell is one value of a tuple. It points into the message.
type cell struct {
	text      []byte // nil is null
	unchanged bool   // a value that the server left out
}

// apply appends an Insert, Update or Delete message, given without its OID.
func (t *followed) apply(b *buffer.Batch, kind pglogrepl.MessageType, body []byte) error {
	width := len(t.relation.Columns)
	hasOld := len(body) > 0 && (body[0] == 'K' || body[0] == 'O')
	keyOnly := hasOld && body[0] == 'K'
	var ok bool
	if hasOld {
		if t.old, body, ok = split(t.old[:0], body[1:], width); !ok {
			return errProtocol
		}
	}
	// Each partition has its own identity, but a root's mark is on them all. An
	// identity that is an index has no null, so a null in doubt is left out.
	for i := 0; hasOld && t.before && (keyOnly || t.definition.Partitioned) && i < width; i++ {
		t.old[i].unchanged = t.old[i].text == nil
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
	if t.new, _, ok = split(t.new[:0], body[1:], width); !ok {
		return errProtocol
	}
	switch {
	case kind == pglogrepl.MessageTypeInsert:
		return t.append(b, buffer.Insert, t.new)
	case !hasOld && !t.before:
		return t.append(b, buffer.Update, t.new)
	case !hasOld: // the key is as it was, and the rest is not told
		t.old = append(t.old[:0], t.new...)
		for i, place := range t.places {
			if !t.decoders[i].column.Key {
				t.old[place] = cell{unchanged: true}
			}
		}
	}

	// The old tuple has the TOAST values of the replica identity's columns. Its
	// others are null, which a TOAST value never is.
	for i, c := range t.new {
		if c.unchanged && t.old[i].text != nil {
			t.new[i] = t.old[i]
		}
	}
	op := buffer.Update
	if len(t.table.Schema.Key) == 0 {
		op = buffer.Move
	}
	for _, i := range t.table.Schema.Key {
		if !bytes.Equal(t.old[t.places[i]].text, t.new[t.places[i]].text) {
			op = buffer.Move
		}
	}
	if op == buffer.Move || t.definition.Deferrable || t.before {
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
		case op == buffer.Delete && !d.column.Key && !t.definition.Deferrable && !t.before:
			b.Column(i).Null()
		case c.unchanged && !d.column.Key:
			b.Column(i).Omit()
		default:
			if err := d.decode(b.Column(i), c.text); err != nil {
				if bad := d.park(t.table.Name, err); bad != nil {
					return bad
				}
				return t.stale(d.describe(err))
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
