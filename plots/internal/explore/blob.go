package explore

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"slices"

	"github.com/klauspost/compress/gzip"

	"github.com/allocsim/allocsim/internal/units"
)

// A blob is a JSON header and columns of whole numbers, as script/blob.js reads them. It is
// the base64 of the gzip of: the JSON's length as a varint, the JSON, and each column's varints.
type blob struct {
	Header  any      `json:"header"`
	Columns []column `json:"columns"`
	numbers []byte
	// scratch holds the values of the column being added.
	scratch []int64
}

type column struct {
	Name  string `json:"name"`
	Count int    `json:"count"`
	// Unit divides every value, and the stored numbers leave it out. A column of zeros has the unit 0, and stores nothing.
	Unit int64 `json:"unit"`
	// Steps says that each stored number is the difference from the value before.
	Steps bool `json:"steps"`
}

// values adds a column whose values have little to do with their neighbours.
func (b *blob) values(name string, count int, value func(i int) int64) {
	b.add(column{Name: name, Count: count}, value)
}

// steps adds a column whose values change little from one to the next.
func (b *blob) steps(name string, count int, value func(i int) int64) {
	b.add(column{Name: name, Count: count, Steps: true}, value)
}

func (b *blob) add(c column, value func(i int) int64) {
	b.scratch = slices.Grow(b.scratch[:0], c.Count)
	values := b.scratch[:c.Count]
	var before int64
	for i := range values {
		v := value(i)
		if values[i] = v - before; c.Steps {
			before = v
		}
		if c.Unit != 1 && values[i] != 0 {
			c.Unit = units.GCD(c.Unit, max(v, -v))
		}
	}
	if b.Columns = append(b.Columns, c); c.Unit == 0 {
		return
	}
	b.numbers = slices.Grow(b.numbers, 2*c.Count)
	for _, v := range values {
		// Most numbers need no division, which is slow.
		if v != 0 && c.Unit != 1 {
			v /= c.Unit
		}
		b.numbers = binary.AppendVarint(b.numbers, v)
	}
}

func (b *blob) encode() (string, error) {
	header, err := json.Marshal(b)
	if err != nil {
		return "", err
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, headerErr := w.Write(append(binary.AppendVarint(nil, int64(len(header))), header...))
	_, numbersErr := w.Write(b.numbers)
	err = errors.Join(headerErr, numbersErr, w.Close())
	return base64.StdEncoding.EncodeToString(packed.Bytes()), err
}

// dictionary numbers distinct values in the order in which they come.
type dictionary[K comparable] struct {
	numbers map[K]int32
	keys    []K
}

func (d *dictionary[K]) number(key K) int32 {
	n, known := d.numbers[key]
	if !known {
		if d.numbers == nil {
			d.numbers = map[K]int32{}
		}
		n = int32(len(d.keys))
		d.numbers[key], d.keys = n, append(d.keys, key)
	}
	return n
}
