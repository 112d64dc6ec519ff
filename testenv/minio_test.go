package testenv

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
)

func startMinIO(t *testing.T) *MinIO {
	t.Helper()
	began := time.Now()
	m, err := StartMinIO(t.Context())
	must(t, err)
	t.Cleanup(m.Stop)
	t.Logf("MinIO started in %s", time.Since(began))
	return m
}

func TestMinIO(t *testing.T) {
	ctx, m := t.Context(), startMinIO(t)
	bucket, key := "bucket", "a/key"
	must(t, m.CreateBucket(ctx, bucket))
	wantError(t, m.CreateBucket(ctx, bucket), "BucketAlreadyOwnedByYou")

	_, err := m.client().PutObject(ctx, &s3.PutObjectInput{Bucket: &bucket, Key: &key, Body: strings.NewReader("stored")})
	must(t, err)
	object, err := m.client().GetObject(ctx, &s3.GetObjectInput{Bucket: &bucket, Key: &key})
	must(t, err)
	defer object.Body.Close()
	if got, err := io.ReadAll(object.Body); err != nil || string(got) != "stored" {
		t.Errorf("read back %q, %v", got, err)
	}
}
