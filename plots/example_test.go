package plots_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/allocsim/allocsim/analysis/compare"
	"github.com/allocsim/allocsim/plots"
)

// Compare two policies, and draw where their bytes are at the width of a paper's column.
func Example() {
	c, err := compare.File(context.Background(), "../traces/resnet18-snapshot.arrow", "caching", "bfc")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = c.Close() }()
	figure := plots.Waste(c)
	figure.Width = 3.3
	path := filepath.Join(os.TempDir(), "allocsim-example-waste.pdf")
	if err := figure.Save(path); err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.Remove(path) }()
	fmt.Println(figure.Title)
	// Output: Where the reserved bytes are
}

func ExampleReport() {
	ctx := context.Background()
	c, err := compare.File(ctx, "../traces/resnet18-snapshot.arrow", "caching", "bfc")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = c.Close() }()
	report := plots.Report{Title: "ResNet-18", Runs: []plots.Run{{Input: c.Groups[0].Input}}, Comparison: c}
	var page strings.Builder
	if err := report.Write(ctx, &page); err != nil {
		log.Fatal(err)
	}
	fmt.Println(strings.Contains(page.String(), "<h1>ResNet-18</h1>"))
	// Output: true
}
