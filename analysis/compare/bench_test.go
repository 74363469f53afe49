package compare

import (
	"path/filepath"
	"testing"
)

// BenchmarkCompare takes the policies that release 0.1.0 compared by default.
func BenchmarkCompare(b *testing.B) {
	for _, name := range []string{"cnn-training", "transformer-training", "llm-generation"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				c, err := File(b.Context(), filepath.Join("../../traces", name+".arrow"), "caching", "caching:expandable_segments=true", "bfc", "cupy", "direct", "slab")
				if err != nil {
					b.Fatal(err)
				}
				_ = c.Close()
			}
		})
	}
}
