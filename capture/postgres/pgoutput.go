package postgres

import (
	"context"
	"encoding/binary"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"

	"lakefeed/capture"
)

var errProtocol = errors.New("the source sent a malformed replication message")

// changeDecoder turns pgoutput's messages into calls of a sink. It splits rows
// in place, where pglogrepl would allocate for every value.
type changeDecoder struct {
	sink    capture.Sink
	tables  map[uint32][]*followed // by OID
	lookout *lookout
	// behind are the tables whose latest sighting the stream may not have reached.
	behind map[*followed]bool

	// announced is the last Relation message since the last change. For a
	// partition's change the server announces the root and then the partition.
	announced *pglogrepl.RelationMessage

	inTransaction bool
	within        position
	xid           uint32
	delivered     bool // a change of the transaction
	position      position
	time          time.Time

	// unverified are the transactions delivered since Verify last ran.
	mu         sync.Mutex
	unverified []uint32
}

func newChangeDecoder(s *source, tables []capture.Subscription, from position) (*changeDecoder, error) {
	c := &changeDecoder{tables: map[uint32][]*followed{}, behind: map[*followed]bool{}, position: from,
		lookout: &lookout{source: s, latest: make([]atomic.Pointer[sighting], len(tables))}}
	for i, t := range tables {
		d, err := parseDefinition(t.Definition)
		if err != nil {
			return nil, err
		}
		c.tables[d.OID] = append(c.tables[d.OID], &followed{index: i, after: t.After.(position), before: t.Before,
			table: t.Table, definition: d, decoders: newDecoders(d)})
		c.lookout.latest[i].Store(&sighting{table: t.Table, definition: d})
	}
	return c, nil
}

func (c *changeDecoder) takeUnverified() []uint32 {
	c.mu.Lock()
	defer c.mu.Unlock()
	xids := c.unverified
	c.unverified = nil
	return xids
}

// keepalive notes how far the server has sent. Inside a transaction that would
// be no place to resume from.
func (c *changeDecoder) keepalive(sent pglogrepl.LSN, at time.Time) {
	if !c.inTransaction && sent >= c.position.lsn {
		c.position.lsn, c.time = sent, at
	}
}

func (c *changeDecoder) idle() error {
	if c.inTransaction || c.time.IsZero() {
		return nil
	}
	if err := c.catchUp(); err != nil {
		return err
	}
	return c.sink.Idle(c.position, c.time)
}

// catchUp applies the DDL that no change has followed, once the stream is past it.
func (c *changeDecoder) catchUp() error {
	if c.lookout.changed.Load() && c.lookout.changed.Swap(false) {
		for _, subscribed := range c.tables {
			for _, t := range subscribed {
				c.behind[t] = true
			}
		}
	}
	if len(c.behind) == 0 {
		return nil
	}
	for t := range c.behind {
		if s := c.lookout.latest[t.index].Load(); s.table.Definition == t.table.Definition || c.position.Covers(s.since) {
			delete(c.behind, t)
			if err := t.evolve(c.sink, s.table, s.definition); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *changeDecoder) decode(ctx context.Context, message []byte) error {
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
		c.inTransaction, c.delivered, c.xid = true, false, be.Uint32(body[16:])
		c.within = position{pglogrepl.LSN(be.Uint64(body) + 1), c.position.timeline} // one past the start of its commit
		c.sink.Begin(c.within)
	case pglogrepl.MessageTypeCommit:
		if len(body) < 25 {
			return errProtocol
		}
		c.inTransaction = false
		c.position.lsn, c.time = pglogrepl.LSN(be.Uint64(body[9:])), time.UnixMicro(int64(be.Uint64(body[17:]))+epoch)
		if err := c.catchUp(); err != nil {
			return err
		}
		return c.sink.Commit(c.position, c.time)
	case pglogrepl.MessageTypeRelation:
		return c.relation(message)
	case pglogrepl.MessageTypeInsert, pglogrepl.MessageTypeUpdate, pglogrepl.MessageTypeDelete:
		return c.change(ctx, kind, body)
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
	for _, t := range c.tables[c.announced.RelationID] {
		t.relation, t.places = c.announced, nil
	}
	return nil
}

// wants reports whether a table lacks the transaction.
func (c *changeDecoder) wants(t *followed) bool {
	if t.after.lsn >= c.within.lsn {
		return false
	}
	if !c.delivered {
		c.mu.Lock()
		c.unverified, c.delivered = append(c.unverified, c.xid), true
		c.mu.Unlock()
	}
	return true
}

func (c *changeDecoder) change(ctx context.Context, kind pglogrepl.MessageType, body []byte) error {
	announced := c.announced
	c.announced = nil
	for _, t := range c.tables[binary.BigEndian.Uint32(body)] {
		if c.wants(t) {
			if err := c.deliver(ctx, t, announced, kind, body); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *changeDecoder) deliver(ctx context.Context, t *followed, announced *pglogrepl.RelationMessage, kind pglogrepl.MessageType, body []byte) error {
	if t.places == nil || announced != nil && t.definition.Partitioned {
		s, err := c.lookout.after(ctx, t.index, c.xid)
		if err != nil {
			return err
		}
		if err := t.identify(c.sink, s, announced); err != nil {
			return err
		}
		c.behind[t] = true
	}
	if err := t.apply(c.sink.Batch(t.index), kind, body[4:]); err != nil {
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
		for _, t := range c.tables[binary.BigEndian.Uint32(body[5+4*i:])] {
			if !c.wants(t) {
				continue
			}
			c.sink.Batch(t.index).Truncate()
			if err := c.sink.Changed(); err != nil {
				return err
			}
		}
	}
	return nil
}
