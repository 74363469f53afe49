package commands_test

import (
	"context"
	"os"
	"strings"

	"github.com/allocsim/allocsim/commands"
)

func ExampleRun() {
	requests := strings.NewReader("op,id,size\nalloc,weights,3073\nfree,weights,\n")
	commands.Run(context.Background(), []string{"replay", "-", "--policy", "bfc", "--events", "-"}, requests, os.Stdout, os.Stderr)
	// Output:
	// op,id,size,stream,addr,allocated,reserved
	// alloc,weights,3073,0,0x7efffe000000,3328,2097152
	// free,weights,3073,0,0x7efffe000000,0,2097152
}
