package trace

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"io"
	"slices"
	"strconv"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/ipc"
	"github.com/apache/arrow/go/v15/arrow/memory"
)

const (
	batchRows = 1 << 16
	// batchLabelBytes ends a batch early, to bound its memory.
	batchLabelBytes = 16 << 20
)

// Write stores a trace as an Arrow file. The same trace gives the same bytes.
func Write(ctx context.Context, w io.Writer, t *Trace) error {
	schema, err := schemaOf(t.Meta)
	if err != nil {
		return err
	}
	sealer := &sealWriter{out: w}
	file, err := ipc.NewFileWriter(sealer, ipc.WithSchema(schema), ipc.WithZstd())
	if err != nil {
		return err
	}
	// One batch is compressed while the other is filled.
	batch := newBatchBuilder(schema, t.Symbols)
	other, written := batch.twin(), make(chan error, 1)
	written <- nil
	err = t.Scan(ctx, AllFields, func(_ int64, events []Event) error {
		if batch.rows+len(events) > batchRows || batch.labels.DataLen() > batchLabelBytes {
			if err := <-written; err != nil {
				written <- nil
				return err
			}
			go func(full *batchBuilder) { written <- full.writeTo(file) }(batch)
			batch, other = other, batch
		}
		batch.add(events)
		return nil
	})
	if err := cmp.Or(err, <-written); err != nil {
		return err
	}
	if err := batch.writeTo(file); err != nil {
		return err
	}
	return sealer.finish(file.Close, t.summary)
}

func schemaOf(meta Meta) (*arrow.Schema, error) {
	text, err := json.Marshal(meta)
	if err != nil {
		return nil, err
	}
	var fields []arrow.Field
	for _, c := range columns {
		fields = append(fields, arrow.Field{Name: c.name, Type: c.dataType(), Nullable: c.field != 0})
	}
	fields = append(fields, arrow.Field{Name: labelColumn, Type: arrow.BinaryTypes.String, Nullable: true})
	metadata := arrow.NewMetadata([]string{versionKey, metaKey}, []string{strconv.Itoa(FormatVersion), string(text)})
	return arrow.NewSchema(fields, &metadata), nil
}

// batchBuilder turns rows into the columns of one record batch.
type batchBuilder struct {
	schema  *arrow.Schema
	rows    int
	columns []columnBuilder
	labels  *array.StringBuilder
}

type columnBuilder struct {
	*column
	values, validity []byte
	nulls            int
	entries          arrow.Array
}

func newBatchBuilder(schema *arrow.Schema, symbols *Symbols) *batchBuilder {
	b := &batchBuilder{schema: schema, labels: array.NewStringBuilder(memory.DefaultAllocator)}
	for i := range columns {
		c := columnBuilder{column: &columns[i], validity: make([]byte, batchRows/8)}
		if c.dictionary != nil {
			entries := array.NewStringBuilder(memory.DefaultAllocator)
			entries.AppendValues(c.dictionary(symbols), nil)
			c.entries = entries.NewArray()
		}
		b.columns = append(b.columns, c)
	}
	return b
}

// twin returns a second empty builder that shares the dictionaries.
func (b *batchBuilder) twin() *batchBuilder {
	twin := &batchBuilder{schema: b.schema, columns: slices.Clone(b.columns), labels: array.NewStringBuilder(memory.DefaultAllocator)}
	for i := range twin.columns {
		twin.columns[i].validity = make([]byte, batchRows/8)
	}
	return twin
}

func (b *batchBuilder) add(events []Event) {
	for i := range b.columns {
		b.columns[i].add(b.rows, events)
	}
	for i := range events {
		if events[i].Label == "" {
			b.labels.AppendNull()
		} else {
			b.labels.Append(events[i].Label)
		}
	}
	b.rows += len(events)
}

func (c *columnBuilder) add(row int, events []Event) {
	width := c.width()
	for i := range events {
		e := &events[i]
		known := e.Has(c.field)
		switch width {
		case 1:
			c.values = append(c.values, *fieldOf[uint8](e, c.offset))
		case 2:
			c.values = binary.LittleEndian.AppendUint16(c.values, *fieldOf[uint16](e, c.offset))
		case 4:
			id := *fieldOf[uint32](e, c.offset)
			known = known && id >= c.firstID
			c.values = binary.LittleEndian.AppendUint32(c.values, max(id, c.firstID)-c.firstID)
		default:
			c.values = binary.LittleEndian.AppendUint64(c.values, *fieldOf[uint64](e, c.offset))
		}
		if known {
			c.validity[(row+i)/8] |= 1 << ((row + i) % 8)
		} else {
			c.nulls++
		}
	}
}

func (b *batchBuilder) writeTo(file *ipc.FileWriter) error {
	var arrays []arrow.Array
	for _, c := range b.columns {
		buffers := []*memory.Buffer{memory.NewBufferBytes(c.validity), memory.NewBufferBytes(c.values)}
		values := array.MakeFromData(array.NewData(c.storage, b.rows, buffers, nil, c.nulls, 0))
		if c.entries != nil {
			values = array.NewDictionaryArray(c.dataType(), values, c.entries)
		}
		arrays = append(arrays, values)
	}
	err := file.Write(array.NewRecord(b.schema, append(arrays, b.labels.NewArray()), int64(b.rows)))
	b.rows = 0
	for i := range b.columns {
		c := &b.columns[i]
		c.values, c.nulls = c.values[:0], 0
		clear(c.validity)
	}
	return err
}
