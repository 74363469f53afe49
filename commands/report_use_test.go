//go:build browser

package commands

// These scenarios look for something in the page: by search, mouse or keyboard, and on other screens.

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/allocsim/allocsim/internal/testsupport/golden"
	"github.com/allocsim/allocsim/internal/testsupport/testfiles"
	"github.com/allocsim/allocsim/internal/units"
)

// found searches, and returns what the page says of the matches.
func (b *tab) found(query string) string {
	b.Helper()
	b.goTo(url.Values{"q": {query}}.Encode())
	return b.text("#found")[0]
}

func findsOneLayerAndLightsIt(t *testing.T, b *tab) {
	b.report(testfiles.Path(t, "traces/transformer-training.arrow"), "--policy", "caching")
	// The layers are alike, and no other's name starts with h.2.
	want := b.found("h.2")
	for _, query := range []string{"h.1", "layer:h.1", "transformer.h.1", "Layer: transformer › h.1"} {
		if got := b.found(query); got != want || b.pixels(litPink) < 1000 {
			t.Errorf("%s lights %d pixels: %s Of h.2: %s", query, b.pixels(litPink), got, want)
		}
	}
	b.picture("layer")
	if b.found("h.1.ln_1 <1MiB"); b.pixels(litPink) < 100 {
		t.Errorf("matches of less than a pixel's height light %d pixels", b.pixels(litPink))
	}
}

func findsWhatThePagePrints(t *testing.T, b *tab) {
	for _, name := range []string{"transformer-training.arrow", "resnet18-snapshot.arrow", "dispose-loop.csv"} {
		b.report(testfiles.Path(t, "traces/"+name), "--policy", "caching")
		var queries []string
		facts := b.text("#block dd")
		for i, field := range b.text("#block dt") {
			if value, _, _ := strings.Cut(facts[i], ", in a block"); !slices.Contains([]string{"Made", "Freed", "Free asked", "Lifetime"}, field) {
				queries = append(queries, field+": "+value, field+`:"`+value+`"`, value)
			}
		}
		for _, by := range eval[[]string](b, `[...document.querySelectorAll("#by option")].map((option) => option.value)`) {
			b.goTo("by=" + by + "&list=" + by)
			for _, group := range b.text("#legend button span") {
				queries = append(queries, by+":"+strings.TrimSuffix(group, ":"))
			}
			queries = append(queries, eval[[]string](b, `[...document.querySelectorAll("#live summary > span")].slice(0, 3).map((e) => e.firstChild.data)`)...)
		}
		for _, query := range slices.Compact(queries) {
			if got := b.found(query); !strings.Contains(got, "holding up to") {
				t.Errorf("%s: %q finds: %s", name, query, got)
			}
		}
	}
}

func findsWhatTheTablesPrint(t *testing.T, b *tab) {
	b.report(testfiles.Path(t, "traces/transformer-training.arrow"), "--limit", "14GiB", "--policy", "caching")
	queries := eval[[]string](b, `[...document.querySelectorAll(".chapter th")].filter((th) => /^(call site|line|kind|operation|tensor)$/i.test(th.textContent))
		.flatMap((th) => [...th.closest("table").tBodies[0].rows].map((row) => row.cells[th.cellIndex].textContent.trim())
			.filter((text) => text && !/^\d+ others$/.test(text)).map((text) => th.textContent + ": " + text))`)
	wantText(t, strings.Join(queries, "\n"), "Call site: transformers/loss/loss_utils.py:40 (fixed_cross_entropy)")
	for _, query := range slices.Compact(slices.Sorted(slices.Values(queries))) {
		if got := b.found(query); !strings.Contains(got, "holding up to") {
			t.Errorf("%q finds: %s", query, got)
		}
	}
	if got, want := b.found("site:loss_utils.py:40"), b.found("line:loss_utils.py:40"); got != want {
		t.Errorf("as a site: %s As a line: %s", got, want)
	}
}

