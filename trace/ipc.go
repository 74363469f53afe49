package trace

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/allocsim/allocsim/trace/internal/flat"
)

// This file finds single buffers in an Arrow IPC file. Arrow's own reader
// decompresses every column of a batch, where a replay needs a third of the
// bytes (see BenchmarkScan).

// maxBufferBytes bounds one decompressed buffer, of which the stacks are the largest.
const maxBufferBytes = 1<<31 - 1

var errLayout = errors.New("its Arrow metadata does not describe a trace")

// Field numbers of Arrow's flatbuffer tables.
const (
	footerSchema, footerDictionaries, footerBatches = 1, 2, 3
	schemaMetadata                                  = 2
	messageHeader                                   = 2
	dictionaryData                                  = 1
	batchLength, batchNodes, batchBuffers           = 0, 1, 2
)

// ipcBlock is where one message lies in the file.
type ipcBlock struct{ offset, headerSize, bodySize int64 }

type ipcFooter struct {
	metadata              map[string]string
	dictionaries, batches []ipcBlock
}

func parseFooter(data []byte, dataSize int64) (footer ipcFooter, err error) {
	defer flat.Recover(&err, errLayout)
	root := flat.At(data, 0)
	footer.metadata = map[string]string{}
	for _, at := range root.Child(footerSchema).Vector(schemaMetadata, 4) {
		pair := flat.At(data, at)
		footer.metadata[pair.Text(0)] = pair.Text(1)
	}
	blocks := func(field int) (list []ipcBlock) {
		for _, at := range root.Vector(field, 24) {
			b := ipcBlock{root.GetInt64(at), int64(root.GetInt32(at + 8)), root.GetInt64(at + 16)}
			if min(b.offset, b.headerSize, b.bodySize) < 0 || max(b.offset, b.bodySize) > dataSize || b.offset+b.headerSize+b.bodySize > dataSize {
				err = errLayout
			}
			list = append(list, b)
		}
		return list
	}
	footer.dictionaries, footer.batches = blocks(footerDictionaries), blocks(footerBatches)
	return footer, err
}

// ipcBatch is one record batch, still compressed.
type ipcBatch struct {
	rows    int
	nulls   []int
	buffers [][]byte
	message []byte
}

// read loads a batch of the given shape, reusing the memory of the last one.
func (b *ipcBatch) read(file io.ReaderAt, block ipcBlock, isDictionary bool, columns, buffers int) (err error) {
	size := int(block.headerSize + block.bodySize)
	b.message = slices.Grow(b.message[:0], size)[:size:size]
	if _, err := file.ReadAt(b.message, block.offset); err != nil {
		return err
	}
	defer flat.Recover(&err, errLayout)
	const prefix = 8 // a continuation mark and a length
	header, body := flat.At(b.message[prefix:block.headerSize], 0).Child(messageHeader), b.message[block.headerSize:]
	if isDictionary {
		header = header.Child(dictionaryData)
	}
	b.rows, b.nulls, b.buffers = int(header.Int64(batchLength)), b.nulls[:0], b.buffers[:0]
	for _, at := range header.Vector(batchNodes, 16) {
		b.nulls = append(b.nulls, int(header.GetInt64(at+8)))
	}
	for _, at := range header.Vector(batchBuffers, 16) {
		b.buffers = append(b.buffers, body[header.GetInt64(at):][:header.GetInt64(at+8)])
	}
	if b.rows < 0 || b.rows > maxBufferBytes/8 || len(b.nulls) != columns || len(b.buffers) != buffers {
		return errLayout
	}
	return nil
}

var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true), zstd.IgnoreChecksum(true))
})

// unpack decompresses a buffer of at least the given size into reuse.
func (b *ipcBatch) unpack(buffer, atLeast int, reuse []byte) ([]byte, error) {
	packed := b.buffers[buffer]
	if atLeast == 0 {
		return reuse[:0], nil
	}
	if len(packed) < 8 {
		return nil, errLayout
	}
	size := int64(binary.LittleEndian.Uint64(packed))
	if size < int64(atLeast) || size > maxBufferBytes {
		return nil, errLayout
	}
	decoder, err := zstdDecoder()
	if err != nil {
		return nil, err
	}
	const slack = 64 // lets the decoder copy in whole words
	plain, err := decoder.DecodeAll(packed[8:], slices.Grow(reuse[:0], int(size)+slack))
	if err != nil || int64(len(plain)) != size {
		return nil, fmt.Errorf("a buffer does not decompress: %w", errLayout)
	}
	return plain, nil
}

// strings unpacks the string column whose offsets are in the given buffer.
func (b *ipcBatch) strings(buffer int, reuse []string) ([]string, error) {
	if b.rows == 0 {
		return reuse[:0], nil
	}
	offsets, err := b.unpack(buffer, 4*(b.rows+1), nil)
	if err != nil {
		return nil, err
	}
	offset := func(i int) int { return int(binary.LittleEndian.Uint32(offsets[4*i:])) }
	data, err := b.unpack(buffer+1, offset(b.rows), nil)
	if err != nil {
		return nil, err
	}
	all, texts := string(data), reuse[:0]
	for i := range b.rows {
		if offset(i) > offset(i+1) || offset(i+1) > len(all) {
			return nil, errLayout
		}
		texts = append(texts, all[offset(i):offset(i+1)])
	}
	return texts, nil
}
