package parallel

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
)

func TestNestedJobsKeepTheirOrderAndShareTheCores(t *testing.T) {
	var running, excess atomic.Int64
	square := func(ctx context.Context, n int) (int, error) {
		return OnCore(ctx, func() (int, error) {
			if running.Add(1) > int64(cap(cores)) {
				excess.Add(1)
			}
			defer running.Add(-1)
			runtime.Gosched()
			return n * n, nil
		})
	}
	rows := slices.Repeat([][]int{{3, 1, 2}}, 100)
	got, err := Map(t.Context(), rows, func(ctx context.Context, row []int) ([]int, error) { return Map(ctx, row, square) })
	if err != nil || excess.Load() > 0 || !slices.Equal(slices.Concat(got...), slices.Repeat([]int{9, 1, 4}, 100)) {
		t.Errorf("got %v, %v, with %d jobs beyond the cores", got, err, excess.Load())
	}
}

func TestAFailureCancelsTheRestAndIsTheErrorReturned(t *testing.T) {
	cause := errors.New("the cause")
	_, err := Map(t.Context(), []bool{false, true, false}, func(ctx context.Context, fails bool) (int, error) {
		if fails {
			return 0, cause
		}
		<-ctx.Done()
		return 0, ctx.Err()
	})
	if !errors.Is(err, cause) {
		t.Errorf("err = %v", err)
	}
}
