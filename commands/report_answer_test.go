//go:build browser

package commands

// These scenarios hold the explorer to what the page's sentences say.

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/allocsim/allocsim/internal/testsupport/testfiles"
	"github.com/allocsim/allocsim/internal/units"
)

// show clicks "Show" after the sentence that has a text.
func (b *tab) show(text string) {
	b.Helper()
	b.clickOn(fmt.Sprintf(`[...document.querySelectorAll(".finding")].find((p) => p.textContent.includes(%q)).querySelector(".show")`, text))
}

func (b *tab) chosen(menu string) string {
	b.Helper()
	return b.text("#" + menu + " :checked")[0]
}

// inSight reports whether an element starts in the window.
func (b *tab) inSight(id string) bool {
	b.Helper()
	return eval[bool](b, fmt.Sprintf("((top) => top > -1 && top < innerHeight)(document.getElementById(%q).getBoundingClientRect().top)", id))
}

// requested returns the bytes that are requested at the chosen moment.
func (b *tab) requested() int64 {
	b.Helper()
	ledger := b.sizes("#ledger")
	return ledger[0] + ledger[1]
}

// peaksNamed returns each different size that the page or its chart gives as the peak of requested bytes.
func (b *tab) peaksNamed() (sizes []string) {
	b.Helper()
	text := strings.Join(slices.Concat(b.text(".finding, .chapter p, tr"), b.chartTexts()), "\n")
	naming := regexp.MustCompile(`(?:The peak is |buffers peak at |peak requested\)? ?|At the peak of requested bytes \(event \d+\), )([\d.]+ [KMG]iB)`)
	for _, match := range naming.FindAllStringSubmatch(text, -1) {
		sizes = append(sizes, match[1])
	}
	return slices.Compact(slices.Sorted(slices.Values(sizes)))
}

func givesARunOnePeak(t *testing.T, b *tab) {
	for peak, args := range map[string][]string{
		"3.04 GiB": {"traces/cnn-training.arrow", "--limit", "2GiB", "--policy", "caching"},
		"1.68 GiB": {"traces/side-streams.arrow", "--limit", "1900MiB", "--policy", "caching"}, // the allocator waits for frees
		"2.76 GiB": {"replay/testdata/churn1-limit.pickle.gz"},
	} {
		b.report(append([]string{testfiles.Path(t, args[0])}, args[1:]...)...)
		b.picture("failure-" + peak[:1])
		for range b.text("#policy option") {
			if got := b.peaksNamed(); !slices.Equal(got, []string{peak}) {
				t.Errorf("%s under %s: the page gives the peak as %q", args[0], b.chosen("policy"), got)
			}
			eval[any](b, "chart.focus()")
			b.press("n")
		}
		if b.click("[data-move=peak]"); units.Bytes(b.requested()) != peak || !strings.HasSuffix(b.text("#moment")[0], "the peak of requested bytes") {
			t.Errorf("%s: Peak leads to %q, with %d bytes", args[0], b.text("#moment"), b.requested())
		}
	}
}

func putsAPeakInTheStartingHeapAtItsEvent(t *testing.T, b *tab) {
	b.report(heapAlone(t))
	if b.click("[data-move=peak]"); b.requested() != 2*units.MiB {
		t.Errorf("Peak leads to %q, with %d bytes", b.text("#moment"), b.requested())
	}
	wantText(t, strings.Join(b.text(".chapter p"), " "), "the peak of requested bytes (event "+b.event()+")")
}

func comparesTwoRunsWithinARange(t *testing.T, b *tab) {
	early, late := markupTrace(t, false), markupTrace(t, true)
	b.report(early, late, "--policy", "caching", "--from", "5", "--to", "11")
	wantText(t, b.text("#findings")[0], "rose by 1.00 GiB, from 532.88 MiB in A to 1.52 GiB in B")
	if b.show("rose by"); !strings.HasPrefix(b.chosen("run"), "B, ") || units.Bytes(b.requested()) != "1.52 GiB" || b.pixels(alarmRed) < 1000 {
		t.Errorf("the comparison leads to %q, with %d bytes", b.text("#moment"), b.requested())
	}
	b.report(early, late, "--policy", "caching", "--frees", "batch=8")
	wantText(t, b.text("#findings")[0], "The two runs are not compared")
}

func keepsTheViewOnTheWayToAChapter(t *testing.T, b *tab) {
	file := b.report(markupTrace(t, true), "--policy", "caching", "--policy", "bfc")
	if ids := eval[[]string](b, `[...document.querySelectorAll("[id]")].map((e) => e.id).sort()`); len(slices.Compact(slices.Clone(ids))) != len(ids) {
		t.Errorf("an id is used twice among %q", ids)
	}
	b.resize(1280, 500)
	b.goTo("view=heap&policy=bfc&q=step&at=7")
	for _, id := range []string{"policies", "run0", "explorer", "policies", "policies"} {
		b.click(fmt.Sprintf("nav [href='#%s']", id))
		if view := b.view(); !b.inSight(id) || view.Get("policy") != "bfc" || view.Get("q") != "step" || view.Get("at") != "7" || b.event() != "7" {
			t.Errorf("the link to %s leads to %v; in sight: %v", id, view, b.inSight(id))
		}
	}
	if b.open(file, b.view().Encode()); !b.inSight("policies") || b.chosen("policy") != "bfc" {
		t.Errorf("the address, opened again, shows %s; the chapter in sight: %v", b.chosen("policy"), b.inSight("policies"))
	}
}

