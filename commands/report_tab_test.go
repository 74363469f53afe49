//go:build browser

package commands

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/allocsim/allocsim/internal/testsupport/browser"
	"github.com/allocsim/allocsim/internal/units"
)

type object = browser.Object

// The keys that have no character, as WebDriver writes them.
const (
	keyTab    = "\ue004"
	keyEnter  = "\ue007"
	keyEscape = "\ue00c"
	keyRight  = "\ue014"
	keyDown   = "\ue015"
)

// tab is a page in a headless browser. When the test ends, it fails if the page
// wrote to the console or asked for anything but a local file.
type tab struct {
	testing.TB
	browser *browser.Browser
	id      string
}

func newTab(t testing.TB, in *browser.Browser) *tab {
	t.Helper()
	b := &tab{TB: t, browser: in}
	var created struct{ Context string }
	in.Call(t, "browsingContext.create", object{"type": "window"}, &created)
	b.id, in.Hear = created.Context, b.hear
	in.Call(t, "session.subscribe", object{"events": []string{"log.entryAdded", "network.beforeRequestSent"}, "contexts": []string{b.id}}, nil)
	t.Cleanup(func() { b.call("browsingContext.close", object{}) })
	b.resize(1280, 1400)
	return b
}

func (b *tab) hear(method string, params json.RawMessage) {
	var event struct {
		Text    string
		Request struct{ URL string }
	}
	if err := json.Unmarshal(params, &event); err != nil || method == "log.entryAdded" {
		b.Errorf("the browser reported: %s %v", event.Text, err)
	} else if !regexp.MustCompile(`^(data:|blob:|about:|file:.*\.html)`).MatchString(event.Request.URL) {
		b.Errorf("the page asked for %s", event.Request.URL)
	}
}

func (b *tab) call(method string, params object) {
	b.Helper()
	params["context"] = b.id
	b.browser.Call(b, method, params, nil)
}

func eval[T any](b *tab, expression string) (value T) {
	b.Helper()
	var answer struct {
		Result           struct{ Value string }
		ExceptionDetails struct{ Text string }
	}
	b.browser.Call(b, "script.evaluate", object{
		"expression": "(async () => JSON.stringify(await (" + expression + ") ?? null))()", "target": object{"context": b.id}, "awaitPromise": true,
	}, &answer)
	if err := json.Unmarshal([]byte(answer.Result.Value), &value); err != nil {
		b.Fatalf("%s: %s", expression, cmp.Or(answer.ExceptionDetails.Text, err.Error()))
	}
	return value
}

// settle waits until the explorer has drawn what follows from the last action.
func (b *tab) settle() {
	b.Helper()
	eval[bool](b, `new Promise((done) => {
		const check = () => document.querySelector("[aria-busy=true]") ? setTimeout(check, 5) : done(true);
		requestAnimationFrame(() => setTimeout(check));
	})`)
}

// report writes a report and opens it.
func (b *tab) report(args ...string) (path string) {
	b.Helper()
	path = filepath.Join(b.TempDir(), "report.html")
	runOK(b.TB, append([]string{"report", "-o", path}, args...)...)
	b.open(path, "")
	return path
}

// open loads a page anew.
func (b *tab) open(path, fragment string) {
	b.Helper()
	b.settledFragment() // Firefox's driver can hang if the old page changes its address during a navigation
	for _, address := range []string{"about:blank", (&url.URL{Scheme: "file", Path: path}).String() + "#" + fragment} {
		b.call("browsingContext.navigate", object{"url": strings.TrimSuffix(address, "#"), "wait": "complete"})
	}
	b.settle()
}

// settledFragment waits until the page has written its view into the address, which it does 100 ms after an action.
func (b *tab) settledFragment() string {
	b.Helper()
	return eval[string](b, `new Promise((done) => setTimeout(() => done(location.hash.slice(1)), 150))`)
}

func (b *tab) resize(width, height int) {
	b.Helper()
	b.call("browsingContext.setViewport", object{"viewport": object{"width": width, "height": height}})
}

