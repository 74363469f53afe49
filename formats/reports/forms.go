package reports

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// Source is the allocator or the program that wrote a message. A dump that does not show whether it is TensorFlow's or XLA's has none.
type Source string

// Purpose is what a server wanted the memory for.
type Purpose string

// The purposes.
const (
	Weights Purpose = "the weights"
	KVCache Purpose = "the KV cache"
	Compute Purpose = "the compute buffer"
	// Reservation is the share of the GPU that a server claims as it starts.
	Reservation Purpose = "its share of the GPU"
	// Requests is room in a KV cache that exists already.
	Requests Purpose = "a batch of requests"
)

// Fact names a number that a log states. One that is only true or false is 1 or missing.
type Fact string

// The facts that several sources have.
const (
	// Windows says that the text has Windows' paths.
	Windows Fact = "Windows"
	// OnHost says that the memory asked for was the host's.
	OnHost Fact = "on the host"
	// Pinned says that this was pinned memory.
	Pinned Fact = "pinned"
	// Retried says that the program tries again in another way after such a failure.
	Retried Fact = "retried"
	// Share is the part of the GPU that a server may take, and LeastShare the part that it needs before any KV cache.
	Share      Fact = "share"
	LeastShare Fact = "least share"
	// Context is the number of tokens that the KV cache was to hold.
	Context Fact = "context"
)

func init() { clue(Windows, `:\`, `\b[A-Za-z]:\\+\w`) }

// form is one kind of out-of-memory message. Its patterns ignore white space. In them % stands for a size with
// its unit, # for a whole number and ~ for any number.
type form struct {
	// starts match the beginning of the message. Each begins with a few words of plain text.
	starts  []string
	purpose Purpose
	// fallback makes the message count only in a text that has no better one, since it mostly echoes another.
	fallback bool
	// only, if set, is a fact without which the message tells of no failure.
	only Fact
	// endsInNumber cuts the message at the end of its line, where the next line's digits would run into its last figure.
	endsInNumber bool
	// figures and facts say where the message has each.
	figures figurePatterns
	facts   map[Fact]string
	// finish, if set, reads the rest.
	finish func(f *Failure, text string)

	source Source
}

type figurePatterns struct {
	gpu, request, limit, reserved, inUse, cached, privateCached, deviceTotal, deviceFree, process, others string
}

// opening is one of the starts of a form.
type opening struct {
	*form
	start string
	// sign is its plain text, by which a line is seen to hold it.
	sign string
}

var allForms []*form

// register adds the forms of one source.
func register(source Source, forms ...form) {
	for _, m := range forms {
		m.source = source
		allForms = append(allForms, &m)
	}
}

// openings are made on first use, since compiling them would take a good part of every command's start.
var openings = sync.OnceValue(func() (all []opening) {
	for _, m := range allForms {
		for _, start := range m.starts {
			sign, _ := regexp.MustCompile(placeholders.Replace(start)).LiteralPrefix()
			all = append(all, opening{m, start, strings.TrimSpace(sign)})
		}
	}
	return all
})

type brokenSign struct{ head, tail string }

// brokenSigns has each way in which a line's end can cut a sign, by the last byte of that line.
var brokenSigns = sync.OnceValue(func() *[256][]brokenSign {
	var ways [256][]brokenSign
	for _, o := range openings() {
		for cut := 1; cut < len(o.sign); cut++ {
			head := strings.TrimSpace(o.sign[:cut])
			ways[head[len(head)-1]] = append(ways[head[len(head)-1]], brokenSign{head, strings.TrimSpace(o.sign[cut:])})
		}
	}
	return &ways
})

// statement is a fact's value from some line on.
type statement struct {
	line  int
	value float64
}

// clue adds a pattern by which any line of a log states a fact. Unlike a form's, its spaces count.
func clue(fact Fact, hint, pattern string) {
	rules = append(rules, rule{hint, lazy(placeholders.Replace(pattern)), func(p *parser, groups []string) {
		if all, value := p.stated[fact], number(groups); len(all) == 0 || all[len(all)-1].value != value {
			p.stated[fact] = append(all, statement{p.line, value})
		}
	}})
}

// number reads the one group that matched, or is 1 for a pattern without groups.
func number(groups []string) float64 {
	if len(groups) == 0 {
		return 1
	}
	value, _ := strconv.ParseFloat(strings.Join(groups, ""), 64) // digits beyond its range give infinity, which the bound takes in
	return max(-1e15, min(value, 1e15))
}

var (
	placeholders = strings.NewReplacer("%", `(\d+(?:[.,]\d+)?(?:[kKMGTPE]i?B|bytes|[BKMGT]))`, "#", `(\d+)`, "~", `(-?\d+(?:\.\d+)?)`)
	// fields has the compiled patterns of the forms.
	fields sync.Map
)

func field(pattern string) *regexp.Regexp {
	compiled, seen := fields.Load(pattern)
	if !seen {
		compiled, _ = fields.LoadOrStore(pattern, regexp.MustCompile(placeholders.Replace(strings.ReplaceAll(pattern, " ", ""))))
	}
	return compiled.(*regexp.Regexp)
}

// groupsIn returns what a pattern's groups match, or nil if it does not.
func groupsIn(text, pattern string) []string {
	if pattern == "" {
		return nil
	}
	if groups := field(pattern).FindStringSubmatch(text); groups != nil {
		return groups[1:]
	}
	return nil
}

func has(text, pattern string) bool { return groupsIn(text, pattern) != nil }

func figureIn(text, pattern string) Figure { return figure(strings.Join(groupsIn(text, pattern), "")) }

func (m *form) read(text string) Failure {
	p := m.figures
	f := Failure{
		Source: m.source, Purpose: m.purpose, Facts: map[Fact]float64{}, Request: figureIn(text, p.request), Limit: figureIn(text, p.limit), Reserved: figureIn(text, p.reserved),
		InUse: figureIn(text, p.inUse), Cached: figureIn(text, p.cached), PrivateCached: figureIn(text, p.privateCached),
		DeviceTotal: figureIn(text, p.deviceTotal), DeviceFree: figureIn(text, p.deviceFree), Process: figureIn(text, p.process), Others: figureIn(text, p.others),
	}
	if gpu := groupsIn(text, p.gpu); gpu != nil {
		f.Allocator = "GPU " + strings.Join(gpu, "")
	}
	for fact, pattern := range m.facts {
		if groups := groupsIn(text, pattern); groups != nil {
			f.Facts[fact] = number(groups)
		}
	}
	if m.finish != nil {
		m.finish(&f, text)
	}
	return f
}

// Says reports whether the text states a fact, other than as 0.
func (f *Failure) Says(fact Fact) bool { return f.Facts[fact] != 0 }
