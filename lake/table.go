// Package lake owns lakefeed's Iceberg tables: their Parquet files, the commit
// that stores rows and offset together, the look-up of keys, and the ledger.
// It knows no source.
package lake

import (
	"context"
	"errors"
	"fmt"
	"strconv"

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
	// filePrefix tells our files from other engines'.
	filePrefix = "lakefeed-"
)

// ErrFenced means that another process has committed to the same pipeline's
// table. This process must stop writing.
var ErrFenced = errors.New("another lakefeed process is writing it: run one process for each pipeline")

// TamperedError means that a table's rows no longer match its checkpoint.
type TamperedError struct{ Reason string }

func (e *TamperedError) Error() string { return e.Reason }

// Table is one lake table, as of its last load or commit. Its methods are for
// one goroutine, the table's committer, but for NewWriter while it is loading.
type Table struct {
	catalog  *catalog.Catalog
	name     catalog.Name
	location string
	layout   *layout
	metadata table.Metadata
	history  checkpoint.History
	// lastFieldID is the highest id given out, committed or not.
	lastFieldID int
}

// Open loads a table, or returns catalog.ErrNotFound. Bind or Reshape it before writing.
func Open(ctx context.Context, c *catalog.Catalog, name catalog.Name) (*Table, error) {
	metadata, err := c.Load(ctx, name)
	if err != nil {
		return nil, err
	}
	t := &Table{catalog: c, name: name, location: metadata.Location()}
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
	t := &Table{catalog: c, name: name, location: metadata.Location(), metadata: metadata}
	return t, t.Bind(schema)
}

// Writable returns an error if lakefeed cannot write the table at all.
func (t *Table) Writable() error { return writable(t.metadata) }

func writable(m table.Metadata) error {
	if m.Version() != 2 {
		return fmt.Errorf("the lake table has Iceberg format %d, and lakefeed writes format 2", m.Version())
	}
	if spec := m.PartitionSpec(); spec.NumFields() > 0 || spec.ID() != 0 {
		return errors.New("the lake table has been partitioned, and lakefeed writes unpartitioned tables")
	}
	return nil
}

// History returns what the table says of its own progress.
func (t *Table) History() checkpoint.History { return t.history }

// Definition returns the source's description of the table that a current
// checkpoint names, or "" if it is gone.
func (t *Table) Definition(c *checkpoint.Checkpoint) string {
	return t.metadata.Properties()[definitionPrefix+c.Schema]
}

// Stats are the totals of a table's main branch.
type Stats struct {
	// SnapshotID is zero until the first load is published.
	SnapshotID int64
	// DataRows includes the rows that deletes hide.
	DataRows, DeleteRows   int64
	DataFiles, DeleteFiles int64
}

// Stats returns the totals that main's snapshot declares.
func (t *Table) Stats() Stats {
	s := t.metadata.CurrentSnapshot()
	if s == nil {
		return Stats{}
	}
	return Stats{SnapshotID: s.SnapshotID,
		DataRows: count(s, "total-records"), DeleteRows: count(s, "total-equality-deletes") + count(s, "total-position-deletes"),
		DataFiles: count(s, "total-data-files"), DeleteFiles: count(s, "total-delete-files")}
}

func summaryOf(s *table.Snapshot) iceberg.Properties {
	if s == nil || s.Summary == nil {
		return nil
	}
	return s.Summary.Properties
}

func count(s *table.Snapshot, key string) int64 {
	n, _ := strconv.ParseInt(summaryOf(s)[key], 10, 64)
	return n
}

// head returns the snapshot that the next commit builds on.
func (t *Table) head() *table.Snapshot {
	if t.history.Loading != nil {
		return t.metadata.SnapshotByName(loadBranch)
	}
	return t.metadata.CurrentSnapshot()
}

func (t *Table) adopt(m table.Metadata) error {
	history, err := historyOf(m)
	if err != nil {
		return fmt.Errorf("lake table %s: %w", t.name, err)
	}
	t.metadata, t.history = m, history
	return nil
}

func (t *Table) refresh(ctx context.Context) error {
	metadata, err := t.catalog.Load(ctx, t.name)
	if err != nil {
		return err
	}
	return t.rebase(metadata)
}

// rebase adopts metadata that someone else changed, if the checkpoint is still
// ours. This is the compare of the compare-and-swap.
func (t *Table) rebase(m table.Metadata) error {
	was, now := t.history, *t
	if err := now.adopt(m); err != nil {
		return err
	}
	switch {
	case m.TableUUID() != t.metadata.TableUUID():
		return &TamperedError{"the lake table was replaced"}
	case copyID(now.history) != copyID(was), now.history.Loading != nil && commitID(now.history.Loading) != commitID(was.Loading):
		return fmt.Errorf("lake table %s: %w", t.name, ErrFenced)
	case was.Loading != nil && now.history.Loading == nil:
		return &TamperedError{"the branch " + loadBranch + " was changed or dropped"}
	case m.CurrentSchema().ID != t.metadata.CurrentSchema().ID || m.LastColumnID() != t.metadata.LastColumnID() || writable(m) != nil:
		return &TamperedError{"another engine altered the lake table"}
	case was.Loading == nil && was.Tampered() == "" && now.history.Tampered() != "":
		return &TamperedError{now.history.Tampered()}
	}
	t.metadata, t.history = now.metadata, now.history
	return nil
}

func commitID(c *checkpoint.Checkpoint) string {
	if c == nil {
		return ""
	}
	return c.CommitID
}

func copyID(h checkpoint.History) string {
	if h.Copy == nil {
		return ""
	}
	return h.Copy.CommitID
}

func historyOf(m table.Metadata) (h checkpoint.History, err error) {
	if h.Copy, err = checkpoint.DecodeCopy(m.Properties()); err != nil {
		return h, err
	}
	if h.Loading, err = checkpoint.Decode(summaryOf(m.SnapshotByName(loadBranch))); err != nil {
		return h, err
	}
	if h.Loading != nil && h.Loading.Load == nil {
		h.Loading = nil // someone made a branch of our name from a published snapshot
	}
	s := m.CurrentSnapshot()
	h.HasRows = s != nil && summaryOf(s)["total-data-files"] != "0"
	for s != nil {
		c, err := checkpoint.Decode(summaryOf(s))
		if err != nil {
			return h, err
		}
		h.Main = append(h.Main, checkpoint.Snapshot{Sequence: s.SequenceNumber, Checkpoint: c, ChangesRows: changesRows(s)})
		if c != nil || s.ParentSnapshotID == nil {
			break
		}
		s = m.SnapshotByID(*s.ParentSnapshotID)
	}
	return h, nil
}

func changesRows(s *table.Snapshot) bool {
	if s.Summary == nil {
		return true
	}
	if s.Summary.Operation == table.OpReplace {
		return false
	}
	return count(s, "added-data-files")+count(s, "deleted-data-files")+count(s, "added-delete-files")+count(s, "removed-delete-files") > 0
}
