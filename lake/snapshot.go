package lake

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"
)

// draft is a snapshot before its manifests are written.
type draft struct {
	parent   *table.Snapshot
	sequence int64
	// keep carries the parent's files over; without it they are dropped.
	keep bool
	// replaced are the parent's manifests whose entries are all in entries.
	replaced []string
	// entries are added, carried over or recorded as removed, by their status.
	entries []iceberg.ManifestEntry
	summary map[string]string
}

// add puts files into the draft with the given data sequence number.
func (d *draft) add(sequence int64, files []iceberg.DataFile) {
	for _, f := range files {
		d.entries = append(d.entries, iceberg.NewManifestEntry(iceberg.EntryStatusADDED, nil, &sequence, nil, f))
	}
}

// removeAll drops every file of the parent, deletes included, and records
// each, for engines that read changes or clean up incrementally.
func (d *draft) removeAll(files iceio.IO) error {
	d.keep = false
	for _, content := range []iceberg.ManifestContent{iceberg.ManifestContentData, iceberg.ManifestContentDeletes} {
		live, err := liveEntries(files, d.parent, content)
		if err != nil {
			return err
		}
		for _, e := range live {
			d.carry(e, iceberg.EntryStatusDELETED)
		}
	}
	return nil
}

// carry puts an entry of the parent into the draft, as existing or deleted.
func (d *draft) carry(e iceberg.ManifestEntry, status iceberg.ManifestEntryStatus) {
	d.entries = append(d.entries, iceberg.NewManifestEntry(status, new(e.SnapshotID()), new(e.SequenceNum()), e.FileSequenceNum(), e.DataFile()))
}

func liveEntries(files iceio.IO, s *table.Snapshot, content iceberg.ManifestContent) ([]iceberg.ManifestEntry, error) {
	manifests, err := liveManifests(files, s)
	if err != nil {
		return nil, err
	}
	var entries []iceberg.ManifestEntry
	for _, m := range manifests {
		if m.ManifestContent() != content {
			continue
		}
		for e, err := range m.Entries(files, true) {
			if err != nil {
				return nil, fmt.Errorf("read %s: %w", m.FilePath(), err)
			}
			entries = append(entries, e)
		}
	}
	return entries, nil
}

func liveManifests(files iceio.IO, s *table.Snapshot) ([]iceberg.ManifestFile, error) {
	if s == nil {
		return nil, nil
	}
	all, err := s.Manifests(files)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", s.ManifestList, err)
	}
	var live []iceberg.ManifestFile
	for _, m := range all {
		if m.HasAddedFiles() || m.HasExistingFiles() {
			live = append(live, m)
		}
	}
	return live, nil
}

// writeSnapshot writes a draft's manifests and manifest list.
func (t *Table) writeSnapshot(ctx context.Context, files iceio.IO, d *draft) (*table.Snapshot, error) {
	s := &table.Snapshot{
		SnapshotID:     rand.Int64N(1<<63-1) + 1,
		SequenceNumber: d.sequence,
		// Iceberg refuses time that runs backwards, as it may between machines.
		TimestampMs: max(time.Now().UnixMilli(), t.metadata.LastUpdatedMillis()),
		SchemaID:    new(t.layout.schema.ID),
		Summary:     d.summarize(),
	}
	if d.parent != nil {
		s.ParentSnapshotID = &d.parent.SnapshotID
	}
	stem := t.location + "/metadata/" + filePrefix + uuid.NewString()
	s.ManifestList = stem + "-snap.avro"

	var manifests []iceberg.ManifestFile
	var uploads errgroup.Group
	defer func() { _ = uploads.Wait() }()
	for i, content := range []iceberg.ManifestContent{iceberg.ManifestContentData, iceberg.ManifestContentDeletes} {
		m, encoded, err := t.encodeManifest(fmt.Sprintf("%s-m%d.avro", stem, i), s.SnapshotID, content, d.entries)
		if err != nil {
			return nil, err
		}
		if m != nil {
			manifests = append(manifests, m)
			uploads.Go(func() error { return t.catalog.WriteFile(ctx, m.FilePath(), encoded) })
		}
	}
	if d.keep {
		kept, err := liveManifests(files, d.parent)
		if err != nil {
			return nil, err
		}
		manifests = append(manifests, slices.DeleteFunc(kept, func(m iceberg.ManifestFile) bool { return slices.Contains(d.replaced, m.FilePath()) })...)
	}
	var list bytes.Buffer
	if err := iceberg.WriteManifestList(2, &list, s.SnapshotID, s.ParentSnapshotID, &s.SequenceNumber, 0, manifests); err != nil {
		return nil, err
	}
	uploads.Go(func() error { return t.catalog.WriteFile(ctx, s.ManifestList, list.Bytes()) })
	return s, uploads.Wait()
}

