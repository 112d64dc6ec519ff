package lake

import (
	"maps"
	"strconv"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

const (
	totalDataFiles       = "total-data-files"
	totalDeleteFiles     = "total-delete-files"
	totalRecords         = "total-records"
	totalEqualityDeletes = "total-equality-deletes"
	totalPositionDeletes = "total-position-deletes"
)

// counters are the totals of a snapshot summary, each with the keys that say
// what the snapshot added and removed, and what a file contributes.
var counters = [...]struct {
	total, added, removed string
	of                    func(iceberg.DataFile) int64
}{
	{totalDataFiles, "added-data-files", "deleted-data-files", func(f iceberg.DataFile) int64 { return ifHolds(f, iceberg.EntryContentData, 1) }},
	{totalDeleteFiles, "added-delete-files", "removed-delete-files", func(f iceberg.DataFile) int64 { return 1 - ifHolds(f, iceberg.EntryContentData, 1) }},
	{totalRecords, "added-records", "deleted-records", func(f iceberg.DataFile) int64 { return ifHolds(f, iceberg.EntryContentData, f.Count()) }},
	{totalEqualityDeletes, "added-equality-deletes", "removed-equality-deletes", func(f iceberg.DataFile) int64 { return ifHolds(f, iceberg.EntryContentEqDeletes, f.Count()) }},
	{totalPositionDeletes, "added-position-deletes", "removed-position-deletes", func(f iceberg.DataFile) int64 { return ifHolds(f, iceberg.EntryContentPosDeletes, f.Count()) }},
	{"total-files-size", "added-files-size", "removed-files-size", iceberg.DataFile.FileSizeBytes},
}

func ifHolds(f iceberg.DataFile, content iceberg.ManifestEntryContent, n int64) int64 {
	if f.ContentType() == content {
		return n
	}
	return 0
}

// tally is what a snapshot adds and removes, by counter.
type tally [len(counters)]struct{ added, removed int64 }

func (t *tally) count(e iceberg.ManifestEntry) {
	for i, c := range counters {
		if e.Status() == iceberg.EntryStatusDELETED {
			t[i].removed += c.of(e.DataFile())
		} else if e.Status() == iceberg.EntryStatusADDED {
			t[i].added += c.of(e.DataFile())
		}
	}
}

func (t *tally) summarize(d *draft) *table.Summary {
	s := &table.Summary{Operation: d.operation, Properties: maps.Clone(d.summary)}
	emptied := d.parent != nil && (d.truncate || d.fresh)
	for i, c := range counters {
		total := t[i].added
		if !emptied {
			total += count(d.parent, c.total) - t[i].removed
		}
		s.Properties[c.total] = strconv.FormatInt(total, 10)
		if t[i].added > 0 {
			s.Properties[c.added] = strconv.FormatInt(t[i].added, 10)
		}
		if t[i].removed > 0 {
			s.Properties[c.removed] = strconv.FormatInt(t[i].removed, 10)
		}
	}
	switch {
	case s.Operation != "":
	case s.Properties["added-delete-files"] == "" && len(d.removed) == 0 && !emptied:
		s.Operation = table.OpAppend
	case s.Properties["added-data-files"] == "":
		s.Operation = table.OpDelete
	default:
		s.Operation = table.OpOverwrite
	}
	return s
}
