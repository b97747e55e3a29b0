// Seeded random numbers, and the data sets of ctlib.data.toy.
"use strict";
{
  const COUNT = 2000;
  const SHOWN = 400;
  const RARE_WEIGHT = 0.05;
  const PEN_SD = 0.02;
  const GOLDEN = (Math.sqrt(5) - 1) / 2; // its multiples spread evenly over (0, 1), modulo 1

  /** A counter passed through MurmurHash3's finaliser. Each `stream` of a seed is its own. */
  class Random {
    constructor(seed, stream) {
      this.state = scramble(scramble(seed) + stream);
    }

    uniform() {
      this.state = (this.state + 0x9e3779b9) | 0;
      return (scramble(this.state) + 0.5) / 2 ** 32;
    }

    normal() {
      return Math.sqrt(-2 * Math.log(this.uniform())) * Math.cos(2 * Math.PI * this.uniform());
    }

    normals(count) {
      return new Float64Array(count).map(() => this.normal());
    }
  }

  function scramble(bits) {
    bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return (bits ^ (bits >>> 16)) >>> 0;
  }

  const range = (count) => Array.from({ length: count }, (_, k) => k);

  /** Points at `place(u, k)`, for u uniform on (0, 1) and k = 0, 1, ..., with normal noise. */
  function scatter(place, sd, count = COUNT) {
    const random = new Random(0, 0);
    const draw = (k) => place(random.uniform(), k).map((value) => value + sd * random.normal());
    return Float64Array.from(range(count).flatMap(draw));
  }

  function mixture(means, sd, weights = means.map(() => 1 / means.length)) {
    const place = (u) => means.find((_, k) => (u -= weights[k]) < 0) ?? means.at(-1);
    return { points: scatter(place, sd), mixture: { means, weights } };
  }

  function curve(place, sd) {
    const points = scatter(place, sd);
    const largest = Math.max(...points.map(Math.abs));
    return { points: points.map((value) => value / largest) };
  }

  function ring(weights) {
    const angles = range(8).map((k) => (k * Math.PI) / 4);
    const means = angles.map((a) => [(2 * Math.cos(a)) / 1.414, (2 * Math.sin(a)) / 1.414]);
    return mixture(means, 0.02 / 1.414, weights);
  }

  function grid() {
    const at = (k) => (2 * k - 4) / 2.828;
    const means = range(25).map((k) => [at(Math.floor(k / 5)), at(k % 5)]);
    return mixture(means, 0.05 / 2.828);
  }

  function roll(u) {
    const angle = 1.5 * Math.PI * (1 + 2 * u);
    return [angle * Math.cos(angle), angle * Math.sin(angle)];
  }

  function moons(u) {
    const [x, y] = [Math.cos(2 * Math.PI * u), Math.sin(2 * Math.PI * u)];
    return u < 0.5 ? [x, y] : [1 + x, 0.5 + y];
  }

  /** Every dot is in the data, and is `shown` in a place that later dots do not change. */
  function drawn(dots) {
    if (!dots.length) return { points: new Float64Array() };
    const points = scatter((_, k) => dots[Math.floor(((k * GOLDEN) % 1) * dots.length)], PEN_SD);
    const copies = Math.max(Math.floor(SHOWN / dots.length), 1);
    const shown = scatter((_, k) => dots[k % dots.length], PEN_SD, copies * dots.length);
    return { points, shown };
  }

  /** `reach` is half the width of the window that shows a set, and `phi` resolves its detail. */
  const DATA_SETS = {
    "8gaussians": { make: () => ring(), reach: 1.8, phi: -1.5 },
    "25gaussians": { make: grid, reach: 1.8, phi: -3.2 },
    swiss_roll: { make: () => curve(roll, 0.05), reach: 1.25, phi: -4.5 },
    half_moons: { make: () => curve(moons, 0.02), reach: 1.25, phi: -4.5 },
    rare_mode: {
      make: () => ring(range(8).map((k) => (k ? (1 - RARE_WEIGHT) / 7 : RARE_WEIGHT))),
      reach: 1.8,
      phi: -1.5,
    },
    drawing: { make: drawn, reach: 1.25, phi: -4.5 },
  };

  Object.assign((globalThis.ctPlayground ??= {}), { Random, DATA_SETS, SHOWN });
}
