package words

import "github.com/allocsim/allocsim/analysis/diff"

// Diff words why the peak moved between two runs.
func Diff(r *diff.Report) Answer {
	return Answer{Verdict: findings(r.Summary...), Sections: r.Tables(), Notes: r.Notes}
}

// DiffCause names a cause in a few words, as for a label.
func DiffCause(cause diff.Name) string { return cause.Title() }
