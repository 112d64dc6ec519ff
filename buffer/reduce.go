package buffer

import (
	"bytes"
	"hash/maphash"
	"math/bits"
)

// Reduction is the net effect of a Record on a table: empty it if Truncated,
// remove the keys of Deletes, then add Rows and the completed Gaps.
type Reduction struct {
	Truncated bool
	// Deletes are rows that carry the keys to remove, one for each key.
	Deletes []int32
	// Rows are the surviving rows that have all their values.
	Rows []int32
	// Gaps are the surviving rows with omitted values.
	Gaps []Gap

	record *Record
	// earlier links a row to the previous version of the same source row, or,
	// where the record has none, holds the complement of the row that carries
	// the key it had before the record. Kept only if values are omitted.
	earlier []int32
}

// Reduce keeps the last change of each key.
//
// A key first seen as an insert was free and needs no delete, unless deleteAll
// is set: a table that is loading may hold any key already.
func Reduce(r *Record, deleteAll bool) *Reduction {
	out := &Reduction{record: r}
	order := r.order()
	for i := len(order) - 1; i >= 0; i-- {
		if r.ops[order[i]] == Truncate {
			out.Truncated, order = true, order[i+1:]
			break
		}
	}
	if r.omitted != nil {
		out.earlier = make([]int32, r.Len())
	}

	keys := newKeyIndex(r, len(order))
	for _, row := range order {
		op := r.ops[row]
		previous := keys.replace(row)
		// Under a deferred key an update's own Delete says that the key existed.
		existed := op == Delete || op == Update && !r.schema.DeferredKey
		if previous < 0 && !out.Truncated && (deleteAll || existed) {
			out.Deletes = append(out.Deletes, row)
		}
		switch {
		case out.earlier == nil:
		case op == Move:
			out.earlier[row] = out.earlier[row-1]
		case previous >= 0:
			out.earlier[row] = previous
		default:
			out.earlier[row] = ^row
		}
	}

	for _, row := range keys.latest {
		if r.ops[row] == Delete {
			continue
		}
		if gap, ok := out.gap(row); ok {
			out.Gaps = append(out.Gaps, gap)
		} else {
			out.Rows = append(out.Rows, row)
		}
	}
	return out
}

// order returns the rows in an order in which the last change of a key wins.
func (r *Record) order() []int32 {
	if r.whole != nil { // two rows may differ only in a column that was left out
		return r.whole.order()
	}
	order := make([]int32, 0, r.Len())
	if !r.schema.DeferredKey {
		for row := range int32(r.Len()) {
			order = append(order, row)
		}
		return order
	}
	var start int32
	for _, end := range r.ends {
		order = r.appendSettled(order, start, end)
		start = end
	}
	return r.appendSettled(order, start, int32(r.Len()))
}

// appendSettled orders one transaction under a deferred key. Keys are unique
// before and after it, so once each row that it both added and removed is left
// out, a key has at most one removal and one addition. Removals go first.
func (r *Record) appendSettled(order []int32, start, end int32) []int32 {
	added := map[string][]int32{}
	var cancelled bitset
	var image []byte
	for row := start; row < end; row++ {
		if r.ops[row] == Truncate {
			order, start, cancelled = append(order, row), row+1, nil
			clear(added)
			continue
		}
		image = r.AppendRow(image[:0], int(row))
		same := added[string(image)]
		switch {
		case r.ops[row] != Delete:
			added[string(image)] = append(same, row)
		case len(same) > 0:
			cancelled.set(int(same[len(same)-1] - start))
			added[string(image)] = same[:len(same)-1]
		default:
			order = append(order, row)
		}
	}
	for row := start; row < end; row++ {
		if r.ops[row] != Delete && !cancelled.has(int(row-start)) {
			order = append(order, row)
		}
	}
	return order
}

// keyIndex is an open-addressing table from keys to their latest row. Unlike
// a Go map of strings, it allocates nothing for each key.
type keyIndex struct {
	record *Record
	seed   maphash.Seed
	slots  []int32 // a key's number plus one, or zero
	keys   []byte  // the encoded keys, end to end
	starts []int   // where each key begins in keys, and where the last one ends
	latest []int32 // by key number, which is the order of first appearance
}

func newKeyIndex(r *Record, rows int) *keyIndex {
	return &keyIndex{
		record: r,
		seed:   maphash.MakeSeed(),
		slots:  make([]int32, 1<<bits.Len(uint(rows+rows/2))),
		keys:   make([]byte, 0, 8*rows),
		starts: make([]int, 1, rows+1),
		latest: make([]int32, 0, rows),
	}
}

// replace makes row the latest of its key, and returns the one before or -1.
func (x *keyIndex) replace(row int32) int32 {
	start := len(x.keys)
	x.keys = x.record.AppendKey(x.keys, int(row))
	key := x.keys[start:]
	mask := uint64(len(x.slots) - 1)
	for slot := maphash.Bytes(x.seed, key) & mask; ; slot = (slot + 1) & mask {
		n := x.slots[slot] - 1
		if n < 0 {
			x.latest = append(x.latest, row)
			x.starts = append(x.starts, len(x.keys))
			x.slots[slot] = int32(len(x.latest))
			return -1
		}
		if bytes.Equal(key, x.keys[x.starts[n]:x.starts[n+1]]) {
			previous := x.latest[n]
			x.latest[n], x.keys = row, x.keys[:start]
			return previous
		}
	}
}
