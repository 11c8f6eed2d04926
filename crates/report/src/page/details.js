// The tooltip, and the panel for the selected task. Names enter the document only as text nodes.

/** @typedef {{title: string, facts: string[][]}} Note */

const MOST_LISTED = 200;

/** @param {string} tag @param {(Node | string)[]} children */
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

/** An element that `fitNames` may shorten. @param {string} tag @param {string} shown @param {string} title */
const named = (tag, shown, title) => Object.assign(element(tag, shown), { className: "name", title });

/** What a step of the chain waited for. @param {number} step */
function waitText(step) {
  const { chain, start, end } = state.layout.view;
  if (step === 0) return "its first task";
  const [[before], [task, waitedFor]] = [chain[step - 1], chain[step]];
  const gap = start[task] - end[before] > horizon() * 1e-9 ? `, then ${timeText(start[task] - end[before])}` : "";
  const name = withoutPrefix(DATA.names[before]);
  if (!waitedFor) return isRetried(before) ? `followed a failed attempt${gap}` : `waited for its input from ${name}${gap}`;
  if ("limit" in waitedFor) return `waited for ${name} to give back ${DATA.limits[waitedFor.limit]}${gap}`;
  return `waited for ${DATA.devices[waitedFor.device][0]} to finish ${name}${gap}`;
}

/** What a run measured on a task's cards. @param {number} task */
function gpuFacts(task) {
  const used = DATA.gpuUse.find((entry) => entry.task === task);
  if (!used) return [];
  const { peak, busy, level, cards } = used;
  return [
    ["GPUs", cards.length > 1 ? cards.map((card) => DATA.devices[card][0]).join(", ") : ""],
    ["peak GPU memory", peak === null ? "" : bytesText(peak)],
    ["card busy", busy === null ? "" : `${Math.round(busy * 100)}%`],
    ["tasks on the card", level < 1.05 ? "" : level.toFixed(1)],
  ];
}

/** @param {number} task @returns {Note} */
function taskNote(task) {
  const { view, stepOf } = state.layout;
  const [title, device, peak] = [DATA.names[task], view.device[task], view.peak[task]];
  const status = view === PLAN ? "" : statusText(task);
  const [attempt, cause, log] = (view !== PLAN && DATA.attempts[task]) || [];
  const [entry] = DATA.entries[DATA.entryOf[task]];
  const type = typeOf(task) || (title.includes(entry) || ["tasks", "others"].includes(entry) ? "" : entry);
  const outcome = [
    ["type", withoutPrefix(type)],
    ["status", status === "succeeded" ? "" : status],
    [IS_RUN && DATA.views[0].device[task] !== null ? "ran because" : "due because", DATA.reasons[DATA.reasonOf[task] ?? -1] ?? ""],
    ["attempt", attempt ? String(attempt) : ""],
    ["cause", cause ?? ""],
    ["log", log ?? ""],
  ].filter(([, value]) => value);
  if (device === null) return { title, facts: outcome };

  /** @param {View} of */
  const when = ({ start, end }) => {
    const [from, to] = [start[task], end[task]].map((time) => momentText(time, end[task] - start[task]));
    return `${timeText(end[task] - start[task])}, from ${from} to ${to}`;
  };
  const [name, kind] = DATA.devices[device];
  const held = [name, countText(view.cores[task], kind === "cpu" ? "core" : "slot")];
  if (view.memory[task] > 0) held.push(bytesText(view.memory[task]));
  const limits = (DATA.holdings[task] ?? []).map(([limit, units]) => `${countText(units, "unit")} of ${DATA.limits[limit]}`);
  const plannedOn = DATA.devices[PLAN.device[task] ?? device][0];
  const isUnplanned = view === PLAN || PLAN.device[task] === null;
  const facts = [
    ...outcome,
    ["on", held.join(", ")],
    ["cores", DATA.allowed[task] ? `chosen by the plan; allowed: ${DATA.allowed[task]}` : ""],
    ["holds", limits.join(", ")],
    ["time", when(view)],
    ["planned", isUnplanned ? "" : `${when(PLAN)}${plannedOn === name ? "" : `, on ${plannedOn}`}`],
    ["peak RAM", peak === null ? "" : bytesText(peak)],
    ...(view === PLAN ? [] : gpuFacts(task)),
    stepOf[task] < 0 ? ["slack", timeText(view.slack[task])] : ["critical chain", waitText(stepOf[task])],
  ];
  return { title, facts: facts.filter(([, value]) => value) };
}

/** @param {Note} note */
function noteElement({ title, facts }) {
  const rows = facts.flatMap(([name, value]) => [element("dt", name), element("dd", value)]);
  return element("div", element("h3", title), element("dl", ...rows));
}

/** @param {Note | null} note @param {MouseEvent} pointer */
function showTip(note, { clientX, clientY }) {
  const tip = byId("tip");
  tip.hidden = !note;
  if (!note) return;
  tip.replaceChildren(noteElement(note));
  Object.assign(tip.style, { left: 0, top: 0 });
  /** @param {number} at @param {number} size @param {number} room */
  const beside = (at, size, room) => `${Math.max(0, at + 14 + size < room ? at + 14 : at - 14 - size)}px`;
  Object.assign(tip.style, {
    left: beside(clientX, tip.offsetWidth, document.documentElement.clientWidth),
    top: beside(clientY, tip.offsetHeight, innerHeight),
  });
}

/** @param {string} title @param {Neighbour[]} tasks @param {string[]} files */
function listElement(title, tasks, files) {
  const { device } = state.layout.view;
  const taskItems = tasks.slice(0, MOST_LISTED).map(({ task, bytes }) => {
    const link = named("button", withoutPrefix(DATA.names[task]), DATA.names[task]);
    link.classList.add("link");
    link.dataset.task = String(task);
    const notes = [bytes > 0 ? bytesText(bytes) : "", DATA.devices[device[task] ?? -1]?.[0]];
    return element("li", link, element("small", notes.filter(Boolean).join(" · ")));
  });
  const fileItems = files.slice(0, MOST_LISTED).map((file) => element("li", named("span", file, file), element("small", "file")));
  const items = [...taskItems, ...fileItems];
  const more = tasks.length + files.length - items.length;
  if (more > 0 || !items.length) items.push(element("li", element("small", more ? `and ${more} more` : "none")));
  const counts = [tasks.length ? countText(tasks.length, "task") : "", files.length ? countText(files.length, "file") : ""];
  const heading = element("h3", `${title} `, element("small", counts.filter(Boolean).join(", ")));
  return element("div", heading, element("ul", ...items));
}

function showDetails() {
  const { selected } = state;
  const panel = byId("details");
  const focusedColumn = [...panel.children].findIndex((column) => column.contains(document.activeElement));
  panel.hidden = !selected;
  if (!selected) {
    if (focusedColumn >= 0) byId("gantt").focus({ preventScroll: true });
    return;
  }
  const [reads, writes] = DATA.files[selected.task] ?? [[], []];
  const close = Object.assign(element("button", "✕"), { ariaLabel: "Close", onclick: () => select(-1) });
  panel.replaceChildren(
    noteElement(taskNote(selected.task)),
    listElement("Inputs", selected.inputs, reads),
    listElement("Outputs", selected.outputs, writes),
    close,
  );
  fitNames(panel);
  // The link that was followed is gone. The next one in the same list takes the focus, so Enter walks on.
  if (focusedColumn >= 0) (panel.children[focusedColumn].querySelector("button") ?? panel).focus({ preventScroll: true });
}
