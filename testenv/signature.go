package testenv

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

var signatureParts = regexp.MustCompile(`Credential=[^/]+/\d+/([^/]+)/.*SignedHeaders=([^,]+)`)

// signedRegion returns the region of a request's SigV4 signature, or "".
func signedRegion(r *http.Request) string {
	if parts := signatureParts.FindStringSubmatch(r.Header.Get("Authorization")); parts != nil {
		return parts[1]
	}
	return ""
}

// isSigned signs a request again, and compares.
func isSigned(r *http.Request, keys aws.Credentials, service, region string) bool {
	parts := signatureParts.FindStringSubmatch(r.Header.Get("Authorization"))
	at, timeErr := time.Parse("20060102T150405Z", r.Header.Get("X-Amz-Date"))
	body, err := peekBody(r)
	if parts == nil || timeErr != nil || err != nil {
		return false
	}
	again := r.Clone(r.Context())
	again.Header = http.Header{}
	for name := range strings.SplitSeq(parts[2], ";") {
		if name != "host" && name != "content-length" {
			again.Header[http.CanonicalHeaderKey(name)] = r.Header.Values(name)
		}
	}
	err = v4.NewSigner().SignHTTP(r.Context(), keys, again, fmt.Sprintf("%x", sha256.Sum256(body)), service, region, at)
	return err == nil && again.Header.Get("Authorization") == r.Header.Get("Authorization")
}
