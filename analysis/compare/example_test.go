package compare_test

import (
	"context"
	"fmt"
	"log"

	"github.com/allocsim/allocsim/analysis/compare"
)

func Example() {
	c, err := compare.File(context.Background(), "../../traces/cnn-training.arrow", "caching", "bfc")
	if err != nil {
		log.Fatal(err)
	}
	for _, row := range c.Groups[0].Rows {
		fmt.Println(row.FastRank, row.Policy, row.Fast.Limit>>20, "MiB")
	}
	if err := c.Close(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// 1 caching 4254 MiB
	// 2 bfc 6448 MiB
}
