// Package chromium lets a test open a local file in headless Chromium, and click
// in it. It speaks the DevTools protocol over pipes, so it opens no port.
package chromium

import (
	"bufio"
	"cmp"
	"encoding/json"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// Page is one open file.
type Page struct {
	// Requests are the addresses that were asked for, the page's own included.
	// Complaints are its uncaught exceptions and what the browser logged about it.
	Requests, Complaints []string

	t        *testing.T
	commands *os.File
	replies  *bufio.Reader
	lastID   int
	session  string
}

// Open starts the program named by $CHROMIUM, or else chromium, and loads a file.
// The browser ends with the test.
func Open(t *testing.T, path string) *Page {
	t.Helper()
	p := &Page{t: t}
	p.start()
	var target struct{ TargetID, SessionID string }
	p.call("Target.createTarget", object{"url": "about:blank"}, &target)
	p.call("Target.attachToTarget", object{"targetId": target.TargetID, "flatten": true}, &target)
	p.session = target.SessionID
	for _, domain := range []string{"Page", "Runtime", "Network", "Log"} {
		p.call(domain+".enable", nil, nil)
	}
	p.call("Page.navigate", object{"url": (&url.URL{Scheme: "file", Path: path}).String()}, nil)
	for !Eval[bool](p, `location.protocol === "file:" && document.readyState === "complete"`) {
		time.Sleep(20 * time.Millisecond)
	}
	return p
}

type object map[string]any

func (p *Page) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatalf("chromium: %v", err)
	}
}

func (p *Page) start() {
	profile, err := os.MkdirTemp("", "chromium")
	p.check(err)
	args := strings.Fields("--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking " +
		"--disable-component-update --disable-sync --remote-debugging-pipe --window-size=1280,900")
	if args = append(args, "--user-data-dir="+profile); os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it does not start as root otherwise
	}
	theirInput, commands, err := os.Pipe()
	p.check(err)
	replies, theirOutput, err := os.Pipe()
	p.check(err)
	browser := exec.CommandContext(p.t.Context(), cmp.Or(os.Getenv("CHROMIUM"), "chromium"), args...)
	browser.ExtraFiles = []*os.File{theirInput, theirOutput}
	browser.Cancel, browser.WaitDelay = commands.Close, 10*time.Second // it ends when its input does
	p.check(browser.Start())
	p.t.Cleanup(func() { _, _, _ = browser.Wait(), replies.Close(), os.RemoveAll(profile) })
	p.check(cmp.Or(theirInput.Close(), theirOutput.Close(), replies.SetReadDeadline(time.Now().Add(2*time.Minute))))
	p.commands, p.replies = commands, bufio.NewReader(replies)
}

type message struct {
	ID                    int
	Method                string
	Params, Result, Error json.RawMessage
}

// call sends a command and awaits its result, noting the events that come before it.
func (p *Page) call(method string, params object, result any) {
	p.t.Helper()
	p.lastID++
	command, err := json.Marshal(struct {
		ID      int    `json:"id"`
		Session string `json:"sessionId,omitempty"`
		Method  string `json:"method"`
		Params  object `json:"params,omitempty"`
	}{p.lastID, p.session, method, params})
	p.check(err)
	_, err = p.commands.Write(append(command, 0))
	p.check(err)
	var reply message
	for reply.ID != p.lastID {
		reply = p.receive()
	}
	if reply.Error != nil {
		p.t.Fatalf("chromium: %s: %s", method, reply.Error)
	}
	if result != nil {
		p.check(json.Unmarshal(reply.Result, result))
	}
}

func (p *Page) receive() (m message) {
	text, err := p.replies.ReadBytes(0)
	p.check(err)
	p.check(json.Unmarshal(text[:len(text)-1], &m))
	switch m.Method {
	case "Network.requestWillBeSent":
		var sent struct{ Request struct{ URL string } }
		if p.check(json.Unmarshal(m.Params, &sent)); !strings.HasPrefix(sent.Request.URL, "data:") {
			p.Requests = append(p.Requests, sent.Request.URL)
		}
	case "Runtime.exceptionThrown", "Log.entryAdded":
		p.Complaints = append(p.Complaints, string(m.Params))
	}
	return m
}

// Eval returns the value of a JavaScript expression.
func Eval[T any](p *Page, expression string) T {
	p.t.Helper()
	var reply struct {
		Result           struct{ Value T }
		ExceptionDetails json.RawMessage
	}
	if p.call("Runtime.evaluate", object{"expression": expression, "returnByValue": true}, &reply); reply.ExceptionDetails != nil {
		p.t.Fatalf("chromium: %s: %s", expression, reply.ExceptionDetails)
	}
	return reply.Result.Value
}

// Click scrolls to the element that an expression gives, and clicks its middle with the mouse.
func (p *Page) Click(element string) {
	p.t.Helper()
	at := Eval[[2]float64](p, `((element) => {
		element.scrollIntoView({block: "center", inline: "center"});
		const box = element.getBoundingClientRect();
		return [box.x + box.width / 2, box.y + box.height / 2];
	})(`+element+`)`)
	for _, kind := range []string{"mousePressed", "mouseReleased"} {
		p.call("Input.dispatchMouseEvent", object{"type": kind, "x": at[0], "y": at[1], "button": "left", "clickCount": 1}, nil)
	}
}
