// What a person does to the page, and what they then see. The page is drawn after each action,
// because a browser that only dumps the document shows no frames.

const plain = (text) => text.replaceAll("\u00a0", " ");
const text = (selector) => plain(document.querySelector(selector).innerText);
const texts = (selector) => [...document.querySelectorAll(selector)].map((found) => plain(found.textContent));

/** Selects a task by the search, and gives what its panel says. */
function factsOf(name) {
  type(name);
  key("Enter");
  return Object.fromEntries(texts("#details dt").map((term, at) => [term, texts("#details dd")[at]]));
}

/** What a chart writes on its canvas, with the edges of each text. */
function labelsOf(surface) {
  const { pen } = surface;
  const labels = [];
  pen.fillText = (text, x, y) => {
    const { width } = pen.measureText(text);
    const left = x - width * { left: 0, center: 0.5, right: 1 }[pen.textAlign];
    labels.push({ text: plain(text), left, right: left + width, y });
  };
  surface.draw();
  delete pen.fillText;
  return labels;
}

/** The text of each element, or `clipped` where a person could not read all of it. */
function visible(selector) {
  return [...document.querySelectorAll(selector)].map((found) => {
    const range = document.createRange();
    range.selectNodeContents(found);
    const [ink, box] = [range.getBoundingClientRect(), found.getBoundingClientRect()];
    const isWhole = ink.width > 0 && ink.right <= box.right + 1 && box.left >= 0 && box.right <= innerWidth;
    return isWhole ? plain(found.innerText) : `clipped: ${found.innerText}`;
  });
}

function send(target, event) {
  target.dispatchEvent(event);
  draw();
}

/** The middle of a task's bar on the canvas. */
function middleOf(name) {
  const [x, y, width, height] = gantt.bands.area(state.layout.barOf[DATA.names.indexOf(name)]);
  return [x + width / 2, y + height / 2];
}

function mouse(type, [x, y], more = {}) {
  const { left, top } = gantt.canvas.getBoundingClientRect();
  const init = { clientX: left + x, clientY: top + y, bubbles: true, cancelable: true, ...more };
  send(gantt.canvas, type === "wheel" ? new WheelEvent(type, init) : new PointerEvent(type, init));
}

const hover = (name) => mouse("pointermove", middleOf(name));
const click = (name) => ["pointerdown", "pointerup"].forEach((type) => mouse(type, middleOf(name)));
const doubleClick = (name) => [click(name), click(name), mouse("dblclick", middleOf(name))];
const press = (selector) => send(document.querySelector(selector), new MouseEvent("click", { bubbles: true }));
const key = (key) => send(searchBox, new KeyboardEvent("keydown", { key, bubbles: true }));

/** Presses a key outside the search box, and tells whether the page took it from the browser. */
function chartKey(key) {
  const event = new KeyboardEvent("keydown", { key, bubbles: true, cancelable: true });
  send(gantt.canvas, event);
  return event.defaultPrevented;
}

function type(value) {
  searchBox.value = value;
  send(searchBox, new Event("input"));
}

const pixel = ([x, y]) => [...gantt.pen.getImageData(x * devicePixelRatio, y * devicePixelRatio, 1, 1).data];

/** Whether a task's bar is at full strength, looked at above its label. */
function isLit(name) {
  const [x, y] = middleOf(name);
  const [red, , blue, alpha] = pixel([x, y - 9]);
  const fill = parseInt(fillOf(DATA.names.indexOf(name)).slice(1), 16);
  return alpha === 255 && red === fill >> 16 && blue === (fill & 255);
}

function finish(test) {
  let value = null;
  try {
    value = test();
  } catch (error) {
    errors.push(error.stack);
  }
  const result = Object.assign(document.createElement("xmp"), { id: "result" });
  result.textContent = JSON.stringify({ value, errors });
  parent.document.body.append(result);
}
