package commands

import (
	"fmt"
	"strings"

	"github.com/allocsim/allocsim/analysis/compare"
)

// parseSweep reads KEY=A,B,C. A value may have commas inside square brackets.
func parseSweep(text string) (compare.Sweep, error) {
	cut := strings.IndexAny(text, "=:")
	if cut <= 0 {
		return compare.Sweep{}, fmt.Errorf("%q is not KEY=A,B,C, as in max_split_size_mb=64,128,256", text)
	}
	sweep := compare.Sweep{Key: strings.TrimSpace(text[:cut])}
	var value string
	for part := range strings.SplitSeq(text[cut+1:], ",") {
		if value += strings.TrimSpace(part); strings.Count(value, "[") > strings.Count(value, "]") {
			value += ","
			continue
		}
		if value == "" {
			return compare.Sweep{}, fmt.Errorf("%q has an empty value", text)
		}
		sweep.Values, value = append(sweep.Values, value), ""
	}
	if value != "" {
		return compare.Sweep{}, fmt.Errorf("%q lacks a closing bracket", text)
	}
	return sweep, nil
}
