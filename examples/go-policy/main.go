// Command go-policy is allocsim with one more policy, "arena".
package main

import "github.com/allocsim/allocsim/commands"

func main() { commands.Main() }
