//go:build browser

package commands

import (
	"encoding/xml"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/allocsim/allocsim/internal/testsupport/testfiles"
)

// The colours of script/colors.js that the tests look for in the chart.
const (
	alarmRed  = 0xe0382b
	firstBand = 0x3b7fc4
	darkPaper = 0x14181d
	litPink   = 0xd4148c
	holeGreen = 0xc4e8da
	freeGrey  = 0xdde1e6
)

func TestBrowser(t *testing.T) {
	inEachBrowser(t, false,
		walkFromTheAnswerToAStack, showsTheLibraryLineThatAFindingNames, zoomsPansAndKeepsAPeakOfOneEvent, setsTwoRunsSideBySide,
		alignsRanksByStep, goesToAnOOMAndNamesWhatPinsTheSegment, keepsARecordedFailureWhoseCauseTheTraceLacks, showsNamesAsTextAtEveryWidth,
		savesTheViewAsSVG, sortsByClicks, figuresEqualExplains, thinsALongTraceAndStaysExact,
		givesARunOnePeak, comparesTwoRunsWithinARange, keepsTheViewOnTheWayToAChapter, showsWhatASentenceNames, drawsSomeOfManyRanks,
		findsOneLayerAndLightsIt, findsWhatThePagePrints, sortsATreeAsATree, goesFromOOMToOOM, namesTheCollector, tellsFreeSegmentsFromHoles,
		worksByKeyboardAlone, fitsAPhone, showsOnlyTheLimitThatASentenceNames, findsWhatTheTablesPrint,
		putsAPeakInTheStartingHeapAtItsEvent,
	)
}

func TestBrowserInTheDark(t *testing.T) { inEachBrowser(t, true, keepsItsBarsInSight) }

func walkFromTheAnswerToAStack(t *testing.T, b *tab) {
	path := testfiles.Path(t, "traces/cnn-training.arrow")
	file := b.report(path, "--policy", "caching", "--policy", "bfc")

	b.clickAt(b.chartAt(0.9, 0.5))
	elsewhere := b.event()
	b.click("[data-move=peak]")
	peak := explainAt(t, "peak-requested", path)
	if view := b.view(); b.event() != strconv.FormatInt(peak.At.Event, 10) || b.event() == elsewhere || !view.Has("from") {
		t.Fatalf("Peak leads from event %s to %s, in the view %v; the peak is at %d", elsewhere, b.event(), view, peak.At.Event)
	}
	b.wantLedgerOfExplain(path)

	b.click("#live .block:nth-child(2)")
	b.click("#live .block")
	b.wantBlockOfTrace(path)

	b.press("/")
	unlit := b.pixels(firstBand)
	b.press("backward")
	if lit := b.text("#live .match"); len(lit) == 0 || b.pixels(firstBand) >= unlit || !strings.Contains(b.text("#found")[0], "blocks match") {
		t.Errorf("the search lights up %q and says %q", lit, b.text("#found"))
	}

	b.click("[data-view=heap]")
	b.click("#each-policy .policy:last-child")
	b.wantLedgerOfExplain(path, "--policy", "bfc")
	if view := b.view(); view.Get("policy") != "bfc" || b.event() != strconv.FormatInt(peak.At.Event, 10) || len(b.text("#live .segment.match")) == 0 {
		t.Errorf("after switching the policy, the view is %v at event %s", view, b.event())
	}

	shared, want := b.view(), b.text("#moment, #ledger, #live, #block, #found")
	drawn := b.pixels(firstBand)
	b.open(file, shared.Encode())
	if got := b.text("#moment, #ledger, #live, #block, #found"); !slices.Equal(got, want) || b.pixels(firstBand) != drawn {
		t.Errorf("the shared view shows\n%q\nin place of\n%q", got, want)
	}

	b.click("#findings .show")
	if got := b.text("#found"); got[0] != "" || b.event() != strconv.FormatInt(peak.At.Event, 10) || len(b.text("#live .segment")) > 0 {
		t.Errorf("the first finding leads to %v", b.view())
	}
	eval[bool](b, `new Promise((done) => { addEventListener("hashchange", () => done(true)); history.back(); })`)
	if got := b.view(); got.Encode() != shared.Encode() {
		t.Errorf("Back leads to %v, want %v", got, shared)
	}
}

func showsTheLibraryLineThatAFindingNames(t *testing.T, b *tab) {
	b.report(testfiles.Path(t, "traces/lora-trainer.arrow"), "--policy", "caching")
	b.resize(800, 900)
	b.click("#findings .show")
	for _, place := range []string{"#findings", "#legend", "#live .block", "#block"} {
		wantText(t, b.text(place)[0], "loss_utils.py:40")
	}
	if b.click("[data-list=stack]"); b.view().Get("list") != "stack" {
		t.Error("at 800 pixels, the last list cannot be clicked")
	}
}

