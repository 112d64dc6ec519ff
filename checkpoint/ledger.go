package checkpoint

import "time"

// Phase is how a table is being kept.
type Phase string

// The phases.
const (
	Loading   Phase = "loading"
	Streaming Phase = "streaming"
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
}

// Ledger is a pipeline's progress as a whole. It is committed after the
// tables, and the source is acknowledged only up to its Offset.
type Ledger struct {
	Pipeline string
	Source   string
	// Offset is covered by every entry's. If all the entries that are streaming
	// have this very offset, their snapshots are one consistent cut.
	Offset     string
	SourceTime time.Time
	Entries    []Entry
}

// Entry returns the row of a lake table, or nil. A nil ledger has none.
func (l *Ledger) Entry(table string) *Entry {
	if l != nil {
		for i := range l.Entries {
			if l.Entries[i].Table == table {
				return &l.Entries[i]
			}
		}
	}
	return nil
}
