// Finds the requests that match a search. Every term must match.

import { blockSize, offsetOf } from "./data.js";
import { byteUnits, layerName } from "./format.js";

const sizeTerm = /^([<>]?)=?(\d[\d,]*(?:\.(\d+))?) ?(?:([kmgtp])i?b?|(b))?$/;
const fields = ["kind", "site", "line", "layer", "sizes", "stream"];

/**
 * @param {Layout} layout @param {string} query
 * @returns {Uint8Array | null}
 */
export function search(layout, query) {
  // A size may be written with spaces, as the page writes it.
  const terms = query.toLowerCase().replace(/(^|\s)([<>]=?)\s+(?=\d)/g, "$1$2").match(/\S*"[^"]*"?|[<>]?=?[\d.,]+ (?:[kmgtp]i?)?b\b|\S+/g);
  if (!terms) return null;
  const matches = new Uint8Array(layout.run.row.length).fill(1);
  for (const test of terms.map((term) => testOf(layout, term))) {
    for (let i = 0; i < matches.length; i++) {
      if (matches[i] && !test(i)) matches[i] = 0;
    }
  }
  return matches;
}

/**
 * @param {Layout} layout @param {string} term
 * @returns {(request: number) => boolean}
 */
function testOf(layout, term) {
  const { run } = layout, size = sizeTerm.exec(term), text = term.replaceAll('"', "");
  if (term === "is:outlived") return (i) => Boolean(run.overdueAfter?.[i]);
  if (/^0x[\da-f]+$/.test(term)) {
    const offset = offsetOf(layout, BigInt(term)), named = textTest(run, text);
    return (i) => layout.served[i] === 1 && layout.offset[i] <= offset && offset < layout.offset[i] + blockSize(layout, i) || named(i);
  }
  if (size) {
    // A bare number may also be a line, a layer's index or a length in a shape.
    const sized = sizeTest(size), named = size[1] || size[4] || size[5] ? () => false : textTest(run, text);
    return (i) => sized(run.size[i]) || named(i);
  }
  const field = fields.find((name) => text.startsWith(`${name}:`));
  return field ? fieldTest(run, field, text.slice(field.length + 1)) : textTest(run, text);
}

/**
 * A size matches those that round to it, so that one can search for what the page prints.
 * @param {RegExpExecArray} parts
 * @returns {(size: number) => boolean}
 */
function sizeTest([term, sign, digits, decimals = "", prefix = "b"]) {
  const unit = 1024 ** byteUnits.findIndex((name) => name[0].toLowerCase() === prefix), wanted = Number(digits.replaceAll(",", "")) * unit;
  const orEqual = term.includes("=");
  if (sign === ">") return (size) => size > wanted || orEqual && size === wanted;
  if (sign === "<") return (size) => size < wanted || orEqual && size === wanted;
  return (size) => Math.abs(size - wanted) <= unit / 2 / 10 ** decimals.length;
}

/** @param {Label} label @returns {Record<string, string>} */
function textsOf(label) {
  return { ...label, layer: layerName(label.layer) };
}

/**
 * A field matches by its whole value, or for a layer by the start of its path.
 * @param {Run} run @param {string} field @param {string} value
 * @returns {(request: number) => boolean}
 */
function fieldTest(run, field, value) {
  const labels = run.labels.map((label) => field === "layer"
    ? label.layer.some((_, depth) => layerName(label.layer.slice(0, depth + 1)).toLowerCase() === value)
    : textsOf(label)[field].toLowerCase() === value);
  return (i) => labels[run.label[i]];
}

/**
 * @param {Run} run @param {string} text
 * @returns {(request: number) => boolean}
 */
function textTest(run, text) {
  const has = (/** @type {string} */ name) => name.toLowerCase().includes(text);
  const frames = run.frames.map((frame) => has(frame.full) || has(frame.short)), tensors = run.tensors.map(has);
  const stacks = run.stacks.map((stack) => stack.frames.some((frame) => frames[frame]));
  const labels = run.labels.map((label) => Object.values(textsOf(label)).some(has));
  return (i) => stacks[run.stack[i]] || labels[run.label[i]] || tensors[run.tensor[i]];
}

/**
 * Returns how many requests match, and the moment at which they hold the most.
 * @param {Layout} layout @param {Uint8Array} matches
 */
export function summarize({ run, to }, matches) {
  const changes = new Float64Array(run.momentRow.length + 1);
  let found = 0, held = 0, most = 0, moment = 0;
  matches.forEach((match, i) => {
    found += match;
    changes[run.from[i]] += match * run.size[i];
    changes[to[i]] -= match * run.size[i];
  });
  changes.forEach((change, m) => {
    held += change;
    if (held > most) [most, moment] = [held, m];
  });
  return { found, most, moment };
}
