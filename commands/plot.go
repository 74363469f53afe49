package commands

import (
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/allocsim/allocsim/internal/section"
	"github.com/allocsim/allocsim/internal/version"
	"github.com/allocsim/allocsim/plots"
)

func init() {
	description := "The kinds are:\n"
	for _, kind := range plotKinds() {
		description += fmt.Sprintf("  %-10s %s\n", kind.name, kind.summary)
	}
	register(&command{
		name:      "plot",
		arguments: "KIND TRACE...",
		summary:   "draw a figure as SVG, PDF or PNG",
		description: description + "Without --policy, waste and sweep take a standard set, and the others the trace's own\n" +
			"allocator. The same input gives the same bytes.",
		examples: []string{
			"allocsim plot timeline run.arrow --policy caching --policy bfc -o timeline.svg",
			"allocsim plot heap run.arrow --from step:2 --to step:3 -o heap.pdf --width 3.3in --title ''",
			"allocsim plot diff quiet.arrow logged.arrow -o diff.png",
			"allocsim plot sweep run.arrow --sweep max_split_size_mb=32,128,512 -o sweep.svg --data sweep.csv",
		},
		flags: func() []cli.Flag {
			return slices.Concat([]cli.Flag{
				&cli.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: "write the figure to `FILE`, ending in .svg, .pdf or .png; - is SVG on stdout"},
				&cli.StringFlag{Name: "data", Usage: "write the figure's numbers to the CSV `FILE`"},
				&cli.StringFlag{Name: "title", Usage: "head the figure with `TEXT`; '' leaves out title and subtitle", DefaultText: "by kind"},
				&cli.StringFlag{Name: "width", Usage: "the figure's width, a `LENGTH` in in, cm, mm, pt or px", DefaultText: "6.5in"},
				&cli.StringFlag{Name: "height", Usage: "its height, a `LENGTH`", DefaultText: "by kind"},
				&cli.IntFlag{Name: "dpi", Value: 200, Usage: "give a PNG `N` dots an inch"},
				&cli.BoolFlag{Name: "no-legend", Usage: "leave out the legend"},
				&cli.BoolFlag{Name: "no-markers", Usage: "leave out the rows that mark steps, OOMs, flushes and collector runs"},
			}, kindFlags(), planFlags(), []cli.Flag{jsonFlag()})
		},
		run: runPlot,
	})
}

// drawing is a figure and the replays behind it.
type drawing struct {
	*plots.Figure
	runs []replayed
}

func runPlot(in *invocation) error {
	kind, err := in.plotKind()
	if err != nil {
		return err
	}
	// All that concerns the output is checked before a long replay.
	output, data := in.flags.String("output"), in.flags.String("data")
	format, err := in.plotOutputs(output, data)
	if err != nil {
		return err
	}
	layOut, err := in.pageFlags()
	if err != nil {
		return err
	}
	d, err := kind.draw(in, in.args[1:])
	if err != nil {
		return err
	}
	layOut(d.Figure)
	d.Provenance = originOf(kind.name, d.runs).stamped()
	if output != "" {
		err = in.writeFile(output, func(w io.Writer) error { return d.Write(w, format) })
	}
	if data != "" && err == nil {
		err = in.writeFile(data, d.WriteData)
	}
	if err != nil {
		return err
	}
	return in.announce(kind.name, d.runs, output, data)
}

func (in *invocation) plotKind() (plotKind, error) {
	kinds := plotKinds()
	var names []string
	for _, kind := range kinds {
		names = append(names, kind.name)
	}
	if len(in.args) > 0 && !slices.Contains(names, in.args[0]) {
		return plotKind{}, fmt.Errorf("%q is no kind of plot; the kind comes first, and is one of %s", in.args[0], strings.Join(names, ", "))
	}
	if err := in.wantArgs(2, -1); err != nil {
		return plotKind{}, err
	}
	kind := kinds[slices.Index(names, in.args[0])]
	for _, flag := range kindFlags() {
		if name := flag.Names()[0]; in.flags.IsSet(name) && !kind.takes(name) {
			return kind, fmt.Errorf("--%s is for %s, and not for a %s plot", name, section.List(kindsTaking(name)), kind.name)
		}
	}
	return kind, nil
}

func (in *invocation) plotOutputs(output, data string) (format plots.Format, err error) {
	switch {
	case output == "" && data == "":
		return "", fmt.Errorf("plot needs -o FILE, ending in .svg, .pdf or .png, or --data FILE for the numbers alone")
	case sameOutput(output, data):
		return "", fmt.Errorf("-o and --data both name %s: give each a file of its own", output)
	case output != "":
		format, err = figureFormat(output)
	}
	return format, cmp.Or(err, in.refuseInput(output), in.refuseInput(data))
}

func sameOutput(a, b string) bool {
	absoluteA, errA := filepath.Abs(a)
	absoluteB, errB := filepath.Abs(b)
	return errA == nil && errB == nil && absoluteA == absoluteB
}

// origin is the provenance of a figure or a report.
type origin struct {
	Kind string       `json:"kind"`
	Runs []provenance `json:"runs"`
}

func originOf(kind string, runs []replayed) origin {
	o := origin{Kind: kind}
	for _, run := range runs {
		o.Runs = append(o.Runs, describe(run.Input, run.settings))
	}
	return o
}

// stamped is an origin as a file carries it.
func (o origin) stamped() any {
	return struct {
		Tool    string `json:"tool"`
		Version string `json:"version"`
		origin
	}{"allocsim", version.Version, o}
}

// announce says which files were written, and what a reader of them should know of the traces.
func (in *invocation) announce(kind string, runs []replayed, paths ...string) error {
	paths = slices.DeleteFunc(paths, func(path string) bool { return path == "" })
	var notes []string
	for _, run := range runs {
		for _, note := range run.Input.Notes {
			if note = run.Input.Trace.Name + ": " + note; !slices.Contains(notes, note) {
				notes = append(notes, note)
			}
		}
	}
	if in.wantsJSON() {
		return in.printJSON(originOf(kind, runs), map[string][]string{"files": paths}, notesJSON(notes))
	}
	if !slices.Contains(paths, "-") {
		in.printf("Wrote %s.\n", strings.Join(paths, " and "))
		in.printNotes(notes)
	}
	return nil
}
