// Numbers as text. A no-break space joins each to its unit.

/** @type {[from: number, name: string, seconds: number][]} */
const TIME_UNITS = [
  [360000, "d", 86400],
  [7200, "h", 3600],
  [600, "min", 60],
  [1, "s", 1],
  [1e-3, "ms", 1e-3],
  [1e-6, "µs", 1e-6],
  [0, "ns", 1e-9],
];

/** @param {number} seconds */
const unitOf = (seconds) => TIME_UNITS.find(([from]) => seconds >= from) ?? TIME_UNITS[3];

/** @param {number} value @param {number} figures */
function rounded(value, figures) {
  const short = Number(value.toPrecision(Math.max(1, Math.min(figures, 15))));
  return short >= 1e9 ? short.toExponential() : String(short);
}

/** @param {number} seconds */
function timeText(seconds, figures = 3) {
  const [, name, size] = unitOf(seconds || 1);
  return `${rounded(seconds / size, figures)}\u00a0${name}`;
}

/** Seconds. Nobody reads decimals of a minute, so exact times between these are written as on a clock. */
const [CLOCK_FROM, CLOCK_TO] = [600, 1e9];
/** @type {[name: string, seconds: number][]} */
const CLOCK_UNITS = [["d", 86400], ["h", 3600], ["min", 60], ["s", 1]];
/** The seconds between a clock's round times. */
const CLOCK_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400];

/** Such as `1 h 1 min 2.5 s`, less the parts that are 0. @param {number} seconds @param {number} decimals */
function clockText(seconds, decimals) {
  const parts = [];
  let left = Number(seconds.toFixed(decimals));
  for (const [name, size] of CLOCK_UNITS) {
    const amount = size > 1 ? Math.floor(left / size) : Number(left.toFixed(decimals));
    if (amount > 0) parts.push(`${amount}\u00a0${name}`);
    left -= amount * size;
  }
  return parts.join("\u00a0");
}

/** A moment, exact enough to tell it from one that is `apart` seconds away. @param {number} time @param {number} apart */
function momentText(time, apart) {
  if (time >= CLOCK_FROM && time < CLOCK_TO) return clockText(time, clamp(Math.ceil(1 - Math.log10(apart)), 0, 6));
  return timeText(time, 3 + clamp(Math.ceil(Math.log10(time / apart)) || 0, 0, 9));
}

/** @param {number} bytes */
function bytesText(bytes) {
  const names = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.max(0, Math.min(Math.floor(Math.log2(bytes) / 10), names.length - 1));
  return `${rounded(bytes / 1024 ** power, bytes / 1024 ** power < 1000 ? 3 : 4)}\u00a0${names[power]}`;
}

/** @param {number} count @param {string} noun */
const countText = (count, noun) => `${count.toLocaleString("en")}\u00a0${noun}${count === 1 ? "" : "s"}`;

/** The least of 1, 2 and 5 times a power of ten that is not below a number. @param {number} least */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

/**
 * Round times between two others, with their labels.
 * @param {number} from @param {number} to @param {number} most
 */
function timeTicks(from, to, most) {
  const least = (to - from) / most;
  const [, name, size] = unitOf(to);
  const isClock = to >= CLOCK_FROM && to < CLOCK_TO && least < 86400;
  const clockStep = least < 1 ? roundStep(least) : (CLOCK_STEPS.find((step) => step >= least) ?? least);
  const step = isClock ? clockStep : roundStep(least / size) * size;
  const decimals = clamp(Math.ceil(-Math.log10(step)), 0, 12);
  /** @param {number} time */
  const label = (time) => (isClock ? clockText(time, decimals) : `${rounded(time / size, 13)}\u00a0${name}`);
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.ceil(most) + 1 }, (_, index) => (first + index) * step)
    .filter((time) => time <= to * (1 + 1e-12))
    .map((time) => ({ time, label: time ? label(time) : "0" }));
}
