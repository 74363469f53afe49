// Lists the blocks that are live at the chosen moment: by size, or as a tree.

import { element, growingList, kept } from "./common.js";
import { bytes, percent, plural } from "./format.js";
import { bytesOf, liveAt } from "./moment.js";
import { blockRow, isOverdue, size } from "./parts.js";

/** @typedef {(run: Run, request: number) => string[]} PathOf */

const labelOf = (/** @type {Run} */ run, /** @type {number} */ request) => run.labels[run.label[request]];

/** @type {Record<string, {name: string, offered: (run: Run) => boolean, path?: PathOf}>} */
export const lists = {
  largest: { name: "Largest blocks", offered: () => true },
  kind: { name: "By kind", offered: (run) => run.labels.some((label) => label.kind), path: (run, i) => [labelOf(run, i).kind, labelOf(run, i).line] },
  site: { name: "By call site", offered: (run) => run.frames.length > 0, path: (run, i) => [...new Set([labelOf(run, i).site, labelOf(run, i).line, labelOf(run, i).operation])].filter(Boolean) },
  layer: { name: "By layer", offered: (run) => run.labels.some((label) => label.layer.length > 0), path: (run, i) => labelOf(run, i).layer },
  stack: { name: "By stack", offered: (run) => run.frames.length > 0, path: callsOf },
};

/** Returns a request's calls from the outermost on: those in Python, if it has any. @type {PathOf} */
function callsOf(run, request) {
  const frames = run.stacks[run.stack[request]].frames.map((frame) => run.frames[frame]), python = frames.filter((frame) => frame.python);
  return (python.length > 0 ? python : frames).map((frame) => frame.short).reverse();
}

/** @param {Scene} scene */
export function listShown({ view, active }) {
  return Object.keys(lists).find((name) => name === view.list && lists[name].offered(active.run)) ?? "largest";
}

/** @typedef {{request: number, path: string[]}} Leaf */

/** @param {Scene} scene @param {Update} update */
export function liveList(scene, update) {
  const { run, layout, moment } = scene.active, live = liveAt(layout, moment), { path } = lists[listShown(scene)];
  const merged = layout.requested[moment] - bytesOf(run, live);
  return [
    ...live.length === 0 ? [element("p", { className: "aside" }, "No block is live.")] : [],
    path ? branches(scene, update, live.map((request) => ({ request, path: path(run, request) })), 0) : largest(scene, update, live),
    ...merged > 0 ? [element("p", { className: "aside" }, `Small blocks, which this page does not list, hold another ${bytes(merged)}.`)] : [],
  ];
}

/**
 * Lists blocks by size, with those that would read alike in one row. Matches of the search come first.
 * @param {Scene} scene @param {Update} update @param {number[]} live
 */
function largest(scene, update, live) {
  const { run, layout, matches, moment } = scene.active;
  /** @type {Map<string, number[]>} */
  const alike = new Map();
  for (const i of live) {
    const { kind, line, operation } = labelOf(run, i);
    kept(alike, [run.size[i], run.tensor[i], kind, line, operation, matches?.[i], isOverdue(scene.active, i), layout.asked[i] <= moment].join(), () => []).push(i);
  }
  const rows = [...alike.values()].sort(([a], [b]) => (matches ? matches[b] - matches[a] : 0) || run.size[b] - run.size[a]);
  return growingList(rows, 14, (requests) => blockRow(scene, requests[0], update, requests.length));
}

/**
 * Lists the children of a node at some depth. Matches of the search come first, and then the largest.
 * @param {Scene} scene @param {Update} update @param {Leaf[]} leaves @param {number} depth
 * @returns {HTMLElement}
 */
function branches(scene, update, leaves, depth) {
  const { run, matches } = scene.active;
  /** @type {Map<string | number, Leaf[]>} */
  const children = new Map();
  for (const leaf of leaves) kept(children, leaf.path[depth] ?? leaf.request, () => []).push(leaf);
  const rows = [...children].map(([key, below]) => {
    const requests = below.map((leaf) => leaf.request);
    return { key, below, bytes: bytesOf(run, requests), matched: matches ? bytesOf(run, requests.filter((i) => matches[i])) : 0 };
  }).sort((a, b) => b.matched - a.matched || b.bytes - a.bytes);
  const whole = scene.active.layout.requested[scene.active.moment];
  return growingList(rows, depth > 0 ? 8 : 14, (row) => typeof row.key === "number" ? blockRow(scene, row.key, update, 1)
    : node(scene, update, row, depth, row === rows[0] && (row.matched > 0 || row.bytes > whole / 5)));
}

/**
 * Returns a node that lists its children when it is first opened. It takes in the levels below it that do not branch.
 * @param {Scene} scene @param {Update} update @param {{below: Leaf[], bytes: number, matched: number}} row @param {number} depth @param {boolean} open
 */
function node(scene, update, { below, bytes: held, matched }, depth, open) {
  const { path } = below[0], whole = scene.active.layout.requested[scene.active.moment];
  let end = depth + 1;
  while (end < path.length && below.every((leaf) => leaf.path[end] === path[end])) end++;
  const names = path.slice(depth, end), name = (names.length > 3 ? [names[0], `… ${names.length - 2} more …`, names[names.length - 1]] : names).join(" › ");
  const notes = [percent(held, whole), plural(below.length, "block"), ...matched > 0 && matched < held ? [`${bytes(matched)} match`] : []];
  const summary = element("summary", { className: `row${matched > 0 ? " match" : ""}`, title: names.join("\n") }, size(held),
    element("span", {}, `${name} `, element("span", { className: "aside" }, notes.join(", ")),
      ...below.some((leaf) => isOverdue(scene.active, leaf.request)) ? [element("b", { className: "tag outlived" }, "outlived")] : []));
  summary.style.setProperty("--share", `${100 * held / (whole || 1)}%`);
  const details = element("details", { open }, summary);
  const fill = () => details.open && details.childElementCount === 1 && details.append(branches(scene, update, below, end));
  details.ontoggle = fill;
  fill();
  return details;
}
