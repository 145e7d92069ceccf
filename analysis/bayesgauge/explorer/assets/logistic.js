const ROWS_LISTED = 20;
const POINTS_DRAWN = 600;
const CURRENT = "#c2185b";

const state = { prior: data.first, w: null, proposal: null, chain: [], accepted: 0 };
const truth = () => data.truths[state.prior];
const pair = (w) => `(${w.map((each) => digits(each, 4)).join(", ")})`;
let dataPlot, maps;

// The arithmetic, in logarithms, since a product of many probabilities underflows.

const score = (w, x) => w[0] * x[0] + w[1] * x[1];
const logSigmoid = (z) => Math.min(z, 0) - Math.log1p(Math.exp(-Math.abs(z)));

function logPrior(w) {
  const variance = data.variances[state.prior];
  return -score(w, w) / (2 * variance) - Math.log(2 * Math.PI * variance);
}

function logLikelihoods(w) {
  return data.x.map((x, row) => logSigmoid(data.t[row] ? score(w, x) : -score(w, x)));
}

const logG = (w) => logPrior(w) + sum(logLikelihoods(w));

// Metropolis-Hastings

function standardNormal() {
  return Math.sqrt(-2 * Math.log(1 - Math.random())) * Math.cos(2 * Math.PI * Math.random());
}

function propose() {
  const w = state.w.map((each) => each + byId("step-size").valueAsNumber * standardNormal());
  const [here, there] = [logG(state.w), logG(w)];
  state.proposal = { w, logRatio: there - here, isDecided: false };
  const ratio = `${fromLog(there)} / ${fromLog(here)} = ${fromLog(there - here, 4)}`;
  show({ proposal: pair(w), ratio, decision: "not yet made" });
}

function decide() {
  const u = Math.random();
  const isAccepted = Math.log(u) < state.proposal.logRatio;
  if (!state.chain.length) state.start = state.w;
  if (isAccepted) state.w = state.proposal.w;
  state.chain.push(state.w);
  state.accepted += isAccepted;
  state.proposal.isDecided = true;
  const outcome = isAccepted ? "under the ratio: accept, and move" : "over the ratio: reject, and stay";
  show({ decision: `u = ${digits(u, 4)} is ${outcome}` });
}

const isUndecided = () => state.proposal !== null && !state.proposal.isDecided;

function step(count) {
  if (!(byId("step-size").valueAsNumber > 0)) return byId("step-size").focus();
  for (let half = 0; half < count; half++) (isUndecided() ? decide : propose)();
  update();
}

function clearChain() {
  Object.assign(state, { proposal: null, chain: [], accepted: 0 });
  show({ proposal: "none yet", ratio: "none yet", decision: "none yet" });
}

function chainSummary() {
  const steps = state.chain.length;
  if (!steps) return "The chain starts at the current w.";
  const mean = [0, 1].map((axis) => sum(state.chain.map((w) => w[axis])) / steps);
  return `Accepted: ${state.accepted} of ${steps}. The chain's mean is ${pair(mean)}, and the true \
mean is ${pair(truth().mean)}.`;
}

// What changes only with the prior, the ticks or the width of the window

function drawData() {
  const reach = 1.1 * Math.max(2, ...data.x.map((x) => Math.max(...x.map(Math.abs))));
  dataPlot = new Plot(byId("data-plot"), [-reach, reach], [-reach, reach]);
  // Each class is thinned by itself, so that a rare one does not vanish.
  for (const [t, character, colour] of [[0, "●", "#4b2a85"], [1, "■", "#a5520a"]]) {
    const stride = Math.ceil(data.t.length / POINTS_DRAWN);
    const shown = data.x.filter((_, row) => data.t[row] === t).filter((_, at) => at % stride === 0);
    for (const x of shown) dataPlot.symbol(dataPlot.fixed, x, character, colour);
  }
}

