// Numbers, tables and plots, for both lessons.

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const colour = (name) => `var(--${name})`;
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

function setRows(body, rows, marked) {
  body.replaceChildren();
  rows.forEach((cells, index) => {
    const row = add(body, "tr", index === marked ? { class: "marked" } : {});
    for (const cell of cells) add(row, "td", {}, cell);
  });
}

/**
 * Axes in an SVG that is drawn at the size at which it is shown, so that its text never shrinks.
 * `fixed` and `moving` are layers: the second is cleared at every move of a slider.
 */
class Plot {
  constructor(svg, across, up, { stepAcross, hasEqualScales } = {}) {
    const ticks = ([low, high], step) => {
      const first = Math.ceil(low / step);
      const count = Math.floor(high / step) - first + 1;
      return Array.from({ length: count }, (_, index) => digits((first + index) * step, 12));
    };
    const longest = (labels) => 8.5 * Math.max(1, ...labels.map((label) => label.length));
    const longestAcross = () => longest(ticks(across, roundStep(across[1] - across[0], 6)));
    svg.replaceChildren();
    svg.removeAttribute("viewBox");
    const whole = svg.getBoundingClientRect();
    svg.setAttribute("viewBox", `0 0 ${whole.width} ${whole.height}`); // so that paper gets it whole
    this.top = 8;
    this.height = whole.height - this.top - 22;
    const ticksUp = ticks(up, roundStep(up[1] - up[0], Math.min(6, this.height / 18)));
    // Half of the first label and of the last may stand beyond the box.
    this.left = Math.max(8 + longest(ticksUp), longestAcross() / 2);
    this.width = whole.width - this.left - 2 - longestAcross() / 2;
    if (hasEqualScales) across = up.map((end) => (end * this.width) / this.height);
    Object.assign(this, { svg, across, up });

    const box = { x: this.left, y: this.top, width: this.width, height: this.height };
    const inside = add(svg, "svg", box); // a nested SVG cuts off what lies outside it
    [this.under, this.fixed, this.moving] = [0, 1, 2].map(() => add(inside, "g"));
    add(svg, "rect", { ...box, fill: "none", stroke: colour("grey") });
    const span = across[1] - across[0];
    const room = this.width / (14 + longestAcross());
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

  symbol(layer, [across, up], character, fill, size = 13) {
    const place = { x: this.x(across), y: this.y(up), "text-anchor": "middle" };
    const style = `fill: ${fill}; font-size: ${size}px; stroke: var(--paper); stroke-width: 2; paint-order: stroke`;
    return add(layer, "text", { ...place, "dominant-baseline": "central", style }, character);
  }
}
