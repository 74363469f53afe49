package compare

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/allocsim/allocsim/internal/progress"
	"github.com/allocsim/allocsim/internal/table"
	"github.com/allocsim/allocsim/policies"
)

// triesOfASearch is about how many limits the two searches of one policy try.
const triesOfASearch = 100

func (p *Plan) startProgress(ctx context.Context) *progress.Task {
	return progress.Start(ctx, "comparing", int64(len(p.Traces)*len(p.Policies))*triesOfASearch)
}

// share is the part of the progress bar that belongs to one policy on one trace. It moves
// with each limit tried, so that a slow policy does not look like a hang.
type share struct {
	task   *progress.Task
	policy policies.Spec
	tries  atomic.Int64
}

func (s *share) tried() {
	if s.tries.Add(1) < triesOfASearch {
		s.task.Add(1)
	}
	s.task.Describe(fmt.Sprintf("%.28s", table.Printable(s.policy.String()))) // a line that wraps cannot be drawn over
}

func (s *share) finish() { s.task.Add(triesOfASearch - min(s.tries.Load(), triesOfASearch-1)) }
