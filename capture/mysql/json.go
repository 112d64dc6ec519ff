package mysql

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"math"
	"strconv"
)

// The types in MySQL's binary JSON.
const (
	jsonSmallObject = iota
	jsonLargeObject
	jsonSmallArray
	jsonLargeArray
	jsonLiteral
	jsonInt16
	jsonUint16
	jsonInt32
	jsonUint32
	jsonInt64
	jsonUint64
	jsonDouble
	jsonString
	jsonOpaque = 15
)

// deepestJSON is a little more than the server allows.
const deepestJSON = 128

// jsonValue is one value of a binary document. Its data may run on past its end.
type jsonValue struct {
	kind byte
	data []byte
}

// document reads a column's value. An empty one is what a lax server stores for none.
func document(data []byte) jsonValue {
	if len(data) == 0 {
		return jsonValue{jsonLiteral, []byte{0}}
	}
	return jsonValue{data[0], data[1:]}
}

func (v jsonValue) isObject() bool { return v.kind <= jsonLargeObject }

func (v jsonValue) isContainer() bool { return v.kind <= jsonLargeArray }

// container is an object or an array: a count, a size, a table of keys, a table
// of values, and what those point at.
type container struct {
	data   []byte
	count  int
	width  int // of a count or an offset
	object bool
	values int // where their table begins
	end    int // where the tables end
}

func (v jsonValue) open() (container, error) {
	r := cursor{data: v.data}
	c := container{width: 2 << (v.kind & 1), object: v.isObject()}
	count, size := int(r.uint(c.width)), int(r.uint(c.width))
	if c.count, c.values = count, 2*c.width; c.object {
		c.values += count * (c.width + 2)
	}
	if c.end = c.values + count*(1+c.width); r.short || size > len(v.data) || c.end > size {
		return c, errDamaged
	}
	c.data = v.data[:size]
	return c, nil
}

func (c *container) entry(i int) (key []byte, v jsonValue, err error) {
	if c.object {
		r := cursor{data: c.data[2*c.width+i*(c.width+2):]}
		offset, size := int(r.uint(c.width)), int(r.uint(2))
		if offset+size > len(c.data) {
			return nil, v, errDamaged
		}
		key = c.data[offset : offset+size]
	}
	entry := c.data[c.values+i*(1+c.width):][:1+c.width]
	v = jsonValue{entry[0], entry[1:]}
	if v.kind >= jsonLiteral && v.kind <= jsonUint16 || c.width == 4 && (v.kind == jsonInt32 || v.kind == jsonUint32) {
		return key, v, nil // small enough to stand in place of its offset
	}
	offset := int(littleEndian(v.data))
	if offset < c.end || offset > len(c.data) {
		return nil, v, errDamaged
	}
	return key, jsonValue{v.kind, c.data[offset:]}, nil
}

// jsonPrinter prints as the server does, so that a change reads as a query would.
type jsonPrinter struct {
	out []byte
	// limit stops a damaged document whose entries share their bytes.
	limit int
}

func newJSONPrinter(dst []byte, input int) jsonPrinter {
	const mostGrowth = 16
	return jsonPrinter{out: dst, limit: len(dst) + 128 + mostGrowth*input}
}

func appendJSON(dst, data []byte) ([]byte, error) {
	p := newJSONPrinter(dst, len(data))
	err := p.value(document(data), 0)
	return p.out, err
}

func (p *jsonPrinter) value(v jsonValue, depth int) error {
	if depth > deepestJSON || len(p.out) > p.limit {
		return errDamaged
	}
	if !v.isContainer() {
		return p.scalar(v)
	}
	c, err := v.open()
	if err != nil {
		return err
	}
	p.bracket(c.object, "[{")
	for i := range c.count {
		key, item, err := c.entry(i)
		if err != nil {
			return err
		}
		p.member(i, c.object, key)
		if err := p.value(item, depth+1); err != nil {
			return err
		}
	}
	p.bracket(c.object, "]}")
	return nil
}

func (p *jsonPrinter) bracket(object bool, pair string) {
	if object {
		pair = pair[1:]
	}
	p.out = append(p.out, pair[0])
}

func (p *jsonPrinter) member(i int, object bool, key []byte) {
	if i > 0 {
		p.out = append(p.out, ", "...)
	}
	if object {
		p.out = append(appendJSONString(p.out, key), ": "...)
	}
}

