package postgres

import (
	"encoding/binary"
	"errors"
	"sync"
	"time"

	"github.com/jackc/pglogrepl"

	"lakefeed/capture"
)

var errProtocol = errors.New("the source sent a malformed replication message")

// changeDecoder turns pgoutput's messages into calls of a sink. It splits rows
// in place, where pglogrepl would allocate for every value.
type changeDecoder struct {
	sink   capture.Sink
	tables map[uint32]*followed // by OID
	seen   seen

	// announced is the last Relation message since the last change. For a
	// partition's change the server announces the root and then the partition.
	announced *pglogrepl.RelationMessage

	inTransaction bool
	xid           uint32 // of the transaction, until it is in seen
	position      position
	time          time.Time
}

// seen is what Verify needs to know of the changes delivered since it last ran.
type seen struct {
	mu         sync.Mutex
	xids       []uint32
	partitions map[int][]uint32 // by the table's place in the stream
}

func (s *seen) take() ([]uint32, map[int][]uint32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	xids, partitions := s.xids, s.partitions
	s.xids, s.partitions = nil, map[int][]uint32{}
	return xids, partitions
}

func newChangeDecoder(tables []*capture.Table, from position) (*changeDecoder, error) {
	c := &changeDecoder{tables: map[uint32]*followed{}, position: from}
	c.seen.take()
	for i, t := range tables {
		d, err := parseDefinition(t.Definition)
		if err != nil {
			return nil, err
		}
		c.tables[d.OID] = &followed{index: i, name: t.Name, definition: d, decoders: newDecoders(d), key: t.Schema.Key}
	}
	return c, nil
}

// keepalive notes how far the server has sent. Inside a transaction that would
// be no place to resume from.
func (c *changeDecoder) keepalive(sent position, at time.Time) {
	if !c.inTransaction && sent >= c.position {
		c.position, c.time = sent, at
	}
}

func (c *changeDecoder) idle() error {
	if c.inTransaction || c.time.IsZero() {
		return nil
	}
	return c.sink.Idle(c.position, c.time)
}

func (c *changeDecoder) decode(message []byte) error {
	if len(message) < 5 {
		return errProtocol
	}
	be := binary.BigEndian
	kind, body := pglogrepl.MessageType(message[0]), message[1:]
	switch kind {
	case pglogrepl.MessageTypeBegin:
		if len(body) < 20 {
			return errProtocol
		}
		c.inTransaction, c.xid = true, be.Uint32(body[16:])
		c.sink.Begin(position(be.Uint64(body) + 1)) // one past the start of its commit
	case pglogrepl.MessageTypeCommit:
		if len(body) < 25 {
			return errProtocol
		}
		c.inTransaction = false
		c.position, c.time = position(be.Uint64(body[9:])), time.UnixMicro(int64(be.Uint64(body[17:]))+epoch)
		return c.sink.Commit(c.position, c.time)
	case pglogrepl.MessageTypeRelation:
		return c.relation(message)
	case pglogrepl.MessageTypeInsert, pglogrepl.MessageTypeUpdate, pglogrepl.MessageTypeDelete:
		return c.change(kind, body)
	case pglogrepl.MessageTypeTruncate:
		return c.truncate(body)
	}
	return nil
}

func (c *changeDecoder) relation(message []byte) error {
	parsed, err := pglogrepl.Parse(message)
	if err != nil {
		return errProtocol
	}
	c.announced = parsed.(*pglogrepl.RelationMessage)
	if t := c.tables[c.announced.RelationID]; t != nil {
		t.announce(c.announced)
	}
	return nil
}

func (c *changeDecoder) change(kind pglogrepl.MessageType, body []byte) error {
	announced := c.announced
	c.announced = nil
	t := c.tables[binary.BigEndian.Uint32(body)]
	if t == nil {
		return nil
	}
	if announced != nil && t.definition.Partitioned && announced.RelationID != t.definition.OID {
		t.partitions = append(t.partitions, announced)
	}
	batch := c.sink.Batch(t.index)
	if batch == nil {
		// Partitions from before the table's offset are none of its business.
		t.partitions = nil
		return nil
	}
	c.note(t)
	if err := t.apply(batch, kind, body[4:]); err != nil {
		return err
	}
	return c.sink.Changed()
}

func (c *changeDecoder) truncate(body []byte) error {
	c.announced = nil
	count := int(binary.BigEndian.Uint32(body))
	if len(body) < 5+4*count {
		return errProtocol
	}
	for i := range count {
		t := c.tables[binary.BigEndian.Uint32(body[5+4*i:])]
		if t == nil {
			continue
		}
		if batch := c.sink.Batch(t.index); batch != nil {
			c.note(t)
			batch.Truncate()
			if err := c.sink.Changed(); err != nil {
				return err
			}
		}
	}
	return nil
}

// note records the transaction, and the partitions that it writes, for Verify.
func (c *changeDecoder) note(t *followed) {
	if c.xid == 0 && len(t.partitions) == 0 {
		return
	}
	c.seen.mu.Lock()
	defer c.seen.mu.Unlock()
	if c.xid != 0 {
		c.seen.xids, c.xid = append(c.seen.xids, c.xid), 0
	}
	for _, p := range t.partitions {
		c.seen.partitions[t.index] = append(c.seen.partitions[t.index], p.RelationID)
		t.checkIdentity(p)
	}
	t.partitions = nil
}
