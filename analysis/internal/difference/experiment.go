package difference

import (
	"context"
	"errors"

	"github.com/allocsim/allocsim/internal/idmap"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

// Experiment is a replay of A's requests with B's free times.
type Experiment struct {
	// Baseline is A's peak reserved on the model of the driver, which the experiment must use.
	Baseline     int64 `json:"baseline_reserved_bytes"`
	PeakReserved int64 `json:"peak_reserved_bytes"`
	// Reproduced is the change from the baseline, and Share its part of the shift from A
	// to B, where 1 is all of it. Share is null if there was no shift.
	Reproduced int64    `json:"reproduced_bytes"`
	Share      *float64 `json:"share"`
	// NewOOMs counts the failures beyond the baseline's; each makes the peak too low.
	NewOOMs int64 `json:"new_ooms"`
}

func experiment(ctx context.Context, a *side, options replay.Options, own *replay.Result, shift int64) (*Experiment, error) {
	options.Modelled = true
	results := [2]*replay.Result{own}
	err := both(func() (err error) {
		if own.AddressSource != replay.FromModel {
			results[0], err = a.Input.Run(ctx, options)
		}
		return err
	}, func() (err error) {
		results[1], err = replayRetimed(ctx, a, options)
		return err
	})
	if err != nil {
		return nil, err
	}
	e := &Experiment{Baseline: results[0].PeakReserved.Reserved, PeakReserved: results[1].PeakReserved.Reserved, NewOOMs: max(0, results[1].OOMs-results[0].OOMs)}
	if e.Reproduced = e.PeakReserved - e.Baseline; shift != 0 {
		e.Share = new(float64(e.Reproduced) / float64(shift))
		if e.Reproduced == 0 {
			*e.Share = 0 // not minus zero
		}
	}
	return e, nil
}

func replayRetimed(ctx context.Context, a *side, options replay.Options) (result *replay.Result, err error) {
	t, err := retimed(ctx, a)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, t.Close()) }()
	t.Name = a.Input.Trace.Name + " with the other run's free times"
	input, err := replay.Select(ctx, t, replay.Selection{})
	if err != nil {
		return nil, err
	}
	return input.Run(ctx, options)
}

// retimer copies a run, moving the frees that the other run has at other times.
// In the copy an allocation's id is its index.
type retimer struct {
	*side
	builder *trace.Builder
	// unmoved has the index of each live allocation whose free stays where it is.
	unmoved idmap.Map[int32]
	// due has the moved frees of each time to come.
	due  map[int32][]dueFree
	time int32
}

type dueFree struct {
	kind  trace.Kind
	index int32
}

func retimed(ctx context.Context, s *side) (*trace.Trace, error) {
	source := s.Input.Trace
	flushes, err := s.Input.Flushes(ctx)
	if err != nil {
		return nil, err
	}
	r := &retimer{side: s, builder: trace.NewBuilder(), due: map[int32][]dueFree{}}
	defer r.builder.Discard()
	r.builder.Meta = source.Meta
	fields := trace.FieldID | trace.FieldSize | trace.FieldStream | trace.FieldPool
	if source.Count(trace.PoolRetain)+source.Count(trace.SetOptions) > 0 {
		fields |= trace.FieldLabel
	}
	err = source.Scan(ctx, fields, func(first int64, events []trace.Event) (err error) {
		for i := 0; i < len(events) && err == nil; i++ {
			if len(flushes) > 0 && flushes[0] == first+int64(i) {
				flushes, err = flushes[1:], r.add(trace.Event{Kind: trace.EmptyCache})
			}
			if err == nil && s.Input.Track.Includes(&events[i]) {
				err = r.copy(&events[i])
			}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return r.builder.Finish()
}

func (r *retimer) add(e trace.Event) error {
	e.Device, e.Level = int16(r.Input.Track.Device), r.Input.Track.Level
	return r.builder.Add(e)
}

// copy leaves out what the recorded allocator did, which would not hold with other frees.
func (r *retimer) copy(e *trace.Event) error {
	copied := trace.Event{Kind: e.Kind, Size: e.Size, Stream: e.Stream}
	if e.Pool != 0 {
		copied.Pool = r.builder.Pool(r.Input.Trace.Pool(e.Pool))
	}
	switch {
	case e.Kind == trace.Alloc || e.Kind == trace.StartBlock:
		return r.allocate(e.ID, copied)
	case e.Kind == trace.FreeRequested || e.Kind == trace.Free:
		index := r.unmoved.Get(e.ID)
		if index == nil {
			return nil
		}
		if copied.ID = int64(*index); e.Kind == trace.Free {
			r.unmoved.Take(e.ID)
		}
	case e.Kind == trace.OOM || e.Kind.IsControl():
		copied.Label = e.Label
	default:
		return nil
	}
	return r.add(copied)
}

func (r *retimer) allocate(id int64, e trace.Event) error {
	index := r.time
	if moved := r.withOthersFree(index); moved == r.asRecorded(index) {
		r.unmoved.Put(id, index)
	} else {
		if moved.Ask < moved.Done {
			r.due[moved.Ask] = append(r.due[moved.Ask], dueFree{trace.FreeRequested, index})
		}
		if moved.Done < r.End() {
			r.due[moved.Done] = append(r.due[moved.Done], dueFree{trace.Free, index})
		}
	}
	e.Kind, e.ID = trace.Alloc, int64(index)
	err := r.add(e)
	r.time++
	for _, free := range r.due[r.time] {
		if err == nil {
			err = r.add(trace.Event{Kind: free.kind, ID: int64(free.index)})
		}
	}
	delete(r.due, r.time)
	return err
}
