package mysql

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"testing"
)

func TestPositionsInOrder(t *testing.T) {
	const id = "ffeeddcc-bbaa-9988-7766-554433221100"
	for _, c := range []struct {
		earlier, later string
		covered        bool
	}{
		{"b.999999:5000 server=a", "b.1000000:4 server=a", true},
		{"b.000001:4294967295 server=a", "b.000001:4294967300 restart=b.000001:9 server=a", true},
		{"b.000001:4 server=a", "b.000002:4 server=b", false},
		{"b.000009:4 gtids=" + id + ":1-3 server=a", "b.000001:4 gtids=" + id + ":1-4 server=b", true},
		{"b.000001:4 gtids=" + id + ":1-3 server=a", "b.000009:4 gtids=" + id + ":1:3-9 server=b", false},
	} {
		earlier, err := parsePosition(c.earlier, server{})
		must(t, err)
		later, err := parsePosition(c.later, server{})
		must(t, err)
		if later.String() != c.later || later.Covers(earlier) != c.covered || earlier.Covers(later) {
			t.Errorf("%s covers %s: got %t, and the reverse %t", later, earlier, later.Covers(earlier), earlier.Covers(later))
		}
	}
}

func checksummed(kind byte, end uint32, body string) []byte {
	le := binary.LittleEndian
	size := uint32(headerSize + len(body) + crc32.Size)
	data := append(le.AppendUint16(le.AppendUint32(le.AppendUint32([]byte{0, 0, 0, 0, kind, 1, 0, 0, 0}, size), end), 0), body...)
	return le.AppendUint32(data, crc32.ChecksumIEEE(data))
}

func TestDumpKeepsItsPlace(t *testing.T) {
	d := &dump{checksum: true, at: place{file{"b.000001", 1}, 1<<32 - 10}}
	for _, c := range []struct {
		what  string
		event []byte
		want  uint64
	}{
		{"an offset that wraps", checksummed(queryEvent, 14, "q"), 1<<32 + 14},
		{"a row event with no offset", checksummed(writeRowsV1Event, 0, "r"), 1<<32 + 38},
		{"a heartbeat of another file", checksummed(heartbeatEvent, 500, "b.000002"), 1<<32 + 38},
	} {
		if _, err := d.accept(c.event); err != nil || d.at.offset != c.want {
			t.Fatalf("%s: at %d (%v), want %d", c.what, d.at.offset, err, c.want)
		}
	}
	damaged := checksummed(queryEvent, 62, "q")
	damaged[headerSize]++
	if _, err := d.accept(damaged); !errors.Is(err, errDamaged) {
		t.Errorf("got %v for a wrong checksum", err)
	}
}
