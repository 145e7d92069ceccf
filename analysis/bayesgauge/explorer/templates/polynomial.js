const POINTS_DRAWN = 1000;
const LOG_EVIDENCE_SHOWN = 30;
const ERROR_SHOWN = 2.5; // times that of a flat line
const HIGHEST = data.leastSquares.length - 1;
const [LEAST_SQUARES, POSTERIOR] = ["orange", "blue"].map(colour);

const state = { prior: data.first, degree: Math.min(2, HIGHEST) };
let fitPlot;

function drawPoints() {
  const outcomes = [...data.fitted, ...data.heldOut].map(([, y]) => y);
  const [low, high] = [Math.min(...outcomes), Math.max(...outcomes)];
  const margin = 0.2 * (high - low);
  fitPlot = new Plot(byId("fit"), [data.grid[0], data.grid.at(-1)], [low - margin, high + margin]);
  for (const point of evenlyChosen(data.heldOut, POINTS_DRAWN)) {
    fitPlot.dot(fitPlot.fixed, point, { r: data.heldOut.length > 100 ? 1.6 : 2.5, fill: colour("grey") });
  }
  for (const point of data.fitted) fitPlot.dot(fitPlot.fixed, point, { r: 4, fill: colour("ink") });
}

function drawFits(leastSquares, posterior) {
  const { under, moving } = fitPlot;
  const curve = (values) => values.map((value, at) => [data.grid[at], value]);
  under.replaceChildren();
  moving.replaceChildren();
  const outline = [...curve(posterior.lower), ...curve(posterior.upper).reverse()];
  fitPlot.line(under, outline, { fill: colour("band") });
  fitPlot.line(moving, curve(posterior.curve), { stroke: POSTERIOR, "stroke-width": 3 });
  fitPlot.line(moving, curve(leastSquares.curve), { stroke: LEAST_SQUARES, "stroke-width": 2 });
}

/** A plot with the degrees along the bottom, and a line at this one. */
function byDegree(id, up) {
  const plot = new Plot(byId(id), [-0.5, HIGHEST + 0.5], up, { stepAcross: 1 });
  plot.line(plot.under, up.map((end) => [state.degree, end]), { stroke: colour("current") });
  return plot;
}

function drawSeries(plot, values, stroke, dashes = "none") {
  const [low, high] = plot.up;
  const inset = (8 * (high - low)) / plot.height;
  plot.line(plot.fixed, [...values.entries()], { stroke, "stroke-width": 1.5, "stroke-dasharray": dashes });
  values.forEach((value, degree) => {
    if (value < low) plot.symbol(plot.moving, [degree, low + inset], "▼", stroke);
    else if (value > high) plot.symbol(plot.moving, [degree, high - inset], "▲", stroke);
    else if (dashes === "none") plot.dot(plot.moving, [degree, value], { r: 3, fill: stroke });
  });
}

function drawErrors(posteriors) {
  const [fitted, heldOut] = ["fitted", "heldOut"].map((rows) => data.leastSquares.map((fit) => fit[rows]));
  // Degree 0 is left out of the scale: on a strong trend it would hide all the rest.
  const top = Math.min(Math.max(...heldOut.slice(1), fitted[1]), ERROR_SHOWN * heldOut[0]);
  const plot = byDegree("errors", [0, 1.2 * top]);
  drawSeries(plot, fitted, LEAST_SQUARES, "4 3");
  drawSeries(plot, heldOut, LEAST_SQUARES);
  drawSeries(plot, posteriors.map((fit) => fit.heldOut), POSTERIOR);
}

function drawEvidence(belowBest) {
  const floor = Math.min(-2, Math.max(-LOG_EVIDENCE_SHOWN, Math.min(...belowBest)));
  drawSeries(byDegree("evidence", [1.08 * floor, -0.08 * floor]), belowBest, POSTERIOR);
}

function update() {
  const posteriors = data.posteriors[state.prior];
  const [leastSquares, posterior] = [data.leastSquares[state.degree], posteriors[state.degree]];
  const best = Math.max(...posteriors.map(({ logZ }) => logZ));
  const belowBest = posteriors.map(({ logZ }) => logZ - best);
  const logTotal = Math.log(sum(belowBest.map(Math.exp)));
  showNumber("degree", state.degree);
  showPriorVariance(state.prior);
  show({
    "least-residual": digits(leastSquares.fitted, 4),
    "least-held-out": digits(leastSquares.heldOut, 4),
    "posterior-residual": digits(posterior.fitted, 4),
    "posterior-held-out": digits(posterior.heldOut, 4),
    "log-Z": posterior.logZ.toFixed(3),
    best: belowBest.indexOf(0),
  });
  const rows = posteriors.map(({ logZ, heldOut }, degree) => [
    degree,
    ...[data.leastSquares[degree].fitted, data.leastSquares[degree].heldOut, heldOut].map((each) => digits(each, 4)),
    logZ.toFixed(3),
    Math.exp(belowBest[degree] - logTotal).toFixed(3),
  ]);
  setRows(byId("degrees"), rows, belowBest.indexOf(0));
  drawFits(leastSquares, posterior);
  drawErrors(posteriors);
  drawEvidence(belowBest);
}

onNumber("degree", `a whole number from 0 to ${HIGHEST}`, (degree) => {
  state.degree = degree;
  update();
});
onPriorVariance((index) => {
  state.prior = index;
  update();
});
keepDrawn(() => {
  drawPoints();
  update();
});
