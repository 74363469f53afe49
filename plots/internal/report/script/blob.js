// Reads the blobs of package explore.

/**
 * @param {string} id The element that holds the blob.
 * @returns {Promise<{header: unknown, columns: Columns}>}
 */
export async function readBlob(id) {
  const packed = new Blob([fromBase64(document.getElementById(id)?.textContent ?? "")]);
  const bytes = new Uint8Array(await new Response(packed.stream().pipeThrough(new DecompressionStream("gzip"))).arrayBuffer());
  const length = new Float64Array(1);
  let at = readNumbers(bytes, 0, length, 1, false);
  /** @type {{header: unknown, columns: {name: string, count: number, unit: number, steps: boolean}[]}} */
  const contents = JSON.parse(new TextDecoder().decode(bytes.subarray(at, at + length[0])));
  at += length[0];
  /** @type {Columns} */
  const columns = {};
  for (const { name, count, unit, steps } of contents.columns) {
    columns[name] = new Float64Array(count);
    if (unit > 0) at = readNumbers(bytes, at, columns[name], unit, steps);
  }
  return { header: contents.header, columns };
}

/** @param {string} text */
function fromBase64(text) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(text);
  const binary = atob(text), bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}

/**
 * Fills values from Go's signed varints, and returns the position after them.
 * @param {Uint8Array} bytes @param {number} at @param {Float64Array} values @param {number} unit @param {boolean} steps
 */
function readNumbers(bytes, at, values, unit, steps) {
  let before = 0;
  for (let i = 0; i < values.length; i++) {
    let byte = bytes[at++];
    const negative = byte & 1;
    // Shifts would stop at 32 bits, so the higher digits are multiplied in.
    let number = (byte & 0x7f) >> 1;
    for (let scale = 64; byte >= 0x80; scale *= 128) {
      byte = bytes[at++];
      number += (byte & 0x7f) * scale;
    }
    values[i] = before + (negative ? -number - 1 : number) * unit;
    if (steps) before = values[i];
  }
  return at;
}
