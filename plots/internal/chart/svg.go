package chart

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"html"
	"image"
	"image/png"
	"io"
	"math"
	"strconv"
	"strings"

	stdfont "golang.org/x/image/font"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/vg"
)

// svgCanvas stands in for gonum's, which names no font to fall back on, has no
// place for metadata and spells out every coordinate. The picture has no ids and
// no style sheet, so several can stand in one HTML page. As on any [vg.Canvas], y
// runs upwards; it is written negated.
type svgCanvas struct {
	brush
	text bytes.Buffer
	err  error
}

func newSVG(width, height vg.Length, meta metadata) *svgCanvas {
	c := &svgCanvas{}
	fmt.Fprintf(&c.text, `<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" `+
		`width="%[1]spt" height="%[2]spt" viewBox="0 -%[2]s %[1]s %[2]s" role="img" stroke-linejoin="round" `+
		`font-family="'Liberation Sans',Arial,Helvetica,sans-serif">`+"\n<title>%s</title>\n<metadata>%s</metadata>\n",
		number(width), number(height), html.EscapeString(meta.title), meta.provenance)
	return c
}

func (c *svgCanvas) finish(w io.Writer) error {
	c.text.WriteString("</svg>\n")
	_, err := c.text.WriteTo(w)
	return errors.Join(c.err, err)
}

// hundredths rounds away what no printer shows, and what may differ between processors.
func hundredths[N ~float64](n N) int64 { return int64(math.Round(100 * float64(n))) }

func decimal(hundredths int64) string {
	text := strconv.FormatFloat(float64(hundredths)/100, 'f', -1, 64)
	if -100 < hundredths && hundredths < 100 {
		return strings.Replace(text, "0.", ".", 1)
	}
	return text
}

func number[N ~float64](n N) string { return decimal(hundredths(n)) }

func (c *svgCanvas) Rotate(radians float64) {
	c.transform += "rotate(" + number(-radians*180/math.Pi) + ") "
}

func (c *svgCanvas) Translate(by vg.Point) {
	c.transform += "translate(" + number(by.X) + " " + number(-by.Y) + ") "
}

func (c *svgCanvas) Scale(x, y float64) { c.transform += fmt.Sprintf("scale(%g %g) ", x, y) }

func (c *svgCanvas) open(element string) {
	c.text.WriteString("<" + element)
	if c.transform != "" {
		c.set("transform", strings.TrimSpace(c.transform))
	}
}

func (c *svgCanvas) set(attribute, value string) {
	c.text.WriteString(" " + attribute + `="` + value + `"`)
}

func (c *svgCanvas) paint(attribute string) {
	c.set(attribute, fmt.Sprintf("#%02x%02x%02x", c.color.R, c.color.G, c.color.B))
	if c.color.A != 0xff {
		c.set(attribute+"-opacity", number(float64(c.color.A)/0xff))
	}
}

func (c *svgCanvas) Stroke(path vg.Path) {
	c.open("path")
	c.set("fill", "none")
	c.paint("stroke")
	c.set("stroke-width", number(c.lineWidth))
	if len(c.dashes) > 0 {
		var dashes []string
		for _, dash := range c.dashes {
			dashes = append(dashes, number(dash))
		}
		c.set("stroke-dasharray", strings.Join(dashes, " "))
		c.set("stroke-dashoffset", number(c.dashOffset))
	}
	c.outline(path)
}

func (c *svgCanvas) Fill(path vg.Path) {
	c.open("path")
	c.paint("fill")
	c.outline(path)
}

// outline writes each line relative to the last, and most are level or upright.
func (c *svgCanvas) outline(path vg.Path) {
	c.text.WriteString(` d="`)
	var x, y int64
	for _, part := range path {
		toX, toY := hundredths(part.Pos.X), hundredths(-part.Pos.Y)
		switch {
		case part.Type == vg.CloseComp:
			c.text.WriteString("z")
		case part.Type == vg.MoveComp:
			c.text.WriteString("M" + decimal(toX) + " " + decimal(toY))
		case toY == y:
			c.text.WriteString("h" + decimal(toX-x))
		case toX == x:
			c.text.WriteString("v" + decimal(toY-y))
		default:
			c.text.WriteString("l" + decimal(toX-x) + " " + decimal(toY-y))
		}
		x, y = toX, toY
	}
	c.text.WriteString("\"/>\n")
}

// FillString states the text's length, which holds the layout under any font.
func (c *svgCanvas) FillString(face font.Face, at vg.Point, text string) {
	c.open("text")
	c.set("x", number(at.X))
	c.set("y", number(-at.Y))
	c.set("font-size", number(face.Font.Size))
	if face.Font.Weight == stdfont.WeightBold {
		c.set("font-weight", "bold")
	}
	c.paint("fill")
	c.set("textLength", number(face.Width(text)))
	c.set("lengthAdjust", "spacingAndGlyphs")
	c.text.WriteString(">" + html.EscapeString(text) + "</text>\n")
}

func (c *svgCanvas) DrawImage(r vg.Rectangle, picture image.Image) {
	var encoded bytes.Buffer
	c.err = errors.Join(c.err, png.Encode(&encoded, picture))
	c.open("image")
	c.set("x", number(r.Min.X))
	c.set("y", number(-r.Max.Y))
	c.set("width", number(r.Size().X))
	c.set("height", number(r.Size().Y))
	c.set("preserveAspectRatio", "none")
	c.set("xlink:href", "data:image/png;base64,"+base64.StdEncoding.EncodeToString(encoded.Bytes()))
	c.text.WriteString("/>\n")
}
