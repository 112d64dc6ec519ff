package lake

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	lru "github.com/hashicorp/golang-lru/v2"
)

// mostCachedEntries is the size of the largest manifest, or list, that is cached.
const mostCachedEntries = 48

// Each commit and each job of upkeep reads much the same small manifests as the
// last. Their names are unique and their content never changes.
var (
	cachedLists, _     = lru.New[string, []iceberg.ManifestFile](64)
	cachedManifests, _ = lru.New[string, []iceberg.ManifestEntry](128)
)

// manifestsOf returns a snapshot's manifests. The caller must not change the slice.
func (t *Table) manifestsOf(ctx context.Context, list string) ([]iceberg.ManifestFile, error) {
	if manifests, ok := cachedLists.Get(list); ok {
		return manifests, nil
	}
	manifests, err := table.Snapshot{ManifestList: list}.Manifests(t.catalog.Files(ctx))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", list, err)
	}
	if len(manifests) <= mostCachedEntries {
		cachedLists.Add(list, manifests)
	}
	return manifests, nil
}

// liveManifests leaves out those that only record removals.
func (t *Table) liveManifests(ctx context.Context, s *table.Snapshot) ([]iceberg.ManifestFile, error) {
	if s == nil {
		return nil, nil
	}
	all, err := t.manifestsOf(ctx, s.ManifestList)
	return slices.DeleteFunc(slices.Clone(all), func(m iceberg.ManifestFile) bool { return !m.HasAddedFiles() && !m.HasExistingFiles() }), err
}

// eachEntry calls found for a manifest's live entries.
func (t *Table) eachEntry(ctx context.Context, m iceberg.ManifestFile, found func(iceberg.ManifestEntry) error) error {
	entries, cached := cachedManifests.Get(m.FilePath())
	if cached {
		for _, e := range entries {
			if err := found(e); err != nil {
				return err
			}
		}
		return nil
	}
	for e, err := range m.Entries(t.catalog.Files(ctx), true) {
		if err != nil {
			return fmt.Errorf("read %s: %w", m.FilePath(), err)
		}
		if err := found(e); err != nil {
			return err
		}
		if len(entries) <= mostCachedEntries {
			entries = append(entries, e)
		}
	}
	if len(entries) <= mostCachedEntries {
		cachedManifests.Add(m.FilePath(), entries)
	}
	return nil
}

// file is what look-ups and upkeep need of a manifest entry, at a tenth of its size.
type file struct {
	path       string
	content    iceberg.ManifestEntryContent
	format     iceberg.FileFormat
	size, rows int64
	// sequence is that of the file's rows, and added that of the snapshot that added it.
	sequence, added int64
	partition       partition
	// low and high bound the first key column, or a position delete file's paths.
	low, high []byte
	// manifest is "" until the file is committed.
	manifest string
}

func (t *Table) fileOf(f iceberg.DataFile, sequence int64) file {
	out := file{path: f.FilePath(), content: f.ContentType(), format: f.FileFormat(), size: f.FileSizeBytes(), rows: f.Count(),
		sequence: sequence, partition: partition{int(f.SpecID()), f.Partition()}}
	bounded := positionLayout.fields[0].ID
	if key := t.layout.source.Key; out.content != iceberg.EntryContentPosDeletes && len(key) > 0 {
		bounded = t.layout.fields[key[0]].ID
	}
	out.low, out.high = f.LowerBoundValues()[bounded], f.UpperBoundValues()[bounded]
	return out
}

// inventory is a snapshot's live files.
type inventory struct {
	// data and equality are oldest first.
	data, equality []file
	// positions are the position delete files for one data file each, by its
	// path, and shared are the rest, which only other engines write.
	positions map[string][]file
	shared    []file
	live      map[string]file
	// sequence is the snapshot's.
	sequence int64
}

func (t *Table) inventoryOf(ctx context.Context, s *table.Snapshot) (*inventory, error) {
	manifests, err := t.liveManifests(ctx, s)
	if err != nil {
		return nil, err
	}
	v := &inventory{positions: map[string][]file{}, live: map[string]file{}}
	if s != nil {
		v.sequence = s.SequenceNumber
	}
	for _, m := range manifests {
		err := t.eachEntry(ctx, m, func(e iceberg.ManifestEntry) error {
			f := t.fileOf(e.DataFile(), e.SequenceNum())
			f.added, f.manifest = orZero(e.FileSequenceNum()), m.FilePath()
			v.add(f)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	v.sort()
	return v, nil
}

func (v *inventory) add(f file) {
	v.live[f.path] = f
	switch {
	case f.content == iceberg.EntryContentData:
		v.data = append(v.data, f)
	case f.content == iceberg.EntryContentEqDeletes:
		v.equality = append(v.equality, f)
	case f.isForOneFile():
		v.positions[string(f.low)] = append(v.positions[string(f.low)], f)
	default:
		v.shared = append(v.shared, f)
	}
}

// rolledBack reports whether files have come back that an earlier inventory had
// lost. Undoing a compaction changes no row, and so shows in nothing else.
func (v *inventory) rolledBack(earlier *inventory) bool {
	for path, f := range v.live {
		if _, known := earlier.live[path]; !known && f.added <= earlier.sequence {
			return true
		}
	}
	return false
}

func (v *inventory) sort() {
	for _, files := range [][]file{v.data, v.equality} {
		slices.SortStableFunc(files, func(a, b file) int { return cmp.Compare(a.sequence, b.sequence) })
	}
}

func (f file) isForOneFile() bool { return len(f.low) > 0 && string(f.low) == string(f.high) }

// deletesOf returns the position delete files that may hide rows of a data file.
func (v *inventory) deletesOf(data file) []file {
	deletes := slices.Clone(v.positions[data.path])
	for _, f := range v.shared {
		inBounds := string(f.low) <= data.path && (f.high == nil || data.path <= string(f.high))
		if inBounds && f.sequence >= data.sequence && f.partition.key() == data.partition.key() {
			deletes = append(deletes, f)
		}
	}
	return deletes
}

// hiddenRows returns how many rows a data file's own position deletes hide.
func (v *inventory) hiddenRows(data file) (rows int64) {
	for _, f := range v.positions[data.path] {
		rows += f.rows
	}
	return min(rows, data.rows)
}

// dangling returns the position delete files whose data file is gone.
func (v *inventory) dangling() (files []file) {
	for path, deletes := range v.positions {
		if _, live := v.live[path]; !live {
			files = append(files, deletes...)
		}
	}
	return files
}
