package trace

import "testing"

// A kind that is added without its row in the table would be nameless and of no class.
func TestEveryKindHasANameAndAClass(t *testing.T) {
	for kind := range kindCount {
		if parsed, ok := ParseKind(kind.String()); kind.String() == "" || !ok || parsed != kind || kinds[kind].class == 0 {
			t.Errorf("kind %d is named %q and has class %d", kind, kind, kinds[kind].class)
		}
	}
	if next := kindCount; next.IsMarker() || next.IsStart() || next.IsSegment() || next.IsControl() {
		t.Error("the next number belongs to a class before its kind exists")
	}
}
