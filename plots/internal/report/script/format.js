// Writes numbers as the commands do.

export const byteUnits = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];

/**
 * Rounds a tie to the even digit, as Go does. toFixed would round it up.
 * @param {number} value @param {number} digits
 */
function fixed(value, digits) {
  const tie = Number.isInteger(value * 2 ** (digits + 1)) && !Number.isInteger(value * 2 ** digits);
  return (tie ? 2 * Math.round(value * 10 ** digits / 2) / 10 ** digits : value).toFixed(digits);
}

/** @param {number} n */
export function bytes(n) {
  if (Math.abs(n) < 1024) return `${n} B`;
  let value = n / 1024, unit = 1;
  for (; unit < byteUnits.length - 1 && Math.abs(value) >= 1023.995; unit++) value /= 1024;
  return `${fixed(value, 2)} ${byteUnits[unit]}`;
}

const english = new Intl.NumberFormat("en", { maximumFractionDigits: 6 });

/** @param {number} n */
export function count(n) {
  return english.format(n);
}

/** @param {number} n @param {string} noun */
export function plural(n, noun) {
  return `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
}

/** @param {number} part @param {number} whole */
export function percent(part, whole) {
  if (whole === 0) return "-";
  return part > 0 && part / whole < 0.0005 ? "<0.1%" : `${fixed(100 * part / whole, 1)}%`;
}

/** @param {number} micros */
export function duration(micros) {
  if (micros < 1e3) return `${micros} µs`;
  return micros < 1e6 ? `${(micros / 1e3).toFixed(1)} ms` : `${(micros / 1e6).toFixed(3)} s`;
}

/**
 * Writes a path of layers: "forward › model.layers.3" for modules, and with › throughout for stack frames.
 * @param {string[]} path
 */
export function layerName([pass, ...names]) {
  const rest = names.join(names.some((name) => /[ :]/.test(name)) ? " › " : ".");
  return rest ? `${pass} › ${rest}` : pass ?? "";
}
