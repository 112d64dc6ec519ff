// Package rds signs in to Amazon RDS with IAM in place of a password.
package rds

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/feature/rds/auth"
)

// Setting is the key in a source's URL, and IAM the value, that ask for this.
const (
	Setting = "auth"
	IAM     = "rds-iam"
)

// ErrSetting is for any other value, or for a connection that might lack TLS.
var ErrSetting = errors.New("the URL's auth must be rds-iam, which needs TLS")

var regionInHost = regexp.MustCompile(`\.([a-z0-9-]+)\.rds\.amazonaws\.com(\.cn)?$`)

// Signer makes the passwords, which last 15 minutes, with AWS's usual chain of
// credentials. It is safe for concurrent use.
type Signer struct {
	mu     sync.Mutex
	config *aws.Config
}

// Token returns the password for one new connection to host:port.
func (s *Signer) Token(ctx context.Context, address, user string) (string, error) {
	loaded, err := s.load(ctx)
	if err != nil {
		return "", err
	}
	host, _, _ := net.SplitHostPort(address)
	region := loaded.Region
	if m := regionInHost.FindStringSubmatch(host); m != nil {
		region = cmp.Or(m[1], region)
	}
	if region == "" {
		return "", errors.New("sign in with IAM: the host's name has no region: set AWS_REGION")
	}
	token, err := auth.BuildAuthToken(ctx, address, region, user, loaded.Credentials)
	if err != nil {
		return "", fmt.Errorf("sign in with IAM: %w", err)
	}
	return token, nil
}

func (s *Signer) load(ctx context.Context) (*aws.Config, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.config == nil {
		loaded, err := config.LoadDefaultConfig(ctx)
		if err != nil {
			return nil, fmt.Errorf("sign in with IAM: %w", err)
		}
		s.config = &loaded
	}
	return s.config, nil
}
