package exec

import (
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/policies"
)

// maxSize is more than any device has, and too little for a sum to overflow.
const maxSize = 1 << 50

// message is a line from the program: a word, and then whole numbers.
type message struct {
	line, word string
	numbers    []uint64
}

// parseMessage gives a line of any other form no word.
func parseMessage(line string) message {
	m, fields := message{line: line}, strings.Fields(line)
	if len(fields) == 0 {
		return m
	}
	for _, field := range fields[1:] {
		number, err := strconv.ParseUint(field, 10, 64)
		if err != nil {
			return m
		}
		m.numbers = append(m.numbers, number)
	}
	m.word = fields[0]
	return m
}

func (m message) is(word string, numbers int) bool {
	return m.word == word && len(m.numbers) == numbers
}

// size returns a number as a size. One that is too large stays too large.
func (m message) size(i int) int64 { return int64(min(m.numbers[i], maxSize+1)) }

// extent returns the first two numbers as an address and a size.
func (m message) extent() policies.Extent {
	return policies.Extent{Addr: m.numbers[0], Size: m.size(1)}
}
