// Shows the playground's state: the controls' positions, the numbers and the canvases.
"use strict";
{
  const { BATCH_SIZES, experimentOf, isFull, noteOf } = globalThis.ctPlayground;
  const { coloursOf, drawChart, drawScene, heldPlanFrom, planFrom } = globalThis.ctPlayground;

  const percent = (share) => `${Math.round(100 * share)}%`;
  const cost = (value) => value.toFixed(value < 0.01 ? 4 : 3);
  const FORMATS = {
    forward: cost,
    backward: cost,
    precision: percent,
    recall: percent,
    modes: (count, mixture) => `${count} of ${mixture.means.length}`,
    weightError: (error) => error.toFixed(2),
  };

  function write(element, text) {
    if (element.textContent !== text) element.textContent = text;
  }

  const valueOf = (root, name) => root.querySelector(`[data-value="${name}"]`);
  const controlOf = (root, name) => root.querySelector(`[name="${name}"]`);

  function showSlider(root, name, position, text) {
    controlOf(root, name).value = position;
    controlOf(root, name).setAttribute("aria-valuetext", text);
    write(valueOf(root, name), text);
  }

  /** These places are always in the page, since a screen reader may miss one that appears. */
  function showMessage(root, name, text) {
    write(root.querySelector(`[data-message="${name}"]`), text);
  }

  /** For when the reader has changed something. */
  function showControls(root, { settings, trainer, playing, earlier }) {
    showSlider(root, "rho", settings.rho, settings.rho.toFixed(2));
    showSlider(root, "batch", BATCH_SIZES.indexOf(settings.batch), String(settings.batch));
    showSlider(root, "phi", trainer.phi, trainer.phi.toFixed(1));
    controlOf(root, "data").value = settings.data;
    controlOf(root, "learn").checked = settings.learn;
    controlOf(root, "debiased").checked = settings.debiased;
    for (const name of ["phi", "learn"]) controlOf(root, name).disabled = settings.debiased;
    controlOf(root, "arrows").checked = settings.arrows;
    controlOf(root, "pick").value = settings.pick;
    root.querySelector(".ctp-drawing").hidden = settings.data !== "drawing";
    controlOf(root, "undo").disabled = !earlier.length;
    const full = settings.data === "drawing" && isFull(settings.drawing);
    const remedy = earlier.length ? "Undo or Clear" : "Clear";
    showMessage(root, "drawing", full ? `The drawing is full. ${remedy} makes room.` : "");
    write(controlOf(root, "play"), playing ? "Pause" : "Play");
    root.querySelector(".ctp-scene").classList.toggle("ctp-drawable", settings.data === "drawing");

    const current = experimentOf(settings);
    for (const button of root.querySelectorAll("[data-experiment]")) {
      button.setAttribute("aria-pressed", button.dataset.experiment === current);
    }
  }

  /** For every frame. Returns the picture's caption. */
  function showRun(root, { settings, trainer, picked, cursor }) {
    const { real, mixture, reach, hasData } = trainer;
    const colours = coloursOf(root);
    const fake = hasData ? trainer.samples() : new Float64Array();
    // The record lags by up to 19 steps, so the picture and its numbers share a fresh measure.
    const measures = hasData ? trainer.measure(fake) : {};
    const pulls = hasData && settings.arrows && trainer.pulls(fake);
    const trip = hasData && picked && tripOf(picked, real, fake, trainer);
    const view = { real, fake, mixture, modes: measures, reach, pulls, trip, cursor };
    drawScene(root.querySelector(".ctp-scene"), colours, view);
    for (const chart of root.querySelectorAll("[data-chart]")) {
      drawChart(chart.querySelector("canvas"), colours, chart.dataset.chart, trainer);
    }

    write(valueOf(root, "step"), String(trainer.steps));
    for (const [name, format] of Object.entries(FORMATS)) {
      const value = measures[name] ?? trainer.history.at(-1)?.[name];
      write(valueOf(root, name), value === undefined ? "–" : format(value, mixture));
    }
    if (settings.learn) showSlider(root, "phi", trainer.phi, trainer.phi.toFixed(1));
    const current = noteOf(settings, trainer.phi);
    for (const note of root.querySelectorAll("[data-note]")) {
      note.classList.toggle("ctp-current", note.dataset.note === current);
    }
    const caption = trip ? describe(trip) : hint(settings);
    write(root.querySelector("#ctp-reading"), caption);
    return caption;
  }

  function tripOf({ side, index }, real, fake, { phi, settings }) {
    const [starts, partners] = side === "real" ? [real, fake] : [fake, real];
    const start = starts.subarray(2 * index, 2 * index + 2);
    const trip = settings.debiased
      ? heldPlanFrom(index, starts, partners)
      : planFrom(...start, partners, phi);
    return { side, start, partners, ...trip };
  }

  function describe(trip) {
    const entropy = trip.plan.reduce((sum, p) => (p > 0 ? sum - p * Math.log(p) : sum), 0);
    const count = Math.round(Math.exp(entropy));
    const [name, own, other] =
      trip.side === "real" ? ["Forward", "data", "generated"] : ["Backward", "generated", "data"];
    const partners = count === 1 ? `one ${other} point` : `about ${count} ${other} points`;
    return `${name} navigator: sends this ${own} point to ${partners}, at cost ${cost(trip.cost)}.`;
  }

  function hint({ data }) {
    if (data !== "drawing") return "Point at or tap any dot to see where its navigator sends it.";
    return "Drag in the square to draw. By keyboard, hold Shift and use the arrow keys.";
  }

  Object.assign(globalThis.ctPlayground, { controlOf, showControls, showMessage, showRun });
}
