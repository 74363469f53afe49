// Package benchmarks measures the allocsim command as a whole process, on real
// traces repeated to length. docs/performance.md has the command and the figures.
package benchmarks
