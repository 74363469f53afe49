package commands

import (
	"slices"
	"strings"
	"testing"
)

func TestASweepsValueMayHaveCommasInBrackets(t *testing.T) {
	sweep, err := parseSweep("roundup_power2_divisions=0, 4,[256:1,>:4],04x")
	if want := []string{"0", "4", "[256:1,>:4]", "04x"}; err != nil || !slices.Equal(sweep.Values, want) {
		t.Fatalf("%q, %v", sweep.Values, err)
	}
}

func TestMalformedSweepsAreRefused(t *testing.T) {
	for text, want := range map[string]string{"alignment": "not KEY=", "=1": "not KEY=", "a=": "empty", "a=1,,2": "empty", "a=[1,2": "bracket"} {
		if _, err := parseSweep(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %q", text, err, want)
		}
	}
}
