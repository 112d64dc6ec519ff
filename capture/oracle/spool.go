package oracle

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"slices"
)

// fate is what later entries of a transaction have made of a record.
type fate uint8

const (
	standing fate = iota
	undone
	// torn is an insert whose LOBs were undone, so that it must be undone too.
	torn
)

// record is one change of a transaction, as LogMiner printed it. It is parsed
// only once it is committed.
type record struct {
	fate fate
	op   operation
	// positional says that the columns are numbered, and unreliable that LogMiner
	// does not vouch for the statement.
	positional, unreliable bool
	// target is an index into the stream's tables.
	target int
	object int64
	rowID  string
	sql    string
}

// A record is stored as a header, its ROWID, its SQL, and the size of all that.
// The last lets the spool be read backwards.
const (
	recordHeader  = 24
	recordTrailer = 4
)

func (r *record) appendTo(b []byte) []byte {
	le, start := binary.LittleEndian, len(b)
	b = append(b, byte(r.fate), byte(r.op), 0, 0)
	if r.positional {
		b[start+2] = 1
	}
	if r.unreliable {
		b[start+3] = 1
	}
	b = le.AppendUint64(le.AppendUint32(b, uint32(r.target)), uint64(r.object))
	b = le.AppendUint32(le.AppendUint32(b, uint32(len(r.rowID))), uint32(len(r.sql)))
	b = append(append(b, r.rowID...), r.sql...)
	return le.AppendUint32(b, uint32(len(b)-start))
}

func parseHeader(b []byte) (r record, rowID, sql int) {
	le := binary.LittleEndian
	r = record{fate: fate(b[0]), op: operation(b[1]), positional: b[2] == 1, unreliable: b[3] == 1, target: int(le.Uint32(b[4:])), object: int64(le.Uint64(b[8:]))}
	return r, int(le.Uint32(b[16:])), int(le.Uint32(b[20:]))
}

// spool is a stack of records: the oldest in a temporary file that has no name,
// the newest in memory. No record is in both.
type spool struct {
	file   *os.File
	onDisk int64
	memory []byte
}

func (s *spool) size() int64 { return s.onDisk + int64(len(s.memory)) }

func (s *spool) push(r *record) { s.memory = r.appendTo(s.memory) }

func diskError(err error) error {
	if err == nil {
		return nil
	}
	// Not wrapped: an early end of this file is no lost connection.
	return fmt.Errorf("hold a large transaction in a temporary file (TMPDIR says where): %s", err.Error())
}

// spill frees the memory.
func (s *spool) spill() (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "lakefeed-transaction-"); err != nil {
			return diskError(err)
		}
		if err := os.Remove(s.file.Name()); err != nil {
			return diskError(err)
		}
	}
	if _, err := s.file.WriteAt(s.memory, s.onDisk); err != nil {
		return diskError(err)
	}
	s.onDisk, s.memory = s.size(), nil
	return nil
}

func (s *spool) read(at int64, n int) ([]byte, error) {
	if at >= s.onDisk {
		return s.memory[at-s.onDisk:][:n], nil
	}
	b := make([]byte, n)
	_, err := s.file.ReadAt(b, at)
	return b, diskError(err)
}

// before returns the record that ends at a place, without its SQL, and where it starts.
func (s *spool) before(end int64) (r record, start int64, err error) {
	b, err := s.read(end-recordTrailer, recordTrailer)
	if err != nil {
		return r, 0, err
	}
	start = end - recordTrailer - int64(binary.LittleEndian.Uint32(b))
	if b, err = s.read(start, recordHeader); err != nil {
		return r, 0, err
	}
	r, n, _ := parseHeader(b)
	b, err = s.read(start+recordHeader, n)
	r.rowID = string(b)
	return r, start, err
}

// mark sets the fate of the record between two places. An undone one on top is dropped.
func (s *spool) mark(start, end int64, f fate) (err error) {
	switch {
	case f == undone && end == s.size():
		s.onDisk = min(s.onDisk, start)
		s.memory = s.memory[:start-s.onDisk]
	case start >= s.onDisk:
		s.memory[start-s.onDisk] = byte(f)
	default:
		_, err = s.file.WriteAt([]byte{byte(f)}, start)
	}
	return diskError(err)
}

// replay passes the records that were not undone, oldest first.
func (s *spool) replay(do func(*record) error) error {
	var in io.Reader = bytes.NewReader(s.memory)
	if s.onDisk > 0 {
		in = io.MultiReader(bufio.NewReaderSize(io.NewSectionReader(s.file, 0, s.onDisk), 256<<10), in)
	}
	b := make([]byte, recordHeader, 512)
	for left := s.size(); left > 0; left -= int64(recordHeader + len(b)) {
		if _, err := io.ReadFull(in, b[:recordHeader]); err != nil {
			return diskError(err)
		}
		r, rowID, sql := parseHeader(b[:recordHeader])
		b = slices.Grow(b[:0], rowID+sql+recordTrailer)[:rowID+sql+recordTrailer]
		if _, err := io.ReadFull(in, b); err != nil {
			return diskError(err)
		}
		if r.fate != undone {
			r.rowID, r.sql = string(b[:rowID]), string(b[rowID:rowID+sql])
			if err := do(&r); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close()
	}
	*s = spool{}
}
