// Package plain reads and writes the plain CSV trace. Its columns are those of
// the Arrow trace, so [Rows] serves Arrow files from other programs too.
package plain

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/trace/formats/internal/sheet"
)

// column is one field of an event, to and from text.
type column struct {
	name string
	// field is 0 for the columns that say where an event belongs.
	field trace.Fields
	// isText says that any cell is a value, even "NA".
	isText bool
	read   func(r *Rows, cell string) error
	write  func(w *Writer, e *trace.Event) string
}

func sizeColumn(name string, field trace.Fields, place func(*trace.Event) *int64) column {
	return column{
		name: name, field: field,
		read: func(r *Rows, cell string) (err error) {
			*place(&r.event), err = r.numbers.Size(cell)
			return err
		},
		write: func(_ *Writer, e *trace.Event) string { return strconv.FormatInt(*place(e), 10) },
	}
}

// columns follow op, in the order in which they are written.
var columns = []column{
	{name: "id", field: trace.FieldID, isText: true, read: (*Rows).readID, write: (*Writer).id},
	sizeColumn("size", trace.FieldSize, func(e *trace.Event) *int64 { return &e.Size }),
	{name: "stream", field: trace.FieldStream, read: (*Rows).readStream, write: (*Writer).stream},
	{name: "pool", field: trace.FieldPool, isText: true, read: (*Rows).readPool, write: (*Writer).pool},
	{name: "addr", field: trace.FieldAddr, read: (*Rows).readAddr, write: (*Writer).addr},
	sizeColumn("allocated", trace.FieldAllocated, func(e *trace.Event) *int64 { return &e.Allocated }),
	sizeColumn("reserved", trace.FieldReserved, func(e *trace.Event) *int64 { return &e.Reserved }),
	sizeColumn("block_size", trace.FieldBlockSize, func(e *trace.Event) *int64 { return &e.BlockSize }),
	sizeColumn("device_free", trace.FieldDeviceFree, func(e *trace.Event) *int64 { return &e.DeviceFree }),
	{name: "device", read: (*Rows).readDevice, write: (*Writer).device},
	{name: "level", read: (*Rows).readLevel, write: (*Writer).level},
	{name: "memory", read: (*Rows).readMemory, write: (*Writer).memory},
	{name: "time_ns", field: trace.FieldTime, read: (*Rows).readTime, write: (*Writer).time},
	{name: "label", field: trace.FieldLabel, isText: true, read: (*Rows).readLabel, write: (*Writer).label},
	{name: "scope", field: trace.FieldScope, isText: true, read: (*Rows).readScope, write: (*Writer).scope},
	{name: "stack", field: trace.FieldStack, isText: true, read: (*Rows).readStack, write: (*Writer).stack},
}

// Rows turns rows of text into events.
type Rows struct {
	builder *trace.Builder
	numbers sheet.Numbers
	kindAt  int
	present []placedColumn
	event   trace.Event

	textIDs     map[textID]int64
	idText      string
	lastTextID  int64
	streams     map[string]uint64
	stacks      map[string]trace.StackID
	scopes      map[string]trace.ScopeID
	hasSegments bool
	// filtered is nil unless the columns are named as in an Arrow trace.
	filtered *filtered
}

type placedColumn struct {
	*column
	at int
}

// textID names a live allocation whose id is not a number.
type textID struct {
	text   string
	device int16
	level  trace.Level
	memory trace.Memory
}

