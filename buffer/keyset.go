package buffer

import (
	"bytes"
	"hash/maphash"
	"slices"
)

// KeySet is a set of keys that are being looked for, each with the number of
// whoever wants it. It shrinks as keys are taken. Only Find and Len are
// safe for concurrent use.
type KeySet struct {
	record *Record
	seed   maphash.Seed
	// slots hold a key's number plus one, and above it the top of its hash.
	slots []uint64
	// filter has eight bits for each slot. It turns most misses away within the processor's cache.
	filter  []byte
	keys    []wantedKey
	encoded []byte
	left    int
	scratch []byte
}

type wantedKey struct {
	row, owner int32
	end        uint32 // in encoded
	taken      bool
}

// NewKeySet returns an empty set of keys that come from rows of r.
func NewKeySet(r *Record) *KeySet {
	return &KeySet{record: r, seed: maphash.MakeSeed(), slots: make([]uint64, 16), filter: make([]byte, 16)}
}

func (s *KeySet) key(n int) []byte {
	var start uint32
	if n > 0 {
		start = s.keys[n-1].end
	}
	return s.encoded[start:s.keys[n].end]
}

// number returns a key's number, or -1.
func (s *KeySet) number(key []byte) int {
	hash, mask := maphash.Bytes(s.seed, key), uint64(len(s.slots)-1)
	if s.filter[hash&mask]&(1<<(hash>>61)) == 0 {
		return -1
	}
	for slot := hash & mask; s.slots[slot] != 0; slot = (slot + 1) & mask {
		if n := int(uint32(s.slots[slot])) - 1; s.slots[slot]>>32 == hash>>32 && bytes.Equal(key, s.key(n)) {
			return n
		}
	}
	return -1
}

func (s *KeySet) place(n int) {
	hash, mask := maphash.Bytes(s.seed, s.key(n)), uint64(len(s.slots)-1)
	slot := hash & mask
	s.filter[slot] |= 1 << (hash >> 61)
	for s.slots[slot] != 0 {
		slot = (slot + 1) & mask
	}
	s.slots[slot] = hash>>32<<32 | uint64(n+1)
}

// Add wants the key of the given row for owner, and reports whether it was new.
func (s *KeySet) Add(row int32, owner int) bool {
	if s.scratch = s.record.AppendKey(s.scratch[:0], int(row)); s.number(s.scratch) >= 0 {
		return false
	}
	s.encoded = append(s.encoded, s.scratch...)
	s.keys, s.left = append(s.keys, wantedKey{row: row, owner: int32(owner), end: uint32(len(s.encoded))}), s.left+1
	first := len(s.keys) - 1
	if 2*len(s.keys) > len(s.slots) {
		s.slots, s.filter, first = make([]uint64, 2*len(s.slots)), make([]byte, 2*len(s.slots)), 0
	}
	for n := first; n < len(s.keys); n++ {
		s.place(n)
	}
	return true
}

// Find returns the owner of a key as AppendKey encodes it, if it is still wanted.
func (s *KeySet) Find(key []byte) (owner int, ok bool) {
	if n := s.number(key); n >= 0 && !s.keys[n].taken {
		return int(s.keys[n].owner), true
	}
	return 0, false
}

// Take removes the key of a row of r and returns its owner, if it was wanted.
func (s *KeySet) Take(r *Record, row int) (owner int, ok bool) {
	s.scratch = r.AppendKey(s.scratch[:0], row)
	n := s.number(s.scratch)
	if n < 0 || s.keys[n].taken {
		return 0, false
	}
	s.keys[n].taken, s.left = true, s.left-1
	return int(s.keys[n].owner), true
}

// Len returns the number of keys still wanted.
func (s *KeySet) Len() int { return s.left }

// Rows returns the rows that carry the keys still wanted, ascending.
func (s *KeySet) Rows() (*Record, []int32) {
	rows := make([]int32, 0, s.left)
	for _, key := range s.keys {
		if !key.taken {
			rows = append(rows, key.row)
		}
	}
	slices.Sort(rows)
	return s.record, rows
}

// Owners returns the owners of the keys still wanted, ascending.
func (s *KeySet) Owners() []int {
	owners := make([]int, 0, s.left)
	for _, key := range s.keys {
		if !key.taken {
			owners = append(owners, int(key.owner))
		}
	}
	slices.Sort(owners)
	return owners
}
