package simulation

import (
	"fmt"
	"maps"
	"strconv"

	"github.com/apache/iceberg-go/table"
	"github.com/parquet-go/parquet-go"

	"lakefeed/catalog"
)

var ledgerName = catalog.Name{Namespace: "lakefeed", Table: "lakefeed"}

func lakeName(i int) catalog.Name {
	return catalog.Name{Namespace: tableNames[i].Schema, Table: tableNames[i].Table}
}

// auditor checks the promises after each step.
type auditor struct {
	*reader
	db *database
	// names are those of the two lake tables.
	names [2]catalog.Name
	merge *merge // nil if they mirror the source's two
	// published is each table's main when it was last checked.
	published [2]struct {
		snapshot int64
		offset   int
	}
	// loads are the base sequence numbers of each table's loads.
	loads [2]map[int64]bool
	// dropped is how much of the log was gone at the last check.
	dropped int
}

func offsetIn(properties map[string]string) int {
	offset, _ := strconv.Atoi(properties["lakefeed.offset"])
	return offset
}

func (a *auditor) check() error {
	if !a.lake.changed && a.dropped == a.db.dropped {
		return nil
	}
	a.lake.changed, a.dropped = false, a.db.dropped
	checks := []func(int, table.Metadata) error{a.checkFiles, a.checkExact, a.checkResumable}
	if a.merge != nil {
		checks = append(checks[:1], a.checkMerged)
	}
	for i, name := range a.names {
		if m := a.lake.tables[name]; m != nil {
			for _, check := range checks {
				if err := check(i, m); err != nil {
					return fmt.Errorf("table %s: %w", name, err)
				}
			}
		}
	}
	return nil
}

// checkFiles finds every snapshot whole.
func (a *auditor) checkFiles(i int, m table.Metadata) error {
	for _, s := range m.Snapshots() {
		if _, err := a.entries(&s, func(string) {}); err != nil {
			return fmt.Errorf("snapshot %d, %v: %w", s.SequenceNumber, s.Summary, err)
		}
		if s.ParentSnapshotID == nil {
			a.loads[i][s.SequenceNumber] = true
		}
	}
	return nil
}

// checkExact finds main equal to the source after the transaction that it names.
func (a *auditor) checkExact(i int, m table.Metadata) error {
	s, last := m.CurrentSnapshot(), &a.published[i]
	if s == nil || s.SnapshotID == last.snapshot {
		return nil
	}
	offset := offsetIn(s.Summary.Properties)
	if s.Summary.Properties[foreignKey] != "" {
		offset = last.offset
	} else if s.Summary.Properties["lakefeed.exact"] != "true" || offset < last.offset {
		return fmt.Errorf("main went from offset %d to %v", last.offset, s.Summary)
	}
	last.snapshot, last.offset = s.SnapshotID, offset
	got, err := a.rows(s)
	if want := a.db.history[offset][i]; err == nil && !maps.Equal(got, want) {
		err = fmt.Errorf("it has %v, want %v", got, want)
	}
	if err != nil {
		return fmt.Errorf("main at %v: %w", s.Summary, err)
	}
	return nil
}

// checkResumable finds that a new process could go on from the lake alone, and
// that the ledger moves no table past a change.
func (a *auditor) checkResumable(i int, m table.Metadata) error {
	latest := m.Properties()
	if branch := m.SnapshotByName("lakefeed-load"); branch != nil {
		latest = branch.Summary.Properties
	}
	offset := offsetIn(latest)
	if offset == 0 {
		return nil
	}
	reach, loading := offset, latest["lakefeed.load"] != ""
	if ledger := a.lake.tables[ledgerName]; ledger != nil && ledger.CurrentSnapshot() != nil {
		err := a.liveRows(ledger.CurrentSnapshot(), func(entry parquet.Row) error {
			if string(entry[4].ByteArray()) == latest["lakefeed.commit-id"] {
				reach, _ = strconv.Atoi(string(entry[3].ByteArray()))
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("the ledger: %w", err)
		}
	}
	if reach > offset && !maps.Equal(a.db.history[offset][i], a.db.history[reach][i]) {
		return fmt.Errorf("the ledger moves it from %d to %d, past a change", offset, reach)
	}
	// A load that a dead process began may land late. It is begun again, and main was safe meanwhile.
	if max(reach, offset) < a.db.dropped && (!loading || m.SnapshotByName("lakefeed-load").ParentSnapshotID != nil) {
		return fmt.Errorf("it resumes at %d, and the source was told to drop its log up to %d", max(reach, offset), a.db.dropped)
	}
	return nil
}
