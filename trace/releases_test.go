package trace_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/ipc"

	"github.com/allocsim/allocsim/internal/testsupport/testfiles"
	"github.com/allocsim/allocsim/trace"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(data []byte) *trace.Trace {
	return must(trace.Open("old.arrow", bytes.NewReader(data), int64(len(data))))
}

// table is a file as Arrow's own reader sees it, with each cell as text and "" for a null.
type table struct {
	version string
	meta    map[string]any
	columns map[string][]string
}

func readTable(t *testing.T, data []byte) table {
	t.Helper()
	file := must(ipc.NewFileReader(bytes.NewReader(data)))
	read := table{columns: map[string][]string{}}
	read.version, _ = file.Schema().Metadata().GetValue("allocsim.version")
	meta, _ := file.Schema().Metadata().GetValue("allocsim.meta")
	if err := json.Unmarshal([]byte(meta), &read.meta); err != nil {
		t.Fatal(err)
	}
	for i := range file.NumRecords() {
		record := must(file.Record(i))
		for k, column := range record.Columns() {
			name := record.ColumnName(k)
			for row := range column.Len() {
				read.columns[name] = append(read.columns[name], strings.TrimPrefix(column.ValueStr(row), array.NullValueStr))
			}
		}
	}
	return read
}

// wantNothingLost writes an old file anew, and compares every cell of the two.
func wantNothingLost(t *testing.T, path, version string) {
	t.Helper()
	data := must(os.ReadFile(path))
	var rewritten bytes.Buffer
	if err := trace.Write(t.Context(), &rewritten, open(data)); err != nil {
		t.Fatal(err)
	}
	old, migrated := readTable(t, data), readTable(t, rewritten.Bytes())
	if old.version != version || migrated.version != "2" || !reflect.DeepEqual(old.meta, migrated.meta) {
		t.Errorf("%s: version %s with %v became version %s with %v", path, old.version, old.meta, migrated.version, migrated.meta)
	}
	for name, cells := range old.columns {
		for row, want := range cells {
			got := migrated.columns[name][row]
			switch {
			case version != "1":
			case name == "label" && migrated.columns["kind"][row] == "alloc" && strings.HasSuffix(got, "]"):
				t.Fatalf("%s: row %d still has the label %q", path, row, got)
			case name == "label":
				got += migrated.columns["dtype"][row] + migrated.columns["shape"][row]
			case name == "scope" && got != want && keepsEveryName(got, want):
				continue
			}
			if got != want {
				t.Fatalf("%s: %s of row %d was %q, and is %q", path, name, row, want, got)
			}
		}
	}
}

func keepsEveryName(renamed, old string) bool {
	return trace.ParseScope(renamed)[0] == trace.Recompute &&
		!slices.ContainsFunc(trace.ParseScope(old), func(s trace.Scope) bool { return !strings.Contains(renamed, s.Name) })
}

func TestNothingIsLostFromFilesOfAnyRelease(t *testing.T) {
	for name, version := range map[string]string{"0.1.0-snapshot": "1", "0.1.0-graphs": "1", "0.1.0-recomputed": "1", "0.2.0-shapes": "1", "0.3.0-training": "2"} {
		wantNothingLost(t, "testdata/"+name+".arrow", version)
	}
}

func TestWithOutsideDataNothingIsLostFromRecordings(t *testing.T) {
	for _, path := range must(filepath.Glob(filepath.Join(testfiles.Shared(t, "recordings/field"), "*.arrow"))) {
		wantNothingLost(t, path, "1")
	}
}

func TestShapesLeaveTheLabelsOfVersion1(t *testing.T) {
	tr := open(must(os.ReadFile("testdata/0.2.0-shapes.arrow")))
	for _, track := range tr.Tracks() {
		want := map[trace.Level]trace.Fields{trace.PoolLevel: trace.FieldTensor, trace.DriverLevel: trace.FieldLabel}[track.Level]
		if got := track.AllocFields & (trace.FieldTensor | trace.FieldLabel); got != want {
			t.Errorf("the allocations at the %s level have the fields %b, want %b", track.Level, got, want)
		}
	}
	shaped := 0
	err := tr.Scan(t.Context(), trace.FieldTensor, func(_ int64, events []trace.Event) error {
		for _, e := range events {
			if tensor, known := tr.Tensor(e.Tensor); known && tensor.String() == "float32[2, 8, 512, 512]" {
				shaped++
			}
		}
		return nil
	})
	if want := 84; err != nil || shaped != want {
		t.Errorf("found %d attention matrices, want %d: %v", shaped, want, err)
	}
}

func TestARecomputedLayerOfTheFirstReleaseGetsItsOwnPath(t *testing.T) {
	tr := open(must(os.ReadFile("testdata/0.1.0-recomputed.arrow")))
	const around = "[{range recompute} {range Chain for the backward pass of Chain/block/down} {module Chain} {module block} "
	for row, want := range map[int64]string{
		1: "[{module Chain} {module block} {module up}]",
		4: around + "{module up}]",
		5: around + "{module down}]",
		6: "[{backward Chain} {backward block} {backward down}]",
	} {
		if got := fmt.Sprint(tr.Scope(must(tr.Event(row)).Scope)); got != want {
			t.Errorf("event %d is in %s, want %s", row, got, want)
		}
	}
}

// The figures were computed from the PyTorch snapshot that the file was imported from.
func TestVersion1AgreesWithItsSource(t *testing.T) {
	tr := open(must(os.ReadFile("testdata/0.1.0-snapshot.arrow")))
	var sizes, addresses uint64
	var last trace.Event
	err := tr.Scan(t.Context(), trace.AllFields, func(_ int64, events []trace.Event) error {
		for _, e := range events {
			if e.Kind == trace.Alloc {
				sizes, addresses, last = sizes+uint64(e.Size), addresses+e.Addr, e
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	track := tr.Tracks()[0]
	for _, c := range []struct {
		what      string
		got, want any
	}{
		{"allocator", tr.Meta.Allocator, "caching"},
		{"allocations", track.Count(trace.Alloc), 535},
		{"frees", track.Count(trace.Free), 729},
		{"peak requested", track.PeakRequestedBytes, 605939847},
		{"peak reserved", track.PeakReservedBytes, 878706688},
		{"sum of sizes", sizes, uint64(2320777583)},
		{"sum of addresses", addresses, uint64(74860245330898432)},
		{"last time", last.Time, int64(1798177015903054000)},
		{"last site", tr.Stack(last.Stack)[0], "{site-packages/torch/optim/adam.py 791 _multi_tensor_adam}"},
		{"last scope", tr.Scope(last.Scope), "[{range Optimizer.step#AdamW.step}]"},
	} {
		if fmt.Sprint(c.got) != fmt.Sprint(c.want) {
			t.Errorf("%s: got %v, want %v", c.what, c.got, c.want)
		}
	}
}
