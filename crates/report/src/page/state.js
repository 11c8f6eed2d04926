// What is in view and what is picked out. Every change ends in `changed()`, which asks for a redraw.

/** A run and a plan whose lengths differ by more than this factor get an axis each. */
const SHARED_AXIS_RATIO = 2;

/** Where a view's axis ends. On a shared one, switching between run and plan moves only the tasks. @param {View} view */
function horizonOf({ makespan }) {
  const makespans = DATA.views.map((view) => view.makespan);
  const [shortest, longest] = [Math.min(...makespans), Math.max(...makespans)];
  return (longest > shortest * SHARED_AXIS_RATIO && makespan) || longest || 1;
}

/** @param {number} value @param {number} least @param {number} most */
const clamp = (value, least, most) => Math.max(least, Math.min(value, most));

const state = {
  layout: LAYOUTS[0],
  /** Seconds. */
  from: 0,
  to: horizonOf(DATA.views[0]),
  /** How many times thicker the lanes are drawn, and the pixels of them above the top. */
  stretch: 1,
  scroll: 0,
  /** @type {{task: number, inputs: Neighbour[], outputs: Neighbour[]} | null} */
  selected: null,
  /** The tasks that the search finds. @type {number[] | null} */
  matches: null,
  /** The task that was last found or selected, or -1. Zooming keeps it in view. */
  sought: -1,
  /** The one legend entry to show, or -1. */
  entry: -1,
  chainOnly: false,
  /** By task, 1 unless dimmed; null when nothing is. @type {Uint8Array | null} */
  lit: null,
  changed: () => {},
};

const horizon = () => horizonOf(state.layout.view);

/** @param {number} from @param {number} length */
function showTimes(from, length) {
  const kept = clamp(length, horizon() * 1e-10, horizon());
  state.from = clamp(from, 0, horizon() - kept);
  state.to = state.from + kept;
  state.changed();
}

/** The point to zoom about so that the sought task stays in view: a share of the width, and pixels down. */
function centre() {
  const { bars, barOf, view } = state.layout;
  const bar = barOf[state.sought] ?? -1;
  const ofChart = { across: 0.5, down: view.height / 2 };
  if (bar < 0) return ofChart;
  const [start, end] = [Math.max(bars.start[bar], state.from), Math.min(bars.end[bar], state.to)];
  const down = (bars.top[bar] + bars.height[bar] / 2) * state.stretch - state.scroll;
  if (start > end || down < 0 || down > view.height) return ofChart;
  // The room on either side of it then runs out together.
  const [before, after] = [start - state.from, state.to - end];
  return { across: before + after > 0 ? before / (before + after) : 0.5, down };
}

/** Zooms about the time that lies `anchor` of the way across. @param {number} factor */
function zoom(factor, anchor = centre().across) {
  const length = state.to - state.from;
  const next = clamp(length / factor, horizon() * 1e-10, horizon());
  showTimes(state.from + (length - next) * anchor, next);
}

/** @param {number} across A share of the width. @param {number} down Pixels. */
function pan(across, down) {
  state.scroll = clamp(state.scroll + down, 0, state.layout.view.height * (state.stretch - 1));
  showTimes(state.from + across * (state.to - state.from), state.to - state.from);
}

/** Thickens the lanes about the one `anchor` pixels down. @param {number} factor */
function stretchLanes(factor, anchor = centre().down) {
  const before = state.stretch;
  state.stretch = clamp(before * factor, 1, Math.max(1, 26 / state.layout.thinnest));
  pan(0, (state.scroll + anchor) * (state.stretch / before - 1));
}

function fit() {
  Object.assign(state, { stretch: 1, scroll: 0, sought: state.selected?.task ?? state.matches?.[0] ?? -1 });
  showTimes(0, horizon());
}

/** Brings a task into view, at a size that can be seen. @param {number} task */
function reveal(task) {
  const { bars, barOf, view } = state.layout;
  const bar = barOf[task];
  if (bar < 0) return;
  const [start, end, shown] = [bars.start[bar], bars.end[bar], state.to - state.from];
  const isSmall = end > start && end - start < shown / 300;
  const length = isSmall ? (end - start) * 20 : Math.max(shown, (end - start) * 1.2);
  if (isSmall || start < state.from || end > state.to) showTimes((start + end - length) / 2, length);
  if (bars.height[bar] * state.stretch < 4) stretchLanes(16 / (bars.height[bar] * state.stretch));
  const middle = (bars.top[bar] + bars.height[bar] / 2) * state.stretch - state.scroll;
  if (middle < 0 || middle > view.height) pan(0, middle - view.height / 2);
}

/** @param {number} task -1 for none. */
function select(task) {
  state.selected = task < 0 ? null : { task, ...neighbours(task) };
  if (task >= 0) state.sought = task;
  relight();
}

/** Switches between the run and its plan. @param {Layout} layout */
function showLayout(layout) {
  const before = horizon();
  state.layout = layout;
  if (horizon() !== before) fit();
  stretchLanes(1);
  relight();
}

/** A selection lights itself and its neighbours. Otherwise a task must pass every filter. */
function relight() {
  const { selected, matches, entry, chainOnly, layout } = state;
  const lit = new Uint8Array(DATA.names.length);
  if (selected) {
    for (const { task } of [selected, ...selected.inputs, ...selected.outputs]) lit[task] = 1;
  } else {
    for (const task of matches ?? lit.keys()) {
      lit[task] = Number((entry < 0 || DATA.entryOf[task] === entry) && (!chainOnly || layout.stepOf[task] >= 0));
    }
  }
  state.lit = selected || matches || entry >= 0 || chainOnly ? lit : null;
  state.changed();
}
