package habits

import (
	"cmp"
	"maps"
	"slices"

	"github.com/allocsim/allocsim/internal/analysis/sites"
	"github.com/allocsim/allocsim/replay"
)

// Repeat is a size that one site allocates again and again, never using two at once: one buffer would do.
type Repeat struct {
	Site  sites.Site `json:"site,omitzero"`
	Size  int64      `json:"size_bytes"`
	Times int64      `json:"times"`
}

func (r Repeat) volume() float64 { return float64(r.Size) * float64(r.Times) }

const (
	fewestRepeats = 10
	mostRepeats   = 100
	// mostSizes is where idle sizes that have seldom come are forgotten, to bound
	// the memory for a trace whose sizes hardly repeat.
	mostSizes = 1 << 16
)

type repeatWatch struct {
	sizes map[siteSize]*sizeUse
	// byIndex has, by Allocation.Index, the size of each allocation in use.
	byIndex  []*sizeUse
	forgetAt int
}

type siteSize struct {
	site sites.ID
	size int64
}

type sizeUse struct {
	times, inUse int64
	overlaps     bool
}

func (w *repeatWatch) allocate(a *replay.Allocation, site sites.ID, counted bool) {
	key := siteSize{site, a.Request.Size}
	use := w.sizes[key]
	if use == nil {
		w.makeRoom()
		use = &sizeUse{}
		w.sizes[key] = use
	}
	if use.inUse++; counted {
		use.times, use.overlaps = use.times+1, use.overlaps || use.inUse > 1
	}
	w.byIndex = reach(w.byIndex, a.Index)
	w.byIndex[a.Index] = use
}

func (w *repeatWatch) makeRoom() {
	if w.sizes == nil {
		w.sizes = map[siteSize]*sizeUse{}
	}
	if len(w.sizes) >= max(mostSizes, w.forgetAt) {
		maps.DeleteFunc(w.sizes, func(_ siteSize, use *sizeUse) bool { return use.inUse == 0 && use.times < fewestRepeats })
		w.forgetAt = 2 * len(w.sizes)
	}
}

func (w *repeatWatch) letGo(a *replay.Allocation) { w.byIndex[a.Index].inUse-- }

// result returns the repeats with the most bytes in all, less those that are nothing beside the peak.
func (w *repeatWatch) result(table *sites.Table, peak int64) []Repeat {
	const leastShare = 0.01
	repeats := []Repeat{}
	for key, use := range w.sizes {
		if r := (Repeat{table.Site(key.site), key.size, use.times}); r.Times >= fewestRepeats && !use.overlaps && r.volume() > leastShare*float64(peak) {
			repeats = append(repeats, r)
		}
	}
	slices.SortFunc(repeats, func(a, b Repeat) int {
		return cmp.Or(cmp.Compare(b.volume(), a.volume()), cmp.Compare(b.Size, a.Size),
			cmp.Compare(a.Site.File, b.Site.File), a.Site.Line-b.Site.Line, cmp.Compare(a.Site.Function, b.Site.Function))
	})
	return repeats[:min(len(repeats), mostRepeats)]
}
