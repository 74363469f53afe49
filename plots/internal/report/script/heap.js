// Draws one run's heap over time: a rectangle for each segment, and one for each block on top of it.

import { alarmColor, awaitingColor, faded, rgb } from "./colors.js";
import { blockSize, overdueFrom } from "./data.js";
import { liveAt } from "./moment.js";
import { corners } from "./painter.js";
import { heightOf } from "./timeline.js";

/** @type {Tiles} */
const tiles = { values: new Int32Array(1 << 16), count: 0 };

/**
 * Adds the rectangle of some addresses over some samples. It is at least a pixel high.
 * @param {Plot} plot @param {number} start @param {number} end @param {number} offset @param {number} size @param {number} color
 */
function addTile({ box, samples, low, high }, start, end, offset, size, color) {
  if (start >= end || size === 0 || offset >= high || offset + size <= low) return;
  if (5 * tiles.count + 5 > tiles.values.length) {
    const larger = new Int32Array(2 * tiles.values.length);
    larger.set(tiles.values);
    tiles.values = larger;
  }
  const scale = box.height / (high - low), { values } = tiles, at = 5 * tiles.count++;
  const bottom = Math.max(Math.min(Math.round((high - offset) * scale), box.height), 1), top = Math.max(Math.round((high - offset - size) * scale), 0);
  // A rectangle that is high enough gives up a row of pixels, to stand apart from the one above.
  const height = bottom - top > 3 ? bottom - top - 1 : Math.max(bottom - top, 1);
  values[at] = samples.first + start;
  values[at + 1] = bottom - height;
  values[at + 2] = end - start;
  values[at + 3] = height;
  values[at + 4] = color;
}

/**
 * Adds the blocks that the search finds, or the others. Without a search, it finds all.
 * @param {Plot} plot @param {Grouping} grouping @param {Theme} theme @param {number} found 1 or 0.
 */
function addBlocks(plot, { groups, ofLabel }, theme, found) {
  const { samples, panel: { run, layout, matches } } = plot, last = samples.moments.length, lastMoment = samples.moments[last - 1];
  const [awaiting, overdue, ...colors] = [awaitingColor, alarmColor, ...groups.map((group) => group.color)].map((color) => rgb(found ? color : faded(color, theme)));
  const groupOf = ofLabel[run.index];
  for (let i = 0; i < run.from.length && run.from[i] <= lastMoment; i++) {
    if (matches && matches[i] !== found || layout.to[i] <= samples.moments[0] || !layout.served[i]) continue;
    // A match is drawn even if it lived only between two samples.
    const start = samples.indexOf(run.from[i]), end = Math.min(Math.max(samples.indexOf(layout.to[i]), matches && found ? start + 1 : 0), last);
    if (start === end) continue;
    const offset = layout.offset[i], size = blockSize(layout, i);
    addTile(plot, start, end, offset, size, colors[groupOf[run.label[i]]]);
    // PyTorch records every free as two events, which is no wait.
    if (layout.wait[i] > 1) addTile(plot, samples.indexOf(layout.asked[i]), end, offset, size, awaiting);
    if (run.overdueAfter?.[i]) addTile(plot, samples.indexOf(overdueFrom(layout, i)), end, offset, size, overdue);
  }
}

/** @param {Painter} painter @param {Plot} plot @param {Grouping} grouping @param {number} chosen A request to outline, or -1. */
export function drawHeap(painter, plot, grouping, chosen) {
  const { box, samples, panel: { run, layout, matches } } = plot, free = rgb(painter.theme.free);
  tiles.count = 0;
  layout.segmentFrom.forEach((from, i) => addTile(plot, samples.indexOf(from), samples.indexOf(layout.segmentTo[i]), layout.segmentOffset[i], layout.segmentSize[i], free));
  if (matches) addBlocks(plot, grouping, painter.theme, 0);
  addBlocks(plot, grouping, painter.theme, 1);
  painter.tiles(tiles, box);
  if (chosen < 0 || !layout.served[chosen]) return;
  const start = samples.indexOf(run.from[chosen]), end = samples.indexOf(layout.to[chosen]), offset = layout.offset[chosen];
  const top = heightOf(plot, offset + blockSize(layout, chosen));
  if (end > 0 && start < samples.moments.length) {
    painter.line(corners(box.x + samples.first + start, top, end - start, heightOf(plot, offset) - top), painter.theme.ink, 1.5);
  }
}

/**
 * Returns the block at an offset, or the nearest within two pixels, or -1.
 * @param {Plot} plot @param {number} moment @param {number} offset
 */
export function blockNear({ panel: { layout }, box, low, high }, moment, offset) {
  let nearest = -1, least = 2 * (high - low) / box.height;
  for (const i of liveAt(layout, moment)) {
    const distance = Math.max(layout.offset[i] - offset, offset - layout.offset[i] - blockSize(layout, i));
    if (distance < least && layout.run.size[i] > 0) [nearest, least] = [i, distance];
  }
  return nearest;
}
