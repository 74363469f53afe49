package plots

import "github.com/allocsim/allocsim/plots/internal/chart"

// Page is the format and size in which a figure is written.
type Page = chart.Page

// FormatOf and ParseLength read the parts of a Page.
var (
	FormatOf    = chart.FormatOf
	ParseLength = chart.ParseLength
)
