// Small helpers for elements, arrays and caches.

/**
 * Makes an element. Strings among the children become text, never markup.
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag @param {Partial<HTMLElementTagNameMap[K]>} properties @param {...(Node | string)} children
 */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/**
 * @template {Element} T
 * @param {string} id @param {new () => T} type
 */
export function find(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`the page has no ${type.name} named ${id}`);
  return found;
}

/**
 * Returns a list of the first rows, with a button that adds more.
 * @template T
 * @param {T[]} items @param {number} atFirst @param {(item: T) => HTMLElement} rowOf
 */
export function growingList(items, atFirst, rowOf) {
  const list = element("div", {}), more = element("button", { className: "link more" });
  let shown = 0;
  const grow = (/** @type {number} */ by) => {
    const rows = items.slice(shown, shown += by).map(rowOf);
    more.textContent = `Show more (${(items.length - shown).toLocaleString("en")} left)`;
    more.before(...rows);
    if (shown >= items.length) more.remove();
    return rows;
  };
  more.onclick = () => grow(100)[0].focus();
  list.append(more);
  grow(atFirst);
  return list;
}

/**
 * Returns the index of the first of the rising values that is at least the given one.
 * @param {ArrayLike<number>} values @param {number} value
 */
export function firstAtLeast(values, value) {
  let low = 0, high = values.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (values[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** @param {number} value @param {number} low @param {number} high */
export function clamp(value, low, high) {
  return Math.max(low, Math.min(high, value));
}

/**
 * Returns the value that a map has for a key, and makes it first if there is none.
 * @template K, V
 * @param {Map<K, V>} map @param {K} key @param {() => V} make
 */
export function kept(map, key, make) {
  if (!map.has(key)) map.set(key, make());
  return /** @type {V} */ (map.get(key));
}
