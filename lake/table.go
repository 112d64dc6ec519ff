// Package lake owns lakefeed's Iceberg tables: their Parquet files, the commit
// that stores rows and offset together, the look-up of keys, upkeep, and the
// ledger. It knows no source.
package lake

import (
	"context"
	"errors"
	"fmt"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"lakefeed/buffer"
	"lakefeed/catalog"
	"lakefeed/checkpoint"
)

const (
	// loadBranch holds a load until it is exact. It shares no file with main,
	// since other engines' maintenance would delete such a file too early.
	loadBranch = "lakefeed-load"
	// definitionPrefix and a SchemaID name the table property with a source's
	// description of the table.
	definitionPrefix = "lakefeed.source-schema."
)

// ErrFenced means that another process has committed to the same pipeline's
// table. This process must stop writing.
var ErrFenced = errors.New("another lakefeed process is writing it: run one process for each pipeline")

// ErrMoved means that a table is whole, but that what was prepared for it cannot
// be committed any more. The caller opens it again and goes on from there.
var ErrMoved = errors.New("the lake table has moved on")

// TamperedError means that a table's rows no longer match its checkpoint.
type TamperedError struct{ Reason string }

func (e *TamperedError) Error() string { return e.Reason }

// Table is one lake table, as of its last load or commit. Its methods are for
// one goroutine, the table's committer.
type Table struct {
	state
	catalog *catalog.Catalog
	name    catalog.Name
	layout  *layout
	// partitioning is how new data files are split.
	partitioning *partitioning
	// lastFieldID is the highest id given out, committed or not.
	lastFieldID int

	turn *turn
	// seen is the count of the turn's commits that state has.
	seen int64
	// upkeep marks a view that follows the stream's commits, and is not fenced by them.
	upkeep   bool
	progress func(rows int64)
}

// Open loads a table, or returns catalog.ErrNotFound. Bind or Reshape it before writing.
func Open(ctx context.Context, c *catalog.Catalog, name catalog.Name) (*Table, error) {
	metadata, err := c.Load(ctx, name)
	if err != nil {
		return nil, err
	}
	t := &Table{catalog: c, name: name, turn: newTurn()}
	return t, t.adopt(metadata)
}

// Create makes an empty table, bound to the schema.
func Create(ctx context.Context, c *catalog.Catalog, name catalog.Name, schema *buffer.Schema) (*Table, error) {
	metadata, err := c.Create(ctx, name, deriveSchema(schema, make([]*iceberg.NestedField, len(schema.Columns)), 0, 0), iceberg.Properties{
		table.PropertyFormatVersion:               "2",
		table.ParquetCompressionKey:               "zstd",
		table.MetadataDeleteAfterCommitEnabledKey: "true",
		table.MetadataPreviousVersionsMaxKey:      "20",
	})
	if err != nil {
		return nil, err
	}
	t := &Table{catalog: c, name: name, turn: newTurn()}
	if err := t.adopt(metadata); err != nil {
		return nil, err
	}
	return t, t.Bind(schema)
}

// Writable returns an error if lakefeed cannot write the table at all.
func (t *Table) Writable() error {
	if t.version != 2 {
		return fmt.Errorf("the lake table has Iceberg format %d, and lakefeed writes format 2", t.version)
	}
	return nil
}

// History returns what the table says of its own progress.
func (t *Table) History() checkpoint.History { return t.history }

// Definition returns the source's description of the table that a current
// checkpoint names, or "" if it is gone.
func (t *Table) Definition(c *checkpoint.Checkpoint) string {
	return t.properties[definitionPrefix+c.Schema]
}

// Stats are the totals of a table's main branch.
type Stats struct {
	// SnapshotID is zero until the first load is published.
	SnapshotID int64
	// DataRows includes the rows that deletes hide.
	DataRows, DeleteRows   int64
	DataFiles, DeleteFiles int64
	// EqualityDeletes are those of DeleteRows that upkeep has yet to resolve.
	EqualityDeletes int64
}

// Stats returns the totals that main's snapshot declares.
func (t *Table) Stats() Stats {
	s := t.main
	if s == nil {
		return Stats{}
	}
	return Stats{SnapshotID: s.SnapshotID, EqualityDeletes: count(s, totalEqualityDeletes),
		DataRows: count(s, totalRecords), DeleteRows: count(s, totalEqualityDeletes) + count(s, totalPositionDeletes),
		DataFiles: count(s, totalDataFiles), DeleteFiles: count(s, totalDeleteFiles)}
}

func (t *Table) adopt(m table.Metadata) error {
	now, err := stateOf(m)
	if err != nil {
		return fmt.Errorf("lake table %s: %w", t.name, err)
	}
	t.state = now
	return nil
}

// Behind reports whether the table's upkeep has committed since it was read.
func (t *Table) Behind() bool { return t.seen != t.turn.commits.Load() }

// Refresh takes in what upkeep and other engines have committed. Its errors are
// those of Commit.
func (t *Table) Refresh(ctx context.Context) error {
	seen := t.turn.commits.Load()
	metadata, err := t.catalog.Load(ctx, t.name)
	if errors.Is(err, catalog.ErrNotFound) {
		return &TamperedError{"the lake table was dropped"}
	}
	if err == nil {
		err = t.rebase(metadata)
	}
	if err == nil {
		t.seen = seen
	}
	return err
}
