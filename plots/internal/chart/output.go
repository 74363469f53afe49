package chart

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// Format is a kind of file, named by its extension.
type Format string

// The formats that a figure can be written in.
const (
	SVG Format = "svg"
	PDF Format = "pdf"
	PNG Format = "png"
)

// FormatOf tells the format by the extension. The path "-" stands for SVG.
func FormatOf(path string) (Format, error) {
	format := Format(strings.ToLower(strings.TrimPrefix(filepath.Ext(path), ".")))
	switch {
	case path == "-":
		return SVG, nil
	case format == SVG, format == PDF, format == PNG:
		return format, nil
	}
	return "", fmt.Errorf("%s: the name of a figure ends in .svg, .pdf or .png", path)
}

// Page is what a figure is written on.
type Page struct {
	Format Format
	// Width defaults to 6.5 inches, a paper's text width, and Height to what the figure needs.
	Width, Height vg.Length
	// DPI is the resolution of a PNG, by default 200.
	DPI int
	// Provenance is stored in the file's metadata, as JSON.
	Provenance any
}

var (
	lengthSyntax = regexp.MustCompile(`^(\d+\.?\d*|\.\d+) *(in|cm|mm|pt|px|)$`)
	lengthUnits  = map[string]vg.Length{"": vg.Inch, "in": vg.Inch, "cm": vg.Centimeter, "mm": vg.Millimeter, "pt": 1, "px": vg.Inch / 96}
)

// ParseLength reads a side of a page, such as "3.3in" or "8.5cm". A bare number is inches.
func ParseLength(text string) (vg.Length, error) {
	parts := lengthSyntax.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if parts == nil {
		return 0, fmt.Errorf("%q is not a length: write a number and in, cm, mm, pt or px, as in 3.3in", text)
	}
	number, err := strconv.ParseFloat(parts[1], 64)
	length := vg.Length(number) * lengthUnits[parts[2]]
	if err != nil || length < vg.Inch || length > 100*vg.Inch {
		return 0, fmt.Errorf("%q is not between 1 and 100 inches; the units are in, cm, mm, pt and px", text)
	}
	return length, nil
}

// metadata is what a file says about itself, besides the picture.
type metadata struct{ title, provenance string }

// sheet is a canvas that becomes a file.
type sheet interface {
	vg.Canvas
	finish(io.Writer) error
}

// Write draws the figure.
func (f *Figure) Write(w io.Writer, page Page) error {
	pen, err := newPen(page.Format == SVG)
	if err != nil {
		return err
	}
	l, err := f.layOut(pen, cmp.Or(page.Width, 6.5*vg.Inch), page.Height)
	if err != nil {
		return err
	}
	provenance, err := asciiJSON(page.Provenance)
	if err != nil {
		return err
	}
	meta := metadata{pen.legible(f.Title), provenance}
	var s sheet
	switch page.Format {
	case SVG:
		s = newSVG(l.width, l.height, meta)
	case PDF:
		s = newPDF(l.width, l.height, meta)
	default:
		if s, err = newPNG(l.width, l.height, cmp.Or(page.DPI, 200), meta); err != nil {
			return err
		}
	}
	l.draw(draw.NewCanvas(s, l.width, l.height))
	return s.finish(w)
}

// asciiJSON needs no further escaping in XML, in a PDF's strings or in a PNG's text.
func asciiJSON(value any) (string, error) {
	encoded, err := json.Marshal(value)
	var text strings.Builder
	for _, unit := range utf16.Encode([]rune(string(encoded))) {
		if unit < 0x7f {
			text.WriteByte(byte(unit))
		} else {
			fmt.Fprintf(&text, `\u%04x`, unit)
		}
	}
	return text.String(), err
}