function drawMap(svg) {
  const { limits, heatMap, contours, ellipse, mode, mean } = truth();
  const plot = new Plot(svg, ...limits);
  const whole = { width: plot.width, height: plot.height, preserveAspectRatio: "none" };
  add(plot.fixed, "image", { href: heatMap, ...whole });
  for (const line of contours) plot.line(plot.fixed, line, { stroke: "#1d2125" });
  const scatter = (draws, fill) => draws.forEach((w) => plot.dot(plot.fixed, w, { r: 1.7, fill }));
  if (byId("with-metropolis").checked) scatter(truth().metropolisDraws, "#007a58");
  if (byId("with-laplace").checked) {
    scatter(truth().laplaceDraws, "#d55e00");
    plot.line(plot.fixed, ellipse, { stroke: "#d55e00", "stroke-width": 2 });
  }
  plot.symbol(plot.fixed, mode, "▲", "#1d2125");
  plot.symbol(plot.fixed, mean, "◆", "#946800");
  return plot;
}

const sliderStep = (axis) => roundStep(truth().limits[axis][1] - truth().limits[axis][0], 250);

function onSliderSteps(value, axis) {
  return Number(digits(Math.round(value / sliderStep(axis)) * sliderStep(axis), 12));
}

function drawTruth() {
  const { limits, logZ, laplaceLogZ, mode, mean, sd, method } = truth();
  maps = [...document.querySelectorAll(".map")].map(drawMap);
  limits.forEach((ends, axis) => {
    const [min, max] = ends.map((end) => onSliderSteps(end, axis));
    Object.assign(byId(`w${axis + 1}`), { min, max, step: sliderStep(axis) });
  });
  const errors = mode.map((each, axis) => Math.abs(each - mean[axis]) / sd[axis]);
  showPriorVariance(state.prior);
  show({
    Z: fromLog(logZ),
    method,
    mode: pair(mode),
    mean: pair(mean),
    "laplace-Z": fromLog(laplaceLogZ),
    "laplace-ratio": fromLog(laplaceLogZ - logZ, 3),
    "laplace-error": digits(Math.max(...errors), 2),
  });
  update();
}

// What follows w

function drawBoundary(w) {
  const { under, moving, width } = dataPlot;
  under.replaceChildren();
  moving.replaceChildren();
  const length = Math.hypot(...w);
  const unit = length ? w.map((each) => each / length) : [1, 0];
  const along = (distance) => unit.map((each) => each * distance);
  // The shading changes only along w, and only while z is within 8 of zero.
  const reach = Math.min(1.5 * dataPlot.up[1], 8 / length);
  const [[x1, y1], [x2, y2]] = [along(-reach), along(reach)];
  const ends = { x1: dataPlot.x(x1), y1: dataPlot.y(y1), x2: dataPlot.x(x2), y2: dataPlot.y(y2) };
  const shade = add(under, "linearGradient", { id: "shade", gradientUnits: "userSpaceOnUse", ...ends });
  for (let offset = 0; offset <= 1; offset += 1 / 32) {
    const lean = 2 * Math.exp(logSigmoid((2 * offset - 1) * reach * length)) - 1;
    const colour = lean > 0 ? "#fdb863" : "#b2abd2";
    add(shade, "stop", { offset, "stop-color": colour, "stop-opacity": 0.7 * Math.abs(lean) });
  }
  add(under, "rect", { width, height: width, fill: "url(#shade)" });
  if (!length) return;
  const [across, up] = along(2 * dataPlot.up[1]);
  dataPlot.line(moving, [[-up, across], [up, -across]], { stroke: "#1d2125", "stroke-width": 2 });
  const arrow = 0.4 * dataPlot.up[1];
  const [tip, base] = [along(arrow), along(0.8 * arrow)];
  const barb = (side) => [base[0] - side * 0.1 * tip[1], base[1] + side * 0.1 * tip[0]];
  dataPlot.line(moving, [[0, 0], tip, barb(1), tip, barb(-1)], { stroke: CURRENT, "stroke-width": 2 });
}