func (p *jsonPrinter) scalar(v jsonValue) error {
	r := cursor{data: v.data}
	switch v.kind {
	case jsonLiteral:
		p.out = append(p.out, [...]string{"null", "true", "false"}[min(r.byte(), 2)]...)
	case jsonInt16, jsonInt32, jsonInt64:
		width := 2 << ((v.kind - jsonInt16) / 2)
		p.out = strconv.AppendInt(p.out, signed(r.uint(width), width), 10)
	case jsonUint16, jsonUint32, jsonUint64:
		p.out = strconv.AppendUint(p.out, r.uint(2<<((v.kind-jsonUint16)/2)), 10)
	case jsonDouble:
		x := math.Float64frombits(r.uint(8))
		if math.IsNaN(x) || math.IsInf(x, 0) {
			return errDamaged
		}
		p.out = appendJSONDouble(p.out, x)
	case jsonString:
		p.out = appendJSONString(p.out, r.varying())
	case jsonOpaque:
		if err := p.opaque(r.byte(), r.varying()); err != nil {
			return err
		}
	default:
		return errDamaged
	}
	return r.damage()
}

// varying reads bytes that follow a length of seven bits a byte.
func (r *cursor) varying() []byte {
	size, n := binary.Uvarint(r.data)
	if n <= 0 {
		return r.take(-1)
	}
	r.take(n)
	return r.take(int(size))
}

// opaque prints a value that keeps its SQL type inside a document.
func (p *jsonPrinter) opaque(code byte, data []byte) (err error) {
	const timestamp, date, time, datetime, varString, base64Line = 7, 10, 11, 12, 253, 57
	r := cursor{data: data}
	switch code {
	case typeDecimal:
		precision, scale := int(r.byte()), int(r.byte())
		p.out, err = appendPackedDecimal(p.out, r.data, precision, scale)
		return err
	case varString:
		p.out = appendJSONString(p.out, data)
		return nil
	}
	p.out = append(p.out, '"')
	switch code {
	case date:
		p.out = unpackDatetime(int64(r.uint(8))).appendDate(p.out)
	case time:
		p.out = unpackTime(int64(r.uint(8))).appendTime(p.out, 6)
	case datetime, timestamp:
		m := unpackDatetime(int64(r.uint(8)))
		p.out = m.appendTime(append(m.appendDate(p.out), ' '), 6)
	default:
		p.out = append(strconv.AppendUint(append(p.out, "base64:type"...), uint64(code), 10), ':')
		for len(r.data) > 0 {
			if p.out = base64.StdEncoding.AppendEncode(p.out, r.take(min(base64Line, len(r.data)))); len(r.data) > 0 {
				p.out = append(p.out, `\n`...)
			}
		}
	}
	p.out = append(p.out, '"')
	return r.damage()
}

var jsonEscapes = [256]byte{'"': '"', '\\': '\\', '\b': 'b', '\f': 'f', '\n': 'n', '\r': 'r', '\t': 't'}

func appendJSONString(dst, text []byte) []byte {
	dst = append(dst, '"')
	for i, c := range text {
		switch {
		case jsonEscapes[c] != 0:
			dst = append(dst, '\\', jsonEscapes[c])
		case c < ' ':
			dst = hex.AppendEncode(append(dst, `\u00`...), text[i:i+1])
		default:
			dst = append(dst, c)
		}
	}
	return append(dst, '"')
}

// appendJSONDouble prints the shortest digits that read back the same: with an
// exponent only if the point is more than 15 places from them, and never as an integer.
func appendJSONDouble(dst []byte, x float64) []byte {
	const reach = 15
	var buffer [32]byte
	mantissa, power, _ := bytes.Cut(strconv.AppendFloat(buffer[:0], math.Abs(x), 'e', -1, 64), []byte("e"))
	exponent, _ := strconv.Atoi(string(power))
	digits := max(len(mantissa)-1, 1)
	if math.Signbit(x) {
		dst = append(dst, '-')
	}
	if exponent < -reach || exponent >= reach && digits <= exponent+1 {
		return strconv.AppendInt(append(append(dst, mantissa...), 'e'), int64(exponent), 10)
	}
	if dst = strconv.AppendFloat(dst, math.Abs(x), 'f', -1, 64); digits <= exponent+1 {
		dst = append(dst, ".0"...)
	}
	return dst
}
