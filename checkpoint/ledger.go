package checkpoint

import "time"

// Phase is how a table is being kept.
type Phase string

// The phases.
const (
	Loading   Phase = "loading"
	Streaming Phase = "streaming"
	// A table that is Parked or Dropped stays at its last snapshot and does not
	// hold the log back. It is loaded afresh if it returns.
	Parked  Phase = "parked"
	Dropped Phase = "dropped"
)

// Cause is what parked a table, which decides when it is tried again.
type Cause string

// The causes.
const (
	// ByCheck lasts until the checks before a run pass.
	ByCheck Cause = "check"
	// ByRow lasts until the next run, or a request to reload.
	ByRow Cause = "row"
	// BySchemaChange lasts until a request to reload, or until such changes are
	// followed.
	BySchemaChange Cause = "schema-change"
)

// Entry is one table's row in the ledger. It says that the commit it names is
// still current at Offset, which lets an idle table advance without a commit.
type Entry struct {
	Table       string // in the lake, as namespace.name
	SourceTable string
	Phase       Phase
	Offset      string
	CommitID    string
	SnapshotID  int64
	// SourceTime is the source's clock at Offset.
	SourceTime time.Time
	// Cause, Problem and Fix say why a table is parked.
	Cause        Cause
	Problem, Fix string
}

// Ledger is a pipeline's progress as a whole. It is committed after the
// tables, and the source is acknowledged only up to its Offset.
type Ledger struct {
	Pipeline string
	Source   string
	// Offset is covered by that of every entry that is loading or streaming.
	// If all the entries that are streaming
	// have this very offset, their snapshots are one consistent cut.
	Offset     string
	SourceTime time.Time
	Entries    []Entry
}

// Entry returns the row of a table, or nil. A nil ledger has none.
func (l *Ledger) Entry(table, sourceTable string) *Entry {
	if l != nil {
		for i := range l.Entries {
			if l.Entries[i].Table == table && l.Entries[i].SourceTable == sourceTable {
				return &l.Entries[i]
			}
		}
	}
	return nil
}
