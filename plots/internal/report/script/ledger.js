// Names the chosen moment, and says where the reserved bytes are then: under this policy, and under the others.

import { ledgerColors } from "./colors.js";
import { element } from "./common.js";
import { loadLayout } from "./data.js";
import { bytes, count, duration, percent, plural } from "./format.js";
import { failureAt, ledgerAt } from "./moment.js";
import { stepOf, withPolicy } from "./moves.js";
import { bar, size, swatch } from "./parts.js";

/** @param {Scene} scene */
export function momentHeading({ active, panels }) {
  const { run, layout, moment } = active, step = stepOf(active), failed = failureAt(layout, moment);
  const when = [`Event ${count(run.momentRow[moment])}`, ...run.timed ? [duration(run.micros[moment])] : [], ...step ? [`step ${step}`] : []];
  const what = failed >= 0 ? `a request for ${bytes(run.size[failed])} fails`
    : moment === layout.peak ? "the peak of requested bytes" : moment === layout.peakReserved ? "the peak of reserved bytes" : "";
  return [`${panels.length > 1 ? `${run.name}: ` : ""}${when.join(", ")}`, ...what ? [element("span", { className: failed >= 0 ? "alarm" : "aside" }, ` — ${what}`)] : []];
}

/** @param {number[]} lines @param {number} whole */
function ledgerBar(lines, whole) {
  let start = 0;
  return bar(lines.map((value, i) => ({ start: ((start += value) - value) / whole, width: value / whole, color: ledgerColors[i] })).filter((piece) => piece.width > 0));
}

/** @param {Scene} scene */
export function ledger({ index, active: { layout, moment } }) {
  const lines = ledgerAt(layout, moment), reserved = layout.reserved[moment];
  const names = lines.length < index.ledger.length ? [...index.ledger.slice(0, lines.length - 1), "free"] : index.ledger;
  const line = (/** @type {(Node | string)[]} */ name, /** @type {number} */ value) =>
    element("div", { className: value === 0 ? "zero" : "" }, element("dt", {}, ...name), element("dd", {}, size(value), element("span", { className: "aside" }, ` ${percent(value, reserved)}`)));
  return [
    ledgerBar(lines, reserved),
    element("dl", {}, ...lines.map((value, i) => line([swatch(ledgerColors[i]), names[i]], value)), line(["reserved"], reserved)),
  ];
}

/**
 * Returns a row for each policy, with its ledger at the same moment and to the same scale.
 * @param {Scene} scene @param {Update} update
 */
export async function policyRows({ active: { run, layout, moment } }, update) {
  if (run.policies.length < 2) return [];
  const layouts = [];
  for (const policy of run.policies) layouts.push(await loadLayout(run, policy)); // one at a time, so that the page answers in between
  const most = Math.max(...layouts.map((other) => other.reserved[moment]));
  return [element("h4", {}, "Each policy at this moment, with its OOMs so far"), ...layouts.map((other, i) => {
    const failures = other.failures.filter((request) => run.from[request] <= moment).length;
    return element("button", { className: "row policy", id: `policy-${i}`, ariaCurrent: String(other === layout), onclick: () => update(withPolicy(other.name)) },
      element("span", {}, other.name, element("span", { className: "alarm" }, failures > 0 ? ` ${plural(failures, "OOM")}` : "")),
      ledgerBar(ledgerAt(other, moment), most), size(other.reserved[moment]));
  })];
}
