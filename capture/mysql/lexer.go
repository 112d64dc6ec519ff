package mysql

import (
	"slices"
	"strconv"
	"strings"
)

type tokenKind uint8

const (
	endToken    tokenKind = iota
	wordToken             // a keyword, a bare name or digits
	quotedToken           // a name in quotes
	stringToken
	symbolToken
)

type token struct {
	kind tokenKind
	text string
}

// lex splits SQL into tokens. It cannot fail: what is not closed runs to the end.
func lex(sql string, mode uint64) []token { return lexSome(sql, mode, len(sql)) }

// lexSome stops after the given number of tokens.
func lexSome(sql string, mode uint64, most int) (tokens []token) {
	// The server spoils a versioned comment that it skips before it logs it, so
	// one that is left was run.
	versioned := false
	for sql != "" && len(tokens) < most {
		var t token
		switch c := sql[0]; {
		case c <= ' ':
			sql = sql[1:]
		case c == '#' || strings.HasPrefix(sql, "--") && (len(sql) == 2 || sql[2] <= ' '):
			_, sql, _ = strings.Cut(sql, "\n")
		case strings.HasPrefix(sql, "/*!") || mode&modeMariaDB != 0 && strings.HasPrefix(sql, "/*M!"):
			_, sql, _ = strings.Cut(sql, "!")
			sql, versioned = strings.TrimLeft(sql, "0123456789"), true
		case strings.HasPrefix(sql, "/*"):
			_, sql, _ = strings.Cut(sql[2:], "*/")
		case versioned && strings.HasPrefix(sql, "*/"):
			sql, versioned = sql[2:], false
		case c == '`' || c == '"' && mode&modeANSIQuotes != 0:
			t.kind = quotedToken
			t.text, sql = unquote(sql, false)
		case c == '\'' || c == '"':
			t.kind = stringToken
			t.text, sql = unquote(sql, mode&modeNoBackslashEscapes == 0)
		case isWordByte(c):
			n := 1
			for n < len(sql) && isWordByte(sql[n]) {
				n++
			}
			t, sql = token{wordToken, sql[:n]}, sql[n:]
		default:
			t, sql = token{symbolToken, sql[:1]}, sql[1:]
		}
		if t.kind != endToken {
			tokens = append(tokens, t)
		}
	}
	return tokens
}

func isWordByte(c byte) bool {
	return c >= 0x80 || c == '_' || c == '$' || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}

var escapes = map[byte]string{'0': "\x00", 'b': "\b", 'n': "\n", 'r': "\r", 't': "\t", 'Z': "\x1a", '%': `\%`, '_': `\_`}

func unquote(sql string, backslashes bool) (text, rest string) {
	var out strings.Builder
	for i := 1; i < len(sql); i++ {
		switch c, more := sql[i], i+1 < len(sql); {
		case c == sql[0] && more && sql[i+1] == c:
			i++
		case c == sql[0]:
			return out.String(), sql[i+1:]
		case c == '\\' && backslashes && more:
			i++
			if escaped, ok := escapes[sql[i]]; ok {
				out.WriteString(escaped)
				continue
			}
		}
		out.WriteByte(sql[i])
	}
	return out.String(), ""
}

// parser walks over tokens. Once it has failed it stays at the end.
type parser struct {
	tokens []token
	// failure is the first thing that it could not follow. It holds no text of the statement.
	failure string
}

const notUnderstood = "it was altered in a way that lakefeed does not understand"

func (p *parser) fail(reason string) {
	if p.tokens = nil; p.failure == "" {
		p.failure = reason
	}
}

func (p *parser) done() bool { return len(p.tokens) == 0 || p.at(";") }

func (p *parser) peek() token {
	if len(p.tokens) == 0 {
		return token{}
	}
	return p.tokens[0]
}

func (p *parser) next() token {
	t := p.peek()
	p.tokens = p.tokens[min(1, len(p.tokens)):]
	return t
}

func (t token) is(word string) bool {
	return (t.kind == wordToken || t.kind == symbolToken) && strings.EqualFold(t.text, word)
}

// at reports whether the next token is any of the words.
func (p *parser) at(words ...string) bool { return slices.ContainsFunc(words, p.peek().is) }

// accept takes the next tokens if they are all of the words, in order.
func (p *parser) accept(words ...string) bool {
	for i, word := range words {
		if i >= len(p.tokens) || !p.tokens[i].is(word) {
			return false
		}
	}
	p.tokens = p.tokens[len(words):]
	return true
}

// acceptAny takes the next token if it is any of the words.
func (p *parser) acceptAny(words ...string) bool {
	found := p.at(words...)
	if found {
		p.next()
	}
	return found
}

func (p *parser) expect(word string) {
	if !p.accept(word) {
		p.fail(notUnderstood)
	}
}

// has reports whether the words come, in order, anywhere in what is left.
func (p *parser) has(words ...string) bool {
	for rest := (parser{tokens: p.tokens}); len(rest.tokens) > 0; rest.next() {
		if rest.accept(words...) {
			return true
		}
	}
	return false
}

func (p *parser) name() string {
	t := p.next()
	if t.kind != wordToken && t.kind != quotedToken {
		p.fail(notUnderstood)
	}
	return t.text
}

func (p *parser) number() int {
	n, err := strconv.Atoi(p.next().text)
	if err != nil {
		p.fail(notUnderstood)
	}
	return n
}

// skip passes over one token, or a pair of parentheses with all that is in them.
func (p *parser) skip() {
	for depth := 0; len(p.tokens) > 0; {
		if t := p.next(); t.is("(") {
			depth++
		} else if t.is(")") {
			depth--
		}
		if depth <= 0 {
			return
		}
	}
}

// skipClause stops before the comma or the parenthesis that ends a clause.
func (p *parser) skipClause() {
	for !p.done() && !p.at(",", ")") {
		p.skip()
	}
}
