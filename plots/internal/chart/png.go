package chart

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"image/png"
	"io"
	"math"
	"slices"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/vgimg"
)

// pngCanvas adds the resolution and the provenance to what gonum draws.
type pngCanvas struct {
	*vgimg.Canvas
	meta metadata
}

func newPNG(width, height vg.Length, dpi int, meta metadata) (*pngCanvas, error) {
	const mostPixels = 100e6
	if pixels := width.Dots(float64(dpi)) * height.Dots(float64(dpi)); pixels > mostPixels {
		return nil, fmt.Errorf("the PNG would have %.0f million pixels, and %.0f million is the most: lower its size or resolution",
			pixels/1e6, mostPixels/1e6)
	}
	return &pngCanvas{vgimg.NewWith(vgimg.UseWH(width, height), vgimg.UseDPI(dpi)), meta}, nil
}

func (c *pngCanvas) finish(w io.Writer) error {
	var encoded bytes.Buffer
	if err := png.Encode(&encoded, c.Image()); err != nil {
		return err
	}
	const headerEnd, metresAnInch, perMetre = 33, 0.0254, 1
	density := binary.BigEndian.AppendUint32(nil, uint32(math.Round(c.DPI()/metresAnInch)))
	_, err := w.Write(slices.Concat(
		encoded.Bytes()[:headerEnd],
		pngChunk("pHYs", slices.Concat(density, density, []byte{perMetre})),
		pngChunk("tEXt", []byte("Comment\x00"+c.meta.provenance)),
		encoded.Bytes()[headerEnd:],
	))
	return err
}

func pngChunk(kind string, data []byte) []byte {
	chunk := slices.Concat(binary.BigEndian.AppendUint32(nil, uint32(len(data))), []byte(kind), data)
	return binary.BigEndian.AppendUint32(chunk, crc32.ChecksumIEEE(chunk[4:]))
}
