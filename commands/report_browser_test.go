//go:build browser

package commands

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/chromedp/chromedp"
)

// openReport has the table of call sites of the run with late frees as `sites`.
func openReport(t *testing.T) *tab {
	t.Helper()
	path := filepath.Join(t.TempDir(), "report.html")
	runOK(t, "report", markupTrace(t, true), "-o", path, "--title", markupName)
	page := newTab(t)
	act(page, chromedp.Navigate(fileURL(path)))
	eval[bool](page, `!!(window.sites = [...document.querySelectorAll("table")].find(
		(table) => table.tHead.textContent.includes("Own peak") && table.tHead.textContent.includes("Call site")))`)
	return page
}

func TestBrowserSortsByClicks(t *testing.T) {
	page := openReport(t)
	const ownPeak, site = 5, 7
	heading := func(i int) string { return fmt.Sprintf("sites.tHead.rows[0].cells[%d]", i) }
	column := func(i int) []string {
		return eval[[]string](page, fmt.Sprintf(`[...sites.rows].slice(1).map((row) => row.cells[%d].textContent)`, i))
	}
	// By their digits alone these would sort in another order.
	falling := []string{"2.00 GiB", "20.00 MiB", "900.00 KiB", "3.00 KiB", "2.02 GiB"}
	rising := []string{"3.00 KiB", "900.00 KiB", "20.00 MiB", "2.00 GiB", "2.02 GiB"}
	written := column(ownPeak)
	for click, want := range [][]string{falling, rising, written} {
		if act(page, chromedp.Click(chromedp.JSPath(heading(ownPeak)))); !slices.Equal(column(ownPeak), want) {
			t.Errorf("after click %d the peaks are %q, want %q", click+1, column(ownPeak), want)
		}
	}
	act(page, chromedp.Click(chromedp.JSPath(heading(site))))
	if got := column(ownPeak); !slices.Equal(got, []string{"2.00 GiB", "900.00 KiB", "3.00 KiB", "20.00 MiB", "2.02 GiB"}) {
		t.Errorf("by call site, %q, the peaks are %q", column(site), got)
	}
	const classes = `[...document.querySelectorAll("th")].find((th) => th.textContent === "Size class")`
	act(page, chromedp.Click(chromedp.JSPath(classes)))
	got := eval[[]string](page, `[...`+classes+`.closest("table").tBodies[0].rows].map((row) => row.lastChild.textContent)`)
	if !slices.Equal(got, []string{"2 KiB to 4 KiB", "512 KiB to 1 MiB", "256 MiB to 512 MiB"}) {
		t.Errorf("the size classes come as %q", got)
	}
	if got := eval[[]string](page, `[...sites.querySelectorAll("[aria-sort=ascending]")].map((th) => th.textContent)`); !slices.Equal(got, []string{"Call site"}) {
		t.Errorf("marked as sorted: %q", got)
	}
}

func TestBrowserShowsNamesAsTextAndFetchesNothing(t *testing.T) {
	page := openReport(t)
	for what, expression := range map[string]string{
		"the title is the name":       fmt.Sprintf(`document.title === %[1]q && document.querySelector("h1").textContent === %[1]q`, markupName),
		"a cell has the name":         fmt.Sprintf(`sites.tBodies[0].textContent.includes(%q)`, markupName),
		"a figure has the name's end": `[...document.querySelectorAll("svg text")].some((text) => text.textContent.includes("<module>&amp;]]>"))`,
		"no name became an element":   `document.querySelectorAll("img, module").length === 0 && document.scripts.length === 1`,
		"the style sheet applies":     `getComputedStyle(sites).borderCollapse === "collapse"`,
		"nothing sticks out sideways": `document.documentElement.scrollWidth <= innerWidth`,
		"all five figures are drawn":  `[...document.querySelectorAll("figure svg")].filter((svg) => svg.getBoundingClientRect().height > 100).length === 5`,
		"text stays inside its figure": `[...document.querySelectorAll("svg text")].every((text) => {
			const inner = text.getBoundingClientRect(), outer = text.ownerSVGElement.getBoundingClientRect();
			return inner.left >= outer.left && inner.right <= outer.right && inner.top >= outer.top && inner.bottom <= outer.bottom;
		})`,
	} {
		if !eval[bool](page, expression) {
			t.Errorf("it is not so that %s", what)
		}
	}
}
