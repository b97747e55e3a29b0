// CT with a Gaussian navigator, eqs (10) and (11), and its gradient.
// Here and in the other files, a set of points is one flat array: x0, y0, x1, y1, ...
"use strict";
{
  // A partner this far behind the nearest has a share below the rounding error of the sum.
  const NEGLIGIBLE = 40;

  /** Fills `costs` and `plan` with the squared distance to each partner and its probability. */
  function navigate(x, y, partners, sharpness, costs, plan, own = -1) {
    let nearest = Infinity;
    for (let j = 0; j < costs.length; j++) {
      const dx = partners[2 * j] - x;
      const dy = partners[2 * j + 1] - y;
      costs[j] = dx * dx + dy * dy;
      if (j !== own && costs[j] < nearest) nearest = costs[j];
    }
    let total = 0;
    for (let j = 0; j < costs.length; j++) {
      const lag = sharpness * (costs[j] - nearest);
      plan[j] = j !== own && lag < NEGLIGIBLE ? Math.exp(-lag) : 0;
      total += plan[j];
    }
    let trip = 0;
    for (let j = 0; j < costs.length; j++) {
      plan[j] /= total;
      trip += plan[j] * costs[j];
    }
    return trip;
  }

  /** The mean cost of a trip from `starts` to `partners`, and its gradients. */
  function oneWay(starts, partners, phi, itself = false) {
    const count = starts.length / 2;
    const sharpness = Math.exp(-phi) / 2;
    const costs = new Float64Array(partners.length / 2);
    const plan = new Float64Array(costs.length);
    const byStart = new Float64Array(starts.length);
    const byPartner = new Float64Array(partners.length);
    let cost = 0;
    let byPhi = 0;
    for (let i = 0; i < count; i++) {
      const x = starts[2 * i];
      const y = starts[2 * i + 1];
      const trip = navigate(x, y, partners, sharpness, costs, plan, itself ? i : -1);
      cost += trip / count;
      for (let j = 0; j < costs.length; j++) {
        if (plan[j] === 0) continue;
        // A longer trip costs more, but is also chosen less: hence the two terms.
        const excess = costs[j] - trip;
        const byCost = (plan[j] * (1 - sharpness * excess)) / count;
        const dx = 2 * byCost * (partners[2 * j] - x);
        const dy = 2 * byCost * (partners[2 * j + 1] - y);
        byPartner[2 * j] += dx;
        byPartner[2 * j + 1] += dy;
        byStart[2 * i] -= dx;
        byStart[2 * i + 1] -= dy;
        byPhi += (sharpness * plan[j] * excess * excess) / count;
      }
    }
    return { cost, byStart, byPartner, byPhi };
  }

  /** Both costs, the loss, and the loss's gradient by the generated points and by phi. */
  function ctLoss(real, fake, phi, rho) {
    const forward = oneWay(real, fake, phi);
    const backward = oneWay(fake, real, phi);
    const mix = (a, b) => rho * a + (1 - rho) * b;
    return {
      forward: forward.cost,
      backward: backward.cost,
      loss: mix(forward.cost, backward.cost),
      byFake: forward.byPartner.map((value, k) => mix(value, backward.byStart[k])),
      byPhi: mix(forward.byPhi, backward.byPhi),
    };
  }

  /** The same, less half of each batch's CT with itself. Phi learns from the first term alone. */
  function debiasedLoss(real, fake, phi, rho) {
    const between = ctLoss(real, fake, phi, rho);
    const [ofReal, ofFake] = [real, fake].map((points) => oneWay(points, points, phi, true));
    const { byStart, byPartner } = ofFake;
    return {
      ...between,
      loss: between.loss - (ofReal.cost + ofFake.cost) / 2,
      byFake: between.byFake.map((value, k) => value - (byStart[k] + byPartner[k]) / 2),
    };
  }

  /** Where the navigator sends the point (x, y), and the expected cost of the trip. */
  function planFrom(x, y, partners, phi) {
    const plan = new Float64Array(partners.length / 2);
    const cost = navigate(x, y, partners, Math.exp(-phi) / 2, new Float64Array(plan.length), plan);
    return { plan, cost };
  }

  Object.assign((globalThis.ctPlayground ??= {}), { ctLoss, debiasedLoss, planFrom });
}
