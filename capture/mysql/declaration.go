package mysql

import (
	"fmt"
	"strings"
)

// declaration is a column as DDL spells it.
type declaration struct {
	column
	first bool
	after string
}

var typeSynonyms = map[string]string{
	"integer": "int", "int1": "tinyint", "int2": "smallint", "int3": "mediumint", "middleint": "mediumint", "int4": "int", "int8": "bigint",
	"bool": "tinyint", "boolean": "tinyint", "dec": "decimal", "numeric": "decimal", "fixed": "decimal",
	"float4": "float", "float8": "double", "real": "double", "character": "char", "nchar": "char", "nvarchar": "varchar",
}

// anyCharset begins the names of MariaDB's collations that belong to no one character set.
const anyCharset = "uca1400"

func (p *parser) declaration(s statement, on server) declaration {
	d := declaration{column: column{Name: p.name(), Nullable: true}}
	p.columnType(&d.column, s, on)
	saysNull := false
	for !p.done() && !p.at(",", ")", "partition", "remove") {
		if p.accept("null") {
			d.Nullable, saysNull = true, true
		} else {
			p.attribute(&d)
		}
	}
	if d.Type == "timestamp" && !saysNull && !s.explicitDefaults {
		d.Nullable, d.OtherDefault = false, d.Default == nil
	}
	if d.sqlType().family == unknownFamily {
		p.fail(notUnderstood)
	}
	return d
}

func (p *parser) columnType(c *column, s statement, on server) {
	const floatBits = 24
	national := p.accept("national")
	word := strings.ToLower(p.name())
	if c.Type = word; typeSynonyms[word] != "" {
		c.Type = typeSynonyms[word]
	}
	switch {
	case c.Type == "char" && p.acceptAny("varying", "varchar"):
		c.Type = "varchar"
	case word == "real" && s.mode&modeRealAsFloat != 0:
		c.Type = "float"
	case word == "double":
		p.accept("precision")
	case word == "json" && on.mariadb:
		c.Type, c.Charset = "longtext", "utf8mb4"
	case word == "geometrycollection" && !on.mariadb:
		c.Type = "geomcollection"
	}
	if national || word == "nchar" || word == "nvarchar" {
		c.Charset = "utf8mb3"
	}
	if p.at("(") && c.sqlType().logged == typeBlob { // the length picks the type
		p.fail(notUnderstood)
	}
	if c.Type == "float" && len(p.tokens) > 2 && p.at("(") && p.tokens[2].is(")") {
		if p.next(); p.number() > floatBits {
			c.Type = "double"
		}
		p.expect(")")
	}
	p.typeArguments(c)
}

// typeArguments reads what follows a type's name in parentheses, if anything.
func (p *parser) typeArguments(c *column) {
	family, first, second := c.sqlType().family, -1, 0
	switch {
	case !p.accept("("):
	case family == enumFamily || family == setFamily:
		for more := true; more; more = p.accept(",") {
			label := p.next()
			if label.kind != stringToken {
				p.fail(notUnderstood)
			}
			c.Labels = append(c.Labels, strings.TrimRight(label.text, " "))
		}
		p.expect(")")
	default:
		if first = p.number(); p.accept(",") {
			second = p.number()
		}
		p.expect(")")
	}
	switch {
	case family == datetimeFamily || family == timestampFamily || family == timeFamily:
		c.Scale = max(first, 0)
	case family == integerFamily || family == yearFamily: // a display width
	case family == decimalFamily && first <= 0:
		c.Size = 10
	case first >= 0:
		c.Size, c.Scale = first, second
	case family == bitFamily || c.Type == "char" || c.Type == "binary":
		c.Size = 1
	}
}

func (p *parser) attribute(d *declaration) {
	switch {
	case p.acceptAny("unsigned", "zerofill"):
		d.Unsigned = d.Type != "year"
	case p.accept("not", "null"):
		d.Nullable = false
	case p.accept("character", "set"), p.accept("char", "set"), p.acceptAny("charset", "collate"):
		if name := charsetName(p.next().text); name != anyCharset {
			d.Charset = name
		}
	case p.accept("default"):
		p.defaultValue(&d.column)
	case p.accept("on", "update"):
		p.term()
	case p.accept("auto_increment"):
		d.Counter, d.Nullable = true, false
	case p.accept("first"):
		d.first = true
	case p.accept("after"):
		d.after = p.name()
	case p.acceptAny("signed", "binary", "visible", "invisible", "enforced"), p.accept("not", "enforced"):
	case p.accept("unique"):
		p.accept("key")
	case p.acceptAny("comment", "srid", "column_format", "storage", "check"):
		p.skip()
	case p.accept("constraint"):
		if !p.at("check") {
			p.name()
		}
	case p.at("primary", "key"):
		p.fail(keyChanged)
	case p.at("generated", "as"):
		p.fail(fmt.Sprintf("column %s is generated, which gives the old rows a value", quote(d.Name)))
	default:
		p.fail(notUnderstood)
	}
}

// defaultValue keeps a default only where the server would store it as written.
func (p *parser) defaultValue(c *column) {
	c.Default, c.OtherDefault = nil, false
	if p.accept("null") {
		return
	}
	switch term, f := p.term(), c.sqlType().family; {
	case len(term) == 1 && f == integerFamily,
		len(term) == 1 && term[0].kind == stringToken && c.Type == "varchar" && isASCII(term[0].text):
		c.setDefault(term[0].text)
	default:
		c.OtherDefault = true
	}
}

// term reads a literal, a call, or an expression in parentheses.
func (p *parser) term() []token {
	start := p.tokens
	p.acceptAny("-", "+")
	if p.accept("."); p.at("(") {
		p.skip()
	} else {
		if p.next(); p.accept(".") && p.peek().kind == wordToken && p.peek().text[0] <= '9' {
			p.next()
		}
		for p.peek().kind == stringToken || p.at("(") {
			p.skip()
		}
	}
	return start[:len(start)-len(p.tokens)]
}
