package trace

import "testing"

func TestATraceWithNoRoomStaysStreamed(t *testing.T) {
	b := NewBuilder()
	defer b.Discard()
	if err := b.Add(Event{Kind: Alloc, ID: 1, Size: 512}); err != nil {
		t.Fatal(err)
	}
	built, err := b.Finish()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = built.Close() }()
	// The second time there is room, but a scan may be under way.
	for _, rows := range []int64{1 << 40, 1} {
		built.summary.Rows[Alloc] = rows
		err := built.Load(t.Context())
		if _, loaded := built.rows.(loadedRows); loaded || err != nil {
			t.Fatalf("with %d rows, loaded: %v, error: %v", rows, loaded, err)
		}
	}
}
