package lifetimes

import (
	"slices"
	"testing"

	"github.com/allocsim/allocsim/internal/testsupport/programtest"
	"github.com/allocsim/allocsim/replay"
)

func TestFreesThatComeLateOrNever(t *testing.T) {
	p := programtest.New(t)
	waits := p.Alloc(10, "")
	p.Ask("", waits)
	prompt := p.Alloc(20, "")
	p.Free("", prompt, waits)
	p.Alloc(30, "")
	p.Ask("", p.Alloc(40, ""))
	input, err := replay.Select(t.Context(), p.Trace(), replay.Selection{})
	if err != nil {
		t.Fatal(err)
	}
	run, err := Load(t.Context(), input)
	want := []Allocation{
		{Size: 10, Span: Span{1, 2}, Row: 0, AskRow: 1, DoneRow: 4},
		{Size: 20, Span: Span{2, 2}, Row: 2, AskRow: 3, DoneRow: 3},
		{Size: 30, Span: Span{4, 4}, Row: 5, AskRow: Never, DoneRow: Never},
		{Size: 40, Span: Span{4, 4}, Row: 6, AskRow: 7, DoneRow: Never},
	}
	if err != nil || !slices.Equal(run.Allocations, want) {
		t.Fatalf("got %+v, %v", run.Allocations, err)
	}
	if run.RowAt(2) != 5 || run.RowAt(run.End()) != 7 {
		t.Errorf("the rows are %d and %d", run.RowAt(2), run.RowAt(run.End()))
	}
}
