// CT with a Gaussian navigator, eqs (10) and (11), our debiased CT, and their gradients.
// Here and in the other files, a set of points is one flat array: x0, y0, x1, y1, ...
"use strict";
{
  // A partner this far behind the nearest has a share below the rounding error of the sum.
  const NEGLIGIBLE = 40;
  const TEMPERATURES = [0.04, 0.3];
  const DEBIAS = 0.45;
  const MAX_SPARSITY = 4;
  const MAX_RADIUS = 1.25;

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

  /** Each start's distance to each partner, a row for each start. */
  function distances(starts, partners) {
    return Array.from({ length: starts.length / 2 }, (_, i) => {
      const row = new Float64Array(partners.length / 2);
      for (let j = 0; j < row.length; j++) {
        const dx = partners[2 * j] - starts[2 * i];
        const dy = partners[2 * j + 1] - starts[2 * i + 1];
        row[j] = Math.sqrt(dx * dx + dy * dy);
      }
      return row;
    });
  }

  const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

  /** Debiased CT's choice of partner: the mean of a softmax at each temperature. */
  function heldPlan(row, unit, own = -1) {
    const plan = new Float64Array(row.length);
    const shares = new Float64Array(row.length);
    let nearest = Infinity;
    for (let j = 0; j < row.length; j++) if (j !== own && row[j] < nearest) nearest = row[j];
    for (const temperature of TEMPERATURES) {
      let total = 0;
      for (let j = 0; j < row.length; j++) {
        shares[j] = j === own ? 0 : Math.exp((nearest - row[j]) / (unit * temperature));
        total += shares[j];
      }
      for (let j = 0; j < row.length; j++) plan[j] += shares[j] / (total * TEMPERATURES.length);
    }
    return plan;
  }

  /** As `oneWay`, for the distance over `unit`, and with no gradient through the plan. */
  function heldWay(starts, partners, unit, rows, itself = false) {
    const byStart = new Float64Array(starts.length);
    const byPartner = new Float64Array(partners.length);
    let cost = 0;
    rows.forEach((row, i) => {
      const plan = heldPlan(row, unit, itself ? i : -1);
      for (let j = 0; j < row.length; j++) {
        if (row[j] === 0) continue;
        const share = plan[j] / (rows.length * unit);
        cost += share * row[j];
        for (let axis = 0; axis < 2; axis++) {
          const pull = (share * (partners[2 * j + axis] - starts[2 * i + axis])) / row[j];
          byPartner[2 * j + axis] += pull;
          byStart[2 * i + axis] -= pull;
        }
      }
    });
    return { cost, byStart, byPartner };
  }

  /** Whether the samples lie much further from the data's mean than the data do. */
  function liesWider(real, fake) {
    const centre = [0, 1].map((axis) => mean(real.filter((_, k) => k % 2 === axis)));
    const spread = (points) => mean(points.map((value, k) => (value - centre[k % 2]) ** 2));
    return spread(fake) > MAX_RADIUS ** 2 * spread(real);
  }

  /** Debiased CT, as `ctlib.debiased_ct_loss(real, fake, sinkhorn_steps=0)`. */
  function debiasedLoss(real, fake, rho) {
    const across = distances(real, fake);
    const unit = mean(across.map(mean)) || 1;
    const forward = heldWay(real, fake, unit, across);
    const backward = heldWay(fake, real, unit, distances(fake, real));
    const [ofReal, ofFake] = [real, fake].map((x) => heldWay(x, x, unit, distances(x, x), true));
    const mix = (a, b) => rho * a + (1 - rho) * b;
    const astray = ofFake.cost > MAX_SPARSITY * ofReal.cost && liesWider(real, fake);
    const share = astray ? 0 : 2 * DEBIAS;
    const push = (k) => share * mix(ofFake.byPartner[k], ofFake.byStart[k]);
    return {
      forward: forward.cost,
      backward: backward.cost,
      loss: mix(forward.cost, backward.cost) - DEBIAS * (ofReal.cost + ofFake.cost),
      byFake: forward.byPartner.map((value, k) => mix(value, backward.byStart[k]) - push(k)),
      byPhi: 0,
    };
  }

  /** Where debiased CT sends one of `starts`, and the expected cost of the trip. */
  function heldPlanFrom(index, starts, partners) {
    const rows = distances(starts, partners);
    const unit = mean(rows.map(mean)) || 1;
    const plan = heldPlan(rows[index], unit);
    return { plan, cost: plan.reduce((sum, p, j) => sum + (p * rows[index][j]) / unit, 0) };
  }

  /** Where the navigator sends the point (x, y), and the expected cost of the trip. */
  function planFrom(x, y, partners, phi) {
    const plan = new Float64Array(partners.length / 2);
    const cost = navigate(x, y, partners, Math.exp(-phi) / 2, new Float64Array(plan.length), plan);
    return { plan, cost };
  }

  const losses = { ctLoss, debiasedLoss, planFrom, heldPlanFrom };
  Object.assign((globalThis.ctPlayground ??= {}), losses);
}
