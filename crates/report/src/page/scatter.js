// A run's measured times against its planned ones, on logarithmic axes.

const PLOT = { left: 72, top: 8, right: 20, height: 280 };

class Scatter extends Surface {
  /** Logarithms of seconds. */
  points = DATA.estimates.flatMap((planned, task) => {
    const measured = DATA.views[0].end[task] - DATA.views[0].start[task];
    return planned && measured > 0 ? [{ task, planned: Math.log10(planned), measured: Math.log10(measured) }] : [];
  });
  least = this.points.reduce((least, it) => Math.min(least, it.planned, it.measured), Infinity) - 0.2;
  most = this.points.reduce((most, it) => Math.max(most, it.planned, it.measured), -Infinity) + 0.2;

  /** @param {number} power */
  x(power) {
    return PLOT.left + ((power - this.least) / (this.most - this.least)) * (this.width - PLOT.left - PLOT.right);
  }

  /** @param {number} power */
  y(power) {
    return PLOT.top + ((this.most - power) / (this.most - this.least)) * PLOT.height;
  }

  /** Round times: powers of ten, and their doubles and halves where there is room. */
  ticks() {
    const range = this.most - this.least;
    const ticks = [];
    for (let power = Math.floor(this.least); power <= this.most; power += Math.ceil(range / 7)) {
      for (const factor of range < 2.5 ? [1, 2, 5] : [1]) ticks.push(power + Math.log10(factor));
    }
    return ticks.filter((tick) => tick >= this.least && tick <= this.most);
  }

  draw() {
    const { pen, least, most } = this;
    this.clear(PLOT.top + PLOT.height + 38);
    if (!this.points.length) return;
    const [faint, grid] = [colour("faint"), colour("grid")];
    const [left, right, top, bottom] = [this.x(least), this.x(most), this.y(most), this.y(least)];
    pen.fillStyle = colour("band");
    pen.fillRect(left, top, right - left, bottom - top);
    const ticks = this.ticks().map((tick) => ({ x: this.x(tick), y: this.y(tick), label: timeText(10 ** tick * (1 + 1e-9)) }));
    for (const { x, y, label } of ticks) {
      this.line([x, top, x, bottom], grid);
      this.line([left, y, right, y], grid);
      this.text(label, left - 6, y, "right", faint);
    }
    this.labels(ticks, bottom + 12);
    this.line([left, bottom, right, top], faint, [4, 3]);
    this.text("slower than planned", left + 8, top + 13, "left", faint);
    this.text("faster than planned", right - 8, bottom - 13, "right", faint);
    this.text("planned", (left + right) / 2, bottom + 30, "center", colour("ink"));
    pen.rotate(-Math.PI / 2);
    this.text("measured", -(top + bottom) / 2, 8, "center", colour("ink"));
    pen.rotate(Math.PI / 2);
    this.dots();
  }

  dots() {
    const { pen } = this;
    const radius = this.points.length > 500 ? 1.75 : 4.5;
    const taken = new Set();
    Object.assign(pen, { strokeStyle: colour("card"), lineWidth: 1 });
    for (const { task, planned, measured } of this.points) {
      const [x, y] = [this.x(planned), this.y(measured)];
      const cell = (x >> 1) * 1000 + (y >> 1);
      if (taken.has(cell)) continue;
      taken.add(cell);
      pen.fillStyle = fillOf(task);
      pen.beginPath();
      pen.arc(x, y, radius, 0, 2 * Math.PI);
      pen.fill();
      if (radius > 2) pen.stroke();
    }
  }

  /** @param {number} x @param {number} y */
  taskAt(x, y) {
    let [nearest, least] = [-1, 8];
    for (const { task, planned, measured } of this.points) {
      const distance = Math.hypot(this.x(planned) - x, this.y(measured) - y);
      if (distance < least) [nearest, least] = [task, distance];
    }
    return nearest;
  }
}
