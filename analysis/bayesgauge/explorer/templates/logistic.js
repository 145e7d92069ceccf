const ROWS_LISTED = 20;
const POINTS_DRAWN = 600;
const [CURRENT, INK, PAPER] = ["current", "ink", "paper"].map(colour);

const state = { prior: data.first, w: null, proposal: null, chain: [], accepted: 0 };
const truth = () => data.truths[state.prior];
const pair = (w, count = 4) => `(${w.map((each) => digits(each, count)).join(", ")})`;
const isOnMap = (w) => truth().limits.every(([low, high], axis) => low <= w[axis] && w[axis] <= high);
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
  // The noise is rounded to a hundredth of its sd or less, so that w′ is just as it is printed.
  const sd = byId("step-size").valueAsNumber;
  const unit = 10 ** Math.floor(Math.log10(sd / 100));
  const w = state.w.map((each) => Number(digits(each + unit * Math.round((sd * standardNormal()) / unit), 12)));
  const [here, there] = [logG(state.w), logG(w)];
  state.proposal = { w, logRatio: there - here, isDecided: false };
  const ratio = `${fromLog(there)} / ${fromLog(here)} = ${fromLog(there - here, 4)}`;
  show({ proposal: pair(w, 12), ratio, decision: "not yet made" });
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

function checkStepSize() {
  const isAllowed = byId("step-size").value !== "" && byId("step-size").checkValidity();
  show({ "step-remark": isAllowed ? "" : "The sd must be a number above 0, and at most a million." });
  return isAllowed;
}

function step(count) {
  if (!checkStepSize()) return byId("step-size").focus();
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
  dataPlot = new Plot(byId("data-plot"), [-reach, reach], [-reach, reach], { hasEqualScales: true });
  // Each class is thinned by itself, so that a rare one does not vanish.
  for (const [t, character, name] of [[0, "●", "zero"], [1, "■", "one"]]) {
    const stride = Math.ceil(data.t.length / POINTS_DRAWN);
    const shown = data.x.filter((_, row) => data.t[row] === t).filter((_, at) => at % stride === 0);
    for (const x of shown) dataPlot.symbol(dataPlot.fixed, x, character, colour(name));
  }
}

function drawMap(svg) {
  const { limits, heatMap, contours, ellipse, mode, mean } = truth();
  const plot = new Plot(svg, ...limits);
  const whole = { width: plot.width, height: plot.height, preserveAspectRatio: "none" };
  add(plot.fixed, "image", { href: heatMap, ...whole });
  for (const line of contours) plot.line(plot.fixed, line, { stroke: INK });
  const scatter = (draws, fill) => draws.forEach((w) => plot.dot(plot.fixed, w, { r: 1.7, fill }));
  if (byId("with-metropolis").checked) scatter(truth().metropolisDraws, colour("green"));
  if (byId("with-laplace").checked) {
    scatter(truth().laplaceDraws, colour("orange"));
    plot.line(plot.fixed, ellipse, { stroke: colour("orange"), "stroke-width": 2 });
  }
  // The mean may be at the mode, so its mark is small enough to stand inside the mode's.
  plot.symbol(plot.fixed, mode, "▲", INK, 22);
  plot.dot(plot.fixed, mean, { r: 3.5, fill: colour("gold"), stroke: PAPER });
  return plot;
}

const sliderStep = (axis) => roundStep(truth().limits[axis][1] - truth().limits[axis][0], 250);

function onSliderSteps(value, axis) {
  return Number(digits(Math.round(value / sliderStep(axis)) * sliderStep(axis), 12));
}

