package explore

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"slices"

	"github.com/klauspost/compress/gzip"

	"github.com/allocsim/allocsim/internal/units"
)

// A blob is a JSON header and columns of whole numbers, as script/blob.js reads them. It is
// the base64 of the gzip of: the JSON's length as a varint, the JSON, and each column's varints.
type blob struct {
	Header  any      `json:"header"`
	Columns []column `json:"columns"`
	// packed has the varints of each column that stores any.
	packed [][]byte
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

// stairs is steps for a column that changes only at some places, which rise.
func (b *blob) stairs(name string, count, changes int, change func(i int) (place int, value int64)) {
	numbers := b.room(count)
	clear(numbers)
	var before int64
	for i := range changes {
		place, value := change(i)
		numbers[place], before = value-before, value
	}
	b.store(column{Name: name, Count: count, Steps: true}, numbers)
}

func (b *blob) add(c column, value func(i int) int64) {
	numbers := b.room(c.Count)
	var before int64
	for i := range numbers {
		v := value(i)
		if numbers[i] = v - before; c.Steps {
			before = v
		}
	}
	b.store(c, numbers)
}

func (b *blob) room(count int) []int64 {
	b.scratch = slices.Grow(b.scratch[:0], count)
	return b.scratch[:count]
}

func (b *blob) store(c column, numbers []int64) {
	for i := 0; i < len(numbers) && c.Unit != 1; i++ {
		if n := numbers[i]; n != 0 {
			c.Unit = units.GCD(c.Unit, max(n, -n))
		}
	}
	if b.Columns = append(b.Columns, c); c.Unit == 0 {
		return
	}
	packed := make([]byte, 0, c.Count+c.Count/2)
	for _, n := range numbers {
		// Most numbers need no division, which is slow.
		if n != 0 && c.Unit != 1 {
			n /= c.Unit
		}
		packed = binary.AppendVarint(packed, n)
	}
	b.packed = append(b.packed, packed)
}

func (b *blob) encode() (string, error) {
	header, err := json.Marshal(b)
	if err != nil {
		return "", err
	}
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	for _, part := range slices.Concat([][]byte{binary.AppendVarint(nil, int64(len(header))), header}, b.packed) {
		if _, err := w.Write(part); err != nil {
			return "", err
		}
	}
	err = w.Close()
	return base64.StdEncoding.EncodeToString(zipped.Bytes()), err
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
