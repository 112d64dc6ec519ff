package simulation

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/parquet-go/parquet-go"
)

// reader reads snapshots by the letter of Iceberg's specification. Files never
// change, so it decodes each once.
type reader struct {
	lake      *memoryLake
	lists     map[string][]manifest
	manifests map[string][]manifestEntry
	contents  map[string][]parquet.Row
}

type manifest struct {
	Path       string `avro:"manifest_path"`
	Sequence   int64  `avro:"sequence_number"`
	SnapshotID int64  `avro:"added_snapshot_id"`
}

type manifestEntry struct {
	Status     iceberg.ManifestEntryStatus `avro:"status"`
	SnapshotID *int64                      `avro:"snapshot_id"`
	Sequence   *int64                      `avro:"sequence_number"`
	File       struct {
		Content   iceberg.ManifestEntryContent `avro:"content"`
		Path      string                       `avro:"file_path"`
		Partition map[string]any               `avro:"partition"`
	} `avro:"data_file"`
}

// entry is a live file, with what it inherits from its manifest.
type entry struct {
	path                 string
	content              iceberg.ManifestEntryContent
	partition            map[string]any
	sequence, snapshotID int64
}

func newReader(lake *memoryLake) *reader {
	return &reader{lake, map[string][]manifest{}, map[string][]manifestEntry{}, map[string][]parquet.Row{}}
}

// cached fails if the file is gone, decoded or not.
func cached[T any](r *reader, cache map[string]T, location string, decode func([]byte) (T, error)) (T, error) {
	content, err := r.lake.read(location)
	value, known := cache[location]
	if err == nil && !known {
		value, err = decode(content)
		cache[location] = value
	}
	return value, err
}

// entries returns a snapshot's live entries, and calls use for each of its files.
func (r *reader) entries(s *table.Snapshot, use func(location string)) (live []entry, err error) {
	use(s.ManifestList)
	manifests, err := cached(r, r.lists, s.ManifestList, decodeAvro[manifest])
	if err != nil {
		return nil, err
	}
	for _, m := range manifests {
		use(m.Path)
		entries, err := cached(r, r.manifests, m.Path, decodeAvro[manifestEntry])
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			if e.Status == iceberg.EntryStatusDELETED {
				continue
			}
			if _, err := r.lake.read(e.File.Path); err != nil {
				return nil, err
			}
			use(e.File.Path)
			live = append(live, entry{e.File.Path, e.File.Content, e.File.Partition, *cmp.Or(e.Sequence, &m.Sequence), *cmp.Or(e.SnapshotID, &m.SnapshotID)})
		}
	}
	return live, nil
}

func (r *reader) content(e entry) ([]parquet.Row, error) {
	return cached(r, r.contents, e.path, func(content []byte) (all []parquet.Row, err error) {
		f, err := parquet.OpenFile(bytes.NewReader(content), int64(len(content)), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
		if err != nil {
			return nil, err
		}
		for _, group := range f.RowGroups() {
			source, read := group.Rows(), make([]parquet.Row, group.NumRows())
			n, err := source.ReadRows(read)
			for _, row := range read[:n] {
				all = append(all, row.Clone())
			}
			if err = errors.Join(source.Close(), err); n < len(read) || err != nil && !errors.Is(err, io.EOF) {
				return nil, fmt.Errorf("%s: read %d of %d rows: %w", e.path, n, len(read), err)
			}
		}
		return all, nil
	})
}

// liveRows calls found for each row of a snapshot that no delete hides.
func (r *reader) liveRows(s *table.Snapshot, found func(parquet.Row) error) error {
	entries, err := r.entries(s, func(string) {})
	if err != nil {
		return err
	}
	contents := make([][]parquet.Row, len(entries))
	for i, e := range entries {
		if contents[i], err = r.content(e); err != nil {
			return err
		}
	}
	for i, data := range entries {
		if data.content != iceberg.EntryContentData {
			continue
		}
		for position, row := range contents[i] {
			hidden := false
			for j, d := range entries {
				for _, deleted := range contents[j] {
					hidden = hidden || hides(d, deleted, data, position, row)
				}
			}
			if !hidden {
				if err := found(row); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func hides(d entry, deleted parquet.Row, data entry, position int, row parquet.Row) bool {
	switch d.content {
	case iceberg.EntryContentPosDeletes:
		return deleted[1].Int64() == int64(position) && string(deleted[0].ByteArray()) == data.path &&
			d.sequence >= data.sequence && maps.Equal(d.partition, data.partition)
	case iceberg.EntryContentEqDeletes:
		sameShard := len(deleted) == 1 || bytes.Equal(deleted[1].ByteArray(), row[3].ByteArray())
		return sameShard && deleted[0].Int64() == row[0].Int64() && d.sequence > data.sequence &&
			(len(d.partition) == 0 || maps.Equal(d.partition, data.partition))
	}
	return false
}

func (r *reader) rows(s *table.Snapshot) (rows, error) {
	found := rows{}
	return found, r.liveRows(s, func(values parquet.Row) error {
		id := values[0].Int64()
		if _, twice := found[id]; twice {
			return fmt.Errorf("key %d is there twice", id)
		}
		found[id] = row{values[1].Int64(), string(values[2].ByteArray())}
		return nil
	})
}