func (b *tab) act(device string, actions ...object) {
	b.Helper()
	b.call("input.performActions", object{"actions": []object{{"type": device, "id": device, "actions": actions}}})
	b.settle()
}

// drag presses the mouse at one point of the window, and lets go at another.
func (b *tab) drag(fromX, fromY, toX, toY float64) {
	b.Helper()
	move := func(x, y float64) object { return object{"type": "pointerMove", "x": int(x), "y": int(y)} }
	b.act("pointer", move(fromX, fromY), object{"type": "pointerDown", "button": 0}, move(toX, toY), object{"type": "pointerUp", "button": 0})
}

func (b *tab) clickAt(x, y float64) {
	b.Helper()
	b.drag(x, y, x, y)
}

// clickOn clicks the middle of the element that an expression gives.
func (b *tab) clickOn(expression string) {
	b.Helper()
	middle := eval[[2]float64](b, `((target) => {
		target.scrollIntoView({ block: "nearest", inline: "nearest" });
		const box = target.getClientRects()[0];
		return [box.x + box.width / 2, box.y + box.height / 2];
	})(`+expression+`)`)
	b.clickAt(middle[0], middle[1])
}

func (b *tab) click(selector string) {
	b.Helper()
	b.clickOn(fmt.Sprintf("document.querySelector(%q)", selector))
}

func (b *tab) press(keys string) {
	b.Helper()
	for _, key := range keys {
		b.act("key", object{"type": "keyDown", "value": string(key)}, object{"type": "keyUp", "value": string(key)})
	}
}

func (b *tab) goTo(fragment string) {
	b.Helper()
	eval[any](b, fmt.Sprintf(`new Promise((done) => { addEventListener("hashchange", () => done(), { once: true }); location.hash = %q; })`, fragment))
	b.settle()
}

// picture saves the window as NAME.png if $BROWSER_PICTURES names a folder for it.
func (b *tab) picture(name string) {
	b.Helper()
	if folder := os.Getenv("BROWSER_PICTURES"); folder != "" {
		var shot struct{ Data []byte }
		b.browser.Call(b, "browsingContext.captureScreenshot", object{"context": b.id}, &shot)
		if err := os.WriteFile(filepath.Join(folder, strings.Split(b.Name(), "/")[1]+"-"+name+".png"), shot.Data, 0o600); err != nil {
			b.Fatal(err)
		}
	}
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
	values, err := url.ParseQuery(b.settledFragment())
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

// inEachBrowser runs the scenarios one after another, each in a tab of its own. Starting a browser takes longer than most of them.
func inEachBrowser(t *testing.T, dark bool, scenarios ...func(*testing.T, *tab)) {
	for _, name := range browser.Names {
		t.Run(name, func(t *testing.T) {
			started := browser.Start(t, name, dark)
			for _, scenario := range scenarios {
				function := runtime.FuncForPC(reflect.ValueOf(scenario).Pointer()).Name()
				t.Run(path.Ext(function)[1:], func(t *testing.T) { scenario(t, newTab(t, started)) })
			}
		})
	}
}

// chartTexts draws the chart again, and returns the text that goes into it.
func (b *tab) chartTexts() []string {
	b.Helper()
	return eval[[]string](b, `(() => {
		const pen = chart.getContext("2d"), texts = [];
		pen.fillText = (text, x, y) => { texts.push(text); CanvasRenderingContext2D.prototype.fillText.call(pen, text, x, y); };
		dispatchEvent(new Event("beforeprint"));
		delete pen.fillText;
		dispatchEvent(new Event("afterprint"));
		return texts;
	})()`)
}

// columnsOf returns the places in the window of the chart's columns that have a colour at a height.
func (b *tab) columnsOf(color uint32, height int) []float64 {
	b.Helper()
	return eval[[]float64](b, fmt.Sprintf(`(() => {
		const data = chart.getContext("2d").getImageData(0, %d, chart.width, 1).data, left = chart.getBoundingClientRect().x;
		return Array.from({ length: chart.width }, (_, x) => x).filter((x) => (data[4 * x] << 16 | data[4 * x + 1] << 8 | data[4 * x + 2]) === %d).map((x) => left + x);
	})()`, height, color))
}
