// Package units reads and writes byte counts as people type and read them.
package units

import (
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

// Binary multiples of a byte.
const (
	KiB = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
	PiB
)

var sizeSyntax = regexp.MustCompile(`^(\d+(?:\.\d*)?|\.\d+)\s*([a-z]*)$`)

var multiples = map[string]int64{
	"": 1, "b": 1, "byte": 1, "bytes": 1,
	"k": KiB, "m": MiB, "g": GiB, "t": TiB,
	"ki": KiB, "mi": MiB, "gi": GiB, "ti": TiB,
	"kib": KiB, "mib": MiB, "gib": GiB, "tib": TiB,
	"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
}

// ParseSize reads a size of up to 1 PiB, such as 4096, 80GiB or 1.5G. G and GiB
// are binary and GB is decimal. A part of a byte left by a unit is dropped.
func ParseSize(text string) (int64, error) {
	parts := sizeSyntax.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if parts == nil || multiples[parts[2]] == 0 {
		return 0, fmt.Errorf("%q is not a size: write bytes, or a number and a unit, as in 512MiB or 1.5G", text)
	}
	multiple := multiples[parts[2]]
	if multiple == 1 && strings.Contains(parts[1], ".") {
		return 0, fmt.Errorf("%q is not a whole number of bytes: drop the point or add a unit, as in 1.5GiB", text)
	}
	exact, ok := new(big.Rat).SetString(parts[1])
	if !ok || exact.Mul(exact, big.NewRat(multiple, 1)).Cmp(big.NewRat(PiB, 1)) > 0 {
		return 0, fmt.Errorf("%q is above the largest size, 1 PiB", text)
	}
	return new(big.Int).Quo(exact.Num(), exact.Denom()).Int64(), nil
}

// Bytes writes a size for reading, such as "512 B" or "7.31 GiB".
func Bytes(n int64) string {
	if -KiB < n && n < KiB {
		return fmt.Sprintf("%d B", n)
	}
	value, unit := float64(n)/KiB, 0
	names := [...]string{"KiB", "MiB", "GiB", "TiB", "PiB"}
	for ; unit < len(names)-1 && max(value, -value) >= 1023.995; unit++ {
		value /= 1024
	}
	return fmt.Sprintf("%.2f %s", value, names[unit])
}

// Exact writes a size so that ParseSize reads it back: "2MiB" or "3073".
func Exact(n int64) string {
	for _, unit := range []struct {
		name string
		size int64
	}{{"GiB", GiB}, {"MiB", MiB}, {"KiB", KiB}} {
		if n != 0 && n%unit.size == 0 {
			return strconv.FormatInt(n/unit.size, 10) + unit.name
		}
	}
	return strconv.FormatInt(n, 10)
}

// Count writes a number with commas between the thousands.
func Count[N ~int | ~int64](n N) string {
	text := strconv.FormatInt(int64(n), 10)
	for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// Plural writes a count and its noun, which takes an s unless there is one.
func Plural[N ~int | ~int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return Count(n) + " " + noun + "s"
}

// Percent writes part as a share of whole, or "-" if the whole is nothing.
func Percent(part, whole int64) string {
	if whole == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1f%%", 100*float64(part)/float64(whole))
}

// RoundUp returns the first multiple of step that is at least n.
func RoundUp(n, step int64) int64 {
	if step&(step-1) == 0 {
		return (n + step - 1) &^ (step - 1)
	}
	return (n + step - 1) / step * step
}

// GCD is the largest unit that divides both counts. It takes 0 as no count.
func GCD(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}