// NewRows prepares for rows under the given header.
func NewRows(header sheet.Header, numbers sheet.Numbers, b *trace.Builder) (*Rows, error) {
	r := &Rows{
		builder: b, numbers: numbers, textIDs: map[textID]int64{}, streams: map[string]uint64{"default": 0},
		stacks: map[string]trace.StackID{}, scopes: map[string]trace.ScopeID{},
	}
	kindColumn := "op"
	if !header.Has("op") && header.Has("kind") {
		kindColumn, r.filtered = "kind", &filtered{live: map[liveID]struct{}{}}
	}
	for _, name := range []string{kindColumn, "id", "size"} {
		if !header.Has(name) {
			return nil, fmt.Errorf("no column is named %q: a trace needs op (or kind), id and size, and this has %.200q", name, strings.Join(header, ", "))
		}
	}
	var err error
	if r.kindAt, err = header.Index(kindColumn); err != nil {
		return nil, err
	}
	for i := range columns {
		at, err := header.Index(columns[i].name)
		if err != nil {
			return nil, err
		}
		if at >= 0 {
			r.present = append(r.present, placedColumn{&columns[i], at})
		}
	}
	return r, nil
}

// Reads reports whether the column at a place in the header is one of ours.
func (r *Rows) Reads(at int) bool {
	for _, c := range r.present {
		if c.at == at {
			return true
		}
	}
	return at == r.kindAt
}

// HasSegments reports whether any row so far was about a segment.
func (r *Rows) HasSegments() bool { return r.hasSegments }

// Add adds the event of one row, in which an empty cell is unknown.
func (r *Rows) Add(cells []string) error {
	kind, err := parseKind(cells[r.kindAt])
	if err != nil {
		return err
	}
	r.event, r.idText = trace.Event{Kind: kind}, ""
	for _, c := range r.present {
		if cell := cells[c.at]; cell != "" && (c.isText || !sheet.IsMissing(cell)) {
			r.event.Known |= c.field
			if err := c.read(r, cell); err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
		}
	}
	if err := r.complete(); err != nil {
		return err
	}
	if r.filtered != nil && r.filtered.isOrphan(&r.event) {
		return nil
	}
	return r.builder.Add(r.event)
}

func parseKind(op string) (trace.Kind, error) {
	if kind, ok := trace.ParseKind(op); ok {
		return kind, nil
	}
	name := sheet.NewHeader([]string{op})[0]
	if name == "free_completed" {
		return trace.Free, nil
	}
	if kind, ok := trace.ParseKind(name); ok {
		return kind, nil
	}
	return 0, fmt.Errorf("unknown op %.40q: the usual ones are alloc, free, free_requested, oom and empty_cache", op)
}

// complete checks that the row has what its kind needs, and numbers an id that is text.
func (r *Rows) complete() error {
	e := &r.event
	allocates, frees := e.Kind == trace.Alloc || e.Kind == trace.StartBlock, e.Kind == trace.Free || e.Kind == trace.FreeRequested
	isSegment := e.Kind.IsSegment() || e.Kind == trace.StartSegment || e.Kind == trace.StartMapping
	r.hasSegments = r.hasSegments || isSegment
	switch {
	case (allocates || frees) && !e.Has(trace.FieldID):
		return fmt.Errorf("%s has no id", e.Kind)
	case (allocates || isSegment || e.Kind == trace.OOM) && !e.Has(trace.FieldSize):
		return fmt.Errorf("%s has no size", e.Kind)
	case r.idText == "":
		return nil
	}
	// In a copy of an Arrow trace, a negative id stands for the text in the label.
	if _, err := strconv.ParseInt(r.idText, 10, 64); e.Label == "" || err != nil || r.idText[0] != '-' {
		e.Label = strings.Clone(r.idText)
	}
	if !allocates && !frees {
		e.Known &^= trace.FieldID
		return nil
	}
	key := textID{r.idText, e.Device, e.Level, e.Memory}
	if e.ID = r.textIDs[key]; e.ID == 0 {
		r.lastTextID--
		e.ID, key.text = r.lastTextID, strings.Clone(key.text)
		r.textIDs[key] = e.ID
	}
	if e.Kind == trace.Free {
		delete(r.textIDs, key)
	}
	return nil
}

