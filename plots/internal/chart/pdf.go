package chart

import (
	"bytes"
	"fmt"
	"image"
	"image/draw"
	"image/png"
	"io"
	"math"
	"time"

	"codeberg.org/go-pdf/fpdf"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/vg"
)

// pdfCanvas stands in for gonum's, which garbles text beyond ASCII, stamps the
// time and has no place for metadata. Fonts are embedded, as publishers require.
type pdfCanvas struct {
	brush
	doc    *fpdf.Fpdf
	height vg.Length
	images int
}

func newPDF(width, height vg.Length, meta metadata) *pdfCanvas {
	doc := fpdf.NewCustom(&fpdf.InitType{UnitStr: "pt", Size: fpdf.SizeType{Wd: width.Points(), Ht: height.Points()}})
	doc.SetCatalogSort(true)
	doc.SetCreationDate(time.Unix(0, 0).UTC())
	doc.SetModificationDate(time.Unix(0, 0).UTC())
	doc.SetCreator("allocsim", false)
	doc.SetTitle(meta.title, true)
	doc.SetSubject(meta.provenance, false)
	doc.AddPage()
	doc.SetLineJoinStyle("round")
	return &pdfCanvas{doc: doc, height: height}
}

func (c *pdfCanvas) finish(w io.Writer) error { return c.doc.Output(w) }

// fpdf measures y from the top.
func (c *pdfCanvas) place(p vg.Point) (x, y float64) { return p.X.Points(), (c.height - p.Y).Points() }

func (c *pdfCanvas) Push() {
	c.brush.Push()
	c.doc.TransformBegin()
}

func (c *pdfCanvas) Pop() {
	c.doc.TransformEnd()
	c.brush.Pop()
}

func (c *pdfCanvas) Rotate(radians float64) {
	c.doc.TransformRotate(radians*180/math.Pi, 0, c.height.Points())
}

func (c *pdfCanvas) Translate(by vg.Point) { c.doc.TransformTranslate(by.X.Points(), -by.Y.Points()) }

func (c *pdfCanvas) Scale(x, y float64) { c.doc.TransformScale(100*x, 100*y, 0, c.height.Points()) }

func (c *pdfCanvas) paint() {
	r, g, b := int(c.color.R), int(c.color.G), int(c.color.B)
	c.doc.SetDrawColor(r, g, b)
	c.doc.SetFillColor(r, g, b)
	c.doc.SetTextColor(r, g, b)
	c.doc.SetAlpha(float64(c.color.A)/0xff, "Normal")
}

func (c *pdfCanvas) Stroke(path vg.Path) {
	var dashes []float64
	for _, dash := range c.dashes {
		dashes = append(dashes, dash.Points())
	}
	c.doc.SetDashPattern(dashes, c.dashOffset.Points())
	c.doc.SetLineWidth(c.lineWidth.Points())
	c.outline(path, "D")
}

func (c *pdfCanvas) Fill(path vg.Path) { c.outline(path, "F") }

func (c *pdfCanvas) outline(path vg.Path, style string) {
	c.paint()
	for _, part := range path {
		switch part.Type {
		case vg.MoveComp:
			c.doc.MoveTo(c.place(part.Pos))
		case vg.CloseComp:
			c.doc.ClosePath()
		default:
			c.doc.LineTo(c.place(part.Pos))
		}
	}
	c.doc.DrawPath(style)
}

func (c *pdfCanvas) FillString(face font.Face, at vg.Point, text string) {
	family := fmt.Sprintf("LiberationSans%d", face.Font.Weight)
	if c.doc.GetFontDesc(family, "").Ascent == 0 {
		// fpdf writes into the font as it subsets it.
		c.doc.AddUTF8FontFromBytes(family, "", bytes.Clone(fontFile(face.Font.Weight)))
	}
	c.doc.SetFont(family, "", face.Font.Size.Points())
	c.paint()
	x, y := c.place(at)
	c.doc.Text(x, y, text)
}

func (c *pdfCanvas) DrawImage(r vg.Rectangle, picture image.Image) {
	// fpdf keeps partial transparency only for full colour. It orders images by
	// their width alone, so each gets a width of its own, by transparent padding.
	c.images++
	bounds := picture.Bounds()
	padded := image.NewNRGBA(image.Rect(0, 0, bounds.Dx()+c.images, bounds.Dy()))
	draw.Draw(padded, padded.Rect, picture, bounds.Min, draw.Src)
	var encoded bytes.Buffer
	c.doc.SetError(png.Encode(&encoded, padded))
	name, options := fmt.Sprint(c.images), fpdf.ImageOptions{ImageType: "png"}
	c.doc.RegisterImageOptionsReader(name, options, &encoded)
	c.doc.SetAlpha(1, "Normal")
	x, y := c.place(vg.Point{X: r.Min.X, Y: r.Max.Y})
	width := r.Size().X.Points() * float64(padded.Rect.Dx()) / float64(bounds.Dx())
	c.doc.ImageOptions(name, x, y, width, r.Size().Y.Points(), false, options, 0, "")
}