function drawChain(plot) {
  const { moving } = plot;
  moving.replaceChildren();
  if (state.chain.length) {
    const path = [state.start, ...state.chain].slice(-2000);
    plot.line(moving, path, { stroke: CURRENT, "stroke-opacity": 0.45 });
  }
  if (state.proposal) {
    plot.line(moving, [state.w, state.proposal.w], { stroke: CURRENT, "stroke-dasharray": 3 });
    plot.dot(moving, state.proposal.w, { r: 6, fill: "#fff", stroke: CURRENT, "stroke-width": 2 });
  }
  plot.dot(moving, state.w, { r: 7, fill: CURRENT, stroke: "#fff", "stroke-width": 2 });
}

function update() {
  const { w } = state;
  const each = logLikelihoods(w);
  const total = logPrior(w) + sum(each);
  const isOnMap = truth().limits.every(([low, high], axis) => low <= w[axis] && w[axis] <= high);
  w.forEach((value, axis) => showNumber(`w${axis + 1}`, value, digits(value, 6)));
  setRows(
    byId("points"),
    data.x.slice(0, ROWS_LISTED).map((x, row) => [
      ...x.map((value) => value.toFixed(2)),
      data.t[row],
      digits(score(w, x), 3),
      fromLog(logSigmoid(score(w, x)), 3),
      fromLog(each[row], 6),
    ]),
  );
  show({
    "prior-density": fromLog(logPrior(w)),
    others: fromLog(sum(each.slice(ROWS_LISTED)), 6),
    likelihood: fromLog(sum(each)),
    g: fromLog(total),
    "log-g": digits(total, 6),
    "posterior-density": fromLog(total - truth().logZ),
    slope: w[1] ? digits(-w[0] / w[1]) : w[0] ? "vertical" : "none, since w is 0",
    "off-map": isOnMap ? "" : "(off the map)",
    step: isUndecided() ? "Decide" : "Propose",
    chain: chainSummary(),
  });
  drawBoundary(w);
  maps.forEach(drawChain);
}

function moveTo(w) {
  state.w = w;
  clearChain();
  update();
}

// The controls

for (const axis of [0, 1]) {
  onNumber(`w${axis + 1}`, (value) => moveTo(state.w.map((old, at) => (at === axis ? value : old))));
}
onPriorVariance((index) => {
  state.prior = index;
  clearChain();
  drawTruth();
});
document.querySelectorAll(".map").forEach((svg, index) => {
  const follow = (event) => moveTo(maps[index].pointAt(event).map(onSliderSteps));
  svg.addEventListener("pointerdown", (event) => {
    event.preventDefault();
    document.activeElement.blur();
    svg.setPointerCapture(event.pointerId);
    follow(event);
  });
  svg.addEventListener("pointermove", (event) => {
    if (svg.hasPointerCapture(event.pointerId)) follow(event);
  });
});
for (const id of ["with-laplace", "with-metropolis"]) byId(id).addEventListener("input", drawTruth);
byId("step").addEventListener("click", () => step(1));
byId("many-steps").addEventListener("click", () => step(400 - isUndecided()));
byId("clear").addEventListener("click", () => moveTo(state.w));
onNewWidth(() => {
  drawData();
  drawTruth();
});

const shareOfOnes = sum(data.t) / data.t.length;
byId("uneven").hidden = Math.abs(shareOfOnes - 0.5) < 0.15;
show({
  share: `${digits(100 * shareOfOnes, 2)}%`,
  target: data.target,
  rows: data.t.length.toLocaleString("en"),
  negative: data.classes[0],
  positive: data.classes[1],
  "first-feature": data.features[0],
  "second-feature": data.features[1],
  preparation: data.preparation.join(" "),
  "other-count": `the other ${(data.t.length - ROWS_LISTED).toLocaleString("en")} rows together`,
});
byId("other-rows").hidden = data.t.length <= ROWS_LISTED;
byId("step-size").value = digits(Math.min(...truth().sd), 1);
state.w = truth().mode.map((each, axis) => onSliderSteps(each - truth().sd[axis], axis));
clearChain();
drawData();
drawTruth();
