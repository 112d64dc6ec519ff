package mysql

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"slices"
)

const (
	// spoolMemory is how much of a transaction is held before a file takes it.
	spoolMemory = 4 << 20
	frameHeader = 5
)

// spool holds a transaction's row events until its outcome is known: the
// oldest in a temporary file that has no name, the newest in memory.
type spool struct {
	file   *os.File
	onDisk int64
	memory []byte
}

func (s *spool) size() int64 { return s.onDisk + int64(len(s.memory)) }

func (s *spool) add(e event) error {
	s.memory = binary.LittleEndian.AppendUint32(append(s.memory, e.kind), uint32(len(e.body)))
	if len(s.memory)+len(e.body) <= spoolMemory {
		s.memory = append(s.memory, e.body...)
		return nil
	}
	if err := s.spill(s.memory, e.body); err != nil {
		return fmt.Errorf("hold a large transaction in a temporary file (TMPDIR says where): %w", err)
	}
	s.memory = s.memory[:0]
	return nil
}

func (s *spool) spill(parts ...[]byte) (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "lakefeed-transaction-"); err != nil {
			return err
		}
		if err := os.Remove(s.file.Name()); err != nil {
			return err
		}
	}
	for _, part := range parts {
		if _, err := s.file.WriteAt(part, s.onDisk); err != nil {
			return err
		}
		s.onDisk += int64(len(part))
	}
	return nil
}

// truncate goes back to an earlier size. At zero it gives up the file.
func (s *spool) truncate(size int64) {
	s.onDisk = min(s.onDisk, size)
	s.memory = s.memory[:size-s.onDisk]
	if size == 0 && s.file != nil {
		s.file.Close()
		s.file = nil
	}
}

func (s *spool) replay(each func(kind byte, body []byte) error) error {
	if s.onDisk > 0 {
		in := bufio.NewReaderSize(io.NewSectionReader(s.file, 0, s.onDisk), 256<<10)
		var header [frameHeader]byte
		var body []byte
		for left := s.onDisk; left > 0; left -= int64(frameHeader + len(body)) {
			_, err := io.ReadFull(in, header[:])
			if size := int(littleEndian(header[1:])); err == nil {
				body = slices.Grow(body[:0], size)[:size]
				_, err = io.ReadFull(in, body)
			}
			if err != nil {
				return fmt.Errorf("read a transaction back from its temporary file: %w", err)
			}
			if err := each(header[0], body); err != nil {
				return err
			}
		}
	}
	for r := (cursor{data: s.memory}); len(r.data) > 0; {
		if err := each(r.byte(), r.prefixed(4)); err != nil {
			return err
		}
	}
	return nil
}
