// The legend under the chart, with each band's bytes at the chosen moment.

import { alarmColor, awaitingColor, mergedColor } from "./colors.js";
import { element } from "./common.js";
import { bytes } from "./format.js";
import { bytesOf, liveAt } from "./moment.js";
import { corners } from "./painter.js";
import { isOverdue, size, swatch } from "./parts.js";

/** @param {Scene} scene @param {Theme} theme */
function entriesOf({ active, grouping: { groups, ofLabel }, view }, theme) {
  const { run, layout, moment } = active, live = liveAt(layout, moment), groupOf = ofLabel[run.index];
  const entries = groups.map((group) => ({ ...group, bytes: 0 })), overdue = { name: "already freed in the other run", color: alarmColor, query: "is:outlived", bytes: 0 };
  for (const i of live) (isOverdue(active, i) ? overdue : entries[groupOf[run.label[i]]]).bytes += run.size[i];
  const fixed = (/** @type {string} */ name, /** @type {string} */ color, /** @type {number} */ bytes) => ({ name, color, bytes, query: "" });
  const awaiting = bytesOf(run, live.filter((i) => layout.asked[i] <= moment));
  return [
    ...entries.filter((_, group) => groupOf.includes(group)),
    ...run.overdueAfter ? [overdue] : [],
    ...view.view === "heap" && layout.waits ? [fixed("of these, awaiting free", awaitingColor, awaiting)] : [],
    ...layout.ledger ? [fixed("small blocks, merged", mergedColor, layout.requested[moment] - bytesOf(run, live))] : [],
    fixed("reserved beyond requests", theme.free, layout.reserved[moment] - layout.requested[moment]),
  ];
}

/** @param {Scene} scene @param {Theme} theme @param {Update} update */
export function legend(scene, theme, update) {
  return entriesOf(scene, theme).map(({ name, color, query, bytes }) => {
    const content = [swatch(color), element("span", {}, `${name}:`), size(bytes)], pressed = scene.view.q === query;
    if (!query) return element("span", { className: "key" }, ...content);
    const onclick = () => update({ q: pressed ? "" : query });
    return element("button", { className: "key", id: `key-${color.slice(1)}`, title: "Light up these blocks", ariaPressed: String(pressed), onclick }, ...content);
  });
}

/**
 * Draws the legend into a picture from a height on, and returns the height below it.
 * @param {Painter} painter @param {Scene} scene @param {number} x @param {number} y
 */
export function drawLegend(painter, scene, x, y) {
  for (const entry of entriesOf(scene, painter.theme)) {
    painter.area(corners(x, y, 10, 10), entry.color);
    painter.text(`${entry.name}: ${bytes(entry.bytes)}`, x + 16, y + 9, painter.theme.ink);
    y += 16;
  }
  return y;
}
