package commands

import (
	"fmt"
	"io"

	"github.com/urfave/cli/v2"

	"github.com/allocsim/allocsim/plots"
	"github.com/allocsim/allocsim/replay"
)

func plotFlag() cli.Flag {
	return &cli.StringFlag{Name: "plot", Usage: "draw the three totals over time in `FILE`, ending in .svg, .pdf or .png"}
}

// withPlot makes a replay draw --plot when it ends.
func (in *invocation) withPlot(input *replay.Input, run replayer) replayer {
	if !in.flags.IsSet("plot") {
		return run
	}
	return func(options replay.Options) (result *replay.Result, err error) {
		path := in.flags.String("plot")
		format, err := plots.FormatOf(path)
		if err != nil {
			return nil, err
		}
		if sameOutput(path, in.flags.String("events")) {
			return nil, fmt.Errorf("--plot and --events both name %s: give each a file of its own", path)
		}
		err = in.writeFile(path, func(w io.Writer) error {
			history, err := recordHistory(in.ctx, input, options, 1, func(options replay.Options) (_ *replay.Result, err error) {
				result, err = run(options)
				return result, err
			})
			if err != nil {
				return err
			}
			d := &drawing{Plot: plots.Timeline(history), kind: "timeline", runs: []replayed{{input, options, result.Settings}}}
			if d.noteConditions(); in.flags.IsSet("gpu") {
				d.Note("on GPU %d", in.flags.Int("gpu"))
			}
			return d.write(w, plots.Page{Format: format})
		})
		return result, err
	}
}
