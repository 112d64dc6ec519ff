package oracle

import (
	"context"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"lakefeed/buffer"
	"lakefeed/capture"
)

const keysPerQuery = 100

// binder collects the arguments of a query. They are all texts, which the
// server converts: the driver would send a time with a zone, and a text in a
// character set that may lack some of a national one's characters.
type binder struct{ args []any }

// keyText is the inverse of the decoders.
func (c *codec) keyText(i int, v value) string {
	switch t := c.schema.Columns[i].Type; {
	case t.Kind == buffer.Int, t.Kind == buffer.Long:
		return strconv.FormatInt(v.n, 10)
	case t.Kind == buffer.Decimal:
		digits, negative := strings.CutPrefix(decimal128.New(v.high, uint64(v.n)).BigInt().String(), "-")
		return newNumber(negative, digits, -t.Scale).String()
	case t.Kind == buffer.Float, t.Kind == buffer.Double:
		return strconv.FormatFloat(math.Float64frombits(uint64(v.n)), 'E', -1, 64)
	case t.Kind == buffer.Timestamp, t.Kind == buffer.TimestampTZ:
		return formatTime(v.n)
	case t.Kind == buffer.Binary:
		return hex.EncodeToString([]byte(v.bytes))
	case c.Columns[i].Form == formNational:
		var escaped []byte
		for _, unit := range appendUnits(nil, v.bytes) {
			escaped = fmt.Appendf(escaped, `\%04X`, unit)
		}
		return string(escaped)
	}
	return v.bytes
}

// conversions give an argument its column's own type, so that the index is used.
var conversions = map[form]string{
	formNumber:    "TO_NUMBER(%s)",
	formFloat:     "TO_BINARY_FLOAT(%s)",
	formDouble:    "TO_BINARY_DOUBLE(%s)",
	formDate:      "CAST(TO_TIMESTAMP(%s, '" + timestampFormat + "') AS DATE)",
	formTimestamp: "TO_TIMESTAMP(%s, '" + timestampFormat + "')",
	formZoned:     "FROM_TZ(TO_TIMESTAMP(%s, '" + timestampFormat + "'), '+00:00')",
	formLocal:     "FROM_TZ(TO_TIMESTAMP(%s, '" + timestampFormat + "'), '+00:00')",
	formMonths:    "TO_YMINTERVAL(%s)",
	formSeconds:   "TO_DSINTERVAL(%s)",
	formNational:  "UNISTR(%s)",
	formRaw:       "HEXTORAW(%s)",
}

func (b *binder) compare(c column, operator, text string) string {
	b.args = append(b.args, text)
	argument := ":" + strconv.Itoa(len(b.args))
	if conversion := conversions[c.Form]; conversion != "" {
		argument = fmt.Sprintf(conversion, argument)
	}
	return quote(c.Name) + " " + operator + " " + argument
}

// equal returns a condition for the rows that have a row's values in some columns.
func (b *binder) equal(c *codec, columns []int, row []value) string {
	var parts []string
	for _, i := range columns {
		parts = append(parts, b.compare(c.Columns[i], "=", c.keyText(i, row[i])))
	}
	return strings.Join(parts, " AND ")
}

// beyond compares the key with a bound column by column, since Oracle orders no
// tuples. The last column has its own operator.
func (b *binder) beyond(c *codec, bound []string, operator, last string) string {
	var condition string
	for k, i := range c.Key[:len(c.Key)-1] {
		condition += b.compare(c.Columns[i], operator+"=", bound[k]) + " AND (" + b.compare(c.Columns[i], operator, bound[k]) + " OR "
	}
	n := len(c.Key) - 1
	return condition + b.compare(c.Columns[c.Key[n]], last, bound[n]) + strings.Repeat(")", n)
}

func (r reader) ReadKeys(ctx context.Context, t *capture.Table, keys *buffer.Record, rows []int32, out capture.Rows) error {
	return r.reading(ctx, t, func(c *codec) error {
		key := make([]value, len(c.Columns))
		for some := range slices.Chunk(rows, keysPerQuery) {
			var b binder
			var conditions []string
			for _, row := range some {
				for _, i := range t.Schema.Key {
					key[i] = arrowValue(keys.Column(i), int(row))
				}
				conditions = append(conditions, b.equal(c, t.Schema.Key, key))
			}
			if err := r.deliver(ctx, c, strings.Join(conditions, " OR "), b.args, out); err != nil {
				return err
			}
		}
		return nil
	})
}

// arrowValue is for the types that the lake allows in a key.
func arrowValue(values arrow.Array, row int) value {
	switch a := values.(type) {
	case *array.Int32:
		return value{n: int64(a.Value(row))}
	case *array.Decimal128:
		return value{n: int64(a.Value(row).LowBits()), high: a.Value(row).HighBits()}
	case *array.LargeBinary:
		return value{bytes: string(a.Value(row))}
	}
	return value{n: values.(*array.Int64).Value(row)}
}
