package oracle

import (
	"errors"
	"fmt"
	"strings"
)

type tokenKind uint8

const (
	tokenEnd    tokenKind = iota
	tokenWord             // a keyword or a bare name
	tokenName             // "quoted"
	tokenText             // 'quoted'
	tokenNumber           // without its sign
	tokenSymbol
)

type token struct {
	kind tokenKind
	text string // without quotes
}

// errSyntax says where a statement stopped making sense, and never what stood there.
var errSyntax = errors.New("the statement cannot be parsed")

// lexer reads Oracle's SQL one token ahead. After the first error it is at the
// end, so a parser needs to look at err only once.
type lexer struct {
	token
	input string
	at    int
	err   error
}

func newLexer(input string) *lexer {
	l := &lexer{input: input}
	l.advance()
	return l
}

func (l *lexer) fail(want string) {
	if l.err == nil {
		l.err = fmt.Errorf("%w: want %s before byte %d", errSyntax, want, l.at)
	}
	l.token, l.at = token{}, len(l.input)
}

// advance moves on, and returns the token that it leaves.
func (l *lexer) advance() token {
	left := l.token
	l.skipSpace()
	rest := l.input[l.at:]
	switch {
	case rest == "":
		l.token = token{}
	case rest[0] == '\'':
		l.quoted(tokenText)
	case rest[0] == '"':
		l.quoted(tokenName)
	case isDigit(rest[0]) || len(rest) > 1 && rest[0] == '.' && isDigit(rest[1]):
		l.take(tokenNumber, numberLength(rest))
	case isLetter(rest[0]):
		n := 1
		for n < len(rest) && (isLetter(rest[n]) || isDigit(rest[n]) || rest[n] == '_' || rest[n] == '$' || rest[n] == '#') {
			n++
		}
		l.take(tokenWord, n)
	case strings.HasPrefix(rest, "||"), strings.HasPrefix(rest, ":="):
		l.take(tokenSymbol, 2)
	default:
		l.take(tokenSymbol, 1)
	}
	return left
}

func (l *lexer) take(kind tokenKind, n int) {
	l.token = token{kind, l.input[l.at : l.at+n]}
	l.at += n
}

func (l *lexer) skipSpace() {
	for l.at < len(l.input) {
		switch rest := l.input[l.at:]; {
		case rest[0] <= ' ':
			l.at++
		case strings.HasPrefix(rest, "--"):
			_, after, _ := strings.Cut(rest, "\n")
			l.at = len(l.input) - len(after)
		case strings.HasPrefix(rest, "/*"):
			_, after, closed := strings.Cut(rest[2:], "*/")
			if l.at = len(l.input) - len(after); !closed {
				l.fail("the end of a comment")
			}
		default:
			return
		}
	}
}

func (l *lexer) quoted(kind tokenKind) {
	quote, start, doubled := l.input[l.at], l.at+1, false
	for at := start; ; at += 2 {
		n := strings.IndexByte(l.input[at:], quote)
		if n < 0 {
			l.fail("a closing quote")
			return
		}
		if at += n; kind == tokenName || at+1 == len(l.input) || l.input[at+1] != quote {
			if l.token, l.at = (token{kind, l.input[start:at]}), at+1; doubled {
				l.text = strings.ReplaceAll(l.text, "''", "'")
			}
			return
		}
		doubled = true
	}
}

func numberLength(s string) int {
	n := 0
	for n < len(s) && (isDigit(s[n]) || s[n] == '.') {
		n++
	}
	if n+2 < len(s) && s[n]|0x20 == 'e' && (s[n+1] == '+' || s[n+1] == '-' || isDigit(s[n+1])) {
		for n += 2; n < len(s) && isDigit(s[n]); {
			n++
		}
	}
	return n
}

func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' || c >= 0x80 }

// is reports whether the token is one of the keywords or symbols.
func (t token) is(words ...string) bool {
	for _, word := range words {
		if (t.kind == tokenWord || t.kind == tokenSymbol) && strings.EqualFold(t.text, word) {
			return true
		}
	}
	return false
}

// identifier returns the name that the token stands for, or "".
func (t token) identifier() string {
	switch t.kind {
	case tokenName:
		return t.text
	case tokenWord:
		return strings.ToUpper(t.text)
	}
	return ""
}

// accept passes a sequence of keywords and symbols, if all of it comes next.
func (l *lexer) accept(words ...string) bool {
	if !l.is(words[0]) {
		return false
	}
	before := *l
	for _, word := range words {
		if !l.advance().is(word) {
			*l = before
			return false
		}
	}
	return true
}

func (l *lexer) expect(words ...string) {
	if !l.accept(words...) {
		l.fail(strings.Join(words, " "))
	}
}

func (l *lexer) name() string {
	name := l.advance().identifier()
	if name == "" {
		l.fail("a name")
	}
	return name
}

// lastName reads a name with its qualifiers, and drops those.
func (l *lexer) lastName() string {
	name := l.name()
	for l.accept(".") {
		name = l.name()
	}
	return name
}

// integer reads a whole number of up to 18 digits.
func (l *lexer) integer() int64 {
	negative := l.accept("-")
	t := l.advance()
	n, ok := digitsValue(t.text)
	if t.kind != tokenNumber || !ok {
		l.fail("a whole number")
	}
	if negative {
		return -n
	}
	return n
}

func digitsValue(digits string) (n int64, ok bool) {
	for i := range len(digits) {
		if !isDigit(digits[i]) {
			return 0, false
		}
		n = 10*n + int64(digits[i]-'0')
	}
	return n, 0 < len(digits) && len(digits) <= 18
}
