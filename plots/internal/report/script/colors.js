// The colours of the data, which suit both a light and a dark ground, and those of the two grounds.

export const groupColors = ["#3b7fc4", "#e9a22b", "#2a9d7f", "#b06ab3", "#74c3e8", "#a8a23a", "#e39aae", "#6f66c9", "#a5764f", "#95d1a0"];
export const ledgerColors = ["#5d6b7a", "#e8d234", "#a33e6e", "#6f66c9", "#8fcdbb", "#c3c9d0"];
export const otherColor = "#939ca6";
export const mergedColor = "#b5aca0";
export const awaitingColor = ledgerColors[1];
export const alarmColor = "#e0382b";

/** @type {Theme} */
export const light = { paper: "#ffffff", ink: "#1d2329", muted: "#59636e", grid: "#e6e9ed", free: "#e3e7eb" };
/** @type {Theme} */
export const dark = { paper: "#14181d", ink: "#e4e8ec", muted: "#9aa5b1", grid: "#272e36", free: "#303842" };

/** @param {string} color */
export function rgb(color) {
  return parseInt(color.slice(1), 16);
}

/** @param {number} value */
export function hex(value) {
  return `#${value.toString(16).padStart(6, "0")}`;
}

/**
 * Returns a colour faded into the ground, for what a search does not find.
 * @param {string} color @param {Theme} theme
 */
export function faded(color, theme) {
  const channel = (/** @type {number} */ shift) => Math.round(0.3 * (rgb(color) >> shift & 255) + 0.7 * (rgb(theme.paper) >> shift & 255)) << shift;
  return hex(channel(16) | channel(8) | channel(0));
}
