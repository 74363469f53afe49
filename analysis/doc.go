// Package analysis holds the questions that can be put to a trace, a sub-package for each.
//
// Each has an entry point that returns typed values, and a runnable example. Package
// [github.com/allocsim/allocsim/analysis/words] turns those values into sentences and tables,
// and package [github.com/allocsim/allocsim/plots] into figures.
package analysis
