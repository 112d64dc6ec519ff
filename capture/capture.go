// Package capture says what a source is: its tables, the positions in its log,
// its changes and its chunks. It knows nothing of Iceberg. Each database has a
// package below this one.
package capture

import (
	"context"
	"time"

	"lakefeed/buffer"
	"lakefeed/checkpoint"
)

// Name is a source table's name, as the source spells it.
type Name struct {
	Schema string // or database, where the source has no schemas
	Table  string
}

func (n Name) String() string { return n.Schema + "." + n.Table }

// Table is a source table at one moment. It never changes once returned.
type Table struct {
	Name   Name
	Schema *buffer.Schema
	// Definition is the source's own note of the table, with all that it needs
	// to decode the table's changes and to notice DDL. It is stored in the lake.
	Definition string
	// Rows is an estimate, for showing progress.
	Rows int64
}

// Source is one database. Its methods are safe for concurrent use.
type Source interface {
	Inspector
	Follower
	Reader
	Close()
}

// Inspector looks at a source and changes nothing.
type Inspector interface {
	// Tables lists the user tables.
	Tables(ctx context.Context) ([]Name, error)
	// Describe returns those of the named tables that exist, in order.
	Describe(ctx context.Context, names []Name) ([]*Table, error)
	// Check returns all that stands in the way of capturing the tables, and
	// warnings. The error is for a check that could not be made.
	Check(ctx context.Context, names []Name) ([]Problem, error)
	// Drift says what happened to a table's rows that the log does not show,
	// between two of its definitions, or returns "" if nothing did.
	Drift(before, now string) string
}

// Follower reads a source's log.
type Follower interface {
	// Claim waits a short while until no other process reads the pipeline's log.
	Claim(ctx context.Context) error
	// Log returns what can be delivered now. It changes nothing.
	Log(ctx context.Context) (checkpoint.Log, error)
	// Prepare makes the log carry the tables' changes from now on.
	Prepare(ctx context.Context, names []Name) error
	// Head returns a position that covers every transaction visible so far, and
	// that a stream will reach without further writes. It is a high watermark,
	// and after Settle a low watermark too.
	Head(ctx context.Context) (checkpoint.Position, error)
	// Follow opens a stream of the transactions after from.
	Follow(ctx context.Context, from checkpoint.Position, tables []*Table) (Stream, error)
}

// Reader reads a source's rows, each time with a short query that takes no
// lock against writers.
type Reader interface {
	// Settle waits until every transaction that was logged or open when it was
	// called is visible or undone.
	Settle(ctx context.Context) error
	// NextChunk returns the chunk of about the given rows that begins at cursor,
	// which is "" at first, and the cursor after it. It returns an empty chunk
	// at the end. Together the chunks hold every row that does not change while
	// they are read, once. Both texts are stored in the lake.
	NextChunk(ctx context.Context, t *Table, cursor string, rows int64) (chunk, next string, err error)
	// ReadChunk delivers a chunk's rows.
	ReadChunk(ctx context.Context, t *Table, chunk string, out Rows) error
	// ReadKeys delivers the rows that have the keys of the given rows of keys.
	ReadKeys(ctx context.Context, t *Table, keys *buffer.Record, rows []int32, out Rows) error
}

// Rows takes the rows of a query.
type Rows struct {
	// Batch is where each row is appended, as an insert.
	Batch *buffer.Batch
	// Added is called after each row, and may seal the batch.
	Added func() error
}

// Stream delivers committed transactions in commit order. Run is called once;
// Verify and Acknowledge may be called beside it and after it.
type Stream interface {
	// Run calls the sink until either fails or ctx ends, and returns why. Once
	// ctx has ended, no row of a batch is left half appended.
	Run(ctx context.Context, sink Sink) error
	// Verify waits until the transactions delivered so far are visible, and then
	// returns the stream's tables as they are now. It returns a *StaleError if
	// the log has missed something. Nothing delivered may be stored before it.
	Verify(ctx context.Context) ([]*Table, error)
	// Acknowledge lets the source drop its log up to a position.
	Acknowledge(checkpoint.Position)
	// Close sends the last acknowledgement. Run must have returned.
	Close()
}

// Sink takes a stream's transactions, all on the goroutine that called Run.
// Changed, Commit and Idle may block for as long as the lake is slow, and the
// stream must keep its connection alive meanwhile.
type Sink interface {
	// Begin starts a transaction. Every position after the transaction covers
	// within, and none before it does.
	Begin(within checkpoint.Position)
	// Batch returns where to append one change of the stream's i'th table, or
	// nil if the change is to be skipped without being decoded.
	Batch(i int) *buffer.Batch
	// Changed follows each change that was appended.
	Changed() error
	// Commit ends the transaction, which the source committed at the given time.
	Commit(end checkpoint.Position, at time.Time) error
	// Idle says that nothing more lies before position. It is called between
	// transactions, every few milliseconds while none arrives.
	Idle(position checkpoint.Position, at time.Time) error
}
