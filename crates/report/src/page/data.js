// The report's data, as `data.rs` writes it, and the lookups built from it.

/**
 * @typedef {object} View A plan or a run. The flat arrays but `bars` are by task.
 * @property {number} makespan
 * @property {number} height
 * @property {(number | null)[]} device
 * @property {number[]} start
 * @property {number[]} end
 * @property {number[]} cores
 * @property {number[]} memory
 * @property {(number | null)[]} peak
 * @property {number[]} slack
 * @property {[task: number, waitedFor: {device: number} | {limit: number} | null][]} chain
 * @property {[label: string, time: number]} mark
 * @property {[lanes: number, top: number, height: number, hasCoreless: boolean][]} bands
 * @property {number[]} bars Task, device, first lane and lanes, four numbers to a bar.
 */
/** @typedef {{times: number[], values: number[]}} Steps */
/** @typedef {{name: string, unit: string, capacity: number | null, steps: Steps[]}} Gauge */
/**
 * @typedef {object} Data In a run, each attempt that was repeated counts as a task, after the real ones.
 * @property {number} tasks How many are real.
 * @property {string[]} names
 * @property {string} prefix
 * @property {[name: string, fill: string][]} entries
 * @property {number[]} entryOf
 * @property {string[]} types
 * @property {number[]} typeOf
 * @property {[inputs: string[], outputs: string[]][]} files
 * @property {{from: number[], to: number[], bytes: number[]}} edges
 * @property {[name: string, kind: string, cores: number][]} devices
 * @property {string[]} limits
 * @property {Record<number, [limit: number, units: number][]>} holdings
 * @property {Record<number, string>} allowed What a task allows, if the plan chose its cores.
 * @property {View[]} views The run, if there was one, and then the plan.
 * @property {boolean} isReplanned
 * @property {Gauge[]} gauges
 * @property {string[]} status
 * @property {string} cancelledAs
 * @property {string[]} reasons
 * @property {(number | null)[]} reasonOf
 * @property {(number | null)[]} estimates
 * @property {Record<number, [number: number, cause: string | null, log: string | null]>} attempts
 * @property {{task: number, peak: number | null, busy: number | null, level: number, cards: number[]}[]} gpuUse
 */
/**
 * @typedef {object} Bars Rectangles in columns: across in seconds, down in pixels.
 * @property {number} count
 * @property {Uint32Array} task
 * @property {Float64Array} start
 * @property {Float64Array} end
 * @property {Float32Array} top
 * @property {Float32Array} height
 * @property {Uint8Array} look One of the three below.
 */
const [PLAIN, HELD, STOPPED] = [0, 1, 2];

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {Data} */
const DATA = JSON.parse(byId("data").textContent ?? "");
const IS_RUN = DATA.views.length > 1;
const PLAN = DATA.views[DATA.views.length - 1];
const STRIP_HEIGHT = 22;

/** A view's bars in the bands, and in the strip that shows the chain. */
class Layout {
  /** @param {View} view */
  constructor(view) {
    this.view = view;
    this.bars = this.collect(view.bars.length / 4, (index) => {
      const [task, device, lane, lanes] = view.bars.slice(4 * index, 4 * index + 4);
      const [all, top, height] = view.bands[device];
      return [task, device, top + (lane * height) / all, (lanes * height) / all];
    });
    this.strip = this.collect(view.chain.length, (index) => {
      const [task] = view.chain[index];
      return [task, view.device[task] ?? 0, 0, STRIP_HEIGHT];
    });
    /** Each task's first bar, and its place in the chain; -1 for none. */
    this.barOf = new Int32Array(DATA.names.length).fill(-1);
    this.stepOf = this.barOf.slice();
    for (let bar = this.bars.count - 1; bar >= 0; bar--) this.barOf[this.bars.task[bar]] = bar;
    view.chain.forEach(([task], step) => (this.stepOf[task] = step));
    this.thinnest = this.bars.height.reduce((least, height) => Math.min(least, height), Infinity);
  }

  /**
   * @param {number} count
   * @param {(index: number) => [task: number, device: number, top: number, height: number]} place
   * @returns {Bars}
   */
  collect(count, place) {
    const { view } = this;
    const bars = {
      count,
      task: new Uint32Array(count),
      start: new Float64Array(count),
      end: new Float64Array(count),
      top: new Float32Array(count),
      height: new Float32Array(count),
      look: new Uint8Array(count),
    };
    for (let bar = 0; bar < count; bar++) {
      const [task, device, top, height] = place(bar);
      const stopped = view !== PLAN && DATA.status[task] !== "succeeded";
      bars.task[bar] = task;
      bars.start[bar] = view.start[task];
      bars.end[bar] = view.end[task];
      bars.top[bar] = top;
      bars.height[bar] = height;
      bars.look[bar] = device !== view.device[task] ? HELD : stopped ? STOPPED : PLAIN;
    }
    return bars;
  }
}

const LAYOUTS = DATA.views.map((view) => new Layout(view));

/** @typedef {{task: number, bytes: number}} Neighbour */

/** The tasks that one waits for, and those that wait for it. @param {number} task */
function neighbours(task) {
  const { from, to, bytes } = DATA.edges;
  /** @type {Neighbour[][]} */
  const [inputs, outputs] = [[], []];
  for (let edge = 0; edge < from.length; edge++) {
    if (to[edge] === task) inputs.push({ task: from[edge], bytes: bytes[edge] });
    if (from[edge] === task) outputs.push({ task: to[edge], bytes: bytes[edge] });
  }
  return { inputs, outputs };
}

/** Whether it is an attempt that another followed. @param {number} task */
const isRetried = (task) => task >= DATA.tasks;

/** @param {number} task */
const fillOf = (task) => DATA.entries[DATA.entryOf[task]][1];
