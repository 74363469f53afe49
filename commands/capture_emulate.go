package commands

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/allocsim/allocsim/analysis/fit"
	"github.com/allocsim/allocsim/capture/emulate"
	"github.com/allocsim/allocsim/internal/gpus"
	"github.com/allocsim/allocsim/internal/shell"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

func emulationFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "emulate", Usage: "run a PyTorch program on an emulated `GPU`, with no real one: " + gpus.Names()},
		atLeast(1, &cli.IntFlag{Name: "ranks", Usage: "emulate one rank of a job of `N`, with no launcher", DefaultText: "no job"}),
		&cli.IntFlag{Name: "rank", Usage: "make that rank number `R`"},
		atLeast(1, &cli.IntFlag{Name: "gpus", Usage: "give the emulated machine `N` GPUs", DefaultText: "one for each local rank"}),
		&cli.StringSliceFlag{Name: "writable", Usage: "let the emulated program really change the files in `FOLDER`; repeatable"},
	}
}

// emulation returns nil if the program is to run on a real GPU.
func (in *invocation) emulation() (*emulate.Options, error) {
	flags := in.flags
	if !flags.IsSet("emulate") {
		for _, flag := range emulationFlags() {
			if name := flag.Names()[0]; flags.IsSet(name) {
				return nil, fmt.Errorf("--%s needs --emulate GPU", name)
			}
		}
		return nil, nil
	}
	options := &emulate.Options{
		GPU: flags.String("emulate"), GPUs: flags.Int("gpus"), Ranks: flags.Int("ranks"), Rank: flags.Int("rank"),
		AllSteps: flags.Int("steps") == 0 && flags.IsSet("steps"), Writable: flags.StringSlice("writable"),
	}
	return options, options.Check()
}

// summarizeWhole says what a program needs that ran out of memory, from the traces of its run with no limit.
func (in *invocation) summarizeWhole(paths []string) error {
	gpu, err := gpus.Find(in.flags.String("emulate"))
	if err != nil {
		return err
	}
	for _, path := range paths {
		input, err := in.openInput(path)
		if err != nil {
			return err
		}
		verdict, err := fit.Check(in.ctx, input, replay.Options{DeviceMemory: gpu.TotalBytes})
		if err != nil {
			return err
		}
		least, against := "", fmt.Sprintf("which is %s more than this GPU has", units.Bytes(-verdict.Spare))
		if input.Trace.Meta.CutShort != "" || input.Track.Count(trace.OOM) > 0 {
			least = "at least "
		}
		if verdict.Fits {
			against = "which this GPU has, so look for a cap that the program sets"
		}
		in.warnf("wrote %s: the whole run needs %s%s with the CUDA context, %s", path, least, units.Bytes(verdict.Enough()), against)
	}
	in.warnf("next: allocsim explain %s --device-memory %s", shell.Path(paths[0]), shell.Word(in.flags.String("emulate")))
	return nil
}
