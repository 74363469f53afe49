package habits

import (
	"cmp"
	"slices"

	"github.com/allocsim/allocsim/analysis/internal/sites"
	"github.com/allocsim/allocsim/internal/idmap"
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
	mostSizes = 20_000
)

type repeatWatch struct {
	sizes    idmap.Map[sizeUse]
	forgetAt int
}

type sizeUse struct {
	size, times int64
	inUse       int32
	site        sites.ID
	overlaps    bool
}

// keyOf spreads the sites over the range of an int64, far further apart than the sizes of buffers.
func keyOf(site sites.ID, size int64) int64 {
	const spread = 0x2545F4914F6CDD1D
	return int64(site)*spread + size
}

func (w *repeatWatch) allocate(site sites.ID, size int64, counted bool) {
	use := w.sizes.Get(keyOf(site, size))
	if use == nil {
		w.makeRoom()
		w.sizes.Put(keyOf(site, size), sizeUse{site: site, size: size})
		use = w.sizes.Get(keyOf(site, size))
	}
	if use.inUse++; counted {
		use.times, use.overlaps = use.times+1, use.overlaps || use.inUse > 1
	}
}

func (w *repeatWatch) makeRoom() {
	if w.sizes.Len() < max(mostSizes, w.forgetAt) {
		return
	}
	var rare []int64
	for key, use := range w.sizes.All() {
		if use.inUse == 0 && use.times < fewestRepeats {
			rare = append(rare, key)
		}
	}
	for _, key := range rare {
		w.sizes.Take(key)
	}
	w.forgetAt = 2 * w.sizes.Len()
}

func (w *repeatWatch) letGo(site sites.ID, size int64) { w.sizes.Get(keyOf(site, size)).inUse-- }

// result returns the repeats with the most bytes in all, less those that are nothing beside the peak.
func (w *repeatWatch) result(table *sites.Table, peak int64) []Repeat {
	const leastShare = 0.01
	repeats := []Repeat{}
	for _, use := range w.sizes.All() {
		if r := (Repeat{table.Site(use.site), use.size, use.times}); r.Times >= fewestRepeats && !use.overlaps && r.volume() > leastShare*float64(peak) {
			repeats = append(repeats, r)
		}
	}
	slices.SortFunc(repeats, func(a, b Repeat) int {
		return cmp.Or(cmp.Compare(b.volume(), a.volume()), cmp.Compare(b.Size, a.Size), sites.Compare(a.Site, b.Site))
	})
	return repeats[:min(len(repeats), mostRepeats)]
}
