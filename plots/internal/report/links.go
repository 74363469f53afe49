package report

import (
	"cmp"
	"html/template"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/analysis/words"
	"github.com/allocsim/allocsim/internal/section"
	"github.com/allocsim/allocsim/internal/table"
	"github.com/allocsim/allocsim/plots/internal/explore"
)

// views has, for each topic, the keys of the view that shows it. script/view.js reads them.
var views = map[words.Topic]map[string]string{
	section.Failure:   {"view": "heap"},
	section.Remedy:    {"view": "heap"},
	section.Garbage:   {"by": "site"},
	section.Ledger:    {"view": "heap"},
	section.Largest:   {"by": "line"},
	section.Kinds:     {"by": "line"}, // the page opens on the kinds, and the finding goes on to name lines
	section.Sites:     {"by": "line", "list": "site"},
	section.Growth:    {"by": "site", "list": "site"},
	section.Layers:    {"by": "layer", "list": "layer"},
	section.LateFrees: {"by": "line"},
}

// verdictOn links each finding to the view that shows it. The runs are those that the answer is about.
func (s *study) verdictOn(answer words.Answer, runs ...run) verdict {
	v := verdict{Paste: answer.Paste}
	for _, f := range slices.Concat(answer.Verdict, answer.After) {
		v.Findings = append(v.Findings, finding{f, s.viewOf(f, runs[f.Run])})
	}
	v.Findings, v.After = v.Findings[:len(answer.Verdict)], v.Findings[len(answer.Verdict):]
	return v
}

// viewOf returns nil for a finding that no view shows. Without an event, the view is at the peak.
func (s *study) viewOf(f words.Finding, r run) url.Values {
	keys, shown := views[f.Topic]
	if !shown {
		return nil
	}
	view := url.Values{"view": {"timeline"}, "run": {strconv.Itoa(r.index)}}
	for key, value := range keys {
		view.Set(key, value)
	}
	var policy string
	switch first := r.account.First; {
	case f.Policy != "":
		if policy = r.winner; policy == "" {
			return nil
		}
	case f.Topic == section.Remedy:
		policy = r.cured
	case f.Topic == section.Garbage && first != nil:
		view.Set("q", "is:collected")
	case f.Topic == section.Failure && first != nil:
		f.Event = cmp.Or(f.Event, first.Event)
	case f.Topic != section.Ledger:
		policy = r.atPeak
		if r.account.Peak.Unbounded {
			f.Event = cmp.Or(f.Event, &r.account.Peak.At.Row)
		}
	}
	view.Set("policy", cmp.Or(policy, r.replays[0].Name))
	if f.Site != "" {
		view.Set("q", `site:"`+strings.ReplaceAll(table.Printable(f.Site), `"`, "")+`"`)
	}
	if f.Event == nil {
		return view
	}
	view.Set("at", strconv.FormatInt(*f.Event, 10))
	// A peak may last only a few events, and the whole run would show it as a hairline.
	if len(s.runs) == 1 && view.Get("view") == "timeline" && f.Topic != section.Growth {
		reach := max(r.account.Result.Events/40, 100)
		view.Set("from", strconv.FormatInt(max(*f.Event-reach, 0), 10))
		view.Set("to", strconv.FormatInt(*f.Event+reach, 10))
	}
	return view
}

// link returns the address of a view, or nothing if the page had no room for its replay.
func (p *page) link(view url.Values) template.URL {
	index, err := strconv.Atoi(view.Get("run"))
	if err != nil || !slices.ContainsFunc(p.Index.Runs[index].Layouts, func(l explore.Layout) bool { return l.Name == view.Get("policy") }) {
		return ""
	}
	return template.URL("#" + view.Encode())
}