func zoomsPansAndKeepsAPeakOfOneEvent(t *testing.T, b *tab) {
	var rows strings.Builder
	rows.WriteString("op,id,size\n")
	for id := range 20_000 {
		if fmt.Fprintf(&rows, "alloc,%[1]d,1000\nfree,%[1]d,\n", id); id == 12_345 {
			rows.WriteString("alloc,spike,3000000000\nfree,spike,\n")
		}
	}
	b.report(testfiles.Write(t, "spike.csv", rows.String()), "--policy", "caching")
	b.goTo("at=0")
	if height := b.pixels(firstBand); height < 250 {
		t.Errorf("zoomed out, the spike is %d pixels high", height)
	}
	span := func() (from, to float64) {
		view := b.view()
		from, _ = strconv.ParseFloat(view.Get("from"), 64)
		to, _ = strconv.ParseFloat(view.Get("to"), 64)
		return from, to
	}
	left, y := b.chartAt(0.5, 0.5)
	right, _ := b.chartAt(0.75, 0.5)
	b.drag(left, y, right, y)
	from, to := span()
	if from < 18_000 || from > 20_000 || to < 29_000 || to > 31_000 {
		t.Fatalf("a drag over the third quarter shows the events %v to %v", from, to)
	}
	b.press("d")
	if panned, _ := span(); panned < from+2000 || panned > from+3000 {
		t.Errorf("panning leads from %v to %v", from, panned)
	}
	if b.press("p.,,"); b.event() != "24691" {
		t.Errorf("one event before the peak is %s", b.event())
	}
	if b.press(keyRight + "0"); b.view().Has("from") || b.event() <= "24691" {
		t.Errorf("after an arrow and 0, the view is %v", b.view())
	}
}

func setsTwoRunsSideBySide(t *testing.T, b *tab) {
	early, late := markupTrace(t, false), markupTrace(t, true)
	b.report(early, late, "--policy", "caching")
	b.click("#findings .show")
	// Of B's four buffers, all but the newest have been freed in A by now.
	if got := b.sizes("#key-e0382b"); !strings.HasPrefix(b.text("#moment")[0], "B, ") || len(got) != 1 || got[0] != 3<<29 || b.pixels(alarmRed) < 1000 {
		t.Errorf("at %q, %v bytes are marked as outliving the other run's", b.text("#moment"), got)
	}
	if got := b.text("#live .block:has(.outlived)"); len(got) != 1 || !strings.Contains(got[0], "× 3 = 1.50 GiB") {
		t.Errorf("the marked blocks are %q", got)
	}
	if b.clickAt(b.chartAt(0.5, 0.25)); !strings.HasPrefix(b.text("#moment")[0], "A, ") || len(b.text("#live .outlived")) > 0 {
		t.Errorf("a click on the upper run leads to %q", b.text("#moment"))
	}
	b.wantLedgerOfExplain(early)
}

func alignsRanksByStep(t *testing.T, b *tab) {
	b.report(rankTrace(t, 0, 2), rankTrace(t, 1, 30), rankTrace(t, 2, 5), "--policy", "caching")
	if got := b.text("#moment")[0]; !strings.HasPrefix(got, "rank 1 ") {
		t.Errorf("the page opens at %q, and not on the worst rank", got)
	}
	for rank, down := range []float64{0.12, 0.62, 0.85} {
		b.clickAt(b.chartAt(0.6, down))
		if got := b.text("#moment")[0]; !strings.HasPrefix(got, fmt.Sprint("rank ", rank)) || !strings.Contains(got, "step 3") {
			t.Errorf("the same place on rank %d is %q", rank, got)
		}
	}
	if b.press("["); !strings.Contains(b.text("#moment")[0], "step 2") || b.view().Get("from") != "1" || b.view().Get("to") != "2" {
		t.Errorf("the step before is %q, in the view %v", b.text("#moment"), b.view())
	}
}

func goesToAnOOMAndNamesWhatPinsTheSegment(t *testing.T, b *tab) {
	b.report(testfiles.Write(t, "pinned.csv", pinnedSegment), "--limit", "150MiB", "--policy", "caching")
	opened := b.event()
	b.click("[data-move=peak]")
	if b.click("[data-move=failureAfter]"); b.event() != opened {
		t.Errorf("the page opens at event %s, and the OOM is at %s", opened, b.event())
	}
	b.press("h")
	wantText(t, strings.Join(b.text("#moment, #block, #live"), "\n"),
		"Event 3", "Failed request for 100.00 MiB", "98.00 MiB free. Pinned until event 8 by 2.00 MiB")
	b.click("#live .segment")
	address := b.text("#block dd")[3]
	b.goTo("at=3&q=" + address)
	wantText(t, b.text("#found")[0], "2 blocks match") // the pin, and the large block that lay there before it
	for query, want := range map[string]string{">2MiB": "2 blocks", ">=+2+MiB": "3 blocks", "2.00+MiB": "1 block ", "<1KiB": "1 block ", "nothing": "No block"} {
		b.goTo("q=" + query)
		wantText(t, b.text("#found")[0], want)
	}
}

func keepsARecordedFailureWhoseCauseTheTraceLacks(t *testing.T, b *tab) {
	path := testfiles.Write(t, "failed.csv", "op,id,size\nalloc,a,1048576\noom,,4194304\nfree,a,\n")
	b.report(path)
	b.click("[data-move=failureAfter]")
	wantText(t, b.text("#moment")[0], "a request for 4.00 MiB fails")
	b.wantLedgerOfExplain(path)
}

