package testenv

import (
	"os"
	"testing"
)

func TestIsolate(t *testing.T) {
	want := map[string]string{
		"PGHOST":                      "",
		"AWS_PROFILE":                 "",
		"AWS_SESSION_TOKEN":           "",
		"AWS_ENDPOINT_URL_S3":         "",
		"AWS_ENDPOINT_URL":            "http://127.0.0.1:0",
		"AWS_ACCESS_KEY_ID":           "testing",
		"AWS_EC2_METADATA_DISABLED":   "true",
		"AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		"UNRELATED":                   "inherited",
	}
	for name := range want {
		t.Setenv(name, "inherited")
	}
	Isolate()
	for name, value := range want {
		if got := os.Getenv(name); got != value {
			t.Errorf("%s = %q, want %q", name, got, value)
		}
	}
}
