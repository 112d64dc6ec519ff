package oracle

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"lakefeed/testenv/model"
)

// columnType is a type as the dictionary has it.
type columnType struct {
	// family is the name with no size, such as TIMESTAMP WITH TIME ZONE.
	family, name     string
	length           int64
	precision, scale model.Value
}

func (t columnType) isLOB() bool { return strings.HasSuffix(t.family, "LOB") }

// isSmall reports whether the store holds the type's values as int64. It holds other numbers as text.
func (t columnType) isSmall() bool {
	return t.family == "NUMBER" && t.scale == int64(0) && t.precision != nil && t.precision.(int64) <= 18
}

var sizes = regexp.MustCompile(`\((\*|\d+)(?:,(-?\d+))?(?: BYTE| CHAR)?\)`)

func typeOf(c model.Column) (columnType, error) {
	declared := strings.ToUpper(c.Type)
	t := columnType{family: strings.Join(strings.Fields(sizes.ReplaceAllString(declared, " ")), " ")}
	var size []model.Value
	for _, m := range sizes.FindAllStringSubmatch(declared, -1) {
		for _, text := range m[1:] {
			if n, err := strconv.ParseInt(text, 10, 64); err == nil {
				size = append(size, n)
			} else if text == "*" {
				size = append(size, nil)
			}
		}
	}
	sized := func(i int, preset int64) model.Value { return append(size, preset, preset)[i] }
	switch t.name = t.family; t.family {
	case "INTEGER", "INT":
		t.family, t.name, t.scale = "NUMBER", "NUMBER", int64(0)
	case "NUMBER":
		if size != nil {
			t.precision, t.scale = size[0], sized(1, 0)
		}
	case "FLOAT":
		t.family, t.precision = "NUMBER", sized(0, 126)
	case "VARCHAR2", "NVARCHAR2", "CHAR", "NCHAR", "RAW":
		t.length = sized(0, 1).(int64)
	case "TIMESTAMP", "TIMESTAMP WITH TIME ZONE", "TIMESTAMP WITH LOCAL TIME ZONE":
		t.scale = sized(0, 6)
		t.name = fmt.Sprintf("TIMESTAMP(%d)%s", t.scale, t.family[len("TIMESTAMP"):])
	case "INTERVAL YEAR TO MONTH":
		t.precision, t.scale = sized(0, 2), int64(0)
		t.name = fmt.Sprintf("INTERVAL YEAR(%d) TO MONTH", t.precision)
	case "INTERVAL DAY TO SECOND":
		t.precision, t.scale = sized(0, 2), sized(1, 6)
		t.name = fmt.Sprintf("INTERVAL DAY(%d) TO SECOND(%d)", t.precision, t.scale)
	case "DATE", "BINARY_FLOAT", "BINARY_DOUBLE", "CLOB", "NCLOB", "BLOB", "LONG", "LONG RAW", "BFILE", "BOOLEAN", "UROWID", "VECTOR", "XMLTYPE":
	default:
		return t, model.Errorf(902, "invalid datatype %s", declared)
	}
	return t, nil
}

// rules parse each declared type once.
func rules() model.Rules {
	known := map[string]columnType{}
	return model.Rules{
		Fold: strings.ToUpper,
		Affinity: func(c model.Column) (string, error) {
			t, err := typeOf(c)
			if known[c.Type] = t; t.isSmall() {
				return "INT", err
			}
			return cmp.Or(map[string]string{"BINARY_FLOAT": "REAL", "BINARY_DOUBLE": "REAL", "RAW": "BLOB", "BLOB": "BLOB"}[t.family], "TEXT"), err
		},
		Coerce: func(c model.Column, v model.Value) (model.Value, error) { return known[c.Type].coerce(v) },
	}
}

func (t columnType) coerce(v model.Value) (model.Value, error) {
	text, isText := v.(string)
	switch bytes, isBytes := v.([]byte); {
	case isText && text == "":
		return nil, nil
	case isBytes && len(bytes) == 0 && t.isLOB():
		return []byte{}, nil
	}
	switch t.family {
	case "NUMBER":
		return t.coerceNumber(v)
	case "BINARY_FLOAT":
		if x, ok := v.(float64); ok {
			return float64(float32(x)), nil
		}
	case "VARCHAR2", "CHAR", "NVARCHAR2", "NCHAR":
		length := len(text)
		if t.family[0] == 'N' {
			length = utf8.RuneCountInString(text)
		}
		if int64(length) > t.length {
			return nil, model.Errorf(12899, "value too large for column")
		}
		if !strings.Contains(t.family, "VAR") {
			return text + strings.Repeat(" ", int(t.length)-length), nil
		}
	case "RAW", "BLOB":
		if isText {
			return hex.DecodeString(text)
		}
	case "DATE", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE", "TIMESTAMP WITH LOCAL TIME ZONE":
		at, err := parseStamp(text)
		switch {
		case t.family == "DATE":
			at.Time = at.Truncate(time.Second)
		case strings.Contains(t.family, "LOCAL"):
			at.Time = at.In(databaseZone)
		}
		return at.format("SYYYY-MM-DD HH24:MI:SS.FF9 TZH:TZM"), err
	case "INTERVAL YEAR TO MONTH", "INTERVAL DAY TO SECOND":
		i, err := parseInterval(text)
		return i.format(2, 9), err
	}
	return v, nil
}

func (t columnType) coerceNumber(v model.Value) (model.Value, error) {
	if n, ok := v.(int64); ok && t.isSmall() && int64(len(strconv.FormatInt(max(n, -n), 10))) <= t.precision.(int64) {
		return n, nil
	}
	x, ok := new(big.Rat).SetString(fmt.Sprint(v))
	if !ok {
		return nil, model.Errorf(1722, "invalid number")
	}
	if scale, fixed := t.scale.(int64); fixed {
		unit, _ := new(big.Rat).SetString(fmt.Sprint("1e", -scale))
		unscaled := x.Quo(x, unit).FloatString(0)
		if precision, limited := t.precision.(int64); limited && int64(len(strings.TrimPrefix(unscaled, "-"))) > precision {
			return nil, model.Errorf(1438, "value larger than specified precision allowed for this column")
		}
		x.SetString(unscaled)
		x.Mul(x, unit)
	}
	if t.isSmall() {
		return x.Num().Int64(), nil
	}
	digits, _ := x.FloatPrec()
	return x.FloatString(digits), nil
}

// number is a NUMBER that is not held as an int64, with all its digits written out.
type number string

// typed turns what the store holds into what a query computes with.
func (t columnType) typed(v model.Value) model.Value {
	text, isText := v.(string)
	switch x, isFloat := v.(float64); {
	case isFloat && t.family == "BINARY_FLOAT":
		return float32(x)
	case !isText:
		return v
	case t.family == "NUMBER":
		return number(text)
	case t.family == "DATE", strings.HasPrefix(t.family, "TIMESTAMP"):
		at, _ := parseStamp(text)
		at.zoned = strings.HasSuffix(t.family, "ZONE")
		return at
	case strings.HasPrefix(t.family, "INTERVAL"):
		i, _ := parseInterval(text)
		i.precision, i.scale = int(t.precision.(int64)), int(t.scale.(int64))
		return i
	}
	return v
}
