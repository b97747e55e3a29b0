# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Exercises
#
# Each solution is followed by code that checks it. The exercises use the
# [two costs and the navigator](navigators.py) of conditional transport (CT). Teachers will find a
# [lesson plan](#a-class-in-90-minutes) at the end.

# %% tags=["hide-input"]
import math

import torch

import ctlib

# %% [markdown]
# ## 1. Two costs by hand
#
# The data are $\{0, 4\}$ and the generated points are $\{0, 1\}$. What are the two costs with a very
# sharp navigator, which always picks the nearest partner? Which cost notices that 4 was missed?
#
# ```{dropdown} Solution
# Forward, 0 stays and 4 goes to 1, so the cost is $(0 + 9) / 2$. Backward, both generated points go to
# 0, so it is $(0 + 1) / 2$. Only the forward cost depends on the missed point.
# ```

# %% mystnb={"code_prompt_show": "Show the check"} tags=["hide-cell"]
sharp = ctlib.GaussianNavigator(log_variance=-10.0)
fake = torch.tensor([[0.0], [1.0]])
near, far = (ctlib.ct_costs(torch.tensor([[0.0], [x]]), fake, sharp) for x in (4.0, 40.0))

assert near.forward == 9 / 2 and near.backward == 1 / 2
assert far.forward > near.forward and far.backward == near.backward

# %% [markdown]
# ## 2. No choice of partner
#
# Show that a very blunt navigator, which picks at random, gives the same expected loss as batches of
# one. What does the generator learn, and does $\rho$ matter?
#
# ```{dropdown} Solution
# In both cases $x$ and $y$ are independent, so both costs equal
#
# $$
# \mathbb E \lVert x - y \rVert^2
# = \operatorname{Var} x + \operatorname{Var} y + \lVert \mathbb E x - \mathbb E y \rVert^2.
# $$
#
# For any $\rho$, the generator does best to put every sample at the mean of the data.
# ```

# %% mystnb={"code_prompt_show": "Show the check"} tags=["hide-cell"]
torch.manual_seed(0)
real, fake = torch.randn(50, 2), 1 + 2 * torch.randn(40, 2)
blunt = ctlib.GaussianNavigator(log_variance=30.0)
variances = real.var(dim=0, correction=0).sum() + fake.var(dim=0, correction=0).sum()
expected = variances + (real.mean(dim=0) - fake.mean(dim=0)).square().sum()

assert all(torch.isclose(cost, expected) for cost in ctlib.ct_costs(real, fake, blunt))
at_the_mean = real.mean(dim=0, keepdim=True)
assert ctlib.ct_loss(real, at_the_mean, blunt) < ctlib.ct_loss(real, real, blunt)

# %% [markdown]
# ## 3. How the navigator learns
#
# Differentiate one data point's forward cost with respect to the Gaussian navigator's $\phi$. Can
# gradient descent ever raise $\phi$?
#
# ```{dropdown} Solution
# The cost is $\sum_j c_j \pi_j$, where $\pi_j \propto e^{-c_j / \varepsilon}$ and
# $\varepsilon = 2 e^\phi$. Since
# $\partial \pi_j / \partial \phi = \pi_j (c_j - \mathbb E_\pi c) / \varepsilon$, its derivative is
# $\operatorname{Var}_\pi(c) / \varepsilon$. That is never negative, so descent can only sharpen the navigator.
# ```

# %% mystnb={"code_prompt_show": "Show the check"} tags=["hide-cell"]
torch.manual_seed(0)
point, fake, phi = torch.randn(1, 2), torch.randn(40, 2), -1.0
navigator = ctlib.GaussianNavigator(phi)
ctlib.ct_costs(point, fake, navigator).forward.backward()

cost, temperature = (point - fake).square().sum(dim=1), 2 * math.exp(phi)
plan = torch.softmax(-cost / temperature, dim=0)
variance = plan @ (cost - plan @ cost).square()
assert torch.isclose(navigator.log_variance.grad, variance / temperature, rtol=1e-4)

# %% [markdown]
# ## 4. Forgetting the weights
#
# The data are nine points at 0 and one at 1. Find ten generated points whose proportions are as wrong
# as possible, but whose CT is zero with a sharp navigator. What is their
# [squared Wasserstein distance](relatives.py#optimal-transport) from the data?
#
# ```{dropdown} Solution
# Put one point at 0 and nine at 1, so that every point has a partner at distance zero. Optimal transport
# must move eight of the ten points by 1, so $W_2^2 = 8/10$.
# ```

# %% mystnb={"code_prompt_show": "Show the check"} tags=["hide-cell"]
real, fake = torch.tensor([[0.0]] * 9 + [[1.0]]), torch.tensor([[0.0]] + [[1.0]] * 9)

