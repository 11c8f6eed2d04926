// Joins the controls to the state, and the state to the charts.

const gantt = new Gantt(byId("gantt"));
const gauges = new Gauges(byId("gauges"));
const scatter = byId("scatter") ? new Scatter(byId("scatter")) : null;
const searchBox = /** @type {HTMLInputElement} */ (byId("search"));
/** @param {string} name */
const buttonsWith = (name) => [...document.querySelectorAll(`[data-${name}]`)];

let isDue = false;
/** The panel is rebuilt only when it changes, so that it keeps its scroll and focus. */
let detailed = { selected: state.selected, layout: state.layout };

function draw() {
  isDue = false;
  const { layout, matches, selected } = state;
  gantt.draw();
  gauges.draw();
  if (selected !== detailed.selected || layout !== detailed.layout) showDetails();
  detailed = { selected, layout };

  const place = matches && selected ? matches.indexOf(selected.task) + 1 : 0;
  byId("found").textContent = matches ? `${place ? `${place} of ` : ""}${matchesText(matches)}` : "";
  byId("chain").ariaPressed = String(state.chainOnly);
  buttonsWith("view").forEach((button, view) => (button.ariaPressed = String(LAYOUTS[view] === layout)));
  buttonsWith("entry").forEach((button, entry) => (button.ariaPressed = String(entry === state.entry)));
  byId("replanned").hidden = !DATA.isReplanned || layout.view !== PLAN;
  // A finger scrolls the page, unless there are lanes out of view to drag in.
  gantt.canvas.style.touchAction = state.stretch > 1 ? "none" : "";
  byId("rows").hidden = layout.thinnest >= 14;
  byId("key-chain").style.visibility = gantt.marksChain ? "" : "hidden";
  byId("key-held").hidden = !layout.bars.look.includes(HELD);
  byId("key-stopped").hidden = !layout.bars.look.includes(STOPPED);
}

/** Pixels kept clear at the window's edges. */
const SCROLL_MARGIN = 12;
const DOUBLE_CLICK_MILLISECONDS = 400;

/** Scrolls as little as shows the task's bar, and with it as much of the panel as fits. */
function scrollToSelection() {
  if (!state.selected) return;
  const { top, bottom } = byId("details").getBoundingClientRect();
  const bar = state.layout.barOf[state.selected.task];
  const barTop = bar < 0 ? top : gantt.canvas.getBoundingClientRect().top + Math.max(gantt.bands.area(bar)[1], BANDS_TOP);
  const showsPanel = Math.max(0, bottom + SCROLL_MARGIN - innerHeight);
  scrollBy(0, Math.min(showsPanel, barTop - SCROLL_MARGIN));
}

function drawAll() {
  draw();
  fitNames(document);
  scatter?.draw();
}

state.changed = () => {
  if (!isDue) requestAnimationFrame(draw);
  isDue = true;
};

/** Selects a task that was picked somewhere other than on the Gantt chart. @param {number} task */
function visit(task) {
  if (task < 0) return;
  select(task);
  reveal(task);
  draw();
  scrollToSelection();
}

/** Selects a task on the Gantt chart, which must not move while a second click may come. @param {number} task */
function pick(task) {
  select(task);
  setTimeout(scrollToSelection, DOUBLE_CLICK_MILLISECONDS);
}

/** @param {boolean} isDark */
function setTheme(isDark) {
  document.documentElement.classList.toggle("dark", isDark);
  drawAll();
}

/** @type {Record<string, () => void>} */
const BUTTONS = {
  in: () => zoom(2),
  out: () => zoom(1 / 2),
  taller: () => stretchLanes(2),
  shorter: () => stretchLanes(1 / 2),
  fit,
  theme: () => setTheme(!document.documentElement.classList.contains("dark")),
  chain() {
    state.chainOnly = !state.chainOnly;
    select(-1);
  },
};

/** @type {Record<string, () => void>} */
const KEYS = {
  "+": BUTTONS.in,
  "=": BUTTONS.in,
  "-": BUTTONS.out,
  0: fit,
  "/": () => searchBox.focus(),
  ArrowLeft: () => pan(-0.1, 0),
  ArrowRight: () => pan(0.1, 0),
  Escape() {
    Object.assign(state, { entry: -1, chainOnly: false });
    search((searchBox.value = ""));
    searchBox.blur();
  },
};

/** The up and down arrows move thick lanes as far as they go, and are otherwise the browser's. @param {KeyboardEvent} event */
function scrollLanes(event) {
  const direction = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (!direction || (event.target instanceof Element && event.target.closest("ul, #results"))) return;
  const before = state.scroll;
  pan(0, (direction * state.layout.view.height) / 4);
  if (state.scroll !== before) event.preventDefault();
}

document.addEventListener("click", ({ target }) => {
  const button = target instanceof Element ? target.closest("button") : null;
  if (!button) return;
  const { task, entry, view } = button.dataset;
  BUTTONS[button.id]?.();
  if (task) visit(Number(task));
  if (entry) {
    state.entry = state.entry === Number(entry) ? -1 : Number(entry);
    select(-1);
  }
  if (view) showLayout(LAYOUTS[Number(view)]);
});

document.addEventListener("keydown", (event) => {
  const { matches, selected } = state;
  if (event.target === searchBox && event.key === "Enter" && matches?.length) {
    const current = matches.indexOf(selected?.task ?? -1);
    visit(matches.at(event.shiftKey ? Math.max(current, 0) - 1 : (current + 1) % matches.length) ?? -1);
  }
  const isTyping = event.target === searchBox && event.key !== "Escape";
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  if (!KEYS[event.key]) return scrollLanes(event);
  event.preventDefault();
  KEYS[event.key]();
});

searchBox.addEventListener("input", () => search(searchBox.value));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", ({ matches }) => setTheme(matches));
addEventListener("resize", drawAll);
pickable(gantt, pick);
if (scatter) pickable(scatter, visit);
hoverable(gauges, (x, y) => gauges.noteAt(x, y));
[gantt, gauges].forEach(navigable);

document.body.style.setProperty("--gutter", `${GUTTER - 6}px`);
drawAll();
// The charts' height may have brought a scroll bar, which takes some of their width.
if (gantt.width !== gantt.canvas.clientWidth) drawAll();
