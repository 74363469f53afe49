package compare

import (
	"slices"
	"strconv"

	"github.com/allocsim/allocsim/internal/table"
)

var (
	ledgerKeys = []string{">in_use_bytes", ">awaiting_free_bytes", ">rounding_bytes", ">unsplit_tails_bytes", ">free_in_used_segments_bytes", ">free_segments_bytes"}
	dataKeys   = slices.Concat([]string{
		"trace", "policy", ">limit_bytes", ">rank", ">min_limit_bytes", ">min_limit_ratio", ">peak_reserved_bytes", ">peak_reserved_ratio",
		">lower_bound_bytes", ">peak_requested_bytes", ">peak_allocated_bytes"}, ledgerKeys,
		[]string{">device_calls", ">retries", ">ooms", ">skipped_bytes", "flags", "streams", "frees", "trace_sha256"})
	gpuKeys = []string{">gpu_peak_bytes", ">gpu_ooms", ">gpu_driver_ns", ">gpu_policy_ns"}
)

// Data lays the comparison out for programs: whole bytes, the plan's order, and
// the same columns whatever the outcome. A cell without a value is empty.
func (c *Comparison) Data() *table.Table {
	keys := slices.Clone(dataKeys)
	if c.Groups[0].Rows[0].Measured != nil {
		for _, key := range gpuKeys {
			keys = append(keys, key, key+"_min", key+"_max")
		}
	}
	var lines []cells
	for _, group := range c.Groups {
		for _, row := range group.Rows {
			lines = append(lines, group.data(row))
		}
	}
	for _, mean := range slices.Concat(c.Means...) {
		lines = append(lines, cells{
			"trace": meanName, "policy": mean.Policy.String(), ">limit_bytes": positive(mean.Limit), ">rank": positive(int64(mean.Rank)),
			">min_limit_ratio": decimal(mean.LimitRatio), ">peak_reserved_ratio": decimal(mean.ReservedRatio), "flags": flagsText(mean.Flags),
		})
	}
	return tableOf(keys, lines)
}

func (g *Group) data(row Row) cells {
	r := row.Result
	line := cells{
		"trace": g.Input.Trace.Name, "policy": row.Policy.String(), ">limit_bytes": positive(r.Settings.Limit), ">rank": positive(int64(row.Rank)),
		">min_limit_bytes": positive(row.Smallest.Limit), ">min_limit_ratio": decimal(row.LimitRatio),
		">peak_reserved_bytes": whole(r.PeakReserved.Reserved), ">peak_reserved_ratio": decimal(row.ReservedRatio),
		">lower_bound_bytes": whole(g.Bound), ">peak_requested_bytes": whole(r.PeakRequested.Requested), ">peak_allocated_bytes": whole(r.PeakAllocated.Allocated),
		">device_calls": whole(r.DeviceCalls.Total()), ">retries": whole(r.Retries), ">ooms": whole(r.OOMs), ">skipped_bytes": whole(r.SkippedBytes),
		"flags": flagsText(row.Flags), "streams": "keep", "frees": r.Settings.Frees.String(), "trace_sha256": g.Input.Trace.Hash,
	}
	if r.Settings.MergeStreams {
		line["streams"] = "merge"
	}
	for i, part := range ledgerParts(row.Ledger) {
		if !row.Has(NoModel) {
			line[ledgerKeys[i]] = whole(part)
		}
	}
	if m := row.Measured; m != nil {
		for i, s := range []Spread{m.PeakBytes, m.OOMs, m.DriverNanos, m.PolicyNanos} {
			line[gpuKeys[i]], line[gpuKeys[i]+"_min"], line[gpuKeys[i]+"_max"] = whole(s.Median), whole(s.Min), whole(s.Max)
		}
	}
	return line
}

func whole(n int64) string { return strconv.FormatInt(n, 10) }

func positive(n int64) string {
	if n <= 0 {
		return ""
	}
	return whole(n)
}

func decimal(ratio float64) string {
	if ratio == 0 {
		return ""
	}
	return strconv.FormatFloat(ratio, 'f', 6, 64)
}