func showsNamesAsTextAtEveryWidth(t *testing.T, b *tab) {
	b.report(markupTrace(t, true), "--title", markupName)
	for _, fragment := range []string{"list=stack", "view=heap", "run=9&at=soon&from=9&to=1&by=x&axis=y&list=toString&policy=z&block=1e99"} {
		for _, width := range []int{360, 800, 1200} {
			b.resize(width, 900)
			b.goTo(fmt.Sprint(fragment, "&width=", width))
			for what, expression := range map[string]string{
				"the title is the name":       fmt.Sprintf(`document.title === %[1]q && document.querySelector("h1").textContent === %[1]q`, markupName),
				"the stack has the name":      fmt.Sprintf(`document.querySelector(".stack").textContent.includes(%q)`, markupName),
				"no name became an element":   `document.querySelectorAll("img, module").length === 0`,
				"nothing sticks out sideways": `document.documentElement.scrollWidth <= document.documentElement.clientWidth`,
			} {
				if !eval[bool](b, expression) {
					t.Errorf("at %d pixels and %s, it is not so that %s", width, fragment, what)
				}
			}
		}
	}
}

func savesTheViewAsSVG(t *testing.T, b *tab) {
	folder := t.TempDir()
	b.report(markupTrace(t, true), "--policy", "caching")
	b.browser.Call(t, "browser.setDownloadBehavior", object{"downloadBehavior": object{"type": "allowed", "destinationFolder": folder}}, nil)
	for _, view := range []string{"timeline", "heap"} {
		b.goTo("by=site&at=4&q=>100MiB&view=" + view)
		b.click("#save")
		var saved []byte
		for deadline := time.Now().Add(20 * time.Second); len(saved) == 0 && time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
			if files, _ := filepath.Glob(filepath.Join(folder, "*-"+view+".svg")); len(files) == 1 {
				saved, _ = os.ReadFile(files[0])
			}
		}
		var svg drawnSVG
		if err := xml.Unmarshal(saved, &svg); err != nil {
			t.Fatalf("the saved %s: %v", view, err)
		}
		wantText(t, strings.Join(svg.Texts, "\n"), "peak requested 2.02 GiB", markupName+"): 512.00 MiB",
			b.text("#moment")[0], "Search for >100MiB: 4 blocks match, holding up to 2.00 GiB at once.")
		if strings.Contains(string(saved), fmt.Sprintf(`fill="#%06x"`, litPink)) != (view == "timeline") {
			t.Errorf("the saved %s does not light the matches as the screen does", view)
		}
		wantText(t, string(saved), `fill="#3b7fc4"`)
	}
}

func sortsByClicks(t *testing.T, b *tab) {
	b.report(markupTrace(t, true), "--policy", "caching")
	eval[bool](b, `!!(window.sites = [...document.querySelectorAll("table")].find(
		(table) => table.tHead.textContent.includes("Own peak") && table.tHead.textContent.includes("Call site")))`)
	heading := func(title string) string {
		return fmt.Sprintf("[...sites.rows[0].cells].find((cell) => cell.textContent === %q)", title)
	}
	peaks := func() []string {
		return eval[[]string](b, `[...sites.rows].slice(1).map((row) => row.cells[`+heading("Own peak")+`.cellIndex].textContent)`)
	}
	// By their digits alone these would sort in another order.
	falling := []string{"2.00 GiB", "20.00 MiB", "900.00 KiB", "3.00 KiB", "2.02 GiB"}
	rising := []string{"3.00 KiB", "900.00 KiB", "20.00 MiB", "2.00 GiB", "2.02 GiB"}
	for click, want := range [][]string{falling, rising, peaks()} {
		if b.clickOn(heading("Own peak")); !slices.Equal(peaks(), want) {
			t.Errorf("after click %d the peaks are %q, want %q", click+1, peaks(), want)
		}
	}
	b.clickOn(heading("Call site"))
	if got := peaks(); !slices.Equal(got, []string{"2.00 GiB", "900.00 KiB", "3.00 KiB", "20.00 MiB", "2.02 GiB"}) || !slices.Equal(b.text("[aria-sort=ascending]"), []string{"Call site"}) {
		t.Errorf("by call site, the peaks are %q", got)
	}
	b.report(testfiles.Write(t, "odd.csv", "op,id,size\nalloc,a,3073\nalloc,b,600001\nalloc,c,1500001\n"), "--policy", "caching")
	const classes = `[...document.querySelectorAll("th")].find((th) => th.textContent === "Size class")`
	b.clickOn(classes)
	got := eval[[]string](b, `[...`+classes+`.closest("table").tBodies[0].rows].map((row) => row.lastChild.textContent)`)
	if !slices.Equal(got, []string{"2 KiB to 4 KiB", "512 KiB to 1 MiB", "1 MiB to 2 MiB"}) {
		t.Errorf("the size classes come as %q", got)
	}
}
