package words

import "github.com/allocsim/allocsim/analysis/diff"

// Diff words why the peak moved between two runs.
func Diff(r *diff.Report) Answer {
	return Answer{Verdict: findings(r.Summary...), Sections: r.Tables(), Notes: r.Notes}
}
