package trace

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/klauspost/compress/snappy"
)

const (
	spoolChunkBytes  = 1 << 20
	spoolMemoryBytes = 32 << 20
)

// spool holds events until their stacks and scopes are all known: an Arrow file
// cannot add to a dictionary once it has written a batch.
type spool struct {
	chunks   []spoolChunk
	open     []byte
	openRows int
	last     Event

	inMemory int
	file     *os.File
	fileSize int64
}

// spoolChunk is compressed rows, in data or else in the file.
type spoolChunk struct {
	rows   int
	data   []byte
	offset int64
	length int
}

func (s *spool) add(e *Event) error {
	row := append(s.open, byte(e.Kind), byte(e.Level)|byte(e.Memory)<<1)
	row = binary.LittleEndian.AppendUint16(row, uint16(e.Device))
	row = binary.LittleEndian.AppendUint16(row, uint16(e.Known))
	// Ids and times rise slowly, so their steps are short and repeat.
	for _, value := range [...]int64{
		e.ID - s.last.ID, e.Time - s.last.Time, e.Size, int64(e.Addr), int64(e.Stream), int64(e.Pool), int64(e.Stack),
		int64(e.Scope), e.BlockSize, e.Allocated, e.Reserved, e.DeviceFree,
	} {
		row = binary.AppendVarint(row, value)
	}
	label := validText(e.Label)
	s.open = append(binary.AppendVarint(row, int64(len(label))), label...)
	s.last.ID, s.last.Time = e.ID, e.Time
	if s.openRows++; len(s.open) < spoolChunkBytes {
		return nil
	}
	return s.endChunk()
}

// spoolRows reads back what add wrote.
type spoolRows struct {
	data     []byte
	at       int
	id, time int64
}

func (r *spoolRows) number() int64 {
	if r.data[r.at] == 0 {
		r.at++
		return 0
	}
	value, n := binary.Varint(r.data[r.at:])
	r.at += n
	return value
}

func (r *spoolRows) next(e *Event, withLabel bool) {
	head := r.data[r.at : r.at+6]
	r.at += len(head)
	e.Kind, e.Level, e.Memory = Kind(head[0]), Level(head[1]&1), Memory(head[1]>>1)
	e.Device, e.Known = int16(binary.LittleEndian.Uint16(head[2:])), Fields(binary.LittleEndian.Uint16(head[4:]))
	r.id += r.number()
	r.time += r.number()
	e.ID, e.Time, e.Size, e.Addr, e.Stream = r.id, r.time, r.number(), uint64(r.number()), uint64(r.number())
	e.Pool, e.Stack, e.Scope = PoolID(r.number()), StackID(r.number()), ScopeID(r.number())
	e.BlockSize, e.Allocated, e.Reserved, e.DeviceFree = r.number(), r.number(), r.number(), r.number()
	length := int(r.number())
	if withLabel {
		e.Label = string(r.data[r.at : r.at+length])
	}
	r.at += length
}

func (s *spool) endChunk() error {
	if s.openRows == 0 {
		return nil
	}
	packed := snappy.Encode(nil, s.open)
	chunk := spoolChunk{rows: s.openRows, offset: s.fileSize, length: len(packed)}
	s.open, s.openRows, s.last = s.open[:0], 0, Event{}
	if s.inMemory += len(packed); s.inMemory <= spoolMemoryBytes {
		chunk.data = slices.Clone(packed)
	} else if err := s.spill(packed); err != nil {
		return fmt.Errorf("cannot spool events (TMPDIR can name a folder with more room): %w", err)
	}
	s.chunks = append(s.chunks, chunk)
	return nil
}

func (s *spool) spill(packed []byte) (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "allocsim-spool-"); err != nil {
			return err
		}
		// Unlinked at once, it goes however the process ends. Windows refuses; close tries again.
		_ = os.Remove(s.file.Name())
	}
	_, err = s.file.Write(packed)
	s.fileSize += int64(len(packed))
	return err
}

func (s *spool) scan(from int64, fields Fields, visit visitor) (err error) {
	var first int64
	var packed, plain []byte
	events := make([]Event, scanChunk)
	for _, chunk := range s.chunks {
		end := first + int64(chunk.rows)
		if end <= from {
			first = end
			continue
		}
		if chunk.data == nil {
			packed = slices.Grow(packed[:0], chunk.length)[:chunk.length]
			_, err = s.file.ReadAt(packed, chunk.offset)
			chunk.data = packed
		}
		if err == nil {
			plain, err = snappy.Decode(plain[:cap(plain)], chunk.data)
		}
		if err != nil {
			return fmt.Errorf("cannot read spooled events back: %w", err)
		}
		for rows := (spoolRows{data: plain}); first < end; {
			some := events[:min(scanChunk, end-first)]
			for i := range some {
				rows.next(&some[i], fields&FieldLabel != 0)
			}
			if err := visit(first, some); err != nil {
				return err
			}
			first += int64(len(some))
		}
	}
	return nil
}

func (s *spool) close() error {
	if s.file == nil {
		return nil
	}
	err := s.file.Close()
	_ = os.Remove(s.file.Name())
	if errors.Is(err, os.ErrClosed) {
		return nil
	}
	return err
}