func showsWhatASentenceNames(t *testing.T, b *tab) {
	b.resize(1280, 500)
	b.report(testfiles.Path(t, "traces/cnn-training.arrow"), "--policy", "bfc", "--policy", "caching", "--limit", "3584MiB")
	for range 2 {
		if b.show("caching needs the least memory to run at full speed: 4.15 GiB"); b.chosen("policy") != "caching, limit 4.15 GiB" || !b.inSight("chart") {
			t.Errorf("the ranking leads to %s; the chart in sight: %v", b.chosen("policy"), b.inSight("chart"))
		}
	}
	if b.show("The run needs"); b.chosen("policy") != "bfc" || !strings.Contains(b.text("#moment")[0], "OOM 1 of") {
		t.Errorf("the failure leads to %q under %s", b.text("#moment"), b.chosen("policy"))
	}
	if b.show("Raise the limit"); b.chosen("policy") == "bfc" || strings.Contains(strings.Join(b.chartTexts(), " "), "OOM") {
		t.Errorf("the advice leads to %q under %s", b.text("#moment"), b.chosen("policy"))
	}

	b.report(testfiles.Path(t, "traces/logger-gc-logged.arrow"), testfiles.Path(t, "traces/logger-gc-quiet.arrow"), "--policy", "caching")
	if b.show("holds the buffers from logger.py:16"); !strings.HasPrefix(b.chosen("run"), "B, ") || !strings.Contains(b.text("#live .match")[0], "logger.py:16") {
		t.Errorf("the cause leads to %s, where %q match", b.chosen("run"), b.text("#live .match"))
	}
}

func showsOnlyTheLimitThatASentenceNames(t *testing.T, b *tab) {
	b.report(testfiles.Path(t, "traces/logger-gc-quiet.arrow"), "--limit", "4GiB")
	if b.show("Free sooner"); b.chosen("policy") != "caching" || !strings.Contains(b.text("#moment")[0], "OOM 1 of") || len(b.text("#live .match")) == 0 {
		t.Errorf("the garbage leads to %q under %s, where %q match", b.text("#moment"), b.chosen("policy"), b.text("#live .match"))
	}
	b.report(testfiles.Path(t, "traces/lora-trainer.arrow"), "--limit", "3GiB")
	for sentence, want := range map[string]string{"to run at full speed: 3.33 GiB": "paged, limit 3.33 GiB", "to 3.80 GiB": "caching, limit 3.80 GiB"} {
		if b.show(sentence); b.chosen("policy") != want || strings.Contains(strings.Join(b.chartTexts(), " "), "OOM") {
			t.Errorf("%q leads to %q under %s", sentence, b.text("#moment"), b.chosen("policy"))
		}
	}
	const expandable = "caching:expandable_segments=true"
	b.report(testfiles.Write(t, "pinned.csv", "op,id,size,device\n"+strings.ReplaceAll(pinnedRows, "N", "0")), "--limit", "800MiB", "--policy", "caching", "--policy", expandable)
	if b.show("to run at full speed: 620.00 MiB"); b.chosen("policy") != expandable+", room for 620.00 MiB" {
		t.Errorf("a winner that needs no limit leads to %s", b.chosen("policy"))
	}
	b.report(heapAlone(t))
	if got := b.text("#policies .finding"); len(b.text("#policies .show")) > 0 || !strings.Contains(got[0], "no requests") {
		t.Errorf("a ranking without a winner is %q", got)
	}
}

// heapAlone is a snapshot with two blocks, whose history has only the taking of it.
func heapAlone(t *testing.T) string {
	t.Helper()
	const block = `{"size": 1048576, "requested_size": 1048576, "state": "active_allocated", "frames": []}`
	return testfiles.Write(t, "heap.json", `{"segments": [{"device": 0, "address": 2097152, "total_size": 2097152, "stream": 0, "segment_type": "small",
		"blocks": [`+block+`, `+block+`]}], "device_traces": [[{"action": "snapshot", "addr": 0, "size": 0, "stream": 0, "frames": []}]]}`)
}

func drawsSomeOfManyRanks(t *testing.T, b *tab) {
	args := []string{"--policy", "caching"}
	for rank := range 15 {
		args = append(args, rankTrace(t, rank, 1+(rank+5)%15))
	}
	b.report(args...)
	b.picture("ranks")
	ranks := regexp.MustCompile(`rank (\d+)`).FindAllString(strings.Join(b.text("#run option"), ""), -1)
	if want := []string{"rank 0", "rank 2", "rank 4", "rank 6", "rank 8", "rank 9", "rank 10", "rank 13"}; !slices.Equal(ranks, want) {
		t.Errorf("the page draws %q, want %q", ranks, want)
	}
	if rows := b.text("#ranks .scrolls:first-of-type tbody tr"); len(rows) != 15 {
		t.Errorf("the table of ranks has %q", rows)
	}
	if b.show("the least memory"); !strings.HasPrefix(b.chosen("run"), "rank 9 ") {
		t.Errorf("the ranking leads to %s", b.chosen("run"))
	}
}