function drawTruth() {
  const { limits, logZ, laplaceLogZ, mode, mean, sd, method } = truth();
  maps = [...document.querySelectorAll(".map")].map((svg) => svg.clientWidth && drawMap(svg));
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
  const { under, moving, width, height } = dataPlot;
  under.replaceChildren();
  moving.replaceChildren();
  const length = Math.hypot(...w);
  const unit = length ? w.map((each) => each / length) : [1, 0];
  const along = (distance) => unit.map((each) => each * distance);
  const toCorner = Math.hypot(dataPlot.across[1], dataPlot.up[1]);
  // The shading changes only along w, and only while z is within 8 of zero.
  const reach = Math.min(toCorner, 8 / length);
  const [[x1, y1], [x2, y2]] = [along(-reach), along(reach)];
  const ends = { x1: dataPlot.x(x1), y1: dataPlot.y(y1), x2: dataPlot.x(x2), y2: dataPlot.y(y2) };
  const shade = add(under, "linearGradient", { id: "shade", gradientUnits: "userSpaceOnUse", ...ends });
  for (let offset = 0; offset <= 1; offset += 1 / 32) {
    const lean = 2 * Math.exp(logSigmoid((2 * offset - 1) * reach * length)) - 1;
    const tint = colour(lean > 0 ? "one" : "zero");
    add(shade, "stop", { offset, "stop-color": tint, "stop-opacity": 0.25 * Math.abs(lean) });
  }
  add(under, "rect", { width, height, fill: "url(#shade)" });
  if (!length) return;
  const [across, up] = along(toCorner);
  dataPlot.line(moving, [[-up, across], [up, -across]], { stroke: INK, "stroke-width": 2 });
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
    plot.dot(moving, state.proposal.w, { r: 6, fill: PAPER, stroke: CURRENT, "stroke-width": 2 });
  }
  plot.dot(moving, state.w, { r: 7, fill: CURRENT, stroke: PAPER, "stroke-width": 2 });
}

function update() {
  const { w } = state;
  const each = logLikelihoods(w);
  const total = logPrior(w) + sum(each);
  w.forEach((value, axis) => showNumber(`w${axis + 1}`, value));
  setRows(
    byId("points"),
    data.x.slice(0, ROWS_LISTED).map((x, row) => [
      ...x.map((value) => value.toFixed(2)),
      data.t[row],
      digits(Number(score(w, x).toFixed(12)), 6),
      fromLog(logSigmoid(score(w, x))),
      fromLog(each[row]),
    ]),
  );
  show({
    "prior-density": fromLog(logPrior(w)),
    others: fromLog(sum(each.slice(ROWS_LISTED))),
    likelihood: fromLog(sum(each)),
    product: fromLog(sum(each)),
    g: fromLog(total),
    "log-g": digits(total, 6),
    "posterior-density": fromLog(total - truth().logZ),
    slope: w[1] ? digits(-w[0] / w[1]) : w[0] ? "vertical" : "none, since w is 0",
    "off-map": isOnMap(w) ? "" : "(off the map)",
    step: isUndecided() ? "Decide" : "Propose",
    chain: chainSummary(),
  });
  drawBoundary(w);
  maps.filter(Boolean).forEach(drawChain);
}

function moveTo(w) {
  state.w = w;
  clearChain();
  update();
}

// The controls

const awayFromTheMode = () => truth().mode.map((each, axis) => onSliderSteps(each - truth().sd[axis] / 2, axis));

function suitStepSize() {
  byId("step-size").value = digits(Math.min(...truth().sd), 1);
  checkStepSize();
}

for (const axis of [0, 1]) {
  const moveAlong = (value) => moveTo(state.w.map((old, at) => (at === axis ? value : old)));
  onNumber(`w${axis + 1}`, "a number between minus a million and a million", moveAlong);
}
onPriorVariance((index) => {
  const wasOnMap = isOnMap(state.w);
  state.prior = index;
  if (wasOnMap && !isOnMap(state.w)) state.w = awayFromTheMode();
  suitStepSize();
  clearChain();
  drawTruth();
});
document.querySelectorAll(".map").forEach((svg, index) => {
  const follow = (event) => moveTo(maps[index].pointAt(event).map(onSliderSteps));
  // A mouse drags w. A finger may be scrolling the page, so only its tap counts.
  const isDragging = (event) => event.pointerType === "mouse" && svg.hasPointerCapture(event.pointerId);
  svg.addEventListener("pointerdown", (event) => {
    if (event.pointerType !== "mouse" || event.button !== 0) return;
    svg.setPointerCapture(event.pointerId);
    follow(event);
  });
  svg.addEventListener("pointermove", (event) => isDragging(event) && follow(event));
  svg.addEventListener("click", follow);
});
for (const id of ["with-laplace", "with-metropolis"]) byId(id).addEventListener("input", drawTruth);
byId("step-size").addEventListener("change", checkStepSize);
byId("step").addEventListener("click", () => step(1));
byId("many-steps").addEventListener("click", () => step(400 - isUndecided()));
byId("clear").addEventListener("click", () => moveTo(state.w));

show({ "other-count": `the other ${(data.t.length - ROWS_LISTED).toLocaleString("en")} rows together` });
byId("other-rows").hidden = data.t.length <= ROWS_LISTED;
state.w = awayFromTheMode();
suitStepSize();
clearChain();
keepDrawn(() => {
  drawData();
  drawTruth();
});
