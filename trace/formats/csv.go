package formats

import (
	"io"

	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/trace/formats/internal/plain"
)

// CSVWriter writes the events of one track as a plain CSV trace, a row at a
// time. No cell is a formula to a spreadsheet, and [Open] reads the same events back.
type CSVWriter struct{ rows *plain.Writer }

// NewCSVWriter begins a file with the columns op, id, size and stream, and one
// for each further field given. The symbols are those of the events' trace.
func NewCSVWriter(w io.Writer, symbols *trace.Symbols, fields trace.Fields) *CSVWriter {
	return &CSVWriter{plain.NewWriter(w, symbols, fields, false)}
}

// Write adds one row. A field that the event's Known lacks is left empty. A
// negative ID is written as the text in Label, so scan with [trace.FieldLabel].
func (w *CSVWriter) Write(e *trace.Event) error { return w.rows.Write(e) }

// Flush ends the file.
func (w *CSVWriter) Flush() error { return w.rows.Flush() }
