// The small elements that several panes use.

import { element } from "./common.js";
import { overdueFrom } from "./data.js";
import { bytes, count, plural } from "./format.js";

/** Writes a size, with its exact value for whoever points at it. @param {number} value */
export function size(value) {
  return element("data", { value: String(value), title: plural(value, "byte") }, bytes(value));
}

/** @param {string} color */
export function swatch(color) {
  const node = element("i", { className: "swatch" });
  node.style.background = color;
  return node;
}

/**
 * Returns a bar whose pieces are placed as shares of its width.
 * @param {{start: number, width: number, color: string}[]} pieces
 */
export function bar(pieces) {
  return element("span", { className: "bar" }, ...pieces.map(({ start, width, color }) => {
    const piece = element("i", {});
    Object.assign(piece.style, { left: `${100 * start}%`, width: `${100 * width}%`, background: color });
    return piece;
  }));
}

/** @param {string} text @param {() => void} onclick */
export function link(text, onclick) {
  return element("button", { className: "link", onclick }, text);
}

/** @param {Scene} scene @param {number} request */
export function colorOf({ grouping, active: { run } }, request) {
  return grouping.groups[grouping.ofLabel[run.index][run.label[request]]].color;
}

/** @param {Panel} panel @param {number} request */
export function isOverdue({ layout, moment }, request) {
  return overdueFrom(layout, request) <= moment;
}

/** Says what a block is, as far as the trace knows: "float32[8, 1024] from softmax". @param {Run} run @param {number} request */
export function natureOf(run, request) {
  const label = run.labels[run.label[request]];
  return [run.tensors[run.tensor[request]] || label.kind, label.operation].filter(Boolean).join(" from ");
}

/**
 * Returns a button that opens a block. It may stand for several copies, of which this is the first.
 * @param {Scene} scene @param {number} request @param {Update} update @param {number} copies
 */
export function blockRow(scene, request, update, copies) {
  const { run, layout, matches, moment } = scene.active, row = run.row[request], nature = natureOf(run, request);
  const tags = [...isOverdue(scene.active, request) ? ["outlived"] : [], ...layout.asked[request] <= moment ? ["awaiting free"] : []];
  const button = element("button", { className: `row block${matches?.[request] ? " match" : ""}`, onclick: () => update({ block: row }) },
    size(run.size[request]), swatch(colorOf(scene, request)),
    element("span", {}, element("b", {}, copies > 1 ? `× ${count(copies)} = ${bytes(copies * run.size[request])} ` : ""), `${nature} `,
      element("span", { className: nature ? "aside" : "" }, run.labels[run.label[request]].line),
      ...tags.map((tag) => element("b", { className: `tag ${tag}` }, tag))));
  button.dataset.row = String(row);
  return button;
}
