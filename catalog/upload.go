package catalog

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"
)

// partSize is the smallest part that S3 takes.
const partSize = 5 << 20

// upload holds at most two parts in memory and, unlike iceberg-go's writers, can
// be aborted. A file that fits in them, as a round's mostly does, takes one request
// and not four in a row. Of a larger file, one part fills while the other is sent.
type upload struct {
	ctx            context.Context
	client         *s3.Client
	bucket, key    *string
	pending, spare []byte
	// first is the first part, once it is full and until a third begins.
	first []byte
	// sending owns spare, id and parts until it has been waited for.
	sending errgroup.Group
	id      *string // of a multipart upload that is not complete
	parts   []types.CompletedPart
}

func (u *upload) Write(p []byte) (int, error) {
	for written := 0; written < len(p); {
		if len(u.pending) == partSize {
			if err := u.makeRoom(); err != nil {
				return written, u.wrap(err)
			}
		}
		n := min(len(p)-written, partSize-len(u.pending))
		if len(u.pending)+n > partSize/8 { // append would copy it a dozen times more
			u.pending = slices.Grow(u.pending, partSize-len(u.pending))
		}
		u.pending = append(u.pending, p[written:written+n]...)
		written += n
	}
	return len(p), nil
}

func (u *upload) makeRoom() error {
	if u.first != nil {
		if err := u.sendPart(u.first); err != nil {
			return err
		}
		u.first, u.spare = nil, u.first
	}
	if u.spare != nil {
		return u.sendPending()
	}
	u.first, u.pending = u.pending, nil
	return nil
}

func (u *upload) sendPending() error {
	if err := u.sending.Wait(); err != nil {
		return err
	}
	part := u.pending
	u.pending, u.spare = u.spare[:0], part
	u.sending.Go(func() error { return u.sendPart(part) })
	return nil
}

func (u *upload) sendPart(part []byte) error {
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
		PartNumber: number, Body: bytes.NewReader(part), ChecksumAlgorithm: types.ChecksumAlgorithmCrc32})
	if err != nil {
		return err
	}
	u.parts = append(u.parts, types.CompletedPart{PartNumber: number, ETag: sent.ETag, ChecksumCRC32: sent.ChecksumCRC32})
	return nil
}

func (u *upload) Close() error {
	if u.spare == nil {
		whole := io.NewSectionReader(joined{u.first, u.pending}, 0, int64(len(u.first)+len(u.pending))) // the SDK seeks, to sign and to retry
		_, err := u.client.PutObject(u.ctx, &s3.PutObjectInput{Bucket: u.bucket, Key: u.key, Body: whole})
		return u.wrap(err)
	}
	if err := cmp.Or(u.sendPending(), u.sending.Wait()); err != nil {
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
	if _ = u.sending.Wait(); u.id == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(u.ctx), 5*time.Second)
	defer cancel()
	_, _ = u.client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: u.bucket, Key: u.key, UploadId: u.id})
	u.id = nil
}

func (u *upload) wrap(err error) error { return s3Error("write", "s3://"+*u.bucket+"/"+*u.key, err) }

// joined reads two slices as one, without a copy.
type joined struct{ head, tail []byte }

func (j joined) ReadAt(p []byte, offset int64) (int, error) {
	inHead := min(offset, int64(len(j.head)))
	n := copy(p, j.head[inHead:])
	rest, err := bytes.NewReader(j.tail).ReadAt(p[n:], offset-inHead)
	if n += rest; n == len(p) {
		err = nil
	}
	return n, err
}
