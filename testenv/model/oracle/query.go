package oracle

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"lakefeed/testenv/model"
)

// expression computes a value from a row. A condition gives a bool, or nil for unknown.
type expression func(row []model.Value) model.Value

// parser compiles and runs a SELECT from one view or table. It panics with a failure.
type parser struct {
	*session
	tokens []string
	// args go to the placeholders in order, whatever those are called, as in go-ora.
	args []model.Arg
	from *relation
	// kept counts the rows that have passed WHERE.
	kept *int64
}

type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func tokenize(text string) (tokens []string) {
	isWord := func(r rune) bool {
		return r == '_' || r == '$' || r == '#' || '0' <= r && r <= '9' || 'A' <= r && r <= 'Z'
	}
	for text = strings.TrimSpace(text); text != ""; text = strings.TrimSpace(text) {
		n := len(text) - len(strings.TrimLeftFunc(text, isWord))
		switch {
		case text[0] == '"' || text[0] == '\'':
			for n == 0 || n < len(text) && text[n] == text[0] {
				n += 2 + strings.IndexByte(text[n+1:], text[0])
			}
		case slices.Contains([]string{"<=", ">=", "<>"}, text[:min(2, len(text))]):
			n = 2
		}
		tokens, text = append(tokens, text[:max(n, 1)]), text[max(n, 1):]
	}
	return tokens
}

func (s *session) query(text string, args []model.Arg) (result *model.Result, err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case failure:
			result, err = nil, r.error
		default:
			result, err = nil, fmt.Errorf("the model cannot run %.200q: %v", text, r)
		}
	}()
	p := &parser{session: s, tokens: tokenize(text), args: args}
	result = new(model.Result)
	width, rows := p.selection()
	if len(p.tokens) > 0 || len(p.args) > 0 {
		return nil, model.Errorf(933, "SQL command not properly ended, or too many arguments")
	}
	result.Fields, result.Rows = make([]model.Field, width), rows
	for _, row := range rows {
		for i, v := range row {
			row[i] = driverValue(v)
		}
	}
	return result, nil
}

// driverValue is what go-ora makes of a value.
func driverValue(v model.Value) model.Value {
	switch v := v.(type) {
	case int64:
		return strconv.FormatInt(v, 10)
	case number:
		return string(v)
	case interval:
		return v.format(2, 6)
	case []byte:
		return flag(len(v) == 0, nil, v) // an empty LOB
	case stamp:
		if !v.zoned {
			return time.Date(v.Year(), v.Month(), v.Day(), v.Hour(), v.Minute(), v.Second(), v.Nanosecond(), hostZone)
		}
		return v.Time
	}
	return v
}

func (p *parser) accept(words ...string) bool {
	found := len(p.tokens) >= len(words) && slices.Equal(p.tokens[:len(words)], words)
	if found {
		p.tokens = p.tokens[len(words):]
	}
	return found
}

func (p *parser) expect(words ...string) {
	if !p.accept(words...) {
		check(model.Errorf(905, "missing keyword %s", words))
	}
}

func (p *parser) next() (token string) {
	token, p.tokens = p.tokens[0], p.tokens[1:]
	return token
}

func (p *parser) list() (items []expression) {
	for more := true; more; more = p.accept(",") {
		items = append(items, p.or())
	}
	return items
}

// source reads what follows FROM.
func (p *parser) source() (r *relation, err error) {
	name := unquote(p.next())
	if !p.accept(".") {
		return p.view(name)
	}
	table, asOf := unquote(p.next()), int64(model.Latest)
	if p.accept("AS", "OF", "SCN") {
		asOf = int64(atoi(p.next()))
	}
	return p.table(name, table, asOf)
}

func (p *parser) selection() (width int, rows [][]model.Value) {
	outer, outerKept := p.from, p.kept
	defer func() { p.from, p.kept = outer, outerKept }()
	p.expect("SELECT")
	list := p.tokens
	p.tokens = list[slices.Index(list, "FROM")+1:]
	from, err := p.source()
	check(err)
	rest := p.tokens
	p.tokens, p.from, p.kept = list, from, new(int64)
	items := p.list()
	p.expect("FROM")
	p.tokens = rest

	where := func([]model.Value) model.Value { return true }
	if p.accept("WHERE") {
		where = p.or()
	}
	var kept [][]model.Value
	for _, row := range from.rows {
		if where(row) != true {
			continue
		}
		if *p.kept++; from.finish != nil {
			kept = append(kept, from.finish(row)...)
		} else {
			kept = append(kept, row)
		}
	}
	for _, row := range p.arrange(kept) {
		values := make([]model.Value, len(items))
		for i, item := range items {
			values[i] = item(row)
		}
		rows = append(rows, values)
	}
	return len(items), rows
}

// arrange applies ORDER BY, OFFSET and FETCH.
func (p *parser) arrange(rows [][]model.Value) [][]model.Value {
	if p.accept("ORDER", "BY") {
		keys, nulls, linguistic := p.list(), 1, p.settings["NLS_SORT"] != "BINARY"
		if p.accept("NULLS", "FIRST") {
			nulls = -1
		}
		slices.SortStableFunc(rows, func(a, b []model.Value) (order int) {
			for i := 0; i < len(keys) && order == 0; i++ {
				x, y := keys[i](a), keys[i](b)
				switch text, isText := x.(string); {
				case x == nil && y == nil:
				case x == nil:
					order = nulls
				case y == nil:
					order = -nulls
				case isText && linguistic:
					order = compare(strings.ToLower(text), strings.ToLower(y.(string)))
				default:
					order = compare(x, y)
				}
			}
			return order
		})
	}
	if p.accept("OFFSET") {
		rows = rows[min(atoi(p.next()), len(rows)):]
		p.expect("ROWS")
	}
	if p.accept("FETCH", "FIRST") || p.accept("FETCH", "NEXT") {
		rows = rows[:min(atoi(p.next()), len(rows))]
		p.expect("ROWS", "ONLY")
	}
	return rows
}
