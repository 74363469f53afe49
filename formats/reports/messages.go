package reports

import (
	"cmp"
	"regexp"
	"slices"
	"sort"
	"strings"
	"unicode"
)

// writer is one of the processes whose lines a log mixes.
type writer struct {
	rank string
	// previous is its last line, and previousAt the number of that.
	previous   string
	previousAt int
	// passage is nil between messages.
	passage    *passage
	tracebacks []*traceback
}

// passage gathers the lines around a message without their white space, so that
// it reads the same wherever a terminal or a web page broke it.
type passage struct {
	text []byte
	// offsets has the start in text of each of the lines.
	offsets, lines []int
	// linesLeft counts down to where the message must have ended.
	linesLeft int
	// lead is the words before the message, which a logger repeats on each of its lines.
	lead []string
	// before is the line before the passage, if that can be code.
	before string
}

const (
	longestMessageLines = 24
	longestMessageBytes = 4 << 10
	mostGatheredBytes   = 1 << 20
)

// lineBreaks are those of a message that was put into a quoted string or HTML.
var lineBreaks = strings.NewReplacer(`\n`, "", `\r`, "", "<br>", "", "<br/>", "", "<br />", "", "&nbsp;", "")

func (p *parser) writer() *writer {
	p.lastRank = cmp.Or(p.rank, p.lastRank)
	if p.writers[p.lastRank] == nil {
		p.writers[p.lastRank] = &writer{rank: p.lastRank}
	}
	return p.writers[p.lastRank]
}

// follow takes a line, without its rank, as a part of a message or of a traceback.
func (p *parser) follow(line string) {
	w := p.writer()
	w.followTraceback(line, p.line)
	switch at := firstSign(line); {
	case at >= 0:
		if w.passage == nil || len(w.passage.text) > mostGatheredBytes {
			p.finishPassage(w)
			w.open(line)
		}
		w.passage.add(withoutLead(line[:at], w.passage.lead)+line[at:], p.line)
		w.passage.linesLeft, w.passage.lead = longestMessageLines, strings.Fields(line[:at])
	case endsBrokenSign(w.previous, line):
		if w.passage == nil {
			w.open(line)
		}
		w.passage.add(withoutLead(line, w.passage.lead), p.line)
		w.passage.linesLeft = longestMessageLines
	case w.passage != nil:
		w.passage.add(withoutLead(line, w.passage.lead), p.line)
		if w.passage.linesLeft--; w.passage.linesLeft == 0 {
			p.finishPassage(w)
		}
	}
	w.previous, w.previousAt = line, p.line
}

var call = regexp.MustCompile(`^\s*(?:return |[\w, ]+ = )?[\w.]+\(`)

// open begins a passage with the line before, where the message may have begun.
func (w *writer) open(line string) {
	w.passage = &passage{lead: strings.Fields(w.previous)}
	if endsBrokenSign(w.previous, line) {
		w.passage.add(w.previous, w.previousAt)
	} else if call.MatchString(w.previous) {
		w.passage.before = strings.TrimSpace(w.previous)
	}
}

func (m *passage) add(line string, number int) {
	m.offsets, m.lines = append(m.offsets, len(m.text)), append(m.lines, number)
	m.text = append(m.text, strings.Map(dropLayout, lineBreaks.Replace(line))...)
}

// firstSign returns where the first sign of a message is, or -1.
func firstSign(line string) int {
	first := -1
	for _, o := range openings() {
		if at := strings.Index(line, o.sign); at >= 0 && (first < 0 || at < first) {
			first = at
		}
	}
	return first
}

func endsBrokenSign(previous, line string) bool {
	if previous = strings.TrimRight(previous, " \t|│"); previous != "" {
		for _, way := range brokenSigns()[previous[len(previous)-1]] {
			if strings.HasSuffix(previous, way.head) && strings.Contains(line, way.tail) {
				return true
			}
		}
	}
	return false
}

// withoutLead drops the first words of a line that are those of the lead but for their
// digits, as timestamps are. A number after the last such word belongs to the message.
func withoutLead(line string, lead []string) string {
	words, shared := strings.Fields(line), 0
	for i := range min(len(words), len(lead)) {
		shape := strings.Map(dropDigit, words[i])
		if shape != strings.Map(dropDigit, lead[i]) {
			break
		}
		if strings.Trim(shape, ".,") != "" {
			shared = i + 1
		}
	}
	return strings.Join(words[shared:], " ")
}

func dropDigit(r rune) rune {
	if unicode.IsDigit(r) {
		return -1
	}
	return r
}

// dropLayout drops white space, and the marks of quotations, comments and boxes.
func dropLayout(r rune) rune {
	if unicode.IsSpace(r) || strings.ContainsRune(">#*`|│", r) {
		return -1
	}
	return r
}

var (
	// thousands matches the separator that some locales put into "1,010.00 MiB".
	thousands = regexp.MustCompile(`(\d)[.,](\d{3})([.,]\d+[KMGTPE]|bytes)`)
	// grouped matches a count of bytes with several such separators.
	grouped = regexp.MustCompile(`\d{1,3}(?:,\d{3}){2,}bytes`)
)

func withoutSeparators(text string) string {
	text = grouped.ReplaceAllStringFunc(text, func(count string) string { return strings.ReplaceAll(count, ",", "") })
	return thousands.ReplaceAllString(text, "$1$2$3")
}

// start is where a message begins in a passage.
type start struct {
	*form
	from, to int
}

// startsIn returns the starts in their order, without those that lie within another. Fallbacks do not count there.
func startsIn(text string) (starts []start) {
	var all []start
	for _, o := range openings() {
		for _, at := range field(o.start).FindAllStringIndex(text, -1) {
			all = append(all, start{o.form, at[0], at[1]})
		}
	}
	slices.SortStableFunc(all, func(a, b start) int { return a.from - b.from })
	taken := 0
	for _, s := range all {
		if s.from >= taken {
			if starts = append(starts, s); !s.fallback {
				taken = s.to
			}
		}
	}
	return starts
}

func (p *parser) finishPassage(w *writer) {
	m := w.passage
	if m == nil {
		return
	}
	w.passage = nil
	text := string(m.text)
	next := len(text)
	for _, s := range slices.Backward(startsIn(text)) {
		end := max(s.to, min(next, s.from+longestMessageBytes))
		if s.endsInNumber {
			end = min(end, m.endOfNumber(s.to))
		}
		failure := s.read(withoutSeparators(text[s.from:end]))
		if failure.Line = m.lines[sort.SearchInts(m.offsets, s.from+1)-1]; failure.Line == m.lines[0] {
			failure.Before = m.before
		}
		p.mentions = append(p.mentions, mention{Failure: failure, by: w, column: s.from, raisedAt: failure.Line, fallback: s.fallback, only: s.only})
		if !s.fallback {
			next = s.from
		}
	}
}

// endOfNumber returns the end of the line that has an offset, or of the next if that has only more digits.
func (m *passage) endOfNumber(offset int) int {
	ends := m.offsets[sort.SearchInts(m.offsets, offset):]
	ends = append(slices.Clone(ends[:min(2, len(ends))]), len(m.text), len(m.text))
	if strings.Trim(string(m.text[ends[0]:ends[1]]), "0123456789") == "" {
		return ends[1]
	}
	return ends[0]
}
