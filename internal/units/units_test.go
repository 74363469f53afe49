package units

import "testing"

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "3073": 3073, "80GiB": 80 << 30, "1.5G": 3 << 29, " 4 mib ": 4 << 20, "2GB": 2e9, "512B": 512, ".5K": 512, "1024TiB": PiB,
	} {
		if got, err := ParseSize(text); got != want || err != nil {
			t.Errorf("ParseSize(%q) = %d, %v; want %d", text, got, err, want)
		}
		if back, _ := ParseSize(Exact(want)); back != want {
			t.Errorf("%d reads back from %q as %d", want, Exact(want), back)
		}
	}
	for _, text := range []string{"", "-1", "1.5", "1e9", "1,024", "GiB", "12 parsecs", "1025TiB", "99999999999999999999999"} {
		if got, err := ParseSize(text); err == nil {
			t.Errorf("ParseSize(%q) = %d, want an error", text, got)
		}
	}
}

func TestWriting(t *testing.T) {
	for _, c := range [][2]string{
		{Bytes(1023), "1023 B"}, {Bytes(-1536), "-1.50 KiB"}, {Bytes(GiB - 1), "1.00 GiB"},
		{Count(-123456), "-123,456"}, {Count(1234567), "1,234,567"}, {Plural(1, "step"), "1 step"}, {Percent(1, 0), "-"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestGCD(t *testing.T) {
	for _, c := range [][3]int64{{0, 0, 0}, {0, 512, 512}, {512, 0, 512}, {1536, 1024, 512}, {3073, 512, 1}} {
		if got := GCD(c[0], c[1]); got != c[2] {
			t.Errorf("GCD(%d, %d) = %d, want %d", c[0], c[1], got, c[2])
		}
	}
}
