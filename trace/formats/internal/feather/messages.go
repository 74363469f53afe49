package feather

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"github.com/allocsim/allocsim/trace/internal/flat"
)

const (
	fileMagic    = "ARROW1"
	continuation = "\xff\xff\xff\xff"
	// maxMetadata bounds the footer and the header of a message.
	maxMetadata = 64 << 20
)

// The kinds of message.
const (
	schemaMessage = iota + 1
	dictionaryMessage
	batchMessage
)

var errCutShort = errors.New("the Arrow data is cut short or damaged")

// Detect reports whether data begins like an Arrow file or stream.
func Detect(head []byte) bool { return IsFile(head) || bytes.HasPrefix(head, []byte(continuation)) }

// IsFile tells an Arrow file from a stream.
func IsFile(head []byte) bool { return bytes.HasPrefix(head, []byte(fileMagic)) }

type message struct {
	kind   byte
	header flat.Table
	body   []byte
}

// source reads no more in all than the file holds, however its footer repeats itself.
type source struct {
	file         io.ReaderAt
	size, unread int64
}

func (s *source) bytes(offset, length, limit int64) ([]byte, error) {
	if offset < 0 || length < 0 || length > min(s.unread, limit) || offset > s.size-length {
		return nil, errCutShort
	}
	s.unread -= length
	data := make([]byte, length)
	_, err := io.ReadFull(io.NewSectionReader(s.file, offset, length), data)
	return data, err
}

// message reads the message at an offset and returns the offset of the next.
// The end of a stream is a message of kind 0.
func (s *source) message(offset int64) (m message, next int64, err error) {
	defer flat.Recover(&err, errLayout)
	prefix, err := s.bytes(offset, 4, 4)
	if err == nil && string(prefix) == continuation {
		offset += 4
		prefix, err = s.bytes(offset, 4, 4)
	}
	if err != nil {
		return m, 0, err
	}
	length := int64(binary.LittleEndian.Uint32(prefix))
	metadata, err := s.bytes(offset+4, length, maxMetadata)
	if err != nil || length == 0 {
		return m, 0, err
	}
	root := flat.At(metadata, 0)
	if m.kind, m.header = root.Byte(messageHeaderID), root.Child(messageHeader); m.kind < schemaMessage || m.kind > batchMessage {
		return m, 0, errLayout
	}
	m.body, err = s.bytes(offset+4+length, root.Int64(messageBodyLength), s.size)
	return m, offset + 4 + length + int64(len(m.body)), err
}

// each visits the schema and then every dictionary and batch.
func (s *source) each(visit func(message) error) error {
	magic := make([]byte, len(fileMagic))
	if _, err := s.file.ReadAt(magic, 0); err == nil && IsFile(magic) {
		return s.eachInFile(visit)
	}
	for offset := int64(0); ; {
		m, next, err := s.message(offset)
		if err != nil || m.kind == 0 {
			return err
		}
		if err := visit(m); err != nil {
			return err
		}
		offset = next
	}
}

// eachInFile goes by the footer, since a file may keep its dictionaries after its batches.
func (s *source) eachInFile(visit func(message) error) error {
	schema, offsets, err := s.footer()
	if err != nil {
		return err
	}
	if err := visit(message{kind: schemaMessage, header: schema}); err != nil {
		return err
	}
	for _, offset := range offsets {
		m, _, err := s.message(offset)
		if err == nil {
			err = visit(m)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *source) footer() (schema flat.Table, offsets []int64, err error) {
	defer flat.Recover(&err, errLayout)
	const tailSize, blockSize = int64(4 + len(fileMagic)), 24
	tail, err := s.bytes(s.size-tailSize, tailSize, tailSize)
	if err != nil || !IsFile(tail[4:]) {
		return schema, nil, errCutShort
	}
	length := int64(binary.LittleEndian.Uint32(tail))
	data, err := s.bytes(s.size-tailSize-length, length, maxMetadata)
	if err != nil {
		return schema, nil, err
	}
	root := flat.At(data, 0)
	for _, at := range append(root.Vector(footerDictionaries, blockSize), root.Vector(footerBatches, blockSize)...) {
		offsets = append(offsets, root.GetInt64(at))
	}
	return root.Child(footerSchema), offsets, nil
}
