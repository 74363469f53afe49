package pickle

import (
	"bufio"
	"encoding/binary"
	"io"
)

// Encoder writes one pickle of protocol 2, which every reader of snapshots
// takes. The caller writes the values in order; errors wait for [Encoder.Close].
type Encoder struct {
	out   *bufio.Writer
	texts map[string]Ref
	refs  Ref
}

// Ref names an object that was written before.
type Ref uint32

// NewEncoder begins a pickle.
func NewEncoder(w io.Writer) *Encoder {
	e := &Encoder{out: bufio.NewWriter(w), texts: map[string]Ref{}}
	e.emit(opProto, oldestProtocol)
	return e
}

// Close ends the pickle and returns the first error.
func (e *Encoder) Close() error {
	e.emit(opStop, 0)
	return e.out.Flush()
}

// emit leaves errors to the buffer, which keeps the first for Flush.
func (e *Encoder) emit(op byte, operand uint64) {
	code := binary.LittleEndian.AppendUint64(append(e.out.AvailableBuffer(), op), operand)
	_, _ = e.out.Write(code[:1+operandWidth[op]])
}

// Bool writes True or False.
func (e *Encoder) Bool(b bool) {
	if b {
		e.emit(opNewTrue, 0)
	} else {
		e.emit(opNewFalse, 0)
	}
}

// Uint writes an integer.
func (e *Encoder) Uint(n uint64) {
	switch {
	case n < 1<<8:
		e.emit(opBinInt1, n)
	case n < 1<<31:
		e.emit(opBinInt, n)
	default:
		digits := append(binary.LittleEndian.AppendUint64(make([]byte, 0, 9), n), 0)
		for digits[len(digits)-1] == 0 && digits[len(digits)-2] < 0x80 {
			digits = digits[:len(digits)-1]
		}
		e.emit(opLong1, uint64(len(digits)))
		_, _ = e.out.Write(digits)
	}
}

// Text writes a string, in full only the first time.
func (e *Encoder) Text(text string) {
	if ref, ok := e.texts[text]; ok {
		e.Repeat(ref)
		return
	}
	e.emit(opBinUnicode, uint64(len(text)))
	_, _ = e.out.WriteString(text)
	e.texts[text] = e.Remember()
}

// Pair writes a tuple of two integers.
func (e *Encoder) Pair(a, b uint64) {
	e.Uint(a)
	e.Uint(b)
	e.emit(opTuple2, 0)
}

// List writes a list of the values that items writes.
func (e *Encoder) List(items func()) { e.container(opEmptyList, items, opAppends) }

// Dict writes a dict of the keys and values that pairs writes, alternating.
func (e *Encoder) Dict(pairs func()) { e.container(opEmptyDict, pairs, opSetItems) }

func (e *Encoder) container(begin byte, content func(), end byte) {
	e.emit(begin, 0)
	e.emit(opMark, 0)
	content()
	e.emit(end, 0)
}

// Remember names the value just written.
func (e *Encoder) Remember() Ref {
	e.emit(opLongBinPut, uint64(e.refs))
	e.refs++
	return e.refs - 1
}

// Repeat writes a remembered value again, as the same object.
func (e *Encoder) Repeat(ref Ref) {
	if ref < 1<<8 {
		e.emit(opBinGet, uint64(ref))
	} else {
		e.emit(opLongBinGet, uint64(ref))
	}
}
