// Adds up what is live at one moment.

import { firstAtLeast } from "./common.js";
import { blockSize } from "./data.js";

/**
 * Returns the requests whose blocks are in use or await their free.
 * @param {Layout} layout @param {number} moment
 */
export function liveAt({ run: { from }, to }, moment) {
  const live = [];
  for (let i = 0; i < from.length && from[i] <= moment; i++) {
    if (moment < to[i]) live.push(i);
  }
  return live;
}

/** @param {Run} run @param {number[]} requests */
export function bytesOf(run, requests) {
  return requests.reduce((sum, i) => sum + run.size[i], 0);
}

/** @typedef {{offset: number, size: number, purpose: string, blocks: number[], free: number}} Segment */

/**
 * Returns the segments by rising address, each with its blocks.
 * @param {Layout} layout @param {number} moment
 */
export function segmentsAt(layout, moment) {
  /** @type {Segment[]} */
  const segments = [];
  layout.segmentFrom.forEach((from, i) => {
    if (from > moment || moment >= layout.segmentTo[i]) return;
    const size = layout.segmentSize[i];
    segments.push({ offset: layout.segmentOffset[i], size, purpose: layout.purposes?.[layout.segmentPurpose[i]] ?? "", blocks: [], free: size });
  });
  const ends = segments.sort((a, b) => a.offset - b.offset).map((s) => s.offset + s.size);
  for (const block of liveAt(layout, moment)) {
    const start = layout.offset[block], end = start + blockSize(layout, block);
    for (let i = firstAtLeast(ends, start + 1); start < end && i < ends.length && segments[i].offset < end; i++) {
      segments[i].blocks.push(block);
      segments[i].free -= Math.min(end, ends[i]) - Math.max(start, segments[i].offset);
    }
  }
  return segments;
}

/**
 * Returns the lines of the ledger, which add up to the reserved bytes. Where the segments
 * are stale, the last line is left out and the one before it has all the free bytes.
 * @param {Layout} layout @param {number} moment
 */
export function ledgerAt(layout, moment) {
  if (layout.ledger) return layout.ledger.map((series) => series[moment]);
  let inUse = 0, awaiting = 0, rounding = 0, tails = 0;
  for (const i of liveAt(layout, moment)) {
    const size = layout.run.size[i];
    if (moment < layout.asked[i]) inUse += size;
    else awaiting += size;
    rounding += layout.rounded[i] - size;
    tails += layout.tail[i];
  }
  const blocks = [inUse, awaiting, rounding, tails], free = layout.reserved[moment] - inUse - awaiting - rounding - tails;
  if (layout.stale[moment]) return [...blocks, free];
  const unused = segmentsAt(layout, moment).reduce((sum, s) => sum + (s.blocks.length > 0 ? 0 : s.size), 0);
  return [...blocks, free - unused, unused];
}

/**
 * Returns the request that failed at a moment, or -1.
 * @param {Layout} layout @param {number} moment
 */
export function failureAt({ run, failures }, moment) {
  return failures.find((i) => run.from[i] === moment) ?? -1;
}
