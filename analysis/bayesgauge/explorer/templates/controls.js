// Sliders, each with a box in which its number can be typed.

let typedIn = null; // the box that is being typed in, whose text is left alone

function remark(text) {
  show({ remark: text });
}

/** Call `changed` with each number that a slider or its box is set to. `allowed` says which are. */
function onNumber(id, allowed, changed) {
  const [slider, box] = [byId(id), byId(`${id}-box`)];
  const isAllowed = () => box.value !== "" && box.checkValidity();
  slider.addEventListener("input", (event) => {
    remark("");
    changed(slider.valueAsNumber, event);
  });
  box.addEventListener("input", (event) => {
    remark("");
    typedIn = box;
    if (isAllowed()) changed(box.valueAsNumber, event);
    typedIn = null;
  });
  // Once typing ends, the box shows the number that is in use, even if what was typed is not.
  // Firefox may say only that the focus has gone.
  for (const ending of ["change", "blur"]) {
    box.addEventListener(ending, () => {
      if (!isAllowed()) remark(`That must be ${allowed}. Using ${box.dataset.inUse}.`);
      box.value = box.dataset.inUse;
    });
  }
}

function showNumber(id, value, boxValue = value) {
  byId(id).value = value;
  const box = byId(`${id}-box`);
  box.dataset.inUse = boxValue;
  if (box !== typedIn) box.value = boxValue;
}

/** The truth is known only for some prior variances. `changed` gets the index of one. */
function onPriorVariance(changed) {
  const [slider, box, known] = [byId("variance"), byId("variance-box"), data.variances];
  slider.max = known.length - 1;
  onNumber("variance", "a number", (value, event) => {
    if (event.target === slider) return changed(value);
    // The box's arrows add or take away 1, and are taken to mean the next variance.
    const change = value - known[slider.valueAsNumber];
    const isTyped = event.inputType && event.inputType !== "insertReplacementText";
    if (!isTyped && Math.abs(Math.abs(change) - 1) < 1e-6) {
      typedIn = null;
      return changed(Math.min(known.length - 1, Math.max(0, slider.valueAsNumber + Math.sign(change))));
    }
    if (value <= 0) return remark(`A variance must be above 0. Using ${box.dataset.inUse}.`);
    const gaps = known.map((each) => Math.abs(Math.log(each / value)));
    const nearest = gaps.indexOf(Math.min(...gaps));
    if (known[nearest] !== value) remark(`Using ${known[nearest]}, the nearest for which the truth was worked out.`);
    changed(nearest);
  });
}

function showPriorVariance(index) {
  showNumber("variance", index, data.variances[index]);
  byId("variance").setAttribute("aria-valuetext", data.variances[index]);
}

/** Draw now, whenever the plots change size, and on coming back to the page. */
function keepDrawn(redraw) {
  redraw();
  new ResizeObserver(redraw).observe(document.querySelector("figure > svg"));
  addEventListener("pageshow", redraw);
}
