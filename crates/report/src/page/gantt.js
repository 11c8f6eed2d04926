// The Gantt chart: the axis, a strip for the critical chain, and a band for each device.

const [STRIP_TOP, BANDS_TOP] = [26, 58];
/** More of the chain than this would cover the chart, and shows in its strip alone. */
const MOST_STEPS = 150;
const MOST_ARROWS = 100;

class Gantt extends Timeline {
  strip = new BarPane(this, STRIP_TOP);
  bands = new BarPane(this, BANDS_TOP);
  marksChain = false;

  /** @param {number} x @param {number} y */
  taskAt(x, y) {
    return Math.max(this.strip.taskAt(x, y), this.bands.taskAt(x, y));
  }

  draw() {
    const { layout, stretch, scroll } = state;
    const { height } = layout.view;
    this.clear(Math.ceil(BANDS_TOP + height + 22));
    this.devices();
    this.axis();
    this.mark();
    this.text("critical chain", GUTTER - 12, STRIP_TOP + STRIP_HEIGHT / 2, "right", colour("faint"));
    this.strip.draw(layout.strip, STRIP_HEIGHT);
    this.bands.draw(layout.bars, height, stretch, scroll);
    this.chain();
    this.selection();
  }

  axis() {
    this.grid(STRIP_TOP - 6, BANDS_TOP + state.layout.view.height);
    this.labels(this.ticks(), 10);
  }

  devices() {
    const { bands, height } = state.layout.view;
    const fill = colour("band");
    let labelled = -Infinity;
    bands.forEach(([lanes, bandTop, bandHeight, hasCoreless], device) => {
      const [top, bottom] = [bandTop, bandTop + bandHeight].map(
        (y) => BANDS_TOP + clamp(y * state.stretch - state.scroll, 0, height),
      );
      if (top === bottom) return;
      this.pen.fillStyle = fill;
      this.pen.fillRect(GUTTER, top, this.span, bottom - top);
      if ((top + bottom) / 2 - labelled < 15) return;
      labelled = (top + bottom) / 2;
      const [name, kind, cores] = DATA.devices[device];
      const ofCores = `${lanes < cores ? `${lanes} of ` : ""}${countText(cores, kind === "cpu" ? "core" : "slot")}`;
      const note = hasCoreless ? countText(lanes, "lane") : ofCores;
      this.name(name, (cores > 1 || hasCoreless) && bottom - top >= 26 ? note : "", labelled);
    });
  }

  /** From the end of one task to the start of another. @param {number} from @param {number} to */
  link(from, to) {
    const { barOf, view } = state.layout;
    const [y0, y1] = [from, to].map((task) => {
      const [, top, , height] = this.bands.area(barOf[task]);
      return top + height / 2;
    });
    const [x0, x1] = [view.end[from], view.start[to]].map((time) => clamp(this.x(time), -1e5, 1e5));
    return /** @type {[number, number, number, number]} */ ([x0, y0, x1, y1]);
  }

  /** Outlines the chain's tasks, and joins each to the next. */
  chain() {
    const { bars, stepOf, view } = state.layout;
    const steps = this.strip.visible();
    this.marksChain = steps.length <= MOST_STEPS && (state.chainOnly ? !state.selected : !state.lit);
    if (!this.marksChain) return;
    const isStep = (/** @type {number} */ bar) => stepOf[bars.task[bar]] >= 0 && bars.look[bar] !== HELD;
    this.bands.outline(this.bands.visible().filter(isStep), 2.25);
    const [ink, y] = [colour("ink"), STRIP_TOP + STRIP_HEIGHT / 2];
    const next = view.chain.findIndex(([task]) => view.start[task] > state.to);
    for (const step of [...steps, next].filter((step) => step > 0)) {
      const ends = this.link(view.chain[step - 1][0], view.chain[step][0]);
      this.bands.clipped(() => this.line(ends, ink, [], 1.25));
      this.strip.clipped(() => this.line([ends[0], y, ends[2], y], ink, [], 1.25));
    }
  }

  /** Outlines the selected task, with curves from its inputs and to its outputs. */
  selection() {
    const { selected, layout } = state;
    if (!selected || layout.barOf[selected.task] < 0) return;
    const { pen } = this;
    const drawn = (/** @type {Neighbour[]} */ all) =>
      all.filter(({ task }) => layout.barOf[task] >= 0).slice(0, MOST_ARROWS);
    const links = [
      ...drawn(selected.inputs).map(({ task }) => this.link(task, selected.task)),
      ...drawn(selected.outputs).map(({ task }) => this.link(selected.task, task)),
    ];
    this.bands.clipped(() => {
      const ink = colour("ink");
      Object.assign(pen, { strokeStyle: ink, fillStyle: ink, lineWidth: 1.25 });
      pen.globalAlpha = links.length > 20 ? 0.45 : 0.85;
      for (const [x0, y0, x1, y1] of links) {
        const bend = Math.max((x1 - x0) / 2, Math.min(Math.abs(y1 - y0), 24));
        pen.stroke(new Path2D(`M${x0} ${y0}C${x0 + bend} ${y0} ${x1 - bend} ${y1} ${x1} ${y1}`));
        pen.fill(new Path2D(`M${x1 + 1} ${y1}l-7 -3.5v7z`));
      }
    });
    for (const pane of [this.strip, this.bands]) {
      pane.outline(pane.visible().filter((bar) => pane.bars.task[bar] === selected.task), 2.25);
    }
  }

  /** The time that the headline compares with. */
  mark() {
    const { view } = state.layout;
    const [label, time] = view.mark;
    if (time <= state.from || time > state.to) return;
    const [x, bottom] = [Math.round(this.x(time)) + 0.5, BANDS_TOP + view.height];
    const fitsLeft = x - GUTTER > this.pen.measureText(label).width + 6;
    this.line([x, STRIP_TOP, x, bottom + 20], colour("faint"), [4, 3]);
    this.text(label, x + (fitsLeft ? -6 : 6), bottom + 13, fitsLeft ? "right" : "left", colour("faint"));
  }
}
