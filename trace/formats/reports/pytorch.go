package reports

import (
	"regexp"
	"sort"
	"strings"
	"unicode"

	"github.com/allocsim/allocsim/trace"
)

// messageReader gathers the lines around a PyTorch message without their white
// space, so that it reads the same wherever a terminal or a web page broke it.
type messageReader struct {
	text []byte
	// offsets has the start in text of each of the lines.
	offsets, lines []int
	// linesLeft counts down to where the message must have ended.
	linesLeft int
}

const (
	longestMessageLines = 24
	longestMessageBytes = 4 << 10
	mostGatheredBytes   = 1 << 20
)

func (p *parser) readMessage(line string) {
	m := &p.messages
	begins := strings.Contains(line, "Tried") || strings.Contains(line, "out of memory") || strings.Contains(line, "OutOfMemoryError")
	if begins && len(m.text) > mostGatheredBytes {
		p.finishMessages()
	}
	if begins {
		m.linesLeft = longestMessageLines
	}
	if m.linesLeft == 0 {
		return
	}
	m.offsets, m.lines = append(m.offsets, len(m.text)), append(m.lines, p.line)
	m.text = append(m.text, strings.Map(dropLayout, line)...)
	if m.linesLeft--; m.linesLeft == 0 {
		p.finishMessages()
	}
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
	return regexp.MustCompile(strings.ReplaceAll(pattern, "%", `(\d+(?:[.,]\d+)?(?:[KMGTPE]iB|bytes))`))
}

func figureIn(text string, pattern *regexp.Regexp) Figure {
	if groups := pattern.FindStringSubmatch(text); groups != nil {
		return figure(strings.Join(groups[1:], ""))
	}
	return Figure{}
}

func (p *parser) finishMessages() {
	m := &p.messages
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
	*m = messageReader{text: m.text[:0]}
}

func parseMessage(text string) Failure {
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
