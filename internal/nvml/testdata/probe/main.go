// Probe prints the driver's version, or why it has none.
package main

import (
	"fmt"

	"github.com/allocsim/allocsim/internal/nvml"
)

func main() {
	defer fmt.Println("probed")
	library, err := nvml.Open()
	if err != nil {
		fmt.Println("no driver:", err)
		return
	}
	fmt.Println(library.DriverVersion())
}
