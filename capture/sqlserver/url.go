package sqlserver

import (
	"cmp"
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/microsoft/go-mssqldb/msdsn"
)

// parameters are those of the driver that a URL may set. Its others change how
// values are decoded, or log them.
var parameters = []string{msdsn.Database, msdsn.UserID, msdsn.Password, msdsn.Encrypt, msdsn.TrustServerCertificate,
	msdsn.Certificate, msdsn.ServerCertificate, msdsn.HostNameInCertificate, msdsn.TLSMin, msdsn.AppName,
	msdsn.DialTimeout, msdsn.KeepAlive, msdsn.PacketSize, msdsn.MultiSubnetFailover, msdsn.FailoverPartner, msdsn.FailOverPort}

// CheckURL reports what is wrong with a sqlserver:// URL. It contacts no server,
// and its errors never hold the password.
func CheckURL(url string) error {
	_, err := parseURL(url)
	return err
}

// parseURL repeats nothing of the URL in an error: a password that was not
// escaped can end up in any part of it.
func parseURL(text string) (config msdsn.Config, err error) {
	malformed := errors.New("the URL is malformed: write sqlserver://user:password@host:1433/database, " +
		"with / ? # % and spaces in a password as %2F %3F %23 %25 %20")
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "sqlserver" || u.Hostname() == "" || strings.Contains(text, "#") || strings.Contains(u.Host, ";") {
		return config, malformed
	}
	given, err := url.ParseQuery(u.RawQuery)
	if err != nil || strings.ContainsAny(strings.TrimPrefix(u.EscapedPath(), "/"), "@/") {
		return config, malformed
	}
	settings := url.Values{msdsn.AppName: {"lakefeed"}}
	for name, values := range given {
		if name = strings.ToLower(name); !slices.Contains(parameters, name) {
			return config, errors.New("the URL has a parameter that is not one of these: " + strings.Join(parameters, ", "))
		}
		settings.Set(name, values[len(values)-1])
	}

	// Beside a database parameter the path is a named instance, as it is to the driver.
	if u.Path = strings.TrimSuffix(u.Path, "/"); !settings.Has(msdsn.Database) {
		settings.Set(msdsn.Database, strings.TrimPrefix(u.Path, "/"))
		u.Path, u.RawPath = "", ""
	}
	if settings.Get(msdsn.Database) == "" {
		return config, errors.New("the URL names no database: write sqlserver://user:password@host:1433/database")
	}
	// Left to itself, the driver would encrypt the login and nothing after it.
	if !settings.Has(msdsn.Encrypt) {
		settings.Set(msdsn.Encrypt, "true")
		if !slices.ContainsFunc([]string{msdsn.TrustServerCertificate, msdsn.Certificate, msdsn.ServerCertificate, msdsn.HostNameInCertificate}, settings.Has) {
			settings.Set(msdsn.TrustServerCertificate, "true")
		}
	}
	settings.Set(msdsn.PacketSize, cmp.Or(settings.Get(msdsn.PacketSize), "16000")) // the most that TLS carries is 16,383
	u.RawQuery = settings.Encode()
	if config, err = msdsn.Parse(u.String()); err != nil {
		return config, errors.New("the URL has a parameter with a wrong value: encrypt is true, strict, false or disable, " +
			"a certificate is a .pem or .der file that can be read, and a timeout is a number of seconds")
	}
	return config, nil
}
