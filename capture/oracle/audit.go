package oracle

import (
	"context"
	"time"

	"lakefeed/capture"
)

// auditInterval is how long the definitions go unchecked while the log shows no DDL.
const auditInterval = time.Minute

// audit compares the definitions that follow the log with the dictionary. It
// finds what the DDL's text did not tell, such as a key that came with an index.
//
// The dictionary is read between two SCNs. Once the stream has passed the
// second, a table with no DDL after the first must be as it was read.
type audit struct {
	due  bool
	last time.Time
	// tables is nil unless a reading waits for the stream.
	tables        map[capture.Name]*definition
	before, after scn
}

func (a *audit) look(ctx context.Context, st *stream) error {
	if a.tables != nil || !a.due && time.Since(a.last) < auditInterval {
		return nil
	}
	before, err := st.source.moment(ctx)
	if err != nil {
		return err
	}
	var names []capture.Name
	for name := range st.byName {
		names = append(names, name)
	}
	found, err := st.source.describe(ctx, names)
	if err != nil {
		return err
	}
	after, err := st.source.head(ctx)
	if err != nil {
		return err
	}
	*a = audit{last: time.Now(), tables: map[capture.Name]*definition{}, before: before.current, after: after.commit}
	for _, d := range found {
		a.tables[d.name] = &d.definition
	}
	return nil
}

func (a *audit) compare(st *stream) error {
	if a.tables == nil || st.mined < a.after {
		return nil
	}
	for _, target := range st.targets {
		for _, f := range target {
			switch d := a.tables[f.name]; {
			case f.altered > a.before, f.after.commit > a.before:
				a.due = true
			case d == nil:
				return f.stale("it was dropped, or may no longer be read")
			case !d.sameRows(f.definition):
				return f.stale("its columns or its key are not what the DDL in the log made them")
			}
		}
	}
	a.tables = nil
	return nil
}
