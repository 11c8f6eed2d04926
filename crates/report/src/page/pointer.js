// The mouse, the wheel and touch.

/** Where an event happened on a surface. @param {Surface} surface @param {MouseEvent} event */
function pointOn({ canvas }, { clientX, clientY }) {
  const { left, top } = canvas.getBoundingClientRect();
  return /** @type {[number, number]} */ ([clientX - left, clientY - top]);
}

/** @param {Surface} surface @param {(x: number, y: number) => Note | null} noteAt */
function hoverable(surface, noteAt) {
  surface.canvas.addEventListener("pointermove", (event) =>
    showTip(event.buttons ? null : noteAt(...pointOn(surface, event)), event),
  );
  for (const type of /** @type {const} */ (["pointerleave", "wheel"])) {
    surface.canvas.addEventListener(type, (event) => showTip(null, event), { passive: true });
  }
}

/** Tasks show their note under the pointer, and a click picks one. @param {Gantt | Scatter} surface @param {(task: number) => void} pick */
function pickable(surface, pick) {
  const { canvas } = surface;
  hoverable(surface, (x, y) => {
    const task = surface.taskAt(x, y);
    canvas.style.cursor = task < 0 ? "" : "pointer";
    return task < 0 ? null : taskNote(task);
  });
  let pressed = { clientX: 0, clientY: 0 };
  canvas.addEventListener("pointerdown", (event) => (pressed = event));
  canvas.addEventListener("pointerup", (event) => {
    const moved = Math.hypot(event.clientX - pressed.clientX, event.clientY - pressed.clientY);
    if (event.button === 0 && moved < 4) pick(surface.taskAt(...pointOn(surface, event)));
  });
}

let pageScrolledAt = -Infinity;
addEventListener("scroll", (event) => (pageScrolledAt = event.timeStamp));

/** Dragging pans, and the wheel zooms. @param {Timeline} surface */
function navigable(surface) {
  const { canvas } = surface;
  /** @type {PointerEvent | null} */
  let last = null;
  canvas.addEventListener("pointerdown", (event) => (last = event));
  addEventListener("pointermove", (event) => {
    if (last && event.buttons) pan((last.clientX - event.clientX) / surface.span, last.clientY - event.clientY);
    last &&= event.buttons ? event : null;
  });
  addEventListener("pointerup", () => (last = null));
  canvas.addEventListener("dblclick", () => {
    // Its two clicks have picked whatever was under the pointer.
    select(-1);
    fit();
  });

  /** @param {WheelEvent} event */
  const onWheel = (event) => {
    const [x, y] = pointOn(surface, event);
    const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 32;
    const [across, down] = [event.deltaX * pixels, event.deltaY * pixels];
    // A pinch arrives as small steps of the wheel, with Ctrl.
    const factor = Math.exp(-clamp((down || across) * (event.ctrlKey ? 0.01 : 0.003), -0.5, 0.5));
    const scrollsPage = event.timeStamp - pageScrolledAt < 400 || (down > 0 && state.to - state.from >= horizon());
    if (event.shiftKey) stretchLanes(factor, y - BANDS_TOP);
    else if (Math.abs(across) > Math.abs(down)) pan(across / surface.span, 0);
    else if (scrollsPage && !event.ctrlKey) return;
    else zoom(factor, clamp((x - GUTTER) / surface.span, 0, 1));
    event.preventDefault();
  };
  canvas.addEventListener("wheel", onWheel, { passive: false });
}