func sortsATreeAsATree(t *testing.T, b *tab) {
	b.report(testfiles.Path(t, "traces/transformer-training.arrow"), "--policy", "caching")
	eval[any](b, `void (window.layers = [...document.querySelectorAll("th")].find((th) => th.textContent === "Layer").closest("table"))`)
	// paths has each row's name after those of the rows that it is indented under.
	paths := func() (all []string) {
		var above []string
		for _, text := range eval[[]string](b, `[...layers.tBodies[0].rows].map((row) => row.lastChild.textContent)`) {
			name := strings.TrimLeft(text, " ")
			above = append(above[:min((len(text)-len(name))/2, len(above))], name)
			all = append(all, strings.Join(above, "/"))
		}
		return all
	}
	written := paths()
	for _, column := range []int{0, 0, 4, 5} {
		b.clickOn(fmt.Sprintf("layers.rows[0].cells[%d]", column))
		if got := paths(); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(written))) {
			t.Errorf("sorted by column %d, the tree is %q in place of %q", column, got, written)
		}
	}
	got, layer := paths(), "forward/GPT2LMHeadModel/transformer/h."
	if got[0] != "backward" || slices.Index(got, layer+"0/mlp") < slices.Index(got, layer+"0/(itself)") {
		t.Errorf("by name, the tree is %q", got)
	}
}

func goesFromOOMToOOM(t *testing.T, b *tab) {
	var rows strings.Builder
	rows.WriteString("op,id,size\n")
	for id := range 5000 {
		if fmt.Fprintf(&rows, "alloc,%[1]d,1000\nfree,%[1]d,\n", id); id%1000 == 500 {
			fmt.Fprintf(&rows, "alloc,large,%d\nfree,large,\n", int64(1+id/1000)*units.GiB)
		}
	}
	b.report(testfiles.Write(t, "failures.csv", rows.String()), "--limit", "100MiB", "--policy", "caching")
	want := func(after string, number int) {
		t.Helper()
		wantText(t, after+": "+b.text("#moment")[0]+b.text("#block h4")[0], fmt.Sprintf("OOM %d of 5", number), fmt.Sprintf("Failed request for %d.00 GiB", number))
	}
	for _, view := range []string{"heap", "timeline"} {
		b.goTo("at=0&view=" + view)
		_, y := b.chartAt(0, 0.5)
		lines := b.columnsOf(alarmRed, 30)
		if len(lines) != 5 {
			t.Fatalf("the %s has lines at %v", view, lines)
		}
		b.clickAt(lines[1]+3, y)
		want("a click in the "+view, 2)
	}
	b.picture("failures")
	b.click("#failureAfter")
	want("next", 3)
	b.click("#failureBefore")
	want("previous", 2)
	b.press("OO")
	want("twice back by key", 5)
}

func namesTheCollector(t *testing.T, b *tab) {
	b.report(testfiles.Path(t, "traces/logger-gc-logged.arrow"), "--policy", "caching")
	wantText(t, b.found("is:collected"), "1,000 blocks match")
	b.click("#live .match")
	golden.Check(t, "report-of-a-collected-block", strings.Join(b.text("#block dd"), "\n")+"\n")
}

func tellsFreeSegmentsFromHoles(t *testing.T, b *tab) {
	// A segment of 100 MiB is wholly free from event 2 on. Another has a hole of 18 MiB.
	rows := "op,id,size\nalloc,pin,2097152\nalloc,big,104857600\nfree,big,\n" + strings.Repeat("mark,,\n", 7)
	b.report(testfiles.Write(t, "free.csv", rows), "--policy", "caching")
	b.goTo("view=heap&at=5")
	if free, holes := float64(b.pixels(freeGrey)), float64(b.pixels(holeGreen)); free/holes < 4.2 || free/holes > 4.7 {
		t.Errorf("%v pixels are drawn as free segments and %v as holes, and not as 100 MiB for 8 events to 18 MiB for 10", free, holes)
	}
	if first := b.sizes("#live > :first-child > summary"); !slices.Equal(first, []int64{100 * units.MiB}) {
		t.Errorf("the list opens with free segments of %v bytes", first)
	}
	wantText(t, b.text("#legend")[0], "wholly free segments:100.00 MiB", "free in partly used segments:18.00 MiB")

	// Here segments grow and shrink under their blocks. At each moment the chart must agree with the ledger.
	b.report(testfiles.Path(t, "traces/cnn-training.arrow"), "--policy", "caching:expandable_segments=true", "--policy", "caching")
	for _, policy := range b.text("#policy option") {
		for _, at := range []int{600, 2501, 3000, 6000} {
			b.goTo(fmt.Sprintf("view=heap&policy=%s&at=%d&from=%[2]d&to=%d", url.QueryEscape(policy), at, at+1))
			if unused := b.sizes("#ledger")[5]; unused == 0 && b.pixels(freeGrey) > 0 || unused > 200*units.MiB && b.pixels(freeGrey) == 0 {
				t.Errorf("%s at event %d: %d bytes are wholly free, and %d pixels", policy, at, unused, b.pixels(freeGrey))
			}
		}
	}
	b.goTo("view=heap&policy=caching&at=3000")
	b.picture("heap")
}

