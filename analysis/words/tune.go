package words

import (
	"context"

	"github.com/allocsim/allocsim/analysis/tune"
)

// Tune words the outcome of a search of an allocator's settings.
func Tune(ctx context.Context, a *tune.Advice) Answer {
	s := Section{Title: "Settings tried"}
	s.Columns, s.Rows = a.Table().Cells()
	return Answer{Verdict: findings(a.Summary()...), Paste: a.Paste(), Sections: []Section{s}, Notes: a.Notes(ctx)}
}
