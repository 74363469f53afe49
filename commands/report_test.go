package commands

import (
	"html"
	"regexp"
	"strings"
	"testing"
)

func TestReportExplainsComparesAndStandsAlone(t *testing.T) {
	args := []string{"report", markupTrace(t, false), markupTrace(t, true), "-o", "-", "--title", markupName}
	page := runOK(t, args...)
	if page != runOK(t, args...) {
		t.Error("two reports of the same traces differ")
	}
	wantText(t, html.UnescapeString(page), "<h1>"+markupName+"</h1>", "late frees: +1.50 GiB", "Where the bytes were", "Live bytes by layer",
		"What to set", "Policies compared", "trace_sha256")
	if strings.Contains(page, "<img") || strings.Contains(page, "<module>") {
		t.Error("a name from the trace became markup")
	}
	for _, link := range regexp.MustCompile(`(?:href|src)="([^"]*)"`).FindAllStringSubmatch(page, -1) {
		if id, inside := strings.CutPrefix(link[1], "#"); inside && !strings.Contains(page, `id="`+id+`"`) || !inside && !strings.HasPrefix(id, "data:") {
			t.Errorf("%s leads out of the page", link[0])
		}
	}
	// The diff, four figures for each trace, and the ledgers.
	if figures := strings.Count(page, "<svg "); figures != 10 {
		t.Errorf("the page has %d figures", figures)
	}
}

func TestReportOpensWithTheOOM(t *testing.T) {
	page := runOK(t, "report", markupTrace(t, true), "--limit", "1GiB", "-o", "-")
	findings := regexp.MustCompile(`(?s)<section id="findings".*?</section>`).FindString(page)
	wantText(t, findings, "failed")
}
