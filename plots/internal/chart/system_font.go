package chart

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"

	"golang.org/x/image/font"
	"golang.org/x/image/font/sfnt"
	"golang.org/x/image/math/fixed"
	"golang.org/x/text/width"
	"gonum.org/v1/plot/vg"
)

// glyph is the outline of a character, in ems, with its origin on the baseline.
type glyph struct {
	contours [][]vg.Point
	advance  vg.Length
}

// systemFonts lends the Chinese, Japanese and Korean characters that the built-in font lacks. They
// are drawn as outlines, because the PDF library can embed neither a collection nor a CFF font,
// and most such fonts are one or both. Other scripts need shaping, which outlines alone would get wrong.
type systemFonts struct {
	folders []string
	// files is nil until a character is first needed.
	files  []string
	glyphs map[rune]*glyph
}

func fontFolders() []string {
	home, _ := os.UserHomeDir() // without one, only the system's folders have fonts
	switch runtime.GOOS {
	case "windows":
		return []string{filepath.Join(os.Getenv("WINDIR"), "Fonts"), filepath.Join(os.Getenv("LOCALAPPDATA"), "Microsoft", "Windows", "Fonts")}
	case "darwin":
		return []string{"/System/Library/Fonts", "/Library/Fonts", filepath.Join(home, "Library", "Fonts")}
	}
	return []string{"/usr/share/fonts", "/usr/local/share/fonts", filepath.Join(home, ".local", "share", "fonts"), filepath.Join(home, ".fonts")}
}

// glyph returns nil if no font has the character.
func (s *systemFonts) glyph(r rune) *glyph {
	g, known := s.glyphs[r]
	if kind := width.LookupRune(r).Kind(); !known && (kind == width.EastAsianWide || kind == width.EastAsianFullwidth) {
		g = s.search(r)
		s.glyphs[r] = g
	}
	return g
}

func (s *systemFonts) search(r rune) *glyph {
	if s.files == nil {
		s.files = listFonts(s.folders)
	}
	for _, file := range s.files {
		if g := readGlyph(file, r); g != nil {
			return g
		}
	}
	return nil
}

var (
	fontName = regexp.MustCompile(`(?i)\.(ttf|otf|ttc|otc)$`)
	// These suit the built-in font, and trying them first saves opening hundreds of others.
	likelyFont = regexp.MustCompile(`(?i)SansCJK|SansSC|SourceHanSans|PingFang|Hiragino Sans GB|msyh\.|hei|Fallback`)
	heavyFont  = regexp.MustCompile(`(?i)bold|black|heavy|medium|light|thin|italic|LastResort`)
)

func listFonts(folders []string) []string {
	files := []string{}
	for _, folder := range folders {
		// A folder that is missing or cannot be read has no fonts to offer.
		_ = filepath.WalkDir(folder, func(path string, _ fs.DirEntry, _ error) error {
			if fontName.MatchString(path) {
				files = append(files, path)
			}
			return nil
		})
	}
	rank := func(path string) (rank int) {
		if !likelyFont.MatchString(filepath.Base(path)) {
			rank += 2
		}
		if heavyFont.MatchString(filepath.Base(path)) {
			rank++
		}
		return rank
	}
	slices.SortStableFunc(files, func(a, b string) int { return cmp.Compare(rank(a), rank(b)) })
	return files
}

// readGlyph returns nil if the file lacks the character, or is no font that can be read.
func readGlyph(path string, r rune) *glyph {
	const em = 1024
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	collection, err := sfnt.ParseCollectionReaderAt(file)
	if err != nil {
		return nil
	}
	face, err := collection.Font(0)
	if err != nil {
		return nil
	}
	index, err := face.GlyphIndex(nil, r)
	if err != nil || index == 0 {
		return nil
	}
	segments, outlineErr := face.LoadGlyph(nil, index, fixed.I(em), nil)
	advance, advanceErr := face.GlyphAdvance(nil, index, fixed.I(em), font.HintingNone)
	if outlineErr != nil || advanceErr != nil {
		return nil
	}
	return &glyph{flatten(segments, 64*em), vg.Length(advance) / (64 * em)}
}

// flatten replaces curves by short lines, which are all that the canvases here draw.
func flatten(segments sfnt.Segments, em vg.Length) (contours [][]vg.Point) {
	const linesInACurve = 5
	for _, segment := range segments {
		count := map[sfnt.SegmentOp]int{sfnt.SegmentOpQuadTo: 2, sfnt.SegmentOpCubeTo: 3}[segment.Op]
		var points []vg.Point
		for _, p := range segment.Args[:max(count, 1)] {
			points = append(points, vg.Point{X: vg.Length(p.X) / em, Y: -vg.Length(p.Y) / em})
		}
		if segment.Op == sfnt.SegmentOpMoveTo || len(contours) == 0 {
			contours = append(contours, points)
			continue
		}
		contour := &contours[len(contours)-1]
		controls := append([]vg.Point{(*contour)[len(*contour)-1]}, points...)
		for i := 1; i < linesInACurve && count > 0; i++ {
			*contour = append(*contour, onCurve(controls, vg.Length(i)/linesInACurve))
		}
		*contour = append(*contour, points[len(points)-1])
	}
	return contours
}

// onCurve evaluates a Bézier curve by de Casteljau's method.
func onCurve(controls []vg.Point, t vg.Length) vg.Point {
	points := slices.Clone(controls)
	for n := len(points) - 1; n > 0; n-- {
		for i := range n {
			points[i] = points[i].Scale(1 - t).Add(points[i+1].Scale(t))
		}
	}
	return points[0]
}

func (g *glyph) draw(c vg.Canvas, at vg.Point, size vg.Length) {
	var path vg.Path
	for _, contour := range g.contours {
		placed := make([]vg.Point, len(contour))
		for i, p := range contour {
			placed[i] = at.Add(p.Scale(size))
		}
		addPolygon(&path, placed)
	}
	if len(path) > 0 {
		c.Fill(path)
	}
}
