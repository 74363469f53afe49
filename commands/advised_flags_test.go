package commands

import (
	"cmp"
	"html"
	"regexp"
	"strings"
	"testing"

	"github.com/allocsim/allocsim/internal/testsupport/testfiles"
)

func TestAnAnswerNamesOnlyFlagsThatTheirCommandTakes(t *testing.T) {
	path := func(name string) string { return testfiles.Path(t, "traces/"+name) }
	failures := testfiles.Write(t, "failures.csv", "op,id,size\n"+strings.Repeat("alloc,a,1073741824\nfree,a,\n", 20))
	// Code and provenance hold other programs' flags.
	markup := regexp.MustCompile(`(?s)<script.*?</script>|<style.*?</style>|<pre.*?</pre>|<code.*?</code>|<svg.*?</svg>|<[^>]*>`)
	flag := regexp.MustCompile(`(?:'allocsim\s+(\w+)[^']*?)?[\s(](--[a-z][a-z-]*)`)
	for _, args := range [][]string{
		{"report", path("lora-trainer.arrow"), "--policy", "caching"},
		{"report", path("logger-gc-quiet.arrow"), path("logger-gc-logged.arrow"), "--limit", "4GiB", "--policy", "caching"},
		{"report", path("large/llama-7b.arrow"), "--policy", "caching"},
		{"report", rankTrace(t, 0, 2), rankTrace(t, 1, 3)},
		{"report", failures, "--limit", "100MiB"},
		{"explain", path("logger-gc-quiet.arrow"), "--limit", "4GiB"},
		{"tune", path("logger-gc-quiet.arrow"), "--limit", "4GiB"},
	} {
		var text string
		if args[0] == "report" {
			text = html.UnescapeString(markup.ReplaceAllString(runOK(t, append(args, "-o", "-")...), " "))
		} else {
			text = runOK(t, args...)
		}
		for _, match := range flag.FindAllStringSubmatch(text, -1) {
			if name := cmp.Or(match[1], args[0]); !regexp.MustCompile(`(?m)^ +` + match[2] + `[ ,]`).MatchString(runOK(t, name, "--help")) {
				t.Errorf("%q names %s, which %s does not take", args, match[2], name)
			}
		}
	}
}
