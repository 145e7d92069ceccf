// What both lessons share. Users' names only ever reach the page as textContent.

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const sum = (values) => values.reduce((total, value) => total + value, 0);

function show(texts) {
  for (const [id, text] of Object.entries(texts)) byId(id).textContent = text;
}

function digits(value, count = 5) {
  return String(Number(value.toPrecision(count)));
}

/** exp(log), to significant digits, even where a float would round it to zero. */
function fromLog(log, count = 5) {
  if (Math.abs(log) < 9) return Math.exp(log).toPrecision(count);
  const power = Math.floor(log / Math.LN10);
  const [mantissa, carry] = Math.exp(log - power * Math.LN10).toExponential(count - 1).split("e");
  return `${mantissa}e${power + Number(carry)}`;
}

/** The 1, 2 or 5 times a power of ten that cuts a span into about so many parts. */
function roundStep(span, parts) {
  const unit = 10 ** Math.floor(Math.log10(span / parts));
  return Number((unit * [1, 2, 5, 10].find((each) => each * unit >= span / parts)).toPrecision(1));
}

function evenlyChosen(items, most) {
  const stride = Math.ceil(items.length / most);
  return items.filter((_, index) => index % stride === 0);
}

function add(parent, tag, attributes = {}, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function setRows(body, rows) {
  body.replaceChildren();
  for (const cells of rows) {
    const row = add(body, "tr");
    for (const cell of cells) add(row, "td", {}, cell);
  }
}

/** Call `changed` with each number that a slider, or the box beside it, is set to. */
function onNumber(id, changed) {
  for (const input of [byId(id), byId(`${id}-box`)]) {
    input.addEventListener("input", () => {
      if (input.value !== "" && input.checkValidity()) changed(input.valueAsNumber, input);
    });
  }
  // Once typing ends, the box shows the number that is in use, even if what was typed is not.
  const box = byId(`${id}-box`);
  box.addEventListener("change", () => (box.value = box.dataset.inUse));
}

/** Text that is being typed is left alone. */
function showNumber(id, value, boxValue = value) {
  byId(id).value = value;
  const box = byId(`${id}-box`);
  box.dataset.inUse = boxValue;
  if (box !== document.activeElement) box.value = boxValue;
}

/** The truth is known only for some prior variances, so a typed one goes to the nearest. */
function onPriorVariance(changed) {
  byId("variance").max = data.variances.length - 1;
  onNumber("variance", (value, input) => {
    const gaps = data.variances.map((each) => Math.abs(Math.log(each / value)));
    changed(input.type === "range" ? value : gaps.indexOf(Math.min(...gaps)));
  });
}

function showPriorVariance(index) {
  showNumber("variance", index, data.variances[index]);
  byId("variance").setAttribute("aria-valuetext", data.variances[index]);
}

function onNewWidth(redraw) {
  let width = document.body.clientWidth;
  addEventListener("resize", () => {
    if (width !== (width = document.body.clientWidth)) redraw();
  });
}

/**
 * Axes in an SVG that is drawn at the size at which it is shown, so that its text never shrinks.
 * `fixed` and `moving` are layers: the second is cleared at every move of a slider.
 */
class Plot {
  constructor(svg, across, up, { aspect = 1, stepAcross } = {}) {
    const ticks = ([low, high], step) => {
      const first = Math.ceil(low / step);
      const count = Math.floor(high / step) - first + 1;
      return Array.from({ length: count }, (_, index) => digits((first + index) * step, 12));
    };
    const ticksUp = ticks(up, roundStep(up[1] - up[0], 6));
    const longest = (labels) => 8 * Math.max(...labels.map((label) => label.length));
    const whole = svg.getBoundingClientRect().width || 300;
    Object.assign(this, { svg, across, up, left: 10 + longest(ticksUp), top: 8 });
    this.width = whole - this.left - 14;
    this.height = this.width * aspect;
    svg.replaceChildren();
    svg.setAttribute("height", this.top + this.height + 24);

    const box = { x: this.left, y: this.top, width: this.width, height: this.height };
    const inside = add(svg, "svg", box); // a nested SVG cuts off what lies outside it
    [this.under, this.fixed, this.moving] = [0, 1, 2].map(() => add(inside, "g"));
    add(svg, "rect", { ...box, fill: "none", stroke: "#777" });
    const span = across[1] - across[0];
    const room = this.width / (14 + longest(ticks(across, roundStep(span, 6))));
    for (const label of ticks(across, stepAcross ?? roundStep(span, Math.min(6, room)))) {
      const at = { x: this.left + this.x(label), y: this.top + this.height + 17 };
      add(svg, "text", { ...at, "text-anchor": "middle" }, label);
    }
    for (const label of ticksUp) {
      const at = { x: this.left - 5, y: this.top + this.y(label) + 4 };
      add(svg, "text", { ...at, "text-anchor": "end" }, label);
    }
  }

  x(value) {
    return (this.width * (value - this.across[0])) / (this.across[1] - this.across[0]);
  }

  y(value) {
    return (this.height * (this.up[1] - value)) / (this.up[1] - this.up[0]);
  }

  pointAt(event) {
    const { left, top } = this.svg.getBoundingClientRect();
    const within = ([low, high], share) => low + (high - low) * Math.min(1, Math.max(0, share));
    return [
      within(this.across, (event.clientX - left - this.left) / this.width),
      within(this.up, 1 - (event.clientY - top - this.top) / this.height),
    ];
  }

  line(layer, points, style) {
    const path = points.map(([across, up]) => `${this.x(across)},${this.y(up)}`).join(" ");
    return add(layer, "polyline", { points: path, fill: "none", ...style });
  }

  dot(layer, [across, up], style) {
    return add(layer, "circle", { cx: this.x(across), cy: this.y(up), ...style });
  }

  symbol(layer, [across, up], character, colour) {
    const place = { x: this.x(across), y: this.y(up), "text-anchor": "middle" };
    const style = `fill: ${colour}; stroke: #fff; stroke-width: 2; paint-order: stroke`;
    return add(layer, "text", { ...place, "dominant-baseline": "central", style }, character);
  }
}

