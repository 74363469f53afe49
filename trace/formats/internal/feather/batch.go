package feather

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/allocsim/allocsim/trace/internal/flat"
)

// Columns that barely change shrink by a few hundred times.
const (
	freeExpansion = 128 << 20
	maxExpansion  = 2000
	maxZstdWindow = 128 << 20
)

var errExpands = fmt.Errorf("the data expands beyond the limit of %d MiB plus %d times its size: write it again without compression",
	freeExpansion>>20, maxExpansion)

const codecLZ4, codecZstd = 0, 1

// batch is a record batch whose every buffer is known to lie inside its body.
type batch struct {
	rows       int
	nodes      []node
	buffers    [][]byte
	views      []int
	compressed bool
	codec      byte
}

type node struct{ rows, nulls int64 }

func parseBatch(header flat.Table, body []byte) (b batch, err error) {
	defer flat.Recover(&err, errLayout)
	body = body[:len(body):len(body)]
	rows := header.Int64(batchLength)
	if rows < 0 || rows >= 1<<31 {
		return b, errLayout
	}
	b.rows = int(rows)
	for _, at := range header.Vector(batchNodes, 16) {
		b.nodes = append(b.nodes, node{header.GetInt64(at), header.GetInt64(at + 8)})
	}
	for _, at := range header.Vector(batchBuffers, 16) {
		b.buffers = append(b.buffers, body[header.GetInt64(at):][:header.GetInt64(at+8)])
	}
	for _, at := range header.Vector(batchViews, 8) {
		count := header.GetInt64(at)
		if count < 0 || count > int64(len(b.buffers)) {
			return b, errLayout
		}
		b.views = append(b.views, int(count))
	}
	if b.compressed = header.Has(batchCompression); b.compressed {
		b.codec = header.Child(batchCompression).Byte(0)
	}
	return b, nil
}

// unpacker decompresses buffers within a budget for the whole file.
type unpacker struct {
	budget int64
	zstd   *zstd.Decoder
	lz4    *lz4.Reader
}

// unpack never trusts a stated length: memory grows only as data arrives.
func (u *unpacker) unpack(b *batch, packed []byte) ([]byte, error) {
	size := int64(len(packed))
	if b.compressed && size > 0 {
		if size < 8 {
			return nil, errLayout
		}
		size, packed = int64(binary.LittleEndian.Uint64(packed)), packed[8:]
	}
	stored := !b.compressed || size == 0 || size == -1
	if stored {
		size = int64(len(packed))
	}
	if size < 0 {
		return nil, errLayout
	}
	if size > u.budget {
		return nil, errExpands
	}
	if u.budget -= size; stored {
		return packed[:size:size], nil
	}
	stream, err := u.open(b.codec, bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	plain, err := io.ReadAll(io.LimitReader(stream, size+1))
	if err != nil || int64(len(plain)) != size {
		return nil, fmt.Errorf("the file is damaged: a buffer does not decompress to the %d bytes that it states", size)
	}
	return plain[:size:size], nil
}

func (u *unpacker) open(codec byte, packed io.Reader) (_ io.Reader, err error) {
	switch codec {
	case codecLZ4:
		if u.lz4 == nil {
			u.lz4 = lz4.NewReader(nil)
		}
		u.lz4.Reset(packed)
		return u.lz4, nil
	case codecZstd:
		if u.zstd == nil {
			if u.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow)); err != nil {
				return nil, err
			}
		}
		return u.zstd, u.zstd.Reset(packed)
	default:
		return nil, errLayout
	}
}
