// What the reader can set, the guided experiments, and the link that carries the settings.
"use strict";
{
  const { DATA_SETS } = globalThis.ctPlayground;

  const BATCH_SIZES = [2, 4, 8, 16, 32, 64, 100, 160, 256];
  const RANGES = {
    rho: { min: 0, max: 1, step: 0.05 },
    phi: { min: -8, max: 1, step: 0.1 },
    seed: { min: 0, max: 999999, step: 1 },
  };
  // A drawing is a string of dots, each two digits of x and two of y, so that it fits in a link.
  const MAX_DOTS = 600;
  const DRAWING = new RegExp(`^(\\d{4}){0,${MAX_DOTS}}$`);

  const { phi: RING_PHI } = DATA_SETS["8gaussians"];
  const RING = { data: "8gaussians", batch: 100, phi: RING_PHI, learn: false, debiased: false };
  const DEFAULTS = { ...RING, rho: 0.5, seed: 0, arrows: true, pick: "nearest", drawing: "" };
  const PICKS = { nearest: ["real", "fake"], data: ["real"], generated: ["fake"] };
  const EXPERIMENTS = {
    collapse: { ...RING, rho: 0 },
    cover: { ...RING, rho: 0.7 },
    forget: { ...RING, rho: 0.5, phi: -8 },
    huddle: { ...RING, rho: 0.5, phi: 1 },
    debias: { ...RING, rho: 0.5, phi: 1, debiased: true },
  };

  /** The guided experiment that has just these settings, if there is one. */
  const experimentOf = (settings) =>
    Object.keys(EXPERIMENTS).find((name) =>
      Object.entries(EXPERIMENTS[name]).every(([key, value]) => settings[key] === value),
    );

  /** The note on what has the most effect in these settings, at the navigator's current `phi`. */
  function noteOf({ data, batch, debiased, rho }, phi) {
    const blunter = phi - DATA_SETS[data].phi;
    if (batch <= 16) return "small";
    if (debiased) return "debias";
    if (blunter >= 1) return "huddle";
    if (rho <= 0.1) return "collapse";
    if (blunter <= -2.5) return "forget";
    return rho > 0.5 ? "cover" : "none";
  }

  /** The allowed value that is nearest to `value`. */
  function snap(name, value) {
    const { min, max, step } = RANGES[name];
    return Number((Math.round(Math.min(Math.max(value, min), max) / step) * step).toFixed(2));
  }

  function number(name, text) {
    const { min, max } = RANGES[name];
    const value = /^-?\d*\.?\d+$/.test(text) ? Number(text) : NaN;
    return value >= min && value <= max ? snap(name, value) : undefined;
  }

  const flag = (text) => [true, false].find((value) => String(value) === text);

  /** Each turns text into its setting, or into undefined if the text is not a valid one. */
  const PARSERS = {
    data: (text) => Object.keys(DATA_SETS).find((name) => name === text),
    rho: (text) => number("rho", text),
    batch: (text) => BATCH_SIZES.find((size) => String(size) === text),
    phi: (text) => number("phi", text),
    learn: flag,
    debiased: flag,
    seed: (text) => number("seed", text),
    arrows: flag,
    pick: (text) => Object.keys(PICKS).find((name) => name === text),
    drawing: (text) => (DRAWING.test(text) ? text : undefined),
  };

  /** The settings in a link's query, and the names of those that were not valid. */
  function fromQuery(query) {
    const given = new URLSearchParams(query);
    const valid = {};
    const rejected = [];
    for (const [name, parse] of Object.entries(PARSERS)) {
      if (!given.has(name)) continue;
      const value = parse(given.get(name));
      if (value === undefined) rejected.push(name);
      else valid[name] = value;
    }
    const { phi } = DATA_SETS[valid.data ?? DEFAULTS.data];
    return { settings: { ...DEFAULTS, phi, ...valid }, rejected };
  }

  /** A drawing goes along even while other data are shown, so that a reload does not lose it. */
  function toQuery({ drawing, ...others }) {
    return String(new URLSearchParams(drawing ? { ...others, drawing } : others));
  }

  const CELL = (2 * DATA_SETS.drawing.reach) / 100;

  function dotsOf(drawing) {
    const place = (digits) => (Number(digits) - 49.5) * CELL;
    return (drawing.match(/.{4}/g) ?? []).map((dot) => [dot.slice(0, 2), dot.slice(2)].map(place));
  }

  /** The drawing with a line added. A cell counts once, so a slow stroke is no heavier. */
  function withLine(drawing, from, to) {
    const dots = new Set(drawing.match(/.{4}/g));
    const pieces = Math.ceil(Math.hypot(to[0] - from[0], to[1] - from[1]) / CELL) || 1;
    for (let k = 0; k <= pieces && dots.size < MAX_DOTS; k++) {
      const along = from.map((start, axis) => start + ((to[axis] - start) * k) / pieces);
      const cells = along.map((value) => Math.floor(value / CELL + 50));
      if (cells.every((cell) => cell >= 0 && cell < 100)) {
        dots.add(cells.map((cell) => String(cell).padStart(2, "0")).join(""));
      }
    }
    return [...dots].join("");
  }

  const isFull = (drawing) => drawing.length >= 4 * MAX_DOTS;

  Object.assign(globalThis.ctPlayground, {
    BATCH_SIZES,
    RANGES,
    EXPERIMENTS,
    experimentOf,
    noteOf,
    PARSERS,
    PICKS,
    snap,
    fromQuery,
    toQuery,
    dotsOf,
    withLine,
    isFull,
  });
}
