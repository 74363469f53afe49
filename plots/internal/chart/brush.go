package chart

import (
	"image/color"

	"gonum.org/v1/plot/vg"
)

// brush is the part of a [vg.Canvas] that only remembers how to draw. The
// canvases built on it take paths of straight lines, which is all that figures have.
type brush struct {
	brushState
	saved []brushState
}

type brushState struct {
	color      color.NRGBA
	lineWidth  vg.Length
	dashes     []vg.Length
	dashOffset vg.Length
	// transform lists the SVG transforms in force.
	transform string
}

func (b *brush) SetLineWidth(width vg.Length) { b.lineWidth = width }

func (b *brush) SetLineDash(dashes []vg.Length, offset vg.Length) {
	b.dashes, b.dashOffset = dashes, offset
}

func (b *brush) SetColor(c color.Color) { b.color, _ = color.NRGBAModel.Convert(c).(color.NRGBA) }

func (b *brush) Push() { b.saved = append(b.saved, b.brushState) }

func (b *brush) Pop() {
	last := len(b.saved) - 1
	b.brushState, b.saved = b.saved[last], b.saved[:last]
}
