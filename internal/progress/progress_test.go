package progress

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlySlowOutermostWorkIsDrawn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var terminal strings.Builder
		ctx := To(t.Context(), &terminal)
		Start(ctx, "quick", 1).Finish()
		outer := Start(ctx, "outer", 4)
		inner := Start(ctx, "inner", 4)
		outer.Add(2)
		time.Sleep(2 * time.Second)
		inner.Finish()
		outer.Finish()
		drawn := terminal.String()
		if !strings.Contains(drawn, " 50%") || strings.Contains(drawn, "inner") || strings.Contains(drawn, "quick") || !strings.HasSuffix(drawn, " \r") {
			t.Errorf("drew %q", drawn)
		}
		if Start(t.Context(), "no terminal", 1) != nil {
			t.Error("a task draws without a terminal")
		}
	})
}
