// Long names lose their middle: names that differ mostly do so at one end or the other.

/** More letters than this fit nowhere, and are not measured. */
const MOST_LETTERS = 300;

/** A name without the prefix that all tasks share. @param {string} name */
const withoutPrefix = (name) => (name.startsWith(DATA.prefix) && name.slice(DATA.prefix.length)) || name;

/**
 * As much of both ends as fits in `room`; nothing if fewer than `least` letters do.
 * @param {string} text @param {number} room @param {CanvasRenderingContext2D} pen
 */
function shortened(text, room, pen, least = 5) {
  if (text.length <= MOST_LETTERS && pen.measureText(text).width <= room) return text;
  const [head, tail] = [[...text.slice(0, MOST_LETTERS)], [...text.slice(-MOST_LETTERS)]];
  /** @param {number} kept */
  const keeping = (kept) => `${head.slice(0, kept >> 1).join("")}…${tail.slice((kept >> 1) - kept).join("")}`;
  let [fits, tooMany] = [0, head.length];
  while (tooMany - fits > 1) {
    const kept = (fits + tooMany) >> 1;
    if (pen.measureText(keeping(kept)).width <= room) fits = kept;
    else tooMany = kept;
  }
  return fits < least ? "" : keeping(fits);
}

const RULER = /** @type {CanvasRenderingContext2D} */ (document.createElement("canvas").getContext("2d"));
/** @type {WeakMap<Element, string>} */
const WHOLE_NAMES = new WeakMap();

/** Shortens each `.name` that overflows its box. All are measured before any changes. @param {ParentNode} root */
function fitNames(root) {
  const names = [...root.querySelectorAll(".name")];
  for (const name of names) {
    if (WHOLE_NAMES.has(name)) name.textContent = WHOLE_NAMES.get(name) ?? "";
  }
  const overflowing = names
    .filter((name) => name.scrollWidth > name.clientWidth)
    .map((name) => ({ name, room: name.clientWidth - 1, style: getComputedStyle(name) }))
    .map(({ name, room, style }) => ({ name, room, font: `${style.fontWeight} ${style.fontSize} ${style.fontFamily}` }));
  for (const { name, room, font } of overflowing) {
    const whole = name.textContent ?? "";
    WHOLE_NAMES.set(name, whole);
    RULER.font = font;
    name.textContent = shortened(whole, room, RULER, 1) || whole;
  }
}
