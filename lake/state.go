package lake

import (
	"maps"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"lakefeed/checkpoint"
)

// state is a table's metadata without its older snapshots, which would make
// memory grow with the number of tables times their history.
type state struct {
	uuid       uuid.UUID
	version    int
	location   string
	properties iceberg.Properties

	schemas      []*iceberg.Schema
	schema       *iceberg.Schema
	lastColumnID int

	specs           []iceberg.PartitionSpec
	specID          int
	lastPartitionID int

	refs         map[string]table.SnapshotRef
	main, branch *table.Snapshot
	lastSequence int64
	lastUpdated  int64
	metadataLog  []string
	history      checkpoint.History
}

func stateOf(m table.Metadata) (s state, err error) {
	s = state{uuid: m.TableUUID(), version: m.Version(), location: m.Location(), properties: m.Properties(),
		schemas: m.Schemas(), schema: m.CurrentSchema(), lastColumnID: m.LastColumnID(),
		specs: m.PartitionSpecs(), specID: m.DefaultPartitionSpec(), lastPartitionID: orZero(m.LastPartitionSpecID()),
		refs: maps.Collect(m.Refs()), main: m.CurrentSnapshot(), branch: m.SnapshotByName(loadBranch),
		lastSequence: m.LastSequenceNumber(), lastUpdated: m.LastUpdatedMillis()}
	for f := range m.PreviousFiles() {
		s.metadataLog = append(s.metadataLog, f.MetadataFile)
	}
	s.history, err = historyOf(m)
	return s, err
}

// head returns the snapshot that the next commit builds on.
func (s *state) head() *table.Snapshot {
	if s.history.Loading != nil {
		return s.branch
	}
	return s.main
}

func (s *state) schemaByID(id int) *iceberg.Schema {
	if i := slices.IndexFunc(s.schemas, func(schema *iceberg.Schema) bool { return schema.ID == id }); i >= 0 {
		return s.schemas[i]
	}
	return nil
}

func (s *state) specByID(id int) *iceberg.PartitionSpec {
	if i := slices.IndexFunc(s.specs, func(spec iceberg.PartitionSpec) bool { return spec.ID() == id }); i >= 0 {
		return &s.specs[i]
	}
	return nil
}

// prefix begins the name of each file that lakefeed writes for the table. It
// tells them from other engines' files, and from those of a table that was
// renamed and still lives in the same folder.
func (s *state) prefix() string { return "lakefeed-" + s.uuid.String()[:8] + "-" }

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
	h.HasRows = s != nil && summaryOf(s)[totalDataFiles] != "0"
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

func orZero[T int | int64](p *T) T {
	if p == nil {
		return 0
	}
	return *p
}
