package config

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// databaseURL checks a URL as people paste it and returns its plain form. No
// error repeats any of it: a broken URL has its password anywhere.
func databaseURL(text string, schemes ...string) (string, error) {
	scheme, rest, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(text), "jdbc:"), "://")
	scheme = strings.NewReplacer("postgresql", "postgres", "mariadb", "mysql").Replace(strings.ToLower(scheme))
	if !slices.Contains(schemes, scheme) {
		return "", fmt.Errorf("it is not a %s:// URL: write one like postgres://user:password@host:5432/database", strings.Join(schemes, ":// or "))
	}
	if address, _, _ := strings.Cut(rest, "?"); scheme == "sqlserver" && (jdbcProperty.MatchString(address) || strings.Contains(address, ";") && !strings.Contains(address, "@")) {
		return "", errors.New("it has JDBC's properties after semicolons: write sqlserver://user:password@host:1433/database?encrypt=true")
	}
	text = scheme + "://" + rest
	u, err := url.Parse(text)
	if err != nil || strings.Contains(text, "#") || strings.Contains(u.EscapedPath(), "@") || u.User == nil && u.Path == "" && strings.Contains(rest, "@") {
		return "", errors.New("the URL is malformed: check its port, and write / ? # % and spaces in a password as %2F %3F %23 %25 %20")
	}
	return text, nil
}

func sameDatabase(a, b string) bool {
	if a == "" || b == "" {
		return false
	}
	x, errX := pgconn.ParseConfig(a)
	y, errY := pgconn.ParseConfig(b)
	return errX == nil && errY == nil && x.Host == y.Host && x.Port == y.Port && x.Database == y.Database
}

var (
	jdbcProperty    = regexp.MustCompile(`(?i);\s*(database|databaseName|user|password)=`)
	passwordInURL   = regexp.MustCompile(`(://[^\s:/@]*:)\S*@`)
	passwordSetting = regexp.MustCompile(`(?i)(password=)[^\s&]*`)
	variable        = regexp.MustCompile(`\$?\$\{([A-Za-z_][A-Za-z0-9_]*|file:[^}]+)\}`)
)

// Redact hides the passwords of any URLs in a text.
func Redact(text string) string {
	return passwordSetting.ReplaceAllString(passwordInURL.ReplaceAllString(text, "${1}xxxxx@"), "${1}xxxxx")
}

// expand replaces ${NAME} from the environment and ${file:PATH} from a file;
// $${NAME} stands for itself. A variable in a URL's user or password is escaped, so that any password works.
func expand(text string) (string, error) {
	userStart, userEnd := strings.Index(text, "://"), strings.LastIndex(text, "@")
	var out strings.Builder
	done := 0
	for _, m := range variable.FindAllStringSubmatchIndex(text, -1) {
		name := text[m[2]:m[3]]
		value, err := lookUp(name)
		switch {
		case text[m[0]+1] == '$':
			value = text[m[0]+1 : m[1]]
		case err != nil:
			return "", err
		case userStart >= 0 && m[0] > userStart && (m[1] <= userEnd || strings.HasSuffix(text[:m[0]], "password=")):
			value = strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
		}
		out.WriteString(text[done:m[0]] + value)
		done = m[1]
	}
	return out.String() + text[done:], nil
}

func lookUp(name string) (string, error) {
	if path, isFile := strings.CutPrefix(name, "file:"); isFile {
		content, err := os.ReadFile(path)
		return strings.TrimRight(strings.TrimPrefix(string(content), "\ufeff"), "\r\n"), err
	}
	value, set := os.LookupEnv(name)
	if !set {
		return "", fmt.Errorf("the environment variable %s is not set", name)
	}
	return value, nil
}
