package mysql

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"lakefeed/capture/internal/rds"
)

// tlsMode is how much is asked of the connection, named as in the mysql client.
type tlsMode int

const (
	tlsDisabled tlsMode = iota + 1
	tlsPreferred
	tlsRequired
	tlsVerifyCA
	tlsVerifyIdentity
)

// tlsModes has the spellings of the mysql client, libpq and the Go and Java drivers.
var tlsModes = map[string]tlsMode{
	"disabled": tlsDisabled, "disable": tlsDisabled, "false": tlsDisabled,
	"preferred": tlsPreferred, "prefer": tlsPreferred,
	"required": tlsRequired, "require": tlsRequired, "skipverify": tlsRequired, "trust": tlsRequired,
	"verifyca":       tlsVerifyCA,
	"verifyidentity": tlsVerifyIdentity, "verifyfull": tlsVerifyIdentity, "true": tlsVerifyIdentity,
}

// endpoint is what a URL says.
type endpoint struct {
	address        string
	user, password string
	signer         *rds.Signer // nil with a password
	database       string      // "" for all
	timeout        time.Duration
	mode           tlsMode
	tls            *tls.Config // nil if disabled
}

// CheckURL reports what is wrong with a mysql:// URL. It contacts no server,
// and its errors never hold the password.
func CheckURL(url string) error {
	_, err := parseURL(url)
	return err
}

// parseURL repeats nothing of the URL in an error: a password that was not
// escaped can end up in any part of it.
func parseURL(text string) (*endpoint, error) {
	malformed := errors.New("the URL is malformed: write mysql://user:password@host:3306/database, " +
		"with / ? # % and spaces in a password as %2F %3F %23 %25 %20")
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "mysql" && u.Scheme != "mariadb" || u.Hostname() == "" || strings.Contains(text, "#") {
		return nil, malformed
	}
	path := strings.TrimPrefix(u.EscapedPath(), "/")
	settings, err := url.ParseQuery(u.RawQuery)
	if err != nil || strings.ContainsAny(path, "@/") {
		return nil, malformed
	}
	e := &endpoint{address: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "3306")), user: u.User.Username(),
		database: strings.TrimPrefix(u.Path, "/"), timeout: 15 * time.Second}
	e.password, _ = u.User.Password()
	var ca, cert, key string
	for name, values := range settings {
		switch value := values[len(values)-1]; squash(name) {
		case "sslmode", "tls", "ssl", "usessl":
			mode := tlsModes[squash(value)]
			if mode == 0 || e.mode != 0 && e.mode != mode {
				return nil, errors.New("the URL's ssl-mode must be one of disabled, preferred, required, verify_ca and verify_identity")
			}
			e.mode = mode
		case "sslca", "sslrootcert":
			ca = value
		case "sslcert":
			cert = value
		case "sslkey":
			key = value
		case "user":
			e.user = value
		case "password":
			e.password = value
		case rds.Setting:
			if e.signer = new(rds.Signer); value != rds.IAM {
				return nil, rds.ErrSetting
			}
		case "connecttimeout", "timeout":
			if e.timeout, err = time.ParseDuration(value); err != nil {
				e.timeout, err = time.ParseDuration(value + "s")
			}
			if err != nil || e.timeout <= 0 {
				return nil, errors.New("the URL's connect-timeout must be a time such as 15s")
			}
		case "charset", "characterencoding", "useunicode", "parsetime", "loc", "servertimezone", "allowpublickeyretrieval":
			// Pasted from an application's URL. They cannot change what is mirrored.
		default:
			return nil, errors.New("the URL has an unknown setting: the known ones are ssl-mode, ssl-ca, ssl-cert, ssl-key, connect-timeout, auth, user and password")
		}
	}
	if e.user == "" {
		return nil, errors.New("the URL names no user: write mysql://user:password@host:3306/database")
	}
	if e.signer != nil { // the token is sent as it is
		if e.mode == tlsDisabled {
			return nil, rds.ErrSetting
		}
		e.mode = max(e.mode, tlsRequired)
	}
	return e, e.configureTLS(u.Hostname(), ca, cert, key)
}

func squash(word string) string {
	return strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(word))
}

func (e *endpoint) configureTLS(host, ca, cert, key string) error {
	switch {
	case e.mode == tlsDisabled:
		return nil
	case ca != "":
		e.mode = max(e.mode, tlsVerifyCA)
	case cert != "":
		e.mode = max(e.mode, tlsRequired)
	default:
		e.mode = max(e.mode, tlsPreferred)
	}
	e.tls = &tls.Config{ServerName: host, InsecureSkipVerify: e.mode != tlsVerifyIdentity}
	if ca != "" {
		pem, err := os.ReadFile(ca)
		if err != nil {
			return fmt.Errorf("the URL's ssl-ca file cannot be read: %w", errors.Unwrap(err))
		}
		if e.tls.RootCAs = x509.NewCertPool(); !e.tls.RootCAs.AppendCertsFromPEM(pem) {
			return errors.New("the URL's ssl-ca file holds no PEM certificate")
		}
	}
	if cert != "" || key != "" {
		pair, err := tls.LoadX509KeyPair(cert, key)
		if err != nil {
			return errors.New("the URL's ssl-cert and ssl-key must name a readable PEM certificate and its key")
		}
		e.tls.Certificates = []tls.Certificate{pair}
	}
	if e.mode == tlsVerifyCA {
		e.tls.VerifyConnection = e.verifyChain
	}
	return nil
}

// verifyChain checks the server's certificate but not the name in it.
func (e *endpoint) verifyChain(state tls.ConnectionState) error {
	options := x509.VerifyOptions{Roots: e.tls.RootCAs, Intermediates: x509.NewCertPool()}
	for _, cert := range state.PeerCertificates[1:] {
		options.Intermediates.AddCert(cert)
	}
	if _, err := state.PeerCertificates[0].Verify(options); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
	}
	return nil
}
