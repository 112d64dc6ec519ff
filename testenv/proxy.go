package testenv

import (
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"strings"
)

// Proxy returns a handler that passes requests on to an http://host:port. It keeps their Host
// header, and so their signatures.
func Proxy(target string) *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host, _ = strings.Cut(target, "://")
		},
		Transport: loopbackClient.Transport,
		ErrorLog:  log.New(io.Discard, "", 0), // tests kill their clients
	}
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has gone
}