// readID keeps as text whatever would not be written back the same, such as 007.
func (r *Rows) readID(cell string) error {
	if cell[0] >= '1' && cell[0] <= '9' || cell == "0" {
		if id, err := strconv.ParseInt(cell, 10, 64); err == nil {
			r.event.ID = id
			return nil
		}
	}
	r.idText = cell
	return sheet.CheckID(cell)
}

// firstNamedStream is above every handle that a driver gives out, yet exact as a float in pandas.
const firstNamedStream = 1 << 52

func (r *Rows) readStream(cell string) error {
	if size := r.event.Size; size > 0 && size < 1000 && isThousandsGroup(cell) {
		return fmt.Errorf(`%q looks like the rest of the size: write "%d,%s" in quotes, or the stream without its leading zero`, cell, size, cell)
	}
	stream, named := r.streams[cell]
	if !named && cell[0] >= '0' && cell[0] <= '9' {
		if number, err := r.numbers.Uint(cell); err == nil {
			r.event.Stream = number
			return nil
		}
	}
	if !named {
		stream = firstNamedStream + uint64(len(r.streams))
		r.streams[strings.Clone(cell)] = stream
	}
	r.event.Stream = stream
	return sheet.CheckID(cell)
}

// isThousandsGroup is true of what an unquoted 1,024 leaves in the next cell.
func isThousandsGroup(cell string) bool {
	return len(cell) == 3 && cell[0] == '0' && strings.Trim(cell, "0123456789") == ""
}

func (r *Rows) readPool(cell string) error {
	r.event.Pool = r.builder.Pool(cell)
	return nil
}

func (r *Rows) readAddr(cell string) (err error) {
	r.event.Addr, err = r.numbers.Uint(cell)
	return err
}

func (r *Rows) readTime(cell string) error {
	digits, negative := strings.CutPrefix(cell, "-")
	time, err := r.numbers.Uint(digits)
	if err == nil && time > math.MaxInt64 {
		err = errors.New("the time is beyond the year 2262")
	}
	if r.event.Time = int64(time); negative {
		r.event.Time = -r.event.Time
	}
	return err
}

var deviceName = regexp.MustCompile(`(?i)^(?:(?:cuda|gpu)[: ]?)?(-?\d+)(?:[.,]0+)?$`)

// readDevice, readLevel and readMemory pass over words that are not ours, since
// a user's own column may have so plain a name.
func (r *Rows) readDevice(cell string) error {
	device, err := strconv.ParseInt(cell, 10, 16)
	if err != nil {
		parts := deviceName.FindStringSubmatch(cell)
		if parts == nil {
			if strings.EqualFold(cell, "cpu") {
				r.event.Memory = trace.HostMemory
			}
			return nil
		}
		if device, err = strconv.ParseInt(parts[1], 10, 16); err != nil {
			return fmt.Errorf("%.40q is above the limit of %d", cell, math.MaxInt16)
		}
	}
	r.event.Device = int16(device)
	return nil
}

func (r *Rows) readLevel(cell string) error {
	r.event.Level, _ = trace.ParseLevel(strings.ToLower(cell))
	return nil
}

func (r *Rows) readMemory(cell string) error {
	if memory, ok := trace.ParseMemory(strings.ToLower(cell)); ok {
		r.event.Memory = memory
	}
	return nil
}

func (r *Rows) readLabel(cell string) error {
	r.event.Label = strings.Clone(cell)
	return nil
}

func (r *Rows) readScope(cell string) error {
	id, ok := r.scopes[cell]
	if !ok {
		id = r.builder.Scope(trace.ParseScope(cell))
		r.scopes[strings.Clone(cell)] = id
	}
	r.event.Scope = id
	return nil
}

func (r *Rows) readStack(cell string) error {
	id, ok := r.stacks[cell]
	if !ok {
		id = r.builder.Stack(trace.ParseStack(cell))
		r.stacks[strings.Clone(cell)] = id
	}
	r.event.Stack = id
	return nil
}
