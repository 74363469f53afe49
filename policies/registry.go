package policies

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Definition describes a policy. Only Name, Summary and New are required.
type Definition struct {
	Name, Summary string
	Options       []Option
	New           func(Env) (Policy, error)

	// CrossStream says that a freed block may serve a request of another stream.
	CrossStream bool
	// KeepsWithStream says that, as in PyTorch, freed memory stays with its stream until the cache is
	// emptied or memory runs out. Such a policy needs none of the safety rules of docs/run.md.
	KeepsWithStream bool
	// Aliases says that the policy uses its device as a [device.Aliaser], so that it cannot run on a GPU.
	Aliases bool
	// OwnLimit says that the policy applies Env.Limit by its own rule.
	OwnLimit bool
	// Unchecked spares the policy the checks that a replay makes on each block and
	// the watch for a hang. Set it, for speed, once the policy passes policytest.
	Unchecked bool
	// Argument, if not empty, names the text that follows the colon in place of options.
	Argument string
	// Files returns the files that the policy reads, which no output may replace.
	Files func(Spec) []string
	// WantsOrigin has the stacks and scopes of requests read, for Env.Origin.
	WantsOrigin bool
	// LookAhead shows the policy every request before the first, which no real
	// allocator can know. It is called once for all limits, and its result becomes
	// Env.Foresight. The future has an entry for each call of Alloc to come, in order.
	LookAhead func(ctx context.Context, options Spec, future []Lifetime) (any, error)
	// LimitOnlyRefuses says that with these options the policy never reads Env.Limit:
	// it meets the limit only through Env.Fits and the device's refusals. A search
	// can then skip the limits that would give the same replay.
	LimitOnlyRefuses func(Spec) bool
	// NoCache says that the policy keeps no freed memory. A search then tries its peak first.
	NoCache bool

	// Check refuses options that do not go together.
	Check func(Spec) error
	// Caveats returns sentences on options that do not do here what a user may expect.
	Caveats func(Env) []string
	// Limit turns a memory fraction into bytes; by default it is their product.
	Limit func(fraction float64, deviceMemory int64) int64
	// Rule says what blocks a request of some size can get.
	Rule func(options Spec, size int64) SizeRule
	// Tuning lists the settings worth trying, which the real allocator has too.
	Tuning []Knob
	// Paste returns the line that gives the real allocator these options.
	Paste func(Spec) string
	// Adapt changes a copy of the definition to suit a target: its Paste, Tuning,
	// FractionVariable and AgainstFragmentation. See [Spec.For].
	Adapt func(*Definition, Target)
	// FractionVariable names the variable that sets the real allocator's limit, if it always has one.
	FractionVariable string
	// ForRelease returns the options that a release of the real allocator implies.
	ForRelease func(version string) string
	// FirstSegmentOption names the option, if any, that sets the size of the first segment.
	// A log that does not give that size is then replayed in one segment that holds its addresses.
	FirstSegmentOption string
	// Variants are options that a recording may have had without saying so.
	Variants []string
	// Unrepeatable says why the real allocator's addresses differ between equal runs, if they do.
	Unrepeatable string
	// FixedRequests says that programs which use the real allocator ask for the same
	// sizes however much memory is free. Those that call cuDNN do not.
	FixedRequests bool
	// AgainstFragmentation is the options that the real allocator has against fragmentation, if any.
	AgainstFragmentation string
	// Offered says that explain and tune suggest running a program under this policy, where it would save much.
	Offered bool
	// Faster are options that spend memory to save time, the thriftiest first. An offer has the first that keeps a run's speed.
	Faster []string
	// Unmodelled says what the policy is, if it has no model and runs only on a real GPU.
	Unmodelled string

	// Standard is the policy's part in the set that a comparison takes by default.
	Standard Standard
	// Color is the policy's in every figure, as 0xRRGGBB. With 0 its name picks one.
	Color uint32

	// general is the definition that this one was adapted from, if it was, and adaptedAs the result.
	general, adaptedAs *Definition
}

// Standard places a policy in [StandardSet]. The zero value enters it once, with its defaults.
type Standard struct {
	// Place orders the policies, from 1. Those without one follow, by name.
	Place int
	// Options has the options of each of the policy's entries.
	Options []string
	// Omit leaves the policy out.
	Omit bool
}

// SizeRule is what a policy makes of one size of request.
type SizeRule struct {
	// Rounded is the smallest block that the request can get, and Largest the largest.
	Rounded, Largest int64
	// Text gives the rule in a few sentences.
	Text string
}

// Knob is an option and the values to try for it.
type Knob struct {
	Option string
	Values []string
	// Needs says what the real allocator needs for the option to work, if anything, such as "PyTorch 2.11 or later".
	Needs string
}

var registry = struct {
	sync.RWMutex
	byName map[string]*Definition
}{byName: map[string]*Definition{}}

var nameSyntax = regexp.MustCompile(`^[a-z][a-z0-9_-]*$`)

// Register makes a policy known by name. Call it from an init function; it
// panics if the name is taken or the definition is faulty.
func Register(d Definition) {
	if err := d.validate(); err != nil {
		panic(fmt.Sprintf("policies.Register(%q): %v", d.Name, err))
	}
	registry.Lock()
	defer registry.Unlock()
	if registry.byName[d.Name] != nil {
		panic(fmt.Sprintf("policies.Register(%q): the name is taken", d.Name))
	}
	registry.byName[d.Name] = &d
}

func (d *Definition) validate() error {
	if !nameSyntax.MatchString(d.Name) || d.New == nil {
		return fmt.Errorf("it needs New and a name that matches %s", nameSyntax)
	}
	for _, option := range d.Options {
		if _, err := option.parse(option.Default); err != nil && !option.Inert {
			return fmt.Errorf("the default of %s: %w", option.Name, err)
		}
	}
	for _, options := range d.Standard.Options {
		if _, err := d.Parse(options); err != nil {
			return fmt.Errorf("its standard options: %w", err)
		}
	}
	return nil
}

// All returns the registered policies, by name. It leaves out those that are
// Unmodelled, so that each can be replayed anywhere.
func All() []*Definition {
	registry.RLock()
	defer registry.RUnlock()
	all := slices.SortedFunc(maps.Values(registry.byName), func(a, b *Definition) int { return strings.Compare(a.Name, b.Name) })
	return slices.DeleteFunc(all, func(d *Definition) bool { return d.Unmodelled != "" })
}

// StandardSet returns the policies that a comparison takes by default, in their order.
func StandardSet() (set []Spec) {
	definitions := slices.DeleteFunc(All(), func(d *Definition) bool { return d.Standard.Omit || d.Argument != "" })
	place := func(d *Definition) int { return cmp.Or(d.Standard.Place, math.MaxInt) }
	slices.SortStableFunc(definitions, func(a, b *Definition) int { return cmp.Compare(place(a), place(b)) })
	for _, d := range definitions {
		if len(d.Standard.Options) == 0 {
			set = append(set, Spec{Definition: d})
		}
		for _, options := range d.Standard.Options {
			spec, _ := d.Parse(options) // Register has tried it
			set = append(set, spec)
		}
	}
	return set
}

// Lookup returns the registered policy of a name.
func Lookup(name string) (*Definition, error) {
	registry.RLock()
	found := registry.byName[strings.ToLower(name)]
	registry.RUnlock()
	if found != nil {
		return found, nil
	}
	var names []string
	for _, d := range All() {
		names = append(names, d.Name)
	}
	return nil, fmt.Errorf("unknown policy %q; the policies are %s", name, strings.Join(names, ", "))
}
