// Allocsim records GPU allocation traces, replays them under allocator policies
// and explains their peaks.
package main

import "github.com/allocsim/allocsim/commands"

func main() { commands.Main() }
