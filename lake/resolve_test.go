package lake

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"lakefeed/catalog"
)

// meetingStore holds reads of some files until filesAtOnce of them wait.
type meetingStore struct {
	catalog.Store
	files   []string
	broken  string
	arrived atomic.Int32
	met     chan struct{}
}

var errBrokenFile = errors.New("the file cannot be read")

func (s *meetingStore) ReadFile(ctx context.Context, location string) ([]byte, error) {
	if slices.Contains(s.files, location) {
		if s.arrived.Add(1) == filesAtOnce {
			close(s.met)
		}
		select {
		case <-s.met:
		case <-time.After(time.Minute):
			return nil, errors.New("the files are read one after another")
		}
	}
	if location == s.broken {
		return nil, errBrokenFile
	}
	return s.Store.ReadFile(ctx, location)
}

func TestResolveReadsFilesTogetherAndNeedsThemAll(t *testing.T) {
	ctx, lake, want, deleted := t.Context(), newTable(t, testSchema), rows{}, rows{}
	var files []string
	for id := int64(0); id < 6*filesAtOnce; id += 2 {
		set := writeSet(t, lake, nil, rows{id: "kept", id + 1: "deleted"})
		must(t, lake.Commit(ctx, step(nil, set)))
		files, want[id], deleted[id+1] = append(files, set.data[0].FilePath()), "kept", ""
	}
	must(t, lake.Commit(ctx, step(nil, writeSet(t, lake, deleted, nil))))

	store := lake.catalog.Store
	for _, c := range []struct {
		broken              string
		err                 error
		equality, positions int
	}{{files[1], errBrokenFile, 1, 0}, {files[len(files)-1], errBrokenFile, 1, 0}, {"", nil, 0, len(files)}} {
		lake.catalog.Store = &meetingStore{Store: store, files: files, broken: c.broken, met: make(chan struct{})}
		upkeep := lake.Upkeep(testMemory, time.Hour)
		if _, err := upkeep.Resolve(ctx); !errors.Is(err, c.err) {
			t.Fatalf("got %v, want %v", err, c.err)
		}
		lake.catalog.Store = store
		_, v, err := upkeep.plan(ctx)
		must(t, err)
		if len(v.equality) != c.equality || len(v.positions) != c.positions {
			t.Errorf("%d equality and %d position delete files, want %d and %d", len(v.equality), len(v.positions), c.equality, c.positions)
		}
		wantRows(t, lake, want)
	}
}
