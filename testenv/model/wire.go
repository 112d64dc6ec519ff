package model

import (
	"database/sql/driver"
	"fmt"
	"reflect"
	"time"
)

// Value is nil, an int64, a float, a bool, a string, a []byte or a time.Time.
// A time keeps its offset on the way to a client, but not its zone's name.
type Value = driver.Value

// Arg is one parameter of a query.
type Arg struct {
	// Name is "" if the parameter is given by position.
	Name string
	// Type is the Go type that the client passed, as %T prints it. Drivers choose
	// the SQL type by it.
	Type  string
	Value Value
}

// Field is one column of a result.
type Field struct {
	Name string
	// Type is what sql.ColumnType.DatabaseTypeName returns.
	Type string
}

// Result is the answer to a query. It must not change once it is returned.
type Result struct {
	Fields   []Field
	Rows     [][]Value
	Affected int64
	// Late is an error that the client meets after the rows.
	Late *Error
}

// Error is an error with the vendor's number. A Session's other errors reach the
// client as an Error with the code 0.
type Error struct {
	Code    int
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("error %d: %s", e.Code, e.Message) }

// Errorf returns an *Error.
func Errorf(code int, format string, args ...any) error {
	return &Error{code, fmt.Sprintf(format, args...)}
}

type request struct {
	Text  string // the URL in a connection's first request, and then a query
	Names []string
	Types []string
	Args  []cell
}

// reply is one piece of an answer.
type reply struct {
	Fields   []Field
	Rows     [][]cell
	Affected int64
	Err      *Error
	More     bool
}

// cell is a Value in a form that gob sends quickly, and without confusing empty with nil.
type cell struct {
	Kind   reflect.Kind
	Int    int64
	Float  float64
	Text   string
	Nanos  int
	Offset int
}

func pack(value Value) (cell, error) {
	switch v := value.(type) {
	case nil:
		return cell{}, nil
	case int64:
		return cell{Kind: reflect.Int64, Int: v}, nil
	case float64:
		return cell{Kind: reflect.Float64, Float: v}, nil
	case float32:
		return cell{Kind: reflect.Float32, Float: float64(v)}, nil
	case bool:
		if v {
			return cell{Kind: reflect.Bool, Int: 1}, nil
		}
		return cell{Kind: reflect.Bool}, nil
	case string:
		return cell{Kind: reflect.String, Text: v}, nil
	case []byte:
		return cell{Kind: reflect.Slice, Text: string(v)}, nil
	case time.Time:
		_, offset := v.Zone()
		return cell{Kind: reflect.Struct, Int: v.Unix(), Nanos: v.Nanosecond(), Offset: offset}, nil
	}
	return cell{}, fmt.Errorf("a %T cannot be sent", value)
}

func (c cell) value() Value {
	switch c.Kind {
	case reflect.Int64:
		return c.Int
	case reflect.Float64:
		return c.Float
	case reflect.Float32:
		return float32(c.Float)
	case reflect.Bool:
		return c.Int == 1
	case reflect.String:
		return c.Text
	case reflect.Slice:
		return []byte(c.Text)
	case reflect.Struct:
		at := time.Unix(c.Int, int64(c.Nanos))
		if c.Offset == 0 {
			return at.UTC()
		}
		return at.In(time.FixedZone("", c.Offset))
	}
	return nil
}
