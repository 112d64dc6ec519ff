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
//
// Its key is the primary key, or else a unique index with no nullable column. A
// table with neither has none, and is subscribed with Before. It is loaded through
// a View, or in chunks if the user has named a key, which the source is not told.
type Table struct {
	Name   Name
	Schema *buffer.Schema
	// Definition is the source's own note of the table, with all that it needs
	// to decode the table's changes and to notice DDL. It is stored in the lake,
	// and stays the same while only rows change.
	Definition string
	// Inexact says why rows can change with no trace in the log, or is "".
	Inexact string
	// PartialRows is "" if the log has every value of the row before and after
	// each change. Otherwise it says what would make it so. Only Describe sets it.
	PartialRows string
	// Rows is an estimate, for showing progress.
	Rows int64
}

// Source is one database. Its methods are safe for concurrent use.
//
// A chunked load calls Describe, Head, and Describe again to see that nothing
// changed between. It follows the log from that position, calls Settle, reads
// the chunks, and is exact once the stream has passed a Head taken after them.
type Source interface {
	Inspector
	Follower
	Reader
	Close()
}

// Needs says what a run will ask of a source.
type Needs struct {
	// Log is false for a copy that neither reads nor prepares the log.
	Log bool
	// View is true if loads are read through View.
	View bool
}

// Inspector looks at a source and changes nothing.
type Inspector interface {
	// Tables lists the user tables.
	Tables(ctx context.Context) ([]Name, error)
	// Describe returns those of the named tables that exist, as they are now and
	// in order, those that Check objects to included.
	Describe(ctx context.Context, names []Name) ([]*Table, error)
	// Restore rebuilds a table from its stored Definition.
	Restore(name Name, definition string) (*Table, error)
	// Check returns all that stands in the way of capturing the tables, and
	// warnings. The error is for a check that could not be made.
	Check(ctx context.Context, names []Name, needs Needs) ([]Problem, error)
	// Drift says what has happened to a table since a stored definition that its
	// stream will not report and that calls for a fresh load, or returns "".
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
	// Seek returns the position just before the first transaction that was
	// committed at or after a time, or Head if there is none. The zero time asks
	// for the earliest position that the log holds. If the log does not reach
	// back to the time, the error says how far it does.
	Seek(ctx context.Context, at time.Time) (checkpoint.Position, error)
	// Follow opens a stream of the transactions after from. Each table is as it
	// was at its own After, which covers from.
	Follow(ctx context.Context, from checkpoint.Position, tables []Subscription) (Stream, error)
}

// Shadower is a Source whose log has one reader for each pipeline. The log of
// any other can simply be followed twice.
type Shadower interface {
	// Shadow returns a source that holds all that the pipeline's log does now,
	// and can Follow it once, beside the pipeline and without moving it.
	Shadow(ctx context.Context) (Source, error)
}

// Subscription is one table of a stream. Up to After the stream says nothing of
// it: no change, no Evolve and no error. A table may be subscribed several
// times, each with its own definition and After.
type Subscription struct {
	*Table
	After checkpoint.Position
	// Before asks for the old rows. Each Delete then has the key and all else that
	// the log tells of the row, with the rest omitted. Each update is such a
	// Delete and then, in the same change, a Move if the key changed or there is
	// none, or else an Update.
	Before bool
}

// Chunks reads tables piece by piece.
type Chunks interface {
	// NextChunk returns the chunk of about the given rows that begins at cursor,
	// which is "" at first, and the cursor after it. It returns an empty chunk
	// at the end. Together the chunks hold every row that does not change while
	// they are read, once. Both texts are stored in the lake, and never logged.
	NextChunk(ctx context.Context, t *Table, cursor string, rows int64) (chunk, next string, err error)
	// ReadChunk delivers a chunk's rows. Both methods return a *StaleError if
	// they fail because the table has changed.
	ReadChunk(ctx context.Context, t *Table, chunk string, out Rows) error
}

// Reader reads a source's rows. Outside a View it does so with short queries
// that take no lock against writers.
type Reader interface {
	Chunks
	// Settle waits until every transaction that a Head before the call covers,
	// and every other that a stream from there would not deliver whole, is
	// visible or undone.
	Settle(ctx context.Context) error
	// ReadKeys delivers the rows that have the keys of the given rows of keys.
	ReadKeys(ctx context.Context, t *Table, keys *buffer.Record, rows []int32, out Rows) error
	// View opens one point-in-time view of the tables, for up to the given
	// number of concurrent calls. Unless positioned, it needs no right on the log.
	View(ctx context.Context, tables []*Table, readers int, positioned bool) (View, error)
}

// View is the tables as they were after one transaction.
type View interface {
	Chunks
	// Position covers exactly the transactions that the view shows. It is nil
	// unless the view is positioned.
	Position() checkpoint.Position
	Close()
}

// Rows takes the rows of a query.
type Rows struct {
	// Batch is where each row is appended, as an insert.
	Batch *buffer.Batch
	// Added is called after each row. It may seal the batch, and block.
	Added func() error
}

// Stream delivers committed transactions in commit order. Run is called once;
// Verify and Acknowledge may be called beside it and after it.
type Stream interface {
	// Run calls the sink until either fails or ctx ends, and returns why. If ctx
	// ended, no row of a batch is left half appended. It returns a *StaleError
	// or a *ParkError for one table, and ErrDisconnected for a lost connection.
	Run(ctx context.Context, sink Sink) error
	// Verify returns a *StaleError if the log has missed something that happened
	// to a table up to the transactions delivered so far. It waits until those
	// are visible to ReadKeys, if they omitted any value. Nothing delivered may
	// be stored before it.
	Verify(ctx context.Context) error
	// Transaction names the transaction that is being delivered, as the server
	// does. Only the sink may call it.
	Transaction() string
	// Acknowledge lets the source drop its log up to a position.
	Acknowledge(checkpoint.Position)
	// Close sends the last acknowledgement. Run must have returned.
	Close()
}

// Sink takes a stream's transactions, all on the goroutine that called Run.
// The methods that return an error may block for as long as the lake is slow,
// and the stream must keep its connection alive meanwhile.
type Sink interface {
	// Begin starts a transaction. Every position after the transaction covers
	// within, and none before it does.
	Begin(within checkpoint.Position)
	// Batch returns where to append one change of the stream's i'th table, or
	// nil if the table's After covers the transaction.
	Batch(i int) *buffer.Batch
	// Changed follows each change that was appended.
	Changed() error
	// Evolve says that the i'th table is as given from here on, and that its old
	// rows kept their values. origins has, for each column, its index in the
	// table's schema so far, or -1 if it is new and null in the old rows. The
	// sink returns a *StaleError if the lake cannot make that change in place.
	// It may be called inside a transaction or between two.
	Evolve(i int, to *Table, origins []int) error
	// Commit ends the transaction, which the source committed at the given time.
	Commit(end checkpoint.Position, at time.Time) error
	// Idle says that nothing more lies before position. It is called between
	// transactions, every few milliseconds while none arrives.
	Idle(position checkpoint.Position, at time.Time) error
}
