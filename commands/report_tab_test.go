//go:build browser

package commands

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/allocsim/allocsim/internal/units"
)

// tab is a page in headless Chromium. When the test ends, it fails if the page
// wrote to the console or asked for anything but a local file.
type tab struct {
	testing.TB
	ctx context.Context

	mu         sync.Mutex
	complaints []string
}

// newTab starts the program named by $CHROMIUM, or else chromium. As root, chromedp adds --no-sandbox.
func newTab(t testing.TB) *tab {
	t.Helper()
	b := &tab{TB: t}
	ctx, cancel := chromedp.NewContext(context.Background(), chromedp.WithListener(b.hear), chromedp.WithAllocatorOptions(
		chromedp.ExecPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium")), chromedp.DisableGPU, chromedp.WindowSize(1280, 1400),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true)))
	t.Cleanup(func() {
		if cancel(); len(b.complaints) > 0 {
			t.Errorf("the browser reported:\n%s", strings.Join(b.complaints, "\n"))
		}
	})
	if err := chromedp.Do(ctx); err != nil {
		t.Fatal(err)
	}
	b.ctx = ctx
	return b
}

func (b *tab) hear(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		b.complaints = append(b.complaints, e.ExceptionDetails.Exception.Description)
	case *runtime.EventConsoleAPICalled:
		b.complaints = append(b.complaints, fmt.Sprintf("console.%s: %s%s", e.Type, e.Args[0].Value, e.Args[0].Description))
	case *log.EventEntryAdded:
		b.complaints = append(b.complaints, e.Entry.Text)
	case *network.EventRequestWillBeSent:
		if address := e.Request.URL; e.Type != network.ResourceTypeDocument && !strings.HasPrefix(address, "data:") {
			b.complaints = append(b.complaints, "a request for "+address)
		}
	}
}

func act[T any](b *tab, action chromedp.Action[T]) T {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, time.Minute)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	if err != nil {
		b.Fatal(err)
	}
	return value
}

func eval[T any](b *tab, expression string) T {
	b.Helper()
	return act(b, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
}

func fileURL(path string) string { return (&url.URL{Scheme: "file", Path: path}).String() }

// report writes a report and opens it.
func (b *tab) report(args ...string) (path string) {
	b.Helper()
	path = filepath.Join(b.TempDir(), "report.html")
	runOK(b.TB, append([]string{"report", "-o", path}, args...)...)
	b.do(chromedp.Navigate(fileURL(path)))
	return path
}

// do performs an action, and waits until the explorer has drawn what follows from it.
func (b *tab) do(action chromedp.Action[chromedp.Void]) {
	b.Helper()
	act(b, action)
	eval[bool](b, `new Promise((done) => {
		const check = () => document.querySelector("[aria-busy=true]") ? setTimeout(check, 5) : done(true);
		requestAnimationFrame(() => setTimeout(check));
	})`)
}

func (b *tab) click(selector string) {
	b.Helper()
	b.do(chromedp.Click(chromedp.JSPath(fmt.Sprintf("document.querySelector(%q)", selector))))
}

func (b *tab) press(keys string) {
	b.Helper()
	for _, key := range keys {
		b.do(chromedp.KeyEvent(string(key)))
	}
}

func (b *tab) goTo(fragment string) {
	b.Helper()
	b.do(chromedp.Evaluate[chromedp.Void](fmt.Sprintf("location.hash = %q", fragment)))
}

// text returns the text of each element that a selector finds.
func (b *tab) text(selector string) []string {
	b.Helper()
	return eval[[]string](b, fmt.Sprintf("[...document.querySelectorAll(%q)].map((e) => e.textContent)", selector))
}

// sizes returns the exact value of each size inside the elements, after checking that it is written as the commands write it.
func (b *tab) sizes(selector string) []int64 {
	b.Helper()
	values := eval[[]int64](b, fmt.Sprintf("[...document.querySelectorAll(%q)].map((e) => Number(e.value))", selector+" data"))
	for i, text := range b.text(selector + " data") {
		if text != units.Bytes(values[i]) {
			b.Errorf("%d bytes are written as %s", values[i], text)
		}
	}
	return values
}

// view returns the keys of the fragment, once the page has brought it up to date.
func (b *tab) view() url.Values {
	b.Helper()
	values, err := url.ParseQuery(eval[string](b, `new Promise((done) => setTimeout(() => done(location.hash.slice(1)), 150))`))
	if err != nil {
		b.Fatal(err)
	}
	return values
}

// event returns the number of the event that the page shows.
func (b *tab) event() string {
	b.Helper()
	return strings.ReplaceAll(regexp.MustCompile(`Event ([\d,]*\d)`).FindStringSubmatch(b.text("#moment")[0])[1], ",", "")
}

// chartAt returns a point of the window, from shares of the chart's width and height.
func (b *tab) chartAt(across, down float64) (x, y float64) {
	b.Helper()
	box := eval[[4]float64](b, `(() => {
		chart.scrollIntoView();
		const box = chart.getBoundingClientRect();
		return [box.x, box.y, box.width, box.height];
	})()`)
	return box[0] + across*box[2], box[1] + down*box[3]
}

// pixels counts those of the chart that have a colour.
func (b *tab) pixels(color uint32) int {
	b.Helper()
	return eval[int](b, fmt.Sprintf(`(() => {
		const copy = new OffscreenCanvas(chart.width, chart.height).getContext("2d");
		copy.drawImage(chart, 0, 0);
		const data = copy.getImageData(0, 0, chart.width, chart.height).data;
		let count = 0;
		for (let i = 0; i < data.length; i += 4) count += (data[i] << 16 | data[i + 1] << 8 | data[i + 2]) === %d;
		return count;
	})()`, color))
}
