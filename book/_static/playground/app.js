// Connects the controls to the trainer, and decides when it trains.
"use strict";
{
  const { BATCH_SIZES, DATA_SETS, EXPERIMENTS, PARSERS, PICKS, RANGES } = globalThis.ctPlayground;
  const { LOG_EVERY, Trainer, fromQuery, nearest, snap, withLine } = globalThis.ctPlayground;
  const { controlOf, showControls, showMessage, showRun, watchPointer } = globalThis.ctPlayground;
  const { addressKeeper, copy, linkTo } = globalThis.ctPlayground;

  const STEPS_PER_MS = 0.18; // any faster, and modes would come and go unseen
  const BUDGET_MS = 14; // of training in a frame, which leaves the page time for its reader

  const root = document.getElementById("ct-playground");
  const control = (name) => controlOf(root, name);
  const { settings, rejected } = fromQuery(location.search);
  const calm = matchMedia("(prefers-reduced-motion: reduce)");
  const state = {
    settings,
    trainer: new Trainer(settings),
    playing: !calm.matches,
    picked: null,
    cursor: null,
    earlier: [], // the drawing before each stroke, for Undo
  };
  const keepAddress = addressKeeper(settings);
  let beforeStroke = null; // until the stroke adds a dot
  let pointed = false; // since the last frame
  let inView = false;
  let waiting = false;
  let lastFrame = 0;

  // Browsers give a hidden tab no frames, so training rests there too.
  function frame(now) {
    waiting = false;
    if (state.playing && inView && state.trainer.hasData) {
      const deadline = performance.now() + BUDGET_MS;
      let due = Math.round((now - lastFrame) * STEPS_PER_MS);
      do state.trainer.step();
      while (--due > 0 && performance.now() < deadline);
      redraw();
    }
    lastFrame = now;
    const caption = showRun(root, state);
    // Training rewrites the caption in every frame, which is more than anyone could listen to.
    if (pointed) showMessage(root, "pointer", state.picked ? caption : "");
    pointed = false;
  }

  function redraw() {
    if (!waiting) requestAnimationFrame(frame);
    waiting = true;
  }

  function refresh() {
    showControls(root, state);
    keepAddress();
    redraw();
  }

  function restart() {
    Object.assign(state, { trainer: new Trainer(settings), picked: null });
    refresh();
  }

  function play(playing) {
    state.playing = playing;
    refresh();
  }

  /** Only other data, another seed or an empty drawing starts a new run. */
  function change(changes) {
    const { data, seed } = settings;
    Object.assign(settings, changes);
    showMessage(root, "link", "");
    const blank = settings.data === "drawing" && !settings.drawing;
    if (blank || settings.data !== data || settings.seed !== seed) return restart();
    if ("phi" in changes) state.trainer.phi = settings.phi;
    if ("drawing" in changes) state.trainer.loadData();
    refresh();
  }

  function point(place, byKeyboard) {
    const { trainer } = state;
    state.cursor = byKeyboard ? place : null;
    state.picked = null;
    pointed = true;
    if (place && trainer.hasData) {
      const points = { real: trainer.real, fake: trainer.samples() };
      const sides = PICKS[settings.pick];
      const found = sides.map((side) => ({ side, ...nearest(...place, points[side]) }));
      state.picked = found.sort((a, b) => a.distance - b.distance)[0];
    }
    redraw();
  }

  function draw(from, to, begins) {
    if (settings.data !== "drawing") return;
    if (begins) beforeStroke = settings.drawing;
    const drawing = withLine(settings.drawing, from, to);
    if (drawing === settings.drawing) return;
    if (beforeStroke !== null) state.earlier.push(beforeStroke);
    beforeStroke = null;
    change({ drawing });
  }

  function step() {
    for (let k = 0; k < LOG_EVERY && state.trainer.hasData; k++) state.trainer.step();
    play(false);
  }

  function clear() {
    if (settings.drawing) state.earlier.push(settings.drawing);
    change({ drawing: "" });
  }

  /** A bad seed stays in its box, to be corrected. */
  function setSeed(input) {
    const text = input.value.trim();
    const seed = /^\d+$/.test(text) ? PARSERS.seed(text) : undefined; // it would round 1.5
    const bad = seed === undefined;
    const rule = `A seed is a whole number from ${RANGES.seed.min} to ${RANGES.seed.max}.`;
    input.setAttribute("aria-invalid", bad);
    showMessage(root, "seed", bad ? `${rule} The run keeps seed ${settings.seed}.` : "");
    if (bad) return;
    input.value = seed;
    change({ seed });
  }

  async function copyLink() {
    const link = linkTo(settings, `#${root.id}`);
    const copied = await copy(link);
    showMessage(root, "link", copied ? "Link copied." : `Copying was refused. The link is ${link}`);
  }

  const on = (name, type, act) => control(name).addEventListener(type, (e) => act(e.target));
  on("play", "click", () => play(!state.playing));
  on("step", "click", step);
  on("reset", "click", restart);
  on("clear", "click", clear);
  on("undo", "click", () => change({ drawing: state.earlier.pop() }));
  on("copy", "click", copyLink);
  on("data", "change", ({ value }) => change({ data: value, phi: DATA_SETS[value].phi }));
  on("rho", "input", (input) => change({ rho: input.valueAsNumber }));
  on("batch", "input", (input) => change({ batch: BATCH_SIZES[input.valueAsNumber] }));
  on("phi", "input", (input) => change({ phi: input.valueAsNumber }));
  on("learn", "change", ({ checked }) => {
    change({ learn: checked, phi: snap("phi", state.trainer.phi) });
  });
  on("debiased", "change", ({ checked }) => change({ debiased: checked }));
  on("seed", "change", setSeed);
  on("arrows", "change", ({ checked }) => change({ arrows: checked }));
  on("pick", "change", ({ value }) => change({ pick: value }));
  for (const button of root.querySelectorAll("[data-experiment]")) {
    button.addEventListener("click", () => {
      change(EXPERIMENTS[button.dataset.experiment]);
      play(true);
    });
  }
  watchPointer(root.querySelector(".ctp-scene"), { reach: () => state.trainer.reach, point, draw });

  new IntersectionObserver((entries) => {
    inView = entries.at(-1).isIntersecting;
    root.classList.toggle("ctp-in-view", inView);
    redraw();
  }).observe(root);
  const stage = root.querySelector(".ctp-stage");
  new ResizeObserver(() => {
    root.style.setProperty("--ctp-stage-height", `${stage.offsetHeight}px`);
    redraw();
  }).observe(stage);
  const theme = { attributeFilter: ["data-theme"] };
  new MutationObserver(redraw).observe(document.documentElement, theme);
  calm.addEventListener("change", () => calm.matches && play(false));

  for (const name of ["rho", "phi"]) Object.assign(control(name), RANGES[name]);
  control("seed").value = settings.seed;
  control("batch").max = BATCH_SIZES.length - 1;
  if (rejected.length) {
    const textContent = `The link has no valid ${rejected.join(", ")}: using the default instead.`;
    Object.assign(root.querySelector(".ctp-problem"), { textContent, hidden: false });
  }
  refresh();
}
