package reports

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"sort"
	"strings"
	"unicode"

	"github.com/allocsim/allocsim/trace"
)

// messageReader follows PyTorch's messages, one at a time for each process.
type messageReader struct {
	open map[string]*passage
	// rank is that of the last line that had one: a terminal wraps a line without repeating its prefix.
	rank string
	// firstMention is the first line that says "CUDA out of memory", with figures or without.
	firstMention int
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
}

const (
	longestMessageLines = 24
	longestMessageBytes = 4 << 10
	mostGatheredBytes   = 1 << 20
)

var (
	messageSigns = []string{"OutOfMemoryError", "out of memory", "Tried"}
	// lineBreaks are those of a message that was put into JSON or HTML.
	lineBreaks = strings.NewReplacer(`\n`, "", `\r`, "", "<br>", "", "<br/>", "", "<br />", "", "&nbsp;", "")
)

func (p *parser) readMessage(line string) {
	r := &p.messages
	r.rank = cmp.Or(p.rank, r.rank)
	m := r.open[r.rank]
	if lead, begins := beforeMessage(line); begins {
		if m == nil || len(m.text) > mostGatheredBytes {
			p.finishPassage(r.rank)
			m = &passage{}
			r.open[r.rank] = m
		}
		m.linesLeft, m.lead = longestMessageLines, strings.Fields(lead)
		if r.firstMention == 0 && (strings.Contains(line, "CUDA out of memory") || strings.Contains(line, "HIP out of memory")) {
			r.firstMention = p.line
		}
	} else if m == nil {
		return
	} else {
		line = withoutLead(line, m.lead)
	}
	m.offsets, m.lines = append(m.offsets, len(m.text)), append(m.lines, p.line)
	m.text = append(m.text, strings.Map(dropLayout, lineBreaks.Replace(line))...)
	if m.linesLeft--; m.linesLeft == 0 {
		p.finishPassage(r.rank)
	}
}

// beforeMessage returns what precedes the first sign of a message.
func beforeMessage(line string) (lead string, found bool) {
	for _, sign := range messageSigns {
		if before, _, ok := strings.Cut(line, sign); ok {
			line, found = before, true
		}
	}
	return line, found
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
	messageStart = regexp.MustCompile(`Triedtoallocate(?:\d|morethan1EB)|Allocationondevice|(?:CUDA|HIP)error:outofmemory|cudaruntimeerror\(2\):outofmemory`)
	messageGPU   = regexp.MustCompile(`^(?:Triedtoallocate[^(]{1,16}[(.]GPU|Allocationondevice)(\d+)`)
	// thousands matches the separator that some locales put into "1,010.00 MiB".
	thousands = regexp.MustCompile(`(\d)[.,](\d{3})([.,]\d+[KMGTPE]|bytes)`)

	fieldRequest   = field(`^Triedtoallocate%|Requested:%`)
	fieldTotal     = field(`%totalcapacity;|totalcapaci?tyof%|Devicelimit:%`)
	fieldFree      = field(`;%free[;)]|ofwhich%isfree|Free\(accordingtoCUDA\):%`)
	fieldLimit     = field(`%allowed;|memoryfraction\):%`)
	fieldAllocated = field(`%alreadyallocated|%isallocatedbyPyTorch|Currentlyallocated:%`)
	fieldReserved  = field(`%reservedintotal`)
	fieldCached    = field(`%cached\)|%isreservedbyPyTorchbutunallocated`)
	fieldPrivate   = field(`%allocatedinprivatepools`)
	fieldProcess   = field(`thisprocesshas%memoryinuse`)
	fieldOther     = field(`Process\d+has%memoryinuse`)
)

// field makes a pattern in which each % stands for a size.
func field(pattern string) *regexp.Regexp {
	return regexp.MustCompile(strings.ReplaceAll(pattern, "%", `(\d+(?:[.,]\d+)?(?:[KMGTPE]i?B|bytes))`))
}

func figureIn(text string, pattern *regexp.Regexp) Figure {
	if groups := pattern.FindStringSubmatch(text); groups != nil {
		return figure(strings.Join(groups[1:], ""))
	}
	return Figure{}
}

func (p *parser) finishMessages() {
	for _, rank := range slices.Sorted(maps.Keys(p.messages.open)) {
		p.finishPassage(rank)
	}
}

func (p *parser) finishPassage(rank string) {
	m := p.messages.open[rank]
	if m == nil {
		return
	}
	delete(p.messages.open, rank)
	text := string(m.text)
	starts := messageStart.FindAllStringIndex(text, -1)
	for i, start := range starts {
		end := min(len(text), start[0]+longestMessageBytes)
		if i+1 < len(starts) {
			end = min(end, starts[i+1][0])
		}
		failure := parseMessage(text[start[0]:end])
		failure.Line = m.lines[sort.SearchInts(m.offsets, start[0]+1)-1]
		p.Failures = append(p.Failures, failure)
	}
}

func parseMessage(text string) Failure {
	text = thousands.ReplaceAllString(text, "$1$2$3")
	f := Failure{
		Request: figureIn(text, fieldRequest), DeviceTotal: figureIn(text, fieldTotal), DeviceFree: figureIn(text, fieldFree),
		Limit: figureIn(text, fieldLimit), InUse: figureIn(text, fieldAllocated), Reserved: figureIn(text, fieldReserved),
		Cached: figureIn(text, fieldCached), PrivateCached: figureIn(text, fieldPrivate), Process: figureIn(text, fieldProcess),
	}
	if strings.HasPrefix(text, "Triedtoallocatemorethan") {
		f.Request = exactly(trace.MaxSize)
	}
	if gpu := messageGPU.FindStringSubmatch(text); gpu != nil {
		f.Allocator = "GPU " + gpu[1]
	}
	if f.Limit.Bytes == trace.MaxSize {
		f.Limit = Figure{} // how cudaMallocAsync's message says that there is none
	}
	for _, other := range fieldOther.FindAllStringSubmatch(text, -1) {
		f.Others.Known = true
		f.Others = f.Others.Plus(figure(other[1]))
	}
	// What the message calls allocated in private pools is free there, and counted among the allocated bytes.
	if f.PrivateCached.Known {
		f.InUse, f.Cached = f.InUse.Minus(f.PrivateCached), f.Cached.Plus(f.PrivateCached)
	}
	if f.Reserved.Known {
		f.Cached = f.Reserved.Minus(f.InUse)
	} else {
		f.Reserved = f.InUse.Plus(f.Cached)
	}
	return f
}
