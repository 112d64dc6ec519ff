package buffer

import "slices"

// KeySet is a set of keys that are being looked for, each with the number of
// whoever wants it. It shrinks as keys are taken. It is not safe for
// concurrent use.
type KeySet struct {
	record  *Record
	wanted  map[string]wantedKey
	scratch []byte
}

type wantedKey struct{ row, owner int32 }

// NewKeySet returns an empty set of keys that come from rows of r.
func NewKeySet(r *Record) *KeySet {
	return &KeySet{record: r, wanted: map[string]wantedKey{}}
}

// Add wants the key of the given row for owner, and reports whether it was new.
func (s *KeySet) Add(row int32, owner int) bool {
	if s.Has(s.record, int(row)) {
		return false
	}
	s.wanted[string(s.scratch)] = wantedKey{row, int32(owner)}
	return true
}

// Has reports whether the key of a row of r is still wanted.
func (s *KeySet) Has(r *Record, row int) bool {
	s.scratch = r.AppendKey(s.scratch[:0], row)
	_, ok := s.wanted[string(s.scratch)]
	return ok
}

// Owner returns who wants the key of a row of r, which must be in the set.
func (s *KeySet) Owner(r *Record, row int) int {
	s.scratch = r.AppendKey(s.scratch[:0], row)
	return int(s.wanted[string(s.scratch)].owner)
}

// Take removes the key of a row of r and returns its owner, if it was wanted.
func (s *KeySet) Take(r *Record, row int) (owner int, ok bool) {
	s.scratch = r.AppendKey(s.scratch[:0], row)
	key, ok := s.wanted[string(s.scratch)]
	delete(s.wanted, string(s.scratch))
	return int(key.owner), ok
}

// Len returns the number of keys still wanted.
func (s *KeySet) Len() int { return len(s.wanted) }

// Rows returns the rows that carry the keys still wanted, ascending.
func (s *KeySet) Rows() (*Record, []int32) {
	rows := make([]int32, 0, len(s.wanted))
	for _, key := range s.wanted {
		rows = append(rows, key.row)
	}
	slices.Sort(rows)
	return s.record, rows
}

// Owners returns the owners of the keys still wanted, ascending.
func (s *KeySet) Owners() []int {
	owners := make([]int, 0, len(s.wanted))
	for _, key := range s.wanted {
		owners = append(owners, int(key.owner))
	}
	slices.Sort(owners)
	return owners
}
