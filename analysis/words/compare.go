package words

import (
	"context"

	"github.com/allocsim/allocsim/analysis/compare"
)

// Compare words a comparison of policies. Rows come by rank if byRank is set, and else in the plan's order.
func Compare(ctx context.Context, c *compare.Comparison, byRank bool) Answer {
	ranking := Section{Title: "Ranking", Sentences: []string{compare.Legend}}
	ranking.Columns, ranking.Rows = c.Table(byRank).Cells()
	return Answer{Sections: []Section{ranking}, Notes: c.Notes(ctx)}
}
