// Canvases, their colours, and the time axis that two of them share.

const FONT = `12px ${getComputedStyle(document.body).fontFamily}`;
const LABEL_GAP = 10;

/** A colour from the style sheet. @param {string} name */
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** A canvas as wide as its parent, drawn in CSS pixels and sharp on any screen. */
class Surface {
  /** @param {HTMLElement} canvas */
  constructor(canvas) {
    this.canvas = /** @type {HTMLCanvasElement} */ (canvas);
    this.pen = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
    this.width = 0;
  }

  /** @param {number} height */
  clear(height) {
    const { canvas, pen } = this;
    canvas.style.height = `${height}px`;
    this.width = canvas.clientWidth;
    const [across, down] = [this.width, height].map((size) => Math.round(size * devicePixelRatio));
    if (canvas.width !== across || canvas.height !== down) Object.assign(canvas, { width: across, height: down });
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.clearRect(0, 0, this.width, height);
    pen.textBaseline = "middle";
    pen.font = FONT;
  }

  /** @param {string} text @param {number} x @param {number} y @param {CanvasTextAlign} align @param {string} fill */
  text(text, x, y, align, fill) {
    Object.assign(this.pen, { textAlign: align, fillStyle: fill });
    this.pen.fillText(text, x, y);
  }

  /**
   * The labels of an axis that runs across, less those that would touch the one before.
   * @param {{x: number, label: string}[]} ticks @param {number} y
   */
  labels(ticks, y) {
    let free = 0;
    for (const { x, label } of ticks) {
      const { width } = this.pen.measureText(label);
      const left = clamp(x - width / 2, 0, this.width - width);
      if (left < free) continue;
      this.text(label, left, y, "left", colour("faint"));
      free = left + width + LABEL_GAP;
    }
  }

  /** @param {[number, number, number, number]} ends @param {string} stroke @param {number[]} dashes */
  line([x0, y0, x1, y1], stroke, dashes = [], width = 1) {
    const { pen } = this;
    Object.assign(pen, { strokeStyle: stroke, lineWidth: width });
    pen.setLineDash(dashes);
    pen.beginPath();
    pen.moveTo(x0, y0);
    pen.lineTo(x1, y1);
    pen.stroke();
    pen.setLineDash([]);
  }

  /** Draws inside a rectangle only. @param {[number, number, number, number]} area @param {() => void} draw */
  within(area, draw) {
    this.pen.save();
    this.pen.beginPath();
    this.pen.rect(...area);
    this.pen.clip();
    draw();
    this.pen.restore();
  }
}

const LONGEST_NAME = Math.max(...DATA.devices.map(([name]) => name.length), ...DATA.gauges.map(({ name }) => name.length));
/** The room for names, left of the time axis. */
const GUTTER = clamp(24 + 7 * LONGEST_NAME, 104, Math.min(170, innerWidth / 4));

/** A surface with names on the left, and the times in view across the rest. */
class Timeline extends Surface {
  get span() {
    return Math.max(1, this.width - GUTTER - 4);
  }

  /** @param {number} time */
  x(time) {
    return GUTTER + ((time - state.from) / (state.to - state.from)) * this.span;
  }

  /** @param {number} x */
  time(x) {
    return state.from + ((x - GUTTER) / this.span) * (state.to - state.from);
  }

  ticks() {
    const ticks = timeTicks(state.from, state.to, Math.max(3, this.span / 100));
    return ticks.map(({ time, label }) => ({ x: Math.round(this.x(time)) + 0.5, label }));
  }

  /** @param {number} top @param {number} bottom */
  grid(top, bottom) {
    const stroke = colour("grid");
    for (const { x } of this.ticks()) this.line([x, top, x, bottom], stroke);
  }

  /** A name in the gutter, with a note under it. @param {string} name @param {string} note @param {number} y */
  name(name, note, y) {
    const [x, shift] = [GUTTER - 12, note ? 7 : 0];
    this.pen.font = `bold ${FONT}`;
    this.text(shortened(name, x, this.pen), x, y - shift, "right", colour("ink"));
    this.pen.font = FONT;
    this.text(shortened(note, x, this.pen), x, y + shift, "right", colour("faint"));
  }
}