func worksByKeyboardAlone(t *testing.T, b *tab) {
	file := b.report(testfiles.Path(t, "traces/lora-trainer.arrow"), "--policy", "caching")
	focus := func() string { return eval[string](b, "document.activeElement.id") }
	if b.press(keyTab + keyTab + keyEnter); focus() != "stack" {
		t.Errorf("the second stop leads to %q", focus())
	}
	b.open(file, "")
	b.press(keyTab + keyEnter)
	for tabs := 0; !eval[bool](b, `live.contains(document.activeElement)`); tabs++ {
		if b.press(keyTab); tabs == 4 {
			t.Fatal("four Tabs do not lead from the chart to the blocks")
		}
	}
	b.press(keyDown + keyDown + keyEnter + "s")
	if open := b.text("#live [aria-current=true]"); focus() != "stack" || !slices.Equal(open, b.text("#live .block:nth-child(3)")) {
		t.Errorf("the focus is on %q, and the open block is %q", focus(), open)
	}
	if b.press("/loss" + keyEscape); focus() != "chart" || b.view().Get("q") != "loss" {
		t.Errorf("after a search and Escape, the focus is on %q in the view %v", focus(), b.view())
	}
}

func fitsAPhone(t *testing.T, b *tab) {
	b.report(testfiles.Path(t, "traces/lora-trainer.arrow"), "--policy", "caching", "--policy", "caching:expandable_segments=true")
	for _, width := range []int{360, 600} {
		b.resize(width, 2400)
		for _, view := range []string{"timeline", "heap"} {
			b.goTo("q=loss&view=" + view)
			b.picture(fmt.Sprint("phone-", view, width))
			beyond := eval[[]string](b, `[...document.querySelectorAll("main *:not(.scrolls *, .bar *)")]
				.filter((e) => e.checkVisibility() && e.getBoundingClientRect().right > document.documentElement.clientWidth).map((e) => e.outerHTML.slice(0, 60))`)
			if panes := eval[int](b, "Math.min(live.clientWidth, block.clientWidth)"); len(beyond) > 0 || panes < width-60 {
				t.Errorf("at %d pixels, the %s has panes of %d, and these stick out: %q", width, view, panes, beyond)
			}
		}
	}
}

func keepsItsBarsInSight(t *testing.T, b *tab) {
	b.report(testfiles.Path(t, "traces/lora-trainer.arrow"), "--policy", "caching", "--policy", "bfc")
	b.goTo("list=site")
	b.picture("dark-timeline")
	b.goTo("view=heap&q=loss")
	b.picture("dark-heap")
	if b.pixels(darkPaper) < 1000 {
		t.Error("the chart stays light")
	}
	// These are the contrasts with the ground, as WCAG defines them.
	contrasts := func(selector string) []float64 {
		return eval[[]float64](b, fmt.Sprintf(`(() => {
			const linear = (c) => ((c / 255 + 0.055) / 1.055) ** 2.4;
			const light = (e) => getComputedStyle(e).backgroundColor.match(/\d+/g).reduce((sum, c, i) => sum + [0.2126, 0.7152, 0.0722][i] * linear(c), 0.05);
			return [...document.querySelectorAll(%q)].map((e) => light(e) / light(document.body));
		})()`, selector))
	}
	if least := slices.Min(contrasts("#ledger .bar i, .policy .bar i")); least < 3 {
		t.Errorf("a ledger's bar has a contrast of %.1f", least)
	}
	// What the search does not find fades, but neither out of sight nor into white.
	if all := contrasts(".segment:not(.match) .bar, .segment:not(.match) .bar i"); slices.Min(all) < 1.8 || slices.Max(all) > 6 {
		t.Errorf("the segments' bars have contrasts from %.1f to %.1f", slices.Min(all), slices.Max(all))
	}
	b.click("nav [href='#policies']")
	b.picture("dark-figure")
	if least := slices.Min(contrasts("figure svg")); least < 10 {
		t.Errorf("a figure's paper has a contrast of %.1f, so its pale bars have none", least)
	}
}
