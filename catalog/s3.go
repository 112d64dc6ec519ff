package catalog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/io/gocloud/blobfs"
	ices3 "github.com/apache/iceberg-go/io/gocloud/s3"
	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

// partSize is the smallest part that S3 takes.
const partSize = 5 << 20

type s3Files struct{ client *s3.Client }

func (s *Storage) connectS3(ctx context.Context) error {
	config, err := ices3.ParseAWSConfig(ctx, s.properties)
	if err != nil {
		return err
	}
	if config.Region == "" {
		if s.properties[iceio.S3EndpointURL] == "" && config.BaseEndpoint == nil {
			return errors.New("no region is set: set s3.region in lake.properties, or AWS_REGION")
		}
		config.Region = "us-east-1" // what other stores expect when they have none
	}
	if s.properties[iceio.S3EndpointURL] == "" && config.BaseEndpoint != nil {
		// iceberg-go addresses buckets by path only if it knows of the endpoint.
		s.properties[iceio.S3EndpointURL] = *config.BaseEndpoint
	}
	// Each S3 client copies a buildable HTTP client, and its pool with it.
	buildable, ok := config.HTTPClient.(*awshttp.BuildableClient)
	if !ok {
		buildable = awshttp.NewBuildableClient()
	}
	config.HTTPClient = buildable.WithTransportOptions(func(t *http.Transport) {
		t.MaxIdleConnsPerHost = 64
		t.ResponseHeaderTimeout = 2 * time.Minute
	}).Freeze()
	s.aws = config

	// Borrow iceberg-go's client, so that both honour the same properties.
	files, err := s.Files(ctx, s.warehouse)
	if err != nil {
		return err
	}
	s.s3 = new(s3Files)
	if bucket, ok := files.(*blobfs.FileIO); !ok || !bucket.As(&s.s3.client) {
		return fmt.Errorf("unexpected S3 file system %T", files)
	}
	return nil
}

// upload sends a small file in one request and a large one in parts.
type upload struct {
	ctx         context.Context
	client      *s3.Client
	bucket, key *string
	pending     []byte
	id          *string // of a multipart upload that is not complete
	parts       []types.CompletedPart
}

func (f *s3Files) create(ctx context.Context, location string) *upload {
	bucket, key, _ := strings.Cut(strings.TrimPrefix(location, "s3://"), "/")
	return &upload{ctx: ctx, client: f.client, bucket: &bucket, key: &key}
}

func (u *upload) Write(p []byte) (int, error) {
	for written := 0; written < len(p); {
		if len(u.pending) == partSize {
			if err := u.sendPart(); err != nil {
				return written, u.wrap(err)
			}
		}
		n := min(len(p)-written, partSize-len(u.pending))
		u.pending = append(u.pending, p[written:written+n]...)
		written += n
	}
	return len(p), nil
}

func (u *upload) sendPart() error {
	if u.id == nil {
		created, err := u.client.CreateMultipartUpload(u.ctx, &s3.CreateMultipartUploadInput{
			Bucket: u.bucket, Key: u.key, ChecksumAlgorithm: types.ChecksumAlgorithmCrc32})
		if err != nil {
			return err
		}
		u.id = created.UploadId
	}
	number := aws.Int32(int32(len(u.parts) + 1))
	sent, err := u.client.UploadPart(u.ctx, &s3.UploadPartInput{Bucket: u.bucket, Key: u.key, UploadId: u.id,
		PartNumber: number, Body: bytes.NewReader(u.pending), ChecksumAlgorithm: types.ChecksumAlgorithmCrc32})
	if err != nil {
		return err
	}
	u.parts = append(u.parts, types.CompletedPart{PartNumber: number, ETag: sent.ETag, ChecksumCRC32: sent.ChecksumCRC32})
	u.pending = u.pending[:0]
	return nil
}

func (u *upload) Close() error {
	if u.id == nil {
		_, err := u.client.PutObject(u.ctx, &s3.PutObjectInput{Bucket: u.bucket, Key: u.key, Body: bytes.NewReader(u.pending)})
		return u.wrap(err)
	}
	if err := u.sendPart(); err != nil {
		return u.wrap(err)
	}
	_, err := u.client.CompleteMultipartUpload(u.ctx, &s3.CompleteMultipartUploadInput{Bucket: u.bucket, Key: u.key,
		UploadId: u.id, MultipartUpload: &types.CompletedMultipartUpload{Parts: u.parts}})
	if err == nil {
		u.id = nil
	}
	return u.wrap(err)
}

func (u *upload) Abort() {
	if u.id == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(u.ctx), 5*time.Second)
	defer cancel()
	_, _ = u.client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: u.bucket, Key: u.key, UploadId: u.id})
	u.id = nil
}

func (u *upload) wrap(err error) error {
	if err != nil {
		return fmt.Errorf("write s3://%s/%s: %w", *u.bucket, *u.key, err)
	}
	return nil
}
