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
		format, err := figureFormat(path)
		if err != nil {
			return nil, err
		}
		if sameOutput(path, in.flags.String("events")) {
			return nil, fmt.Errorf("--plot and --events both name %s: give each a file of its own", path)
		}
		err = in.writeFile(path, func(w io.Writer) error {
			drawn := plots.Run{Input: input, Options: options, Replay: func(options replay.Options) (_ *replay.Result, err error) {
				result, err = run(options)
				return result, err
			}}
			figure, err := plots.Timeline(in.ctx, drawn)
			if err != nil {
				return err
			}
			if in.flags.IsSet("gpu") {
				figure.Subtitle += fmt.Sprintf("; on GPU %d", in.flags.Int("gpu"))
			}
			figure.Provenance = originOf("timeline", []replayed{{drawn, result.Settings}}).stamped()
			return figure.Write(w, format)
		})
		return result, err
	}
}
