//go:build browser

package commands

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/allocsim/allocsim/internal/atomicfile"
	"github.com/allocsim/allocsim/internal/testsupport/repeat"
	"github.com/allocsim/allocsim/internal/testsupport/testfiles"
	"github.com/allocsim/allocsim/trace"
	"github.com/allocsim/allocsim/trace/formats"
)

// repeatedTraining is a real run, with its stacks and times, played again and again.
func repeatedTraining(t testing.TB, events int) string {
	t.Helper()
	source, err := formats.Open(t.Context(), testfiles.Path(t, "traces/transformer-training.arrow"), formats.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer source.Close()
	long, err := repeat.ToLength(t.Context(), source, int64(events), false)
	if err != nil {
		t.Fatal(err)
	}
	defer long.Close()
	path := filepath.Join(t.TempDir(), "training.arrow")
	if err := atomicfile.Write(path, func(w io.Writer) error { return trace.Write(t.Context(), w, long) }); err != nil {
		t.Fatal(err)
	}
	return path
}

// BenchmarkBrowserLongTrace gives a page's size, the time until it can be used, and the time of a frame while zooming.
func BenchmarkBrowserLongTrace(t *testing.B) {
	for _, c := range []struct {
		name   string
		make   func(testing.TB, int) string
		events int
	}{{"training", repeatedTraining, 1e6}, {"random", generated, 1e6}, {"training", repeatedTraining, 1e7}} {
		t.Run(fmt.Sprint(c.name, "-", c.events), func(t *testing.B) {
			path, b := c.make(t, c.events), newTab(t)
			file := b.report(path)
			for t.Loop() {
				t.StopTimer()
				act(b, chromedp.Navigate("about:blank"))
				t.StartTimer()
				b.do(chromedp.Navigate(fileURL(file)))
			}
			info, err := os.Stat(file)
			if err != nil {
				t.Fatal(err)
			}
			t.ReportMetric(float64(info.Size())/1e6, "MB")
			for _, view := range []string{"timeline", "heap"} {
				b.goTo("view=" + view)
				t.ReportMetric(eval[float64](b, zoomFrames), "ms/"+view+"-frame")
			}
			b.wantLedgerOfExplain(path)
		})
	}
}

// zoomFrames turns the wheel once in every frame, from the whole run inwards and back, and gives the mean time of a frame.
const zoomFrames = `(async () => {
	const frames = 120, start = performance.now();
	for (let i = 0; i < frames; i++) {
		chart.dispatchEvent(new WheelEvent("wheel", { ctrlKey: true, clientX: 600, deltaY: i < frames / 2 ? -10 : 10 }));
		do await new Promise(requestAnimationFrame); while (explorer.ariaBusy === "true");
	}
	return (performance.now() - start) / frames;
})()`
