// Package minimalloc reads and writes the CSV of Google's MiniMalloc: a row a
// buffer, live from lower up to but not including upper.
package minimalloc

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/trace/formats/internal/plain"
	"github.com/allocsim/allocsim/trace/formats/internal/sheet"
)

// lastTime is the older column for upper, which holds the last time at which a buffer is live.
const lastTime = "end"

// columnsOf names the columns of id, lower, upper, size, offset and gaps, as MiniMalloc itself takes them.
func columnsOf(h sheet.Header) []string {
	either := func(names ...string) string {
		return names[max(0, slices.IndexFunc(names, func(name string) bool { return h.Has(name) }))]
	}
	return []string{either("id", "buffer", "buffer_id"), either("lower", "start", "begin"), either("upper", lastTime), "size", "offset", "gaps"}
}

func isHeader(h sheet.Header) bool {
	return h.Has(columnsOf(h)[1:4]...) && !h.Has("op") && !h.Has("kind")
}

// Detect reports whether text begins like a MiniMalloc problem or solution.
func Detect(head []byte) bool { return sheet.Detect(head, isHeader) }

type buffer struct{ id, size, offset string }

// edge is one end of a buffer's life.
type edge struct {
	time   int64
	begins bool
	buffer int
}

type problem struct {
	numbers       sheet.Numbers
	columns       []string
	buffers       []buffer
	edges         []edge
	empty, gapped int
	sum           int64
}

// Read adds to b an allocation and a free for each buffer, in order of time.
func Read(r io.Reader, b *trace.Builder) error {
	table, err := sheet.NewReader(r, isHeader)
	if err != nil {
		return err
	}
	p := problem{numbers: table.Numbers, columns: columnsOf(table.Header)}
	if err := table.EachOf(p.columns, p.row); err != nil {
		return err
	}
	if p.columns[2] == lastTime {
		b.Meta.Notes = append(b.Meta.Notes, `As in minimalloc, a buffer is still live at its "end"; name the column "upper" if it is free by then.`)
	}
	if p.empty > 0 {
		b.Meta.Notes = append(b.Meta.Notes, fmt.Sprintf("Buffers that are never live, as lower equals upper (%d), were left out.", p.empty))
	}
	if p.gapped > 0 {
		b.Meta.Notes = append(b.Meta.Notes, fmt.Sprintf("Buffers with gaps (%d) are taken as live throughout, which may overstate the peak.", p.gapped))
	}
	b.Meta.FlushesRecorded = true
	return p.addTo(b)
}

func (p *problem) row(cells []string) error {
	lower, err := p.time(cells[1])
	if err != nil {
		return fmt.Errorf("%s: %w", p.columns[1], err)
	}
	upper, err := p.time(cells[2])
	if err != nil {
		return fmt.Errorf("%s: %w", p.columns[2], err)
	}
	if p.columns[2] == lastTime {
		upper++
	}
	size, err := p.numbers.Size(cells[3])
	if err != nil {
		return fmt.Errorf("size: %w", err)
	}
	isSum := size == p.sum && len(p.buffers) > 1 && slices.Contains([]string{"total", "sum", "grand total"}, strings.ToLower(cells[0]))
	switch p.sum += size; {
	case isSum:
		return fmt.Errorf("%q is the sum of the rows above and no buffer: remove it", cells[0])
	case upper < lower:
		return fmt.Errorf("%s %s is below %s %d", p.columns[2], cells[2], p.columns[1], lower)
	case upper == lower:
		p.empty++
		return nil
	case cells[5] != "":
		p.gapped++
	}
	index := len(p.buffers)
	p.buffers = append(p.buffers, buffer{cmp.Or(sheet.Text(cells[0]), "buffer "+strconv.Itoa(index)), cells[3], cells[4]})
	p.edges = append(p.edges, edge{lower, true, index}, edge{upper, false, index})
	return nil
}

func (p *problem) time(cell string) (int64, error) {
	digits, negative := strings.CutPrefix(cell, "-")
	time, err := p.numbers.Uint(digits)
	if err == nil && time >= math.MaxInt64 {
		err = fmt.Errorf("%s is too large", cell)
	}
	if negative {
		return -int64(time), err
	}
	return int64(time), err
}

func (p *problem) addTo(b *trace.Builder) error {
	// Lives are half-open, so at one time the frees come first.
	slices.SortStableFunc(p.edges, func(a, b edge) int {
		switch {
		case a.time != b.time || a.begins == b.begins:
			return cmp.Compare(a.time, b.time)
		case a.begins:
			return 1
		}
		return -1
	})
	rows, err := plain.NewRows(sheet.Header{"op", "id", "size", "addr"}, p.numbers, b)
	if err != nil {
		return err
	}
	for _, e := range p.edges {
		buffer, kind := p.buffers[e.buffer], trace.Free
		if e.begins {
			kind = trace.Alloc
		}
		if err := rows.Add([]string{kind.String(), buffer.id, buffer.size, buffer.offset}); err != nil {
			return fmt.Errorf("buffer %.40q at time %d: %w", buffer.id, e.time, err)
		}
	}
	return nil
}
