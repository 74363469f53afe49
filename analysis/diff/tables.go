package diff

import (
	"cmp"
	"fmt"

	"github.com/allocsim/allocsim/internal/section"
	"github.com/allocsim/allocsim/internal/units"
)

// listedSites is the number of a cause's sites that get a row of their own.
const listedSites = 6

// Tables returns the account of the peaks and then each cause's sites, or nothing if no figure differs.
func (r *Report) Tables() []section.Section {
	if r.samePeaks() && len(r.Causes) == 0 {
		return nil
	}
	tables := []section.Section{r.peaksTable()}
	for i := range r.Causes {
		tables = append(tables, r.Causes[i].table())
	}
	return tables
}

func (r *Report) peaksTable() section.Section {
	t := section.Section{Columns: []string{"peak", ">A", ">B", ">B - A", ">bytes"}}
	t.Say("Allocated and reserved are each the requested peak plus the rows beneath them.")
	row := func(title string, a, b int64) {
		t.Row(title, units.Bytes(a), units.Bytes(b), signed(b-a), units.Count(b-a))
	}
	parts := func(a, b []Part) {
		for i, part := range a {
			if part.Bytes != 0 || b[i].Bytes != 0 {
				row("  "+part.title, part.Bytes, b[i].Bytes)
			}
		}
	}
	row("requested", r.A.PeakRequested, r.B.PeakRequested)
	for _, c := range r.Causes {
		t.Row("  "+string(c.Cause), "", "", signed(c.Bytes), units.Count(c.Bytes))
	}
	row("allocated", r.A.PeakAllocated, r.B.PeakAllocated)
	parts(r.A.ToAllocated, r.B.ToAllocated)
	row("reserved", r.A.PeakReserved, r.B.PeakReserved)
	parts(r.A.ToReserved, r.B.ToReserved)
	return t
}

func (c *Cause) table() section.Section {
	t := section.Section{Title: fmt.Sprintf("%s: %s", c.Cause, signed(c.Bytes))}
	if c.Parting != nil {
		t.Say("The runs first part in this way %s.", c.Parting)
	}
	t.Say("The table counts only the buffers that differ, and gives their mean times in allocations.")
	t.Columns = []string{"site", ">B - A", ">buffers in A", ">in B", ">largest in A", ">in B", ">lifetime in A", ">in B"}
	if c.Cause == StreamWait {
		t.Columns[4] = ">wait in A"
	}
	rest := int64(0)
	for i, site := range c.Sites {
		if i >= listedSites {
			rest += site.Bytes
			continue
		}
		a, b := site.A.cells(c.Cause), site.B.cells(c.Cause)
		t.Row(cmp.Or(site.place(), "no stack, up to "+units.Bytes(cmp.Or(site.A.LargestBytes, site.B.LargestBytes))), signed(site.Bytes), a[0], b[0], a[1], b[1], a[2], b[2])
	}
	if more := len(c.Sites) - listedSites; more > 0 {
		t.Row(units.Plural(more, "more site"), signed(rest), "", "", "", "", "", "")
	}
	if c.OtherBytes != 0 {
		t.Row("unchanged, but live at one peak", signed(c.OtherBytes), "", "", "", "", "", "")
	}
	return t
}

func (u *Usage) cells(cause Name) [3]string {
	if u.Buffers == 0 {
		return [3]string{"0", "-", "-"}
	}
	cells := [3]string{units.Count(u.Buffers), units.Bytes(u.LargestBytes), mean(u.Lifetime)}
	if cause == StreamWait {
		cells[1] = mean(u.Wait)
	}
	if u.NeverFreed == u.Buffers {
		cells[2] = "never freed"
	}
	return cells
}
