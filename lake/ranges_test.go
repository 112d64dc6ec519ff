package lake

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"

	"lakefeed/buffer"
	"lakefeed/catalog"
)

type countedStore struct {
	catalog.Store
	requests, largest int
}

func (s *countedStore) ReadRange(ctx context.Context, location string, offset int64, p []byte) error {
	s.requests, s.largest = s.requests+1, max(s.largest, len(p))
	return s.Store.ReadRange(ctx, location, offset, p)
}

func TestRowGroupThatFitsTakesOneRequest(t *testing.T) {
	const groupSize = 1 << 20
	lake, want, random := newTable(t, testSchema), rows{}, rand.New(rand.NewPCG(1, 2))
	for id := range int64(200_000) {
		want[id] = fmt.Sprint(random.Uint64(), random.Uint64())
	}
	w := lake.Format().NewWriter(t.Context(), 2*groupSize)
	must(t, w.Add(want.record()))
	set, err := w.Close()
	must(t, err)
	must(t, lake.Commit(t.Context(), step(nil, set)))

	for _, memory := range []int{2 * groupSize, groupSize / 4} {
		store, got := &countedStore{Store: lake.catalog.Store}, rows{}
		lake.catalog.Store = store
		var groups int
		must(t, lake.readFile(t.Context(), lake.fileOf(set.data[0], 0), lake.layout, memory, func(r *fileReader) error {
			groups, store.requests = len(r.parquet.RowGroups()), 0
			return r.readLive(nil, func(record *buffer.Record, positions []uint32) error {
				for row := range positions {
					got[record.Column(1).(*array.Int64).Value(row)] = record.Text(0, row)
				}
				return nil
			})
		}))
		if !maps.Equal(got, want) {
			t.Errorf("in %d bytes, the %d rows read are not the %d written", memory, len(got), len(want))
		}
		if fits := memory > groupSize; groups < 3 || (store.requests == groups) != fits || store.largest > memory {
			t.Errorf("in %d bytes, %d row groups took %d requests of up to %d bytes", memory, groups, store.requests, store.largest)
		}
	}
}
