package fit

import (
	"reflect"
	"testing"

	"github.com/allocsim/allocsim/internal/testsupport/programtest"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/replay"
)

func TestOnlyTheSameReplayIsRemembered(t *testing.T) {
	p := programtest.New(t)
	p.Alloc(30*units.MiB, "")
	p.Alloc(30*units.MiB, "")
	p.Alloc(units.KiB, "")
	input := workloadOf(t, p, replay.Options{}).Input
	caching := must(policies.Parse("caching"))(t)
	counted, starts := *caching.Definition, 0
	counted.New = func(env policies.Env) (policies.Policy, error) {
		starts++
		return caching.New(env)
	}
	plain := policies.Spec{Definition: &counted}
	for _, c := range []struct {
		name    string
		options replay.Options
		replays int
	}{
		{"the first", replay.Options{Policy: plain}, 1},
		{"the same", replay.Options{Policy: plain}, 0},
		{"stopping at an OOM that never comes", replay.Options{Policy: plain, StopAtOOM: true}, 0},
		{"another option", replay.Options{Policy: must(plain.With("expandable_segments=true"))(t)}, 1},
		{"another window", replay.Options{Policy: plain, To: 1}, 1},
		{"an OOM that stops it", replay.Options{Policy: plain, Limit: 40 * units.MiB, StopAtOOM: true}, 1},
		{"an OOM that does not", replay.Options{Policy: plain, Limit: 40 * units.MiB}, 1},
		{"an observer", replay.Options{Policy: plain, Observe: func(*replay.Step) error { return nil }}, 1},
	} {
		starts = 0
		got := must(Replay(t.Context(), input, c.options))(t)
		if starts != c.replays {
			t.Errorf("%s: %d replays, want %d", c.name, starts, c.replays)
		}
		if want := must(input.Run(t.Context(), c.options))(t); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, but a replay gives %+v", c.name, got, want)
		}
	}
}
