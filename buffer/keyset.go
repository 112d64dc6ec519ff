package buffer

import (
	"bytes"
	"hash/maphash"
	"slices"
)

// KeySet is a set of keys that are being looked for, each with the number of
// whoever wants it. It shrinks as keys are taken. It is not safe for
// concurrent use.
type KeySet struct {
	record *Record
	seed   maphash.Seed
	// slots hold a key's number plus one, and above it the top of its hash. Most
	// searches miss, and need look no further.
	slots   []uint64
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
	return &KeySet{record: r, seed: maphash.MakeSeed(), slots: make([]uint64, 16)}
}

func (s *KeySet) key(n int) []byte {
	var start uint32
	if n > 0 {
		start = s.keys[n-1].end
	}
	return s.encoded[start:s.keys[n].end]
}

// locate returns a key's number, or else -1 and the free slot with its tag.
func (s *KeySet) locate(key []byte) (n int, slot, tag uint64) {
	hash, mask := maphash.Bytes(s.seed, key), uint64(len(s.slots)-1)
	tag = hash >> 32 << 32
	for slot = hash & mask; s.slots[slot] != 0; slot = (slot + 1) & mask {
		if n = int(uint32(s.slots[slot])) - 1; s.slots[slot]>>32<<32 == tag && bytes.Equal(key, s.key(n)) {
			return n, slot, tag
		}
	}
	return -1, slot, tag
}

// Add wants the key of the given row for owner, and reports whether it was new.
func (s *KeySet) Add(row int32, owner int) bool {
	s.scratch = s.record.AppendKey(s.scratch[:0], int(row))
	n, slot, tag := s.locate(s.scratch)
	if n >= 0 {
		return false
	}
	s.encoded = append(s.encoded, s.scratch...)
	s.keys = append(s.keys, wantedKey{row: row, owner: int32(owner), end: uint32(len(s.encoded))})
	s.slots[slot], s.left = tag|uint64(len(s.keys)), s.left+1
	if 3*len(s.keys) > len(s.slots) {
		s.slots = make([]uint64, 2*len(s.slots))
		for n := range s.keys {
			_, slot, tag := s.locate(s.key(n))
			s.slots[slot] = tag | uint64(n+1)
		}
	}
	return true
}

// Find returns the owner of a key as AppendKey encodes it, if it is still wanted.
func (s *KeySet) Find(key []byte) (owner int, ok bool) {
	if n, _, _ := s.locate(key); n >= 0 && !s.keys[n].taken {
		return int(s.keys[n].owner), true
	}
	return 0, false
}

// Take removes the key of a row of r and returns its owner, if it was wanted.
func (s *KeySet) Take(r *Record, row int) (owner int, ok bool) {
	s.scratch = r.AppendKey(s.scratch[:0], row)
	n, _, _ := s.locate(s.scratch)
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
