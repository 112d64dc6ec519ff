package sqlserver

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

type token struct {
	text string
	// quoted says that it is a name or a string, and never a keyword.
	quoted bool
}

func notInWord(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !unicode.IsMark(r) && !strings.ContainsRune("_@#$", r)
}

// lex splits a statement into tokens, and leaves out its comments.
func lex(text string) (tokens words) {
	for {
		text = strings.TrimLeftFunc(text, unicode.IsSpace)
		switch {
		case text == "":
			return tokens
		case strings.HasPrefix(text, "--"):
			_, text, _ = strings.Cut(text, "\n")
		case strings.HasPrefix(text, "/*"):
			text = afterComment(text)
		case text[0] == '[', text[0] == '"', text[0] == '\'':
			var inside string
			inside, text = cutQuoted(text[1:], strings.Replace(text[:1], "[", "]", 1))
			tokens = append(tokens, token{inside, true})
		default:
			end := strings.IndexFunc(text+" ", notInWord)
			if end == 0 {
				_, end = utf8.DecodeRuneInString(text)
			}
			tokens, text = append(tokens, token{text: text[:end]}), text[end:]
		}
	}
}

// afterComment knows that comments nest.
func afterComment(text string) string {
	for depth := 0; text != ""; {
		switch {
		case strings.HasPrefix(text, "/*"):
			depth, text = depth+1, text[2:]
		case strings.HasPrefix(text, "*/"):
			if depth, text = depth-1, text[2:]; depth == 0 {
				return text
			}
		default:
			text = text[1:]
		}
	}
	return ""
}

func cutQuoted(text, closer string) (inside, rest string) {
	for {
		part, after, _ := strings.Cut(text, closer)
		if !strings.HasPrefix(after, closer) {
			return inside + part, after
		}
		inside, text = inside+part+closer, after[1:]
	}
}

// words are the tokens that are left to read.
type words []token

// accept takes the keywords if they all come next.
func (w *words) accept(keywords ...string) bool {
	if len(*w) < len(keywords) || !slices.EqualFunc((*w)[:len(keywords)], keywords, func(t token, keyword string) bool {
		return !t.quoted && strings.EqualFold(t.text, keyword)
	}) {
		return false
	}
	*w = (*w)[len(keywords):]
	return true
}

// acceptAny takes one of the keywords, if it comes next.
func (w *words) acceptAny(keywords ...string) bool {
	return slices.ContainsFunc(keywords, func(keyword string) bool { return w.accept(keyword) })
}

// next takes a token's text, which is "" at the end.
func (w *words) next() (text string) {
	if len(*w) > 0 {
		text, *w = (*w)[0].text, (*w)[1:]
	}
	return text
}

// name takes a name and returns its last part.
func (w *words) name() string {
	name := w.next()
	for w.accept(".") {
		w.accept(".") // the schema may be left out
		name = w.next()
	}
	return name
}

// options takes a WITH (...), if it comes next.
func (w *words) options() {
	if w.accept("WITH", "(") {
		for depth := 1; depth > 0 && len(*w) > 0; {
			switch {
			case w.accept("("):
				depth++
			case w.accept(")"):
				depth--
			default:
				w.next()
			}
		}
	}
}

func (w *words) ended() bool {
	w.accept(";")
	return len(*w) == 0
}
