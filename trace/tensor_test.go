package trace

import "testing"

func TestTensorIsReadFromTheLabel(t *testing.T) {
	for _, c := range []struct {
		event Event
		want  string
	}{
		{Event{Label: "float32[11656, 32000]"}, "float32[11656, 32000]"},
		{Event{Kind: OOM, Label: "float8_e4m3fn[2,3]"}, "float8_e4m3fn[2, 3]"},
		{Event{Label: "int64[]"}, "int64[]"},
		{Event{ID: -1, Label: "buffers[3]"}, ""},
		{Event{Kind: Mark, Label: "epoch[3]"}, ""},
		{Event{Label: "cuMemAlloc"}, ""},
		{Event{Label: "my list[3]"}, ""},
		{Event{Label: "float32[n, 3]"}, ""},
		{Event{Label: "float32[-1]"}, ""},
		{Event{Label: "[3]"}, ""},
	} {
		if got, ok := c.event.Tensor(); ok != (c.want != "") || ok && got.String() != c.want {
			t.Errorf("%+v has tensor %v, %v; want %q", c.event, got, ok, c.want)
		}
	}
}