// encodeManifest returns nil if no entry has the given content.
func (t *Table) encodeManifest(location string, snapshotID int64, content iceberg.ManifestContent, entries []iceberg.ManifestEntry) (iceberg.ManifestFile, []byte, error) {
	var out bytes.Buffer
	var w *iceberg.ManifestWriter
	var err error
	for _, e := range entries {
		if (e.DataFile().ContentType() == iceberg.EntryContentData) != (content == iceberg.ManifestContentData) {
			continue
		}
		if w == nil {
			w, err = iceberg.NewManifestWriter(2, &out, *iceberg.UnpartitionedSpec, t.layout.schema, snapshotID, iceberg.WithManifestWriterContent(content))
			if err != nil {
				return nil, nil, err
			}
		}
		switch e.Status() {
		case iceberg.EntryStatusDELETED:
			err = w.Delete(e)
		case iceberg.EntryStatusEXISTING:
			err = w.Existing(e)
		default:
			err = w.Add(e)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	if w == nil {
		return nil, nil, nil
	}
	if err := w.Close(); err != nil {
		return nil, nil, err
	}
	m, err := w.ToManifestFile(location, int64(out.Len()))
	return m, out.Bytes(), err
}

// counters are the totals of a snapshot summary, each with the keys that say
// what the snapshot added and removed, and what a file contributes.
var counters = []struct {
	total, added, removed string
	of                    func(iceberg.DataFile) int64
}{
	{"total-data-files", "added-data-files", "deleted-data-files", func(f iceberg.DataFile) int64 { return min(rowsOf(f, iceberg.EntryContentData), 1) }},
	{"total-delete-files", "added-delete-files", "removed-delete-files", func(f iceberg.DataFile) int64 { return min(f.Count()-rowsOf(f, iceberg.EntryContentData), 1) }},
	{"total-records", "added-records", "deleted-records", func(f iceberg.DataFile) int64 { return rowsOf(f, iceberg.EntryContentData) }},
	{"total-equality-deletes", "added-equality-deletes", "removed-equality-deletes", func(f iceberg.DataFile) int64 { return rowsOf(f, iceberg.EntryContentEqDeletes) }},
	{"total-position-deletes", "added-position-deletes", "removed-position-deletes", func(f iceberg.DataFile) int64 { return rowsOf(f, iceberg.EntryContentPosDeletes) }},
	{"total-files-size", "added-files-size", "removed-files-size", iceberg.DataFile.FileSizeBytes},
}

func rowsOf(f iceberg.DataFile, content iceberg.ManifestEntryContent) int64 {
	if f.ContentType() == content {
		return f.Count()
	}
	return 0
}

func (d *draft) summarize() *table.Summary {
	properties := maps.Clone(d.summary)
	for _, c := range counters {
		var added, removed, before int64
		for _, e := range d.entries {
			if e.Status() == iceberg.EntryStatusDELETED {
				removed += c.of(e.DataFile())
			} else if e.Status() == iceberg.EntryStatusADDED {
				added += c.of(e.DataFile())
			}
		}
		if d.keep {
			before = count(d.parent, c.total) - removed
		}
		properties[c.total] = strconv.FormatInt(before+added, 10)
		if added > 0 {
			properties[c.added] = strconv.FormatInt(added, 10)
		}
		if removed > 0 {
			properties[c.removed] = strconv.FormatInt(removed, 10)
		}
	}
	operation := table.OpAppend
	if properties["added-delete-files"] != "" || len(d.replaced) > 0 || !d.keep && d.parent != nil {
		operation = table.OpDelete
		if properties["added-data-files"] != "" {
			operation = table.OpOverwrite
		}
	}
	return &table.Summary{Operation: operation, Properties: properties}
}
