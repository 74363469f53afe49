package commands

import (
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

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
				&cli.StringFlag{Name: "at", Usage: "for waste, alignment and layers, look at `POINT`, as explain does", DefaultText: "peak-reserved for waste, else peak-requested"},
			}, planFlags(), []cli.Flag{jsonFlag()})
		},
		run: runPlot,
	})
}

// drawing is a plot and the replays behind it.
type drawing struct {
	*plots.Plot
	kind string
	runs []replayed
}

func runPlot(in *invocation) error {
	kind, err := in.plotKind()
	if err != nil {
		return err
	}
	output, data := in.flags.String("output"), in.flags.String("data")
	page, err := in.plotPage(output, data)
	if err != nil {
		return err
	}
	d, err := kind.draw(in, in.args[1:])
	if err != nil {
		return err
	}
	d.kind = kind.name
	d.noteConditions()
	if title := in.flags.String("title"); title != "" {
		d.Title = title
	} else if in.flags.IsSet("title") {
		d.Untitled, d.Subtitle = true, ""
	}
	if output != "" {
		err = in.writeFile(output, func(w io.Writer) error { return d.write(w, page) })
	}
	if data != "" && err == nil {
		err = in.writeFile(data, func(w io.Writer) error {
			_, err := io.WriteString(w, d.Data.CSV())
			return err
		})
	}
	if err != nil {
		return err
	}
	return in.announce(d.kind, d.runs, output, data)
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
	if in.flags.IsSet("at") && !kind.takesMoment {
		return kind, fmt.Errorf("--at is for waste, layers and alignment; --from and --to confine a %s plot", kind.name)
	}
	return kind, nil
}

// plotPage checks all that concerns the output, before a long replay.
func (in *invocation) plotPage(output, data string) (page plots.Page, err error) {
	switch {
	case output == "" && data == "":
		return page, fmt.Errorf("plot needs -o FILE, ending in .svg, .pdf or .png, or --data FILE for the numbers alone")
	case sameOutput(output, data):
		return page, fmt.Errorf("-o and --data both name %s: give each a file of its own", output)
	case output != "":
		page.Format, err = plots.FormatOf(output)
	}
	if err = cmp.Or(err, in.refuseInput(output), in.refuseInput(data)); err != nil {
		return page, err
	}
	if page.DPI = in.flags.Int("dpi"); page.DPI < 20 || page.DPI > 2400 {
		return page, fmt.Errorf("--dpi: %d is not between 20 and 2400", page.DPI)
	}
	if in.flags.IsSet("width") {
		if page.Width, err = plots.ParseLength(in.flags.String("width")); err != nil {
			return page, fmt.Errorf("--width: %w", err)
		}
	}
	if in.flags.IsSet("height") {
		if page.Height, err = plots.ParseLength(in.flags.String("height")); err != nil {
			return page, fmt.Errorf("--height: %w", err)
		}
	}
	return page, nil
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
		o.Runs = append(o.Runs, describe(run.input, run.settings))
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

func (d *drawing) noteConditions() { d.NoteConditions(d.runs[0].input, d.runs[0].settings) }

func (d *drawing) write(w io.Writer, page plots.Page) error {
	page.Provenance = originOf(d.kind, d.runs).stamped()
	return d.Write(w, page)
}

// announce says which files were written, and what a reader of them should know of the traces.
func (in *invocation) announce(kind string, runs []replayed, paths ...string) error {
	paths = slices.DeleteFunc(paths, func(path string) bool { return path == "" })
	var notes []string
	for _, run := range runs {
		for _, note := range run.input.Notes {
			if note = run.input.Trace.Name + ": " + note; !slices.Contains(notes, note) {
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
