// Cores, memory and limits in use, over the same times as the Gantt chart.

const [GAUGE_HEIGHT, GAUGE_PITCH] = [44, 54];

/** The index of the step in force at a time; -1 before the first. @param {Steps} steps @param {number} time */
function stepAt({ times }, time) {
  let [low, high] = [0, times.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (times[middle] <= time) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

/** @param {Gauge} gauge @param {number} amount */
const amountText = ({ unit }, amount) => (unit === "memory" ? bytesText(amount) : countText(amount, unit.slice(0, -1)));

class Gauges extends Timeline {
  /** Each chart's top: the capacity, unless use is too far below it to be seen. */
  ceilings = DATA.gauges.map(({ capacity, steps }) => {
    const peak = Math.max(...steps.map(({ values }) => values.reduce((a, b) => Math.max(a, b), 0)));
    return capacity !== null && capacity < 8 * peak ? Math.max(capacity, peak) : peak;
  });

  draw() {
    const { pen } = this;
    this.clear(DATA.gauges.length * GAUGE_PITCH);
    DATA.gauges.forEach((gauge, index) => {
      const [top, ceiling, isMemory] = [index * GAUGE_PITCH + 1, this.ceilings[index], gauge.unit === "memory"];
      pen.fillStyle = colour("band");
      pen.fillRect(GUTTER, top, this.span, GAUGE_HEIGHT);
      this.grid(top, top + GAUGE_HEIGHT);
      this.name(gauge.name, `0–${amountText(gauge, ceiling)}`, top + GAUGE_HEIGHT / 2);
      const [shown, planned] = gauge.steps.map((steps) => this.curve(steps, isMemory, top, ceiling));
      shown.lineTo(GUTTER + this.span, top + GAUGE_HEIGHT);
      shown.lineTo(GUTTER, top + GAUGE_HEIGHT);
      pen.fillStyle = colour(isMemory ? "memory" : "area");
      pen.fill(shown);
      Object.assign(pen, { strokeStyle: colour("ink"), lineWidth: 1 });
      if (planned && gauge.steps[1].times.length) pen.stroke(planned);
    });
  }

  /**
   * The curve through each pixel's mean or, for memory, where a moment is enough to run out, its peak.
   * @param {Steps} steps @param {boolean} showsPeak @param {number} top @param {number} ceiling
   */
  curve(steps, showsPeak, top, ceiling) {
    const { times, values } = steps;
    const path = new Path2D();
    let step = stepAt(steps, state.from);
    for (let x = GUTTER; x < GUTTER + this.span; x++) {
      const [from, to] = [this.time(x), this.time(x + 1)];
      let [now, area, peak] = [from, 0, 0];
      for (; ; step++) {
        const value = step < 0 ? 0 : values[step];
        const until = step + 1 < times.length ? Math.min(times[step + 1], to) : to;
        area += value * (until - now);
        peak = Math.max(peak, value);
        now = until;
        if (until >= to) break;
      }
      const y = top + GAUGE_HEIGHT * (1 - (showsPeak ? peak : area / (to - from)) / ceiling);
      path.lineTo(x, y);
      path.lineTo(x + 1, y);
    }
    return path;
  }

  /** What is in use at a point. @param {number} x @param {number} y @returns {Note | null} */
  noteAt(x, y) {
    const gauge = DATA.gauges[Math.floor(y / GAUGE_PITCH)];
    if (!gauge || x < GUTTER) return null;
    const time = this.time(x);
    const names = IS_RUN ? ["measured", "planned"] : ["in use"];
    const facts = gauge.steps.map((steps, view) => [
      names[view],
      amountText(gauge, steps.values[stepAt(steps, time)] ?? 0),
    ]);
    if (gauge.capacity !== null) facts.push(["capacity", amountText(gauge, gauge.capacity)]);
    return { title: `${gauge.name} at ${momentText(time, (state.to - state.from) / 10)}`, facts };
  }
}
