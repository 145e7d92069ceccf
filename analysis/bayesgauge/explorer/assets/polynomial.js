const POINTS_DRAWN = 1000;
const LOG_EVIDENCE_SHOWN = 30;
const HIGHEST = data.leastSquares.length - 1;

const state = { prior: data.first, degree: Math.min(3, HIGHEST) };
let fitPlot;

function drawPoints() {
  const outcomes = data.points.map(([, y]) => y);
  const [low, high] = [Math.min(...outcomes), Math.max(...outcomes)];
  const margin = 0.2 * (high - low);
  fitPlot = new Plot(byId("fit"), [data.grid[0], data.grid.at(-1)], [low - margin, high + margin]);
  const style = { r: data.points.length > 100 ? 1.8 : 3, fill: "#333", "fill-opacity": 0.6 };
  for (const point of evenlyChosen(data.points, POINTS_DRAWN)) fitPlot.dot(fitPlot.fixed, point, style);
}

function drawFits(leastSquares, posterior) {
  const { under, moving } = fitPlot;
  const curve = (values) => values.map((value, at) => [data.grid[at], value]);
  under.replaceChildren();
  moving.replaceChildren();
  const outline = [...curve(posterior.lower), ...curve(posterior.upper).reverse()];
  fitPlot.line(under, outline, { fill: "#a6cee3" });
  fitPlot.line(moving, curve(posterior.mean), { stroke: "#0072b2", "stroke-width": 2 });
  const dashed = { stroke: "#d55e00", "stroke-width": 2, "stroke-dasharray": "6 4" };
  fitPlot.line(moving, curve(leastSquares.curve), dashed);
}

function drawEvidence(belowBest) {
  const floor = Math.min(-2, Math.max(-LOG_EVIDENCE_SHOWN, Math.min(...belowBest)));
  const up = [1.08 * floor, -0.08 * floor];
  const plot = new Plot(byId("evidence"), [-0.5, HIGHEST + 0.5], up, { stepAcross: 1 });
  plot.line(plot.fixed, [...belowBest.entries()], { stroke: "#999" });
  belowBest.forEach((height, degree) => {
    const isCurrent = degree === state.degree;
    const fill = isCurrent ? "#c2185b" : "#1d2125";
    if (height < floor) plot.symbol(plot.moving, [degree, floor], "▼", fill);
    else plot.dot(plot.moving, [degree, height], { r: isCurrent ? 7 : 4, fill });
  });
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
    "least-residual": digits(leastSquares.residual, 4),
    "posterior-residual": digits(posterior.residual, 4),
    "log-Z": posterior.logZ.toFixed(3),
    best: belowBest.indexOf(0),
  });
  setRows(
    byId("degrees"),
    posteriors.map(({ logZ }, degree) => [
      degree,
      digits(data.leastSquares[degree].residual, 4),
      logZ.toFixed(3),
      fromLog(belowBest[degree] - logTotal, 3),
    ]),
  );
  drawFits(leastSquares, posterior);
  drawEvidence(belowBest);
}

function redraw() {
  drawPoints();
  update();
}

byId("degree").max = byId("degree-box").max = HIGHEST;
onNumber("degree", (degree) => {
  state.degree = degree;
  update();
});
onPriorVariance((index) => {
  state.prior = index;
  update();
});
onNewWidth(redraw);

show({
  target: data.target,
  feature: data.feature,
  "name-up": data.target,
  "name-across": data.feature,
  rows: data.points.length.toLocaleString("en"),
  preparation: data.preparation.join(" "),
});
redraw();
