// One training run, and its record. It knows nothing of the page.
"use strict";
{
  const { Adam, Network, Random, DATA_SETS, RANGES, SHOWN } = globalThis.ctPlayground;
  const { ctLoss, debiasedLoss, dotsOf, modeMetrics, precisionRecall } = globalThis.ctPlayground;

  const WIDTHS = [2, 24, 24, 24, 24, 2];
  // The rate never falls, so that a slider acts at any step. The decay keeps the weights small
  // enough for that rate to move them: modes can then be lost, and won back.
  const GENERATOR_ADAM = { rate: 0.015, beta1: 0.9, beta2: 0.99, decay: 0.05 };
  const NAVIGATOR_ADAM = { rate: 0.001, beta1: 0.9, beta2: 0.99, decay: 0 };
  // At that rate the points jitter, so the reader sees a running average of the weights.
  const AVERAGING = 0.04;
  const LOG_EVERY = 20;
  const KEPT_ENTRIES = 300;
  const RADIUS_PER_REACH = 1 / 12;

  class Trainer {
    /** `settings` is read at every step, so that its owner can change it during the run. */
    constructor(settings) {
      this.settings = settings;
      this.random = new Random(settings.seed, 1);
      this.generator = new Network(WIDTHS, this.random);
      this.average = new Network(WIDTHS, new Random(settings.seed, 1));
      this.noise = this.random.normals(WIDTHS[0] * SHOWN);
      this.generatorAdam = new Adam(this.generator.weights.length, GENERATOR_ADAM);
      this.navigatorAdam = new Adam(1, NAVIGATOR_ADAM);
      this.phi = settings.phi;
      this.steps = 0;
      this.sums = { forward: 0, backward: 0 };
      this.history = [];
      this.loadData();
    }

    /** Takes the data from the settings, and keeps the generator. */
    loadData() {
      const { make, reach } = DATA_SETS[this.settings.data];
      const { points, mixture, shown } = make(dotsOf(this.settings.drawing));
      Object.assign(this, { points, mixture, reach, real: shown ?? points.subarray(0, 2 * SHOWN) });
    }

    get hasData() {
      return this.points.length > 0;
    }

    step() {
      const { batch } = this.settings;
      const real = new Float64Array(2 * batch);
      for (let k = 0; k < real.length; k += 2) {
        const chosen = 2 * Math.floor((this.random.uniform() * this.points.length) / 2);
        real[k] = this.points[chosen];
        real[k + 1] = this.points[chosen + 1];
      }
      const { forward, backward } = this.descend(real, this.random.normals(WIDTHS[0] * batch));
      this.sums.forward += forward / LOG_EVERY;
      this.sums.backward += backward / LOG_EVERY;
      if (++this.steps % LOG_EVERY === 0) this.log();
    }

    /** Updates the generator, its average and perhaps the navigator, on one batch. */
    descend(real, noise) {
      const { learn, debiased } = this.settings;
      const { generator, average } = this;
      const trace = generator.forward(noise);
      const result = this.loss(real, trace.at(-1));
      this.generatorAdam.step(generator.weights, generator.backward(trace, result.byFake));
      for (let k = 0; k < average.weights.length; k++) {
        average.weights[k] += AVERAGING * (generator.weights[k] - average.weights[k]);
      }
      if (learn && !debiased) {
        const phi = [this.phi];
        this.navigatorAdam.step(phi, [result.byPhi]);
        this.phi = Math.max(phi[0], RANGES.phi.min);
      }
      return result;
    }

    loss(real, fake) {
      const { debiased, rho } = this.settings;
      return debiased ? debiasedLoss(real, fake, rho) : ctLoss(real, fake, this.phi, rho);
    }

    /** How well `fake` matches the data. */
    measure(fake) {
      return {
        ...precisionRecall(this.real, fake, this.reach * RADIUS_PER_REACH),
        ...(this.mixture && modeMetrics(fake, this.mixture)),
      };
    }

    log() {
      this.history.push({ step: this.steps, ...this.sums, ...this.measure(this.samples()) });
      if (this.history.length > KEPT_ENTRIES) this.history.shift();
      this.sums = { forward: 0, backward: 0 };
    }

    /** Generated points, always from the same noise. */
    samples() {
      return this.average.forward(this.noise).at(-1);
    }

    /** The descent direction of one batch of `fake`, scaled so as not to shrink with the batch. */
    pulls(fake) {
      const { batch } = this.settings;
      const [x, y] = [this.points, fake].map((points) => points.subarray(0, 2 * batch));
      return this.loss(x, y).byFake.map((value) => -value * batch);
    }
  }

  Object.assign(globalThis.ctPlayground, { Trainer, LOG_EVERY });
}
