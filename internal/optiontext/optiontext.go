// Package optiontext reads a list of options as PyTorch's allocator does.
package optiontext

import "strings"

// Split drops all white space, and cuts at the commas outside brackets.
func Split(options string) []string {
	options = strings.Join(strings.Fields(options), "") + ","
	var items []string
	depth, start := 0, 0
	for i, r := range options {
		switch {
		case r == '[':
			depth++
		case r == ']':
			depth--
		case r == ',' && (depth <= 0 || i == len(options)-1):
			if i > start {
				items = append(items, options[start:i])
			}
			start = i + 1
		}
	}
	return items
}
