package oracle

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"unicode/utf16"

	"lakefeed/testenv/model"
)

// stored returns a value as DUMP shows it.
func stored(t columnType, v model.Value) (b []byte) {
	be := binary.BigEndian
	if t.isLOB() {
		return []byte("\x00\x54\x00\x01\x02\x0c") // how a locator begins
	}
	switch v := t.typed(v).(type) {
	case int64, number:
		return storedNumber(fmt.Sprint(v))
	case float32:
		return sortable(be.AppendUint32(nil, math.Float32bits(v)))
	case float64:
		return sortable(be.AppendUint64(nil, math.Float64bits(v)))
	case stamp:
		_, offset := v.Zone()
		withZone := t.family == "TIMESTAMP WITH TIME ZONE"
		if withZone {
			v.Time = v.UTC()
		}
		year := oracleYear(v.Time)
		b = []byte{byte(100 + year/100), byte(100 + year%100), byte(v.Month()), byte(v.Day()), byte(v.Hour() + 1), byte(v.Minute() + 1), byte(v.Second() + 1)}
		if withZone {
			return append(be.AppendUint32(b, uint32(v.Nanosecond())), byte(20+offset/3600), byte(60+offset%3600/60))
		} else if v.Nanosecond() != 0 {
			return be.AppendUint32(b, uint32(v.Nanosecond()))
		}
	case interval:
		for i, part := range v.parts {
			if part *= atoi(v.sign + "1"); i == 0 || i == 4 {
				b = be.AppendUint32(b, uint32(part+1<<31))
			} else {
				b = append(b, byte(part+60))
			}
		}
	case []byte:
		return v
	case string:
		if t.family[0] != 'N' {
			return []byte(v)
		}
		for _, unit := range utf16.Encode([]rune(v)) {
			b = be.AppendUint16(b, unit)
		}
	}
	return b
}

func sortable(ieee []byte) []byte {
	if ieee[0] < 0x80 {
		return append([]byte{ieee[0] | 0x80}, ieee[1:]...)
	}
	for i := range ieee {
		ieee[i] = ^ieee[i]
	}
	return ieee
}

func storedNumber(text string) []byte {
	sign, digits, exponent := significant(text)
	if digits == "" {
		return []byte{128}
	}
	if exponent%2 != 0 {
		digits, exponent = "0"+digits, exponent+1
	}
	b := []byte{byte(192 + exponent/2)}
	for pair := range slices.Chunk([]byte(digits+"0"[:len(digits)%2]), 2) {
		b = append(b, byte(atoi(string(pair))+1))
	}
	if sign == "" {
		return b
	}
	for i := range b {
		if b[i] = 255 - b[i]; i > 0 {
			b[i] -= 153
		}
	}
	if len(b) < 21 {
		b = append(b, 102)
	}
	return b
}