assert ctlib.ct_loss(real, fake, ctlib.GaussianNavigator(log_variance=-10.0)) == 0
assert (real.sort(dim=0).values - fake.sort(dim=0).values).square().mean() == 8 / 10

# %% [markdown]
# ## 5. Cover, or seek
#
# Start some points near one mode of `ctlib.data.toy_points("8gaussians")`, and let Adam move them to
# minimise CT with a fixed, fairly sharp navigator. Do they leave that mode at $\rho = 0$? At $\rho = 1/2$?
#
# ```{dropdown} Solution
# At $\rho = 0$ each point moves to its nearest data, so all stay. At $\rho = 1/2$ each missed mode pulls
# on its nearest generated points. Some modes may stay empty, because one point between two modes can
# be the partner of both.
# ```

# %% mystnb={"code_prompt_show": "Show the check"} tags=["hide-cell"]
real = torch.tensor(ctlib.data.toy_points("8gaussians", 128)).float()
modes = torch.tensor(ctlib.data.toy_mixture("8gaussians").means).float()
navigator = ctlib.GaussianNavigator(log_variance=-2.0)


def modes_reached(rho: float) -> int:
    torch.manual_seed(0)
    fake = (modes[0] + 0.1 * torch.randn(64, 2)).requires_grad_()
    optimizer = torch.optim.Adam([fake], lr=0.1)
    for _ in range(200):
        optimizer.zero_grad()
        ctlib.ct_loss(real, fake, navigator, rho).backward()
        optimizer.step()
    return int((torch.cdist(modes, fake).amin(dim=1) < 0.15).sum())


assert modes_reached(rho=0.0) == 1 and modes_reached(rho=0.5) > 2

# %% [markdown]
# ## 6. Covering too much
#
# For [two normal distributions](../toy_experiments/normal_normal.py), where the data have variance 1
# and $\phi$ is fixed, which generated variance $e^\theta$ gives the lowest forward cost?
#
# ```{dropdown} Solution
# With $s = e^\phi / (e^\theta + e^\phi)$, the forward cost is $s\,(e^\theta + s) = e^\phi (1 - s) + s^2$.
# If $e^\phi < 2$, it is lowest at $s = e^\phi / 2$, which means $e^\theta = 2 - e^\phi$. So with a sharp
# navigator, the forward cost alone asks for twice the data's variance.
# ```

# %% mystnb={"code_prompt_show": "Show the check"} tags=["hide-cell"]
variances = torch.linspace(0.01, 4, 4000, dtype=torch.float64)
for phi in (0.5, -1.0, -5.0):
    best = variances[ctlib.analytic.normal_costs(variances.log(), phi).forward.argmin()]
    assert abs(best - (2 - math.exp(phi))) < 1e-3

# %% [markdown]
# ## 7. A curve by hand
#
# The data have four equally likely classes. A generator puts half of its samples in the first, a quarter
# in the second, and a quarter in a class that does not exist. Find its highest
# [precision and recall](precision_recall.py), and both values at $\lambda = 1$.
#
# ```{dropdown} Solution
# The highest precision is $3/4$, the fraction of samples in real classes. The highest recall is $1/2$,
# because two of four classes are reached. At $\lambda = 1$ both are $\sum \min(p_X, p_Y) = 1/4 + 1/4$.
# ```

# %% mystnb={"code_prompt_show": "Show the check"} tags=["hide-cell"]
curve = ctlib.metrics.pr_curve_discrete([1, 1, 1, 1, 0], [2, 1, 0, 0, 1])
at_1 = len(curve.precision) // 2

assert math.isclose(curve.precision.max(), 3 / 4) and math.isclose(curve.recall.max(), 1 / 2)
assert math.isclose(curve.precision[at_1], 1 / 2) and math.isclose(curve.recall[at_1], 1 / 2)

# %% [markdown]
# ## A class in 90 minutes
#
# Students need Bayes' theorem, softmax, gradient descent and a browser. Have them predict each result
# before they move a slider. Many mistake the navigator for a discriminator, but it minimises the same
# loss as the generator.
#
# | Minutes | Do | Ask |
# |---|---|---|
# | 0-8 | [Fit one Gaussian to two modes](comparing.py). | Which mistake would you accept in medical scans? |
# | 8-24 | Derive the [navigators](navigators.py) and their [softmaxes](minibatch.py). | Which cost notices a missed mode? |
# | 24-48 | [Write the loss](from_nothing.py). | What if the encoder minimised it? |
# | 48-54 | [Compare the four plans](relatives.py). | What does optimal transport enforce? |
# | 54-62 | Solve exercises 1 and 4. | Can a bad generator score zero? |
# | 62-78 | Try the [playground](playground.md). | Which exercise predicted each result? |
# | 78-90 | [Drop a mode, then invent one](precision_recall.py). | Which edge of the curve moves? |
#
# For homework, set the other exercises, or have students fit [their own points](running.md#your-own-points).
