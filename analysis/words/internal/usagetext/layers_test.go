package usagetext

import (
	"strings"
	"testing"

	"github.com/allocsim/allocsim/analysis/internal/usage"
	"github.com/allocsim/allocsim/internal/section"
	"github.com/allocsim/allocsim/internal/testsupport/programtest"
	"github.com/allocsim/allocsim/replay"
)

func layerSection(t *testing.T, p *programtest.Program) section.Section {
	t.Helper()
	in, err := replay.Select(t.Context(), p.Trace(), replay.Selection{})
	if err != nil {
		t.Fatal(err)
	}
	result, err := in.Run(t.Context(), replay.Options{})
	if err != nil {
		t.Fatal(err)
	}
	u, err := usage.At(t.Context(), in, replay.Options{}, result, usage.Point{Name: usage.PeakRequested})
	if err != nil {
		t.Fatal(err)
	}
	return Of(u).LayerSection(10)
}

func TestTheHeaviestLayerIsNamedWithItsPass(t *testing.T) {
	p := programtest.New(t)
	p.Scope("module:net\nmodule:conv").Alloc(100, "")
	p.Scope("backward:net\nbackward:conv").Alloc(500, "")
	if s := layerSection(t, p); !strings.Contains(s.Paragraph(), "net.conv in the backward pass") {
		t.Error(s.Paragraph())
	}
}

func TestLayersFallBackToFramesAndSaySo(t *testing.T) {
	p := programtest.New(t)
	p.Alloc(64, "site-packages/torch/nn/modules/conv.py:5:forward site-packages/torch/nn/modules/module.py:9:_call_impl net.py:3:forward")
	s := layerSection(t, p)
	if got := s.Rows[1][len(s.Columns)-1]; got != "  net.py:3 > conv.py:5" || !strings.Contains(s.Paragraph(), "falls back to stack frames") {
		t.Errorf("%q: %s", got, s.Paragraph())
	}
}
