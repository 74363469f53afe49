// Package sites finds the line of the user's program that a stack stands for,
// passing over the frames of the framework, its libraries and the interpreter.
package sites

import (
	"fmt"
	"strings"

	"github.com/allocsim/allocsim/trace"
)

// Site is one line of a program. The zero Site stands for an event without a stack.
type Site struct {
	File     string `json:"file"`
	Line     int    `json:"line"`
	Function string `json:"function"`
}

// Known reports whether there was a stack to find the site in.
func (s Site) Known() bool { return s != Site{} }

// String returns "train.py:12 (step)", with no more of the path than a reader needs.
func (s Site) String() string {
	const longestFunction = 60
	place, function := shortPath(s.File), s.Function
	if s.Line > 0 && place != "" {
		place = fmt.Sprintf("%s:%d", place, s.Line)
	}
	if name := []rune(function); len(name) > longestFunction {
		function = string(name[:longestFunction]) + "..."
	}
	switch {
	case place == "" && function == "":
		return "(no stack)"
	case place == "" || function == "":
		return place + function
	}
	return fmt.Sprintf("%s (%s)", place, function)
}

func shortPath(file string) string {
	if file == unknownFile {
		return ""
	}
	file = slashed(file)
	if below, installed := belowPackages(file); installed {
		return below
	}
	parts := strings.Split(file, "/")
	return strings.Join(parts[max(0, len(parts)-2):], "/")
}

// Of returns the innermost of the frames that are nearest to being the user's own.
func Of(frames []trace.Frame) Site {
	var site Site
	best := Runtime + 1
	for _, frame := range frames {
		if origin := OriginOf(frame); origin < best {
			site, best = Site(frame), origin
		}
	}
	return site
}

// ID numbers the distinct sites of a [Table] densely, from 0 for the zero Site.
type ID int32

// Table finds the site of each stack of one trace once. It is not for concurrent use.
type Table struct {
	symbols *trace.Symbols
	byStack []ID // the id plus one, so that 0 is a stack not yet seen
	ids     map[Site]ID
	sites   []Site
}

// NewTable returns a table for the stacks of a trace.
func NewTable(symbols *trace.Symbols) *Table {
	return &Table{symbols: symbols, ids: map[Site]ID{{}: 0}, sites: []Site{{}}}
}

// ID returns the number of a stack's site.
func (t *Table) ID(stack trace.StackID) ID {
	if missing := int(stack) + 1 - len(t.byStack); missing > 0 {
		t.byStack = append(t.byStack, make([]ID, missing)...)
	}
	if t.byStack[stack] == 0 {
		site := Of(t.symbols.Stack(stack))
		id, seen := t.ids[site]
		if !seen {
			id = ID(len(t.sites))
			t.ids[site], t.sites = id, append(t.sites, site)
		}
		t.byStack[stack] = id + 1
	}
	return t.byStack[stack] - 1
}

// Site returns the site of a number that ID gave out.
func (t *Table) Site(id ID) Site { return t.sites[id] }

// Of returns a stack's site.
func (t *Table) Of(stack trace.StackID) Site { return t.Site(t.ID(stack)) }
