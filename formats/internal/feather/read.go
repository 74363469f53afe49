// Package feather reads Arrow files and streams that pyarrow, pandas or Polars
// wrote with a trace's column names.
//
// Cells become text, so that the rules of the plain CSV apply to them.
package feather

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strconv"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/ipc"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/allocsim/allocsim/formats/internal/plain"
	"github.com/allocsim/allocsim/formats/internal/sheet"
	"github.com/allocsim/allocsim/internal/arrowipc"
	"github.com/allocsim/allocsim/trace"
)

const (
	// Columns that barely change shrink by a few hundred times.
	freeExpansion, maxExpansion = 128 << 20, 2000
	// textPerRow bounds the mean text of a row, since all rows may refer to one long string.
	textPerRow = 64 << 10
)

// allowance stops Arrow's reader, which allocates whatever a file states, once it has taken too much in all.
type allowance struct {
	memory.GoAllocator
	left int64
}

func (a *allowance) Allocate(size int) []byte { return a.Reallocate(size, nil) }

func (a *allowance) Reallocate(size int, old []byte) []byte {
	if a.left -= max(0, int64(size-len(old))); a.left < 0 {
		panic("the allowance is spent")
	}
	return a.GoAllocator.Reallocate(size, old)
}

// Read adds the rows of an Arrow file or stream to b.
func Read(ctx context.Context, file io.ReaderAt, size int64, b *trace.Builder) (err error) {
	isFile, err := arrowipc.Check(file, size)
	if err != nil {
		return err
	}
	room := &allowance{left: freeExpansion + maxExpansion*size}
	defer func() {
		// Arrow's reader and its arrays panic on data that contradicts itself.
		if panicked := recover() != nil; room.left < 0 {
			err = fmt.Errorf("the data expands beyond the limit of %d MiB plus %d times its size: write it again without compression", freeExpansion>>20, maxExpansion)
		} else if panicked {
			err = arrowipc.ErrLayout
		}
	}()
	var records interface {
		Schema() *arrow.Schema
		Read() (arrow.Record, error)
	}
	if whole := io.NewSectionReader(file, 0, size); isFile {
		records, err = ipc.NewFileReader(whole, ipc.WithAllocator(room))
	} else {
		records, err = ipc.NewReader(whole, ipc.WithAllocator(room))
	}
	if err != nil {
		return unreadable(err)
	}
	t, err := newTable(records.Schema(), b)
	for err == nil {
		var batch arrow.Record
		if batch, err = records.Read(); err == io.EOF { //nolint:errorlint // a wrapped one means a buffer that is cut short
			t.rows.Finish()
			if !t.hasMeta {
				b.Meta.FlushesRecorded = !t.rows.HasSegments()
			}
			return nil
		} else if err != nil {
			return unreadable(err)
		}
		err = t.add(ctx, batch)
	}
	return err
}

func unreadable(cause error) error {
	return fmt.Errorf("the file is damaged, or has a column of a type that allocsim does not know: %.200q", cause.Error())
}

// table passes the rows of a file on as text.
type table struct {
	header  sheet.Header
	rows    *plain.Rows
	hasMeta bool
	// row counts the rows so far, and text their bytes.
	row, text int64
}

func newTable(schema *arrow.Schema, b *trace.Builder) (t *table, err error) {
	var names []string
	for _, field := range schema.Fields() {
		names = append(names, field.Name)
	}
	t = &table{header: sheet.NewHeader(names)}
	if t.rows, err = plain.NewRows(t.header, sheet.Numbers{}, b); err != nil {
		return nil, err
	}
	// pyarrow carries a trace's metadata into a copy.
	versionText, _ := schema.Metadata().GetValue(trace.VersionKey)
	version, _ := strconv.Atoi(versionText)
	if err := trace.CheckVersion(version); err != nil {
		return nil, err
	}
	if meta, _ := schema.Metadata().GetValue(trace.MetaKey); meta != "" {
		t.hasMeta, err = true, readMeta(meta, &b.Meta)
	}
	return t, err
}

func readMeta(text string, meta *trace.Meta) error {

	if err := json.Unmarshal([]byte(text), meta); err != nil {
		return fmt.Errorf("the metadata under %s: %w", trace.MetaKey, err)
	}
	for _, gpu := range meta.GPUs {
		if min(gpu.TotalBytes, gpu.ToldBytes, gpu.LimitBytes) < 0 || max(gpu.TotalBytes, gpu.ToldBytes, gpu.LimitBytes) > trace.MaxSize {
			return fmt.Errorf("the metadata under %s: a size of device %d is not from 0 to 1 PiB", trace.MetaKey, gpu.Device)
		}
	}
	meta.Note("Another program wrote this copy of a trace, so it has no checksums and may lack rows of the recording.")
	return nil
}

func (t *table) add(ctx context.Context, batch arrow.Record) error {
	cells := make([]string, len(t.header))
	for row := range int(batch.NumRows()) {
		if err := t.addRow(batch, row, cells); err != nil {
			return fmt.Errorf("row %d (from 0): %w", t.row, err)
		}
		if t.row++; ctx.Err() != nil {
			break
		}
	}
	return ctx.Err()
}

func (t *table) addRow(batch arrow.Record, row int, cells []string) (err error) {
	for i, name := range t.header {
		if !t.rows.Reads(i) {
			continue
		}
		if cells[i], err = cell(batch.Column(i), row, name != "time_ns"); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		t.text += int64(len(cells[i]))
	}
	if t.text > freeExpansion+textPerRow*t.row {
		return fmt.Errorf("the rows hold more text than the limit of %d KiB each", textPerRow>>10)
	}
	return t.rows.Add(cells)
}
