// Draws a set of bars. Canvas calls cost too much to make one for each of 100,000 tasks, so
// when many are in view, the small ones are written straight into an image.

const LABEL_INK = "#1b1f27";
const [DIM_ALPHA, HELD_ALPHA] = [0.16, 0.3];
const MOST_SHAPES = 2000;

/** Each legend entry's colour as a pixel of an `Int32Array`, with no alpha. */
const PIXELS = DATA.entries.map(([, fill]) => {
  const rgb = parseInt(fill.slice(1), 16);
  return (rgb >> 16) | (rgb & 0xff00) | ((rgb & 0xff) << 16);
});

const HATCH = (() => {
  const tile = new Surface(Object.assign(document.createElement("canvas"), { width: 8, height: 8 }));
  for (const x of [0, 8, 16]) tile.line([x + 1, -1, x - 9, 9], "#ffffffb3", [], 2.5);
  return tile.pen.createPattern(tile.canvas, "repeat") ?? LABEL_INK;
})();

/** A strip of a timeline that holds bars. */
class BarPane {
  /** @param {Timeline} surface @param {number} top */
  constructor(surface, top) {
    this.surface = surface;
    this.top = top;
    this.bars = state.layout.bars;
    this.height = 0;
    this.stretch = 1;
    this.scroll = 0;
    this.backing = new Surface(document.createElement("canvas"));
    this.image = new ImageData(1, 1);
  }

  /** A bar's left, top, width and height, cut off a little beyond each side. @param {number} bar */
  area(bar) {
    const { bars, surface, stretch } = this;
    const [left, right] = [bars.start[bar], bars.end[bar]].map((time) =>
      clamp(surface.x(time), GUTTER - 4, surface.width + 4),
    );
    return [left, this.top + bars.top[bar] * stretch - this.scroll, right - left, bars.height[bar] * stretch];
  }

  /** The bars in view. */
  visible() {
    const { start, end, top, height, count } = this.bars;
    const { from, to } = state;
    const [above, below] = [this.scroll / this.stretch, (this.scroll + this.height) / this.stretch];
    const found = new Uint32Array(count);
    let length = 0;
    for (let bar = 0; bar < count && start[bar] <= to; bar++) {
      if (end[bar] >= from && top[bar] <= below && top[bar] + height[bar] >= above) found[length++] = bar;
    }
    return found.subarray(0, length);
  }

  /** The task under a point, or very near it; -1 for none. @param {number} x @param {number} y */
  taskAt(x, y) {
    if (x < GUTTER || y < this.top || y > this.top + this.height) return -1;
    const { task, start, end, top, height } = this.bars;
    const [time, down] = [this.surface.time(x), (y - this.top + this.scroll) / this.stretch];
    let [nearest, least] = [-1, this.surface.time(x + 3) - time];
    for (const bar of this.visible()) {
      const distance = Math.max(start[bar] - time, time - end[bar], 0);
      if (distance > least || down < top[bar] || down > top[bar] + height[bar]) continue;
      [nearest, least] = [task[bar], distance];
    }
    return nearest;
  }

  /** @param {Bars} bars @param {number} height */
  draw(bars, height, stretch = 1, scroll = 0) {
    Object.assign(this, { bars, height, stretch, scroll });
    const visible = this.visible();
    this.clipped(() => {
      const isCrowded = visible.length > Math.min(MOST_SHAPES, (this.surface.span * height) / 100);
      const shapes = isCrowded ? this.paint(visible) : visible;
      for (const bar of shapes) this.shape(bar);
    });
  }

  /** @param {() => void} draw */
  clipped(draw) {
    this.surface.within([GUTTER - 1, this.top - 1, this.surface.span + 2, this.height + 2], draw);
  }

