package model

import (
	"regexp"
	"slices"
	"strings"
)

var token = regexp.MustCompile(`^\s*([NnXx]?'(?:[^']|'')*'|"(?:[^"]|"")*"|\[(?:[^\]]|\]\])*\]|[\pL\pN_$#@]+|\S)`)

// parser reads a statement from the front, so a long one costs only what is read.
type parser struct {
	rest       string
	afterTable string // what followed the latest tableName
	fold       func(string) string
}

func newParser(text string, fold func(string) string) *parser {
	if fold == nil {
		fold = func(name string) string { return name }
	}
	return &parser{rest: strings.TrimSpace(text), fold: fold}
}

// next returns the next token, or "" at the end.
func (p *parser) next() string {
	m := token.FindStringSubmatch(p.rest)
	if m == nil {
		return ""
	}
	p.rest = p.rest[len(m[0]):]
	return m[1]
}

func (p *parser) peek() string {
	ahead := *p
	return ahead.next()
}

// accept takes the words if they all come next.
func (p *parser) accept(words ...string) bool {
	ahead := *p
	for _, word := range words {
		if !strings.EqualFold(ahead.next(), word) {
			return false
		}
	}
	*p = ahead
	return true
}

func (p *parser) name() string {
	switch t := p.next(); {
	case len(t) > 1 && t[0] == '"':
		return strings.ReplaceAll(t[1:len(t)-1], `""`, `"`)
	case len(t) > 1 && t[0] == '[':
		return strings.ReplaceAll(t[1:len(t)-1], "]]", "]")
	default:
		return p.fold(t)
	}
}

// tableName drops a schema in front of the name.
func (p *parser) tableName() string {
	name := p.name()
	for p.accept(".") {
		name = p.name()
	}
	p.afterTable = p.rest
	return name
}

// until returns the text up to one of the words outside brackets, an unmatched
// bracket or the end.
func (p *parser) until(words ...string) string {
	start := p.rest
	for depth := 0; ; p.next() {
		switch t := p.peek(); {
		case t == "", depth == 0 && (t == ")" || slices.Contains(words, strings.ToUpper(t))):
			return strings.TrimSpace(start[:len(start)-len(p.rest)])
		case t == "(":
			depth++
		case t == ")":
			depth--
		}
	}
}
