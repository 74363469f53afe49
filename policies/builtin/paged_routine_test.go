package builtin_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/replay"
)

// loop writes the requests of a training loop whose sizes leave holes that no best fit can use.
type loop struct {
	rows    strings.Builder
	events  int64
	sizes   []int64
	batches int
	// side is the stream that gathers each layer's weights.
	side int
	// keepsOutput frees a step's output only once the next step has made its own.
	keepsOutput bool
	steps       int
}

const layers = 12

func (l *loop) row(format string, values ...any) {
	fmt.Fprintf(&l.rows, format+"\n", values...)
	l.events++
}

func (l *loop) alloc(name string, number, size, stream int) {
	l.row("alloc,%s%d,%d,%d", name, number, l.sizes[size], stream)
}

func (l *loop) free(name string, number int) { l.row("free,%s%d,,", name, number) }

func (l *loop) draw(seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	l.sizes = nil
	for _, mebibytes := range []int64{60, 90, 150, 200, 900, 700} {
		l.sizes = append(l.sizes, (mebibytes+random.Int64N(mebibytes))*units.MiB+512*random.Int64N(2048))
	}
}

func (l *loop) step() {
	for batch := range max(1, l.batches) {
		for layer := range layers {
			l.alloc("weights", layer, 2, l.side)
			l.alloc("temporary", layer, 0, 0)
			l.alloc("activation", layer, 1, 0)
			l.free("temporary", layer)
			l.free("weights", layer)
		}
		l.alloc("logits", 0, 4, 0)
		l.alloc("output", l.steps, 5, 0)
		l.free("logits", 0)
		if !l.keepsOutput {
			l.free("output", l.steps)
		} else if l.steps > 0 {
			l.free("output", l.steps-1)
		}
		for layer := layers - 1; layer >= 0; layer-- {
			l.alloc("weights", layer, 2, l.side)
			l.alloc("gradient", batch*layers+layer, 3, 0)
			l.free("activation", layer)
			l.free("weights", layer)
			if batch > 0 {
				l.free("gradient", batch*layers+layer)
			}
		}
	}
	for layer := range layers {
		l.free("gradient", layer)
	}
	l.steps++
}

func (l *loop) run(steps int) {
	for range steps {
		l.step()
	}
}

// replayFrom checks every block that paged hands out, and counts from an event on.
func (l *loop) replayFrom(t *testing.T, policy string, event int64) *replay.Result {
	spec := parse(t, policy)
	checked := *spec.Definition
	checked.Unchecked, spec.Definition = false, &checked
	return replayed(t, "-", "op,id,size,stream\n"+l.rows.String(), replay.Options{Policy: spec, From: event})
}

func TestPagedStopsMovingPagesOnceAStepRepeats(t *testing.T) {
	for name, c := range map[string]struct {
		shape  func(*loop)
		before func(*loop)
	}{
		"one stream":              {shape: func(*loop) {}},
		"a second stream":         {shape: func(l *loop) { l.side = 1 }},
		"accumulated batches":     {shape: func(l *loop) { l.batches = 3 }},
		"an output that lives on": {shape: func(l *loop) { l.keepsOutput = true }},
		"after empty_cache":       {shape: func(*loop) {}, before: func(l *loop) { l.run(8); l.row("empty_cache,,,") }},
		"after other sizes":       {shape: func(*loop) {}, before: func(l *loop) { l.run(6); l.sizes[3] += 100 * units.MiB }},
		"after an evaluation": {shape: func(*loop) {}, before: func(l *loop) {
			l.run(8)
			for batch := range 20 {
				l.alloc("evaluated", batch, batch%6, 0)
				l.free("evaluated", batch)
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(12) {
				l := &loop{}
				c.shape(l)
				if l.draw(seed); c.before != nil {
					c.before(l)
				}
				l.run(20)
				settled := l.events
				l.run(10)
				whole, late := l.replayFrom(t, "paged", 0), l.replayFrom(t, "paged", settled)
				percent := int64(1)
				if l.side != 0 {
					percent = 9
				}
				if requested := whole.PeakRequested.Requested; whole.PeakReserved.Reserved > requested+requested*percent/100 {
					t.Errorf("seed %d: it holds %d bytes for %d", seed, whole.PeakReserved.Reserved, requested)
				}
				if late.DeviceCalls != (replay.DeviceCalls{}) || late.StreamWaits > 10*8 {
					t.Errorf("seed %d: the last ten steps made %+v calls and %d waits", seed, late.DeviceCalls, late.StreamWaits)
				}
			}
		})
	}
}

// tune promises a peak from a few steps, and a layout that is learnt later must not exceed it.
func TestALayoutForSeveralStreamsStaysWithinAGenerousSlack(t *testing.T) {
	for seed := range uint64(12) {
		l := &loop{side: 1}
		l.draw(seed)
		l.sizes[2] *= 8
		l.run(20)
		result := l.replayFrom(t, "paged:slack=0.09", 0)
		if requested := result.PeakRequested.Requested; result.PeakReserved.Reserved > requested+requested*9/100 {
			t.Errorf("seed %d: it holds %d bytes for %d", seed, result.PeakReserved.Reserved, requested)
		}
	}
}
