package compare_test

import (
	"context"
	"fmt"
	"log"

	"github.com/allocsim/allocsim/analysis/compare"
)

func Example() {
	c, err := compare.File(context.Background(), "../../traces/resnet18-snapshot.arrow", "caching", "bfc")
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	for _, row := range c.Groups[0].Rows {
		fmt.Println(row.Rank, row.Policy, row.Smallest.Limit>>20, "MiB")
	}
	// Output:
	// 2 caching 638 MiB
	// 1 bfc 634 MiB
}