  /** Paints bars as pixels, and returns those that need a shape after all. @param {Uint32Array} visible */
  paint(visible) {
    const [width, height] = [Math.ceil(this.surface.span), Math.ceil(this.height)];
    if (this.image.width !== width || this.image.height !== height) {
      this.image = new ImageData(width, height);
      Object.assign(this.backing.canvas, { width, height });
    }
    const pixels = new Int32Array(this.image.data.buffer).fill(0);
    const { stretch, scroll } = this;
    const { task, start, end, top: tops, height: heights, look } = this.bars;
    const [{ from, lit }, { entryOf }, { max, min, floor }] = [state, DATA, Math];
    const scale = this.surface.span / (state.to - from);
    const litCount = lit ? visible.reduce((sum, bar) => sum + lit[task[bar]], 0) : Infinity;
    /** @type {number[]} */
    const shapes = [];
    for (let index = 0; index < visible.length; index++) {
      const bar = visible[index];
      const left = max((start[bar] - from) * scale, 0);
      const right = min((end[bar] - from) * scale, width);
      const thickness = heights[bar] * stretch;
      const isDim = lit !== null && lit[task[bar]] === 0;
      const standsOut = look[bar] === STOPPED || (!isDim && litCount <= MOST_SHAPES);
      if ((right - left > 40 && thickness >= 13) || (standsOut && shapes.length < 2 * MOST_SHAPES)) {
        shapes.push(bar);
        continue;
      }
      // A gap of one pixel parts the bar from its neighbours, if it can spare one.
      const top = tops[bar] * stretch - scroll;
      const x0 = min((left + 0.5) | 0, width - 1);
      const x1 = ((right + 0.5) | 0) - (right - left > 6 ? 1 : 0);
      const y0 = max(floor(top + 0.5), 0) | 0;
      const y1 = min(max(floor(top + thickness + 0.5) - (thickness > 4 ? 1 : 0), y0 + 1), height) | 0;
      const alpha = (255 * (isDim ? DIM_ALPHA : look[bar] === HELD ? HELD_ALPHA : 1)) | 0;
      // Of the bars that share a pixel, the one over its centre shows, unless it is the fainter.
      if (x1 <= x0 && pixels[y0 * width + x0] >>> 24 >= alpha) continue;
      const pixel = PIXELS[entryOf[task[bar]]] | (alpha << 24);
      const across = max(x1 - x0, 1);
      for (let row = y0 * width + x0; row < y1 * width; row += width) {
        for (let at = row; at < row + across; at++) if (pixels[at] >>> 24 <= alpha) pixels[at] = pixel;
      }
    }
    this.backing.pen.putImageData(this.image, 0, 0);
    this.surface.pen.imageSmoothingEnabled = false;
    this.surface.pen.drawImage(this.backing.canvas, GUTTER, this.top);
    return shapes;
  }

  /** Starts a path around a bar, inset to part it from its neighbours. @param {number} bar */
  trace(bar) {
    const { pen } = this.surface;
    const [x, y, width, height] = this.area(bar);
    const [across, down] = [Math.min(width / 8, 0.5), Math.min(height / 12, 1)];
    const least = state.lit?.[this.bars.task[bar]] ? 2 : 1;
    const [wide, tall] = [width - 2 * across, height - 2 * down].map((size) => Math.max(size, least));
    pen.beginPath();
    if (Math.min(width, height) > 12) pen.roundRect(x + across, y + down, wide, tall, 2.5);
    else pen.rect(x + across, y + down, wide, tall);
  }

  /** @param {number} bar */
  shape(bar) {
    const { surface, bars } = this;
    const { pen } = surface;
    const [task, look] = [bars.task[bar], bars.look[bar]];
    const isDim = state.lit !== null && !state.lit[task];
    pen.globalAlpha = (isDim ? DIM_ALPHA : 1) * (look === HELD ? HELD_ALPHA : 1);
    this.trace(bar);
    for (const fill of look === STOPPED ? [fillOf(task), HATCH] : [fillOf(task)]) {
      pen.fillStyle = fill;
      pen.fill();
    }
    const [x, y, width, height] = this.area(bar);
    if (width < 14 || height < 13 || look === HELD || isDim) return;
    const label = shortened(withoutPrefix(DATA.names[task]), x + width - Math.max(x, GUTTER) - 7, pen);
    if (label) surface.text(label, Math.max(x, GUTTER) + 5, y + height / 2 + 0.5, "left", LABEL_INK);
  }

  /** @param {Iterable<number>} bars @param {number} width */
  outline(bars, width) {
    const { pen } = this.surface;
    this.clipped(() => {
      Object.assign(pen, { strokeStyle: colour("ink"), lineWidth: width });
      for (const bar of bars) {
        this.trace(bar);
        pen.stroke();
      }
    });
  }
}
