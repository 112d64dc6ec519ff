package oracle

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"
)

// endpoint is what an oracle:// URL says.
type endpoint struct {
	user             *url.Userinfo
	address, service string
	// schemas limits the source's tables, unless it is empty.
	schemas []string
	tls     *tls.Config // nil without TLS
	// encryption is the level of Oracle's own network encryption.
	encryption    string
	timeout, poll time.Duration
}

var parameters = []string{"schema", "ssl-mode", "ssl-ca", "ssl-cert", "ssl-key", "encryption", "connect-timeout", "poll-interval"}

// CheckURL returns an error if an oracle:// URL has a setting that is wrong.
func CheckURL(url string) error {
	_, err := parseURL(url)
	return err
}

func parseURL(text string) (e endpoint, err error) {
	u, err := url.Parse(text)
	if err != nil {
		return e, errors.New("it cannot be parsed") // the error repeats the URL
	}
	e = endpoint{user: u.User, address: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "1521")), service: strings.Trim(u.Path, "/")}
	if u.Hostname() == "" || e.service == "" || u.User.Username() == "" {
		return e, errors.New("it needs a user, a host and a service: oracle://user:password@host:1521/service")
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return e, errors.New("its parameters cannot be parsed")
	}
	for name := range query {
		if !slices.Contains(parameters, name) {
			return e, fmt.Errorf("%q is not a parameter; there are %s", name, strings.Join(parameters, ", "))
		}
	}
	e.schemas, e.encryption = query["schema"], cmp.Or(query.Get("encryption"), "accepted")
	if !slices.Contains([]string{"rejected", "accepted", "requested", "required"}, e.encryption) {
		return e, errors.New("encryption must be rejected, accepted, requested or required")
	}
	if e.timeout, err = duration(query, "connect-timeout", "15s"); err != nil {
		return e, err
	}
	if e.poll, err = duration(query, "poll-interval", "1s"); err != nil {
		return e, err
	}
	e.tls, err = tlsConfig(query)
	return e, err
}

func duration(query url.Values, name, preset string) (time.Duration, error) {
	d, err := time.ParseDuration(cmp.Or(query.Get(name), preset))
	if err != nil || d <= 0 {
		return 0, fmt.Errorf("%s must be a duration such as %s", name, preset)
	}
	return d, nil
}

// tlsConfig has no mode that falls back, since TLS has a port of its own.
func tlsConfig(query url.Values) (*tls.Config, error) {
	mode, authority, certificate := query.Get("ssl-mode"), query.Get("ssl-ca"), query.Get("ssl-cert")
	if mode == "" && authority+certificate != "" {
		mode = "verify_identity"
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	switch {
	case mode == "", mode == "disabled" && authority+certificate == "":
		return nil, nil
	case mode == "required" && authority == "":
		config.InsecureSkipVerify = true
	case mode == "verify_ca", mode == "required":
		config.InsecureSkipVerify = true // all but the name is verified below
		config.VerifyConnection = func(state tls.ConnectionState) error {
			options := x509.VerifyOptions{Roots: config.RootCAs, Intermediates: x509.NewCertPool()}
			for _, c := range state.PeerCertificates[1:] {
				options.Intermediates.AddCert(c)
			}
			_, err := state.PeerCertificates[0].Verify(options)
			return err
		}
	case mode != "verify_identity":
		return nil, errors.New("ssl-mode must be required, verify_ca or verify_identity, or disabled with no certificate")
	}
	if authority != "" {
		pem, err := os.ReadFile(authority)
		if err != nil {
			return nil, fmt.Errorf("ssl-ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("ssl-ca: %s has no PEM certificate", authority)
		}
	}
	if certificate != "" || query.Get("ssl-key") != "" {
		pair, err := tls.LoadX509KeyPair(certificate, query.Get("ssl-key"))
		if err != nil {
			return nil, fmt.Errorf("ssl-cert and ssl-key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
