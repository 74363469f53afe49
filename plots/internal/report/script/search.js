// Finds the requests that match a search. Every term must match.

import { blockSize, offsetOf } from "./data.js";
import { byteUnits, bytes, layerName, plural } from "./format.js";
import { containing, plain, termsOf } from "./terms.js";

const sizeTerm = /^([<>]?)=?(\d[\d,]*(?:\.(\d+))?) ?(?:([kmgtp])i?b?|(b|bytes?))?$/;

/**
 * @param {Layout} layout @param {string} query
 * @returns {Uint8Array | null}
 */
export function search(layout, query) {
  const terms = termsOf(query);
  if (terms.length === 0) return null;
  const matches = new Uint8Array(layout.run.row.length).fill(1);
  for (const test of terms.map((term) => testOf(layout, term))) {
    for (let i = 0; i < matches.length; i++) {
      if (matches[i] && !test(i)) matches[i] = 0;
    }
  }
  return matches;
}

/**
 * @param {Layout} layout @param {{field: string, text: string, quoted: boolean}} term
 * @returns {(request: number) => boolean}
 */
function testOf(layout, { field, text, quoted }) {
  const { run } = layout, size = quoted && !field ? null : sizeTerm.exec(text);
  if (text === "is:outlived") return (i) => Boolean(run.overdueAfter?.[i]);
  if (text === "is:collected") return (i) => Boolean(run.freers[run.freedBy[i]].collector);
  if (/^0x[\da-f]+$/.test(text) && ["", "address"].includes(field)) {
    const offset = offsetOf(layout, BigInt(text)), named = field ? () => false : textTest(run, text);
    return (i) => layout.served[i] === 1 && layout.offset[i] <= offset && offset < layout.offset[i] + blockSize(layout, i) || named(i);
  }
  if (size && ["", "size", "sizes"].includes(field)) {
    // A bare number may also be a line, a layer's index or a length in a shape.
    const sized = sizeTest(size), named = field || size[1] || size[4] || size[5] ? () => false : textTest(run, text);
    return (i) => sized(run.size[i]) || named(i);
  }
  if (field === "tensor") {
    const tensors = run.tensors.map(containing(text));
    return (i) => tensors[run.tensor[i]];
  }
  return field ? fieldTest(run, field === "size" ? "sizes" : field, text) : textTest(run, text);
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
 * A value that is some label's whole field, or the start of its path of layers, finds that group alone. Any other may be part of the field.
 * The tables also list a library's lines as call sites, so a site that no label has is looked for in the stacks.
 * @param {Run} run @param {string} field @param {string} value
 * @returns {(request: number) => boolean}
 */
function fieldTest(run, field, value) {
  const texts = run.labels.map((label) => textsOf(label)[field] ?? "");
  const whole = run.labels.map(({ layer }, i) => field === "layer" ? layer.some((_, depth) => plain(layerName(layer.slice(0, depth + 1))) === value) : plain(texts[i]) === value);
  const labels = whole.includes(true) ? whole : texts.map(containing(value));
  if (field === "site" && !labels.includes(true)) return stackTest(run, containing(value));
  return (i) => labels[run.label[i]];
}

/**
 * @param {Run} run @param {(name: string) => boolean} has
 * @returns {(request: number) => boolean}
 */
function stackTest(run, has) {
  const frames = run.frames.map((frame) => has(frame.full) || has(frame.short));
  const stacks = run.stacks.map((stack) => stack.frames.some((frame) => frames[frame]));
  return (i) => stacks[run.stack[i]];
}

/**
 * @param {Run} run @param {string} text
 * @returns {(request: number) => boolean}
 */
function textTest(run, text) {
  const has = containing(text), inStack = stackTest(run, has), tensors = run.tensors.map(has);
  const labels = run.labels.map((label) => Object.values(textsOf(label)).some(has));
  return (i) => inStack(i) || labels[run.label[i]] || tensors[run.tensor[i]];
}

/**
 * Returns the bytes that the matches hold at each moment.
 * @param {Layout} layout @param {Uint8Array} matches
 */
export function heldBy({ run, to }, matches) {
  const held = new Float64Array(run.momentRow.length + 1);
  matches.forEach((match, i) => {
    held[run.from[i]] += match * run.size[i];
    held[to[i]] -= match * run.size[i];
  });
  for (let m = 1; m < held.length; m++) held[m] += held[m - 1];
  return held;
}

/**
 * Says how many requests match, and gives the moment at which they hold the most, or -1.
 * @param {Panel} panel
 */
export function summarize({ matches, matched }) {
  const found = matches?.reduce((sum, match) => sum + match, 0) ?? 0;
  if (!matched || found === 0) return { text: "No block matches.", moment: -1 };
  const moment = matched.reduce((best, held, m) => held > matched[best] ? m : best, 0);
  return { text: `${plural(found, "block")} ${found === 1 ? "matches" : "match"}, holding up to ${bytes(matched[moment])} at once.`, moment };
}
