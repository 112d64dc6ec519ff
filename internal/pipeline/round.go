package pipeline

import (
	"sync/atomic"
	"time"

	"lakefeed/buffer"
	"lakefeed/capture"
	"lakefeed/checkpoint"
	"lakefeed/internal/rules"
)

// round is the changes between two positions.
type round struct {
	parts []part
	// end is nil if the round shares a commit with the next, or stops inside a
	// transaction that outgrew memory. Its files then wait for the round that has
	// an end, and open is that transaction if a changelog has seen it.
	end     checkpoint.Position
	open    *transaction
	time    time.Time
	changes int
}

// part is one lake table's share of a round. Each shard's segments are in order.
type part struct {
	mirror   *mirror
	segments []segment
}

// segment is a shard's rows of one schema, and the change of schema that follows them.
type segment struct {
	shard    int
	record   *buffer.Record // nil if there are no rows
	marks    []mark
	arrivals []arrival
	// to is nil if the table stays as it is. order is as for an arrival.
	to      *capture.Table
	origins []int
	order   int64
}

// mark says that the rows from row on were committed after a position. Only a
// table that is loading needs them.
type mark struct {
	row   int32
	after checkpoint.Position
}

// arrival says where a change of a changelog begins, and its place in the stream.
type arrival struct {
	row         int32
	order       int64
	transaction *transaction
}

// transaction is one that a changelog has a change of. The collector sets its
// end and time, so the committer may not read those of a round's open one.
type transaction struct {
	id   string
	end  checkpoint.Position
	time time.Time
}

func (t *transaction) describe(ended bool) *rules.Transaction {
	if !ended {
		return &rules.Transaction{ID: t.id}
	}
	return &rules.Transaction{ID: t.id, Offset: t.end.String(), Time: t.time}
}

// handover passes rounds to the committer. One round fills while another is
// written, and never more, which is what bounds memory.
type handover struct {
	rounds chan round
	// free holds a token while the committer has no round.
	free chan struct{}
	// due asks for a round to end as soon as it has passed this position.
	due atomic.Pointer[checkpoint.Position]
}

func newHandover() *handover {
	h := &handover{rounds: make(chan round, 1), free: make(chan struct{}, 1)}
	h.free <- struct{}{}
	return h
}
