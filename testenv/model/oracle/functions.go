package oracle

import (
	"database/sql/driver"
	"encoding/hex"
	"strconv"
	"strings"
	"sync"
	"unicode/utf16"

	"modernc.org/sqlite"
)

// registerFunctions gives the store those of Oracle's functions that the
// application's statements use. A column's type reads the text that a conversion passes on.
var registerFunctions = sync.OnceFunc(func() {
	register := func(name string, do func(args []driver.Value) (driver.Value, error)) {
		sqlite.MustRegisterDeterministicScalarFunction(name, -1, func(_ *sqlite.FunctionContext, args []driver.Value) (driver.Value, error) { return do(args) })
	}
	for _, name := range []string{"TO_DATE", "TO_TIMESTAMP", "TO_TIMESTAMP_TZ", "TO_YMINTERVAL", "TO_DSINTERVAL", "TO_CLOB"} {
		register(name, func(args []driver.Value) (driver.Value, error) { return args[0], nil })
	}
	for _, name := range []string{"EMPTY_CLOB", "EMPTY_BLOB"} {
		register(name, func([]driver.Value) (driver.Value, error) { return []byte{}, nil })
	}
	register("HEXTORAW", func(args []driver.Value) (driver.Value, error) { return hex.DecodeString(args[0].(string)) })
	register("UNISTR", func(args []driver.Value) (driver.Value, error) { return unescape(args[0].(string)), nil })
	register("TO_BINARY_DOUBLE", func(args []driver.Value) (driver.Value, error) { return strconv.ParseFloat(args[0].(string), 64) })
	register("RPAD", func(args []driver.Value) (driver.Value, error) {
		length, padding := int(args[1].(int64)), args[2].(string)
		return string([]rune(args[0].(string) + strings.Repeat(padding, length/len([]rune(padding))+1))[:length]), nil
	})
})

// unescape is UNISTR.
func unescape(text string) string {
	var units []uint16
	for rest := []rune(text); len(rest) > 0; rest = rest[1:] {
		switch {
		case rest[0] != '\\':
			units = utf16.AppendRune(units, rest[0])
		case rest[1] == '\\':
			units, rest = append(units, '\\'), rest[1:]
		default:
			unit, _ := strconv.ParseUint(string(rest[1:5]), 16, 16)
			units, rest = append(units, uint16(unit)), rest[4:]
		}
	}
	return string(utf16.Decode(units))
}
