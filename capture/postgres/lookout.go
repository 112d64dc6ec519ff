package postgres

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"lakefeed/capture"
)

// lookout watches the catalog for a stream's tables, since the log hides DDL.
// Each look is checked for drift against the one before, so the latest differs
// from any definition that the stream holds only by changes that keep the rows.
type lookout struct {
	source *source
	mu     sync.Mutex // one look at a time
	latest []atomic.Pointer[sighting]
	// changed is set when a look finds a new definition.
	changed atomic.Bool
	// version is the catalog's before the last look at all tables.
	version string
}

// sighting is a table as one snapshot of the catalog showed it.
type sighting struct {
	table      *capture.Table
	definition *definition
	snapshot   *snapshot // nil for the definition that the stream began with
	// since is a position at which the definition had come about.
	since position
}

// look refreshes the given tables, or returns a *StaleError.
func (l *lookout) look(ctx context.Context, indexes []int) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	tables := make([]*capture.Table, len(indexes))
	for n, i := range indexes {
		tables[n] = l.latest[i].Load().table
	}
	now, err := l.source.refresh(ctx, tables)
	if err != nil {
		return err
	}
	var head position
	for n, i := range indexes {
		s := &sighting{table: now.tables[n], definition: now.definitions[n], snapshot: now.snapshot, since: l.latest[i].Load().since}
		if s.table.Definition != tables[n].Definition {
			if head.lsn == 0 {
				marked, err := l.source.Head(ctx)
				if err != nil {
					return err
				}
				head = marked.(position)
				defer l.changed.Store(true)
			}
			s.since = head
		}
		l.latest[i].Store(s)
	}
	return nil
}

// versionSQL changes with any row of the catalogs that a definition is read
// from, since a new version of a row has a new xmin. It costs a small part of
// what describing many tables does.
const versionSQL = `
	SELECT concat(count(*), ' ', sum(xmin::text::bigint)) FROM (
		SELECT xmin FROM pg_class UNION ALL SELECT xmin FROM pg_attribute WHERE attnum > 0 UNION ALL SELECT xmin FROM pg_index
		UNION ALL SELECT xmin FROM pg_constraint UNION ALL SELECT xmin FROM pg_inherits UNION ALL SELECT xmin FROM pg_namespace
		UNION ALL SELECT xmin FROM pg_type UNION ALL SELECT xmin FROM pg_enum
		UNION ALL SELECT xmin FROM pg_publication UNION ALL SELECT xmin FROM pg_publication_rel%s) AS versions`

// lookAtAll is not safe for concurrent use.
func (l *lookout) lookAtAll(ctx context.Context) error {
	bySchema, version := "", ""
	if l.source.version >= 150000 {
		bySchema = " UNION ALL SELECT xmin FROM pg_publication_namespace"
	}
	if err := l.source.pool.QueryRow(ctx, fmt.Sprintf(versionSQL, bySchema)).Scan(&version); err != nil {
		return fmt.Errorf("read the source's catalog: %w", err)
	}
	if version == l.version {
		return nil
	}
	all := make([]int, len(l.latest))
	for i := range all {
		all[i] = i
	}
	err := l.look(ctx, all)
	if err == nil {
		l.version = version
	}
	return err
}

// after returns a sighting that shows a transaction, and so, by the table's
// locks, all DDL before that transaction's changes.
func (l *lookout) after(ctx context.Context, i int, xid uint32) (*sighting, error) {
	if s := l.latest[i].Load(); s.snapshot != nil && s.snapshot.shows(xid) {
		return s, nil
	}
	if err := l.source.awaitVisible(ctx, []uint32{xid}); err != nil {
		return nil, err
	}
	if err := l.look(ctx, []int{i}); err != nil {
		return nil, err
	}
	return l.latest[i].Load(), nil
}

// refresh describes tables again, and returns a *StaleError if one has drifted.
func (s *source) refresh(ctx context.Context, tables []*capture.Table) (*description, error) {
	names := make([]capture.Name, len(tables))
	for i, t := range tables {
		names[i] = t.Name
	}
	now, err := s.describe(ctx, names)
	if err != nil {
		return nil, err
	}
	for i, t := range tables {
		if i >= len(now.tables) || now.tables[i].Name != t.Name {
			return nil, &capture.StaleError{Table: t.Name, Reason: "it was dropped or renamed"}
		}
		if reason := s.Drift(t.Definition, now.tables[i].Definition); reason != "" {
			return nil, &capture.StaleError{Table: t.Name, Reason: reason}
		}
	}
	return now, nil
}
