package trace

import (
	"encoding/binary"
	"fmt"
	"io"
	"sync"
)

// fileRows scans the batches of an Arrow trace. One goroutine decompresses the
// next batch while the caller's works through this one.
type fileRows struct {
	name    string
	file    io.ReaderAt
	batches []ipcBlock
}

// plainBatch is the wanted columns of a batch, decompressed.
type plainBatch struct {
	first   int64
	rows    int
	columns []plainColumn
	labels  []string
	err     error
}

// plainColumn has no values if it is unwanted or all null, and no validity if none is null.
type plainColumn struct{ values, validity []byte }

func (r *fileRows) scan(from int64, fields Fields, visit visitor) error {
	const inFlight = 2
	ready, spent, stop := make(chan *plainBatch, inFlight), make(chan *plainBatch, inFlight), make(chan struct{})
	for range inFlight {
		spent <- &plainBatch{columns: make([]plainColumn, len(columns))}
	}
	var unpacking sync.WaitGroup
	defer unpacking.Wait()
	defer close(stop)
	unpacking.Go(func() { r.unpackAll(from, fields, spent, ready, stop) })

	events := make([]Event, scanChunk)
	for batch := range ready {
		if batch.err != nil {
			return fmt.Errorf("%s: the batch at event %d: %w", r.name, batch.first, batch.err)
		}
		clear(events)
		for row := 0; row < batch.rows; row += scanChunk {
			some := events[:min(scanChunk, batch.rows-row)]
			batch.fill(some, row)
			if err := visit(batch.first+int64(row), some); err != nil {
				return err
			}
		}
		spent <- batch
	}
	return nil
}

func (r *fileRows) unpackAll(from int64, fields Fields, spent <-chan *plainBatch, ready chan<- *plainBatch, stop <-chan struct{}) {
	defer close(ready)
	var packed ipcBatch
	var first int64
	for _, block := range r.batches {
		err := packed.read(r.file, block, false, len(columns)+1, 2*len(columns)+3)
		if err != nil || first+int64(packed.rows) > from {
			select {
			case <-stop:
				return
			case batch := <-spent:
				if batch.first, batch.err = first, err; err == nil {
					batch.err = batch.unpack(&packed, fields)
				}
				ready <- batch
			}
		}
		first += int64(packed.rows)
	}
}

func (b *plainBatch) unpack(packed *ipcBatch, fields Fields) (err error) {
	b.rows, b.labels = packed.rows, b.labels[:0]
	for i, c := range columns {
		plain := &b.columns[i]
		plain.values, plain.validity = plain.values[:0], plain.validity[:0]
		if fields&c.field != c.field || packed.nulls[i] == b.rows {
			continue
		}
		if plain.values, err = packed.unpack(2*i+1, b.rows*c.width(), plain.values); err != nil {
			return err
		}
		if packed.nulls[i] > 0 {
			if plain.validity, err = packed.unpack(2*i, (b.rows+7)/8, plain.validity); err != nil {
				return err
			}
		}
	}
	if fields&FieldLabel != 0 && packed.nulls[len(columns)] < b.rows {
		b.labels, err = packed.strings(2*len(columns)+1, b.labels)
	}
	return err
}

// fill sets the events from the given row on, which is a multiple of 8.
func (b *plainBatch) fill(events []Event, row int) {
	var everyRow Fields
	for i, plain := range b.columns {
		if len(plain.values) > 0 && len(plain.validity) == 0 {
			everyRow |= columns[i].field
		}
	}
	for i := range events {
		events[i].Known = everyRow
	}
	for i, plain := range b.columns {
		if c := &columns[i]; len(plain.values) > 0 {
			c.fillValues(events, plain.values[row*c.width():])
			if len(plain.validity) > 0 {
				c.fillValidity(events, plain.validity[row/8:])
			}
		}
	}
	if len(b.labels) > 0 {
		for i, label := range b.labels[row:][:len(events)] {
			events[i].Label = label
			events[i].Known |= FieldLabel.when(label != "")
		}
	}
}

func (c *column) fillValues(events []Event, values []byte) {
	offset := c.offset
	switch c.width() {
	case 1:
		for i, value := range values[:len(events)] {
			*fieldOf[uint8](&events[i], offset) = value
		}
	case 2:
		for i := range events {
			*fieldOf[uint16](&events[i], offset) = binary.LittleEndian.Uint16(values[2*i : 2*i+2])
		}
	case 4:
		for i := range events {
			*fieldOf[uint32](&events[i], offset) = binary.LittleEndian.Uint32(values[4*i:4*i+4]) + c.firstID
		}
	default:
		for i := range events {
			*fieldOf[uint64](&events[i], offset) = binary.LittleEndian.Uint64(values[8*i : 8*i+8])
		}
	}
}

func (c *column) fillValidity(events []Event, validity []byte) {
	field := c.field
	for i := range events {
		events[i].Known |= field * Fields(validity[i>>3]>>(i&7)&1)
	}
	if c.firstID == 0 {
		return // a null was stored as 0, which is the field's zero
	}
	for i := range events {
		if !events[i].Has(field) {
			*fieldOf[uint32](&events[i], c.offset) = 0
		}
	}
}

func (r *fileRows) close() error {
	if closer, ok := r.file.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
