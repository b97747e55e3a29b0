"""The playground: its maths against ctlib, and its behaviour through the built pages' controls."""

import re
from contextlib import ExitStack
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest
import torch
from playwright.sync_api import expect
from scipy.spatial.distance import cdist

import ctlib
from ctlib.data.points import load_toy
from ctlib.data.toy import TOYS_2D, toy_mixture
from ctlib.metrics.toy import NEAR, mode_metrics, sliced_wasserstein
from ctlib.transport.debiased import TEMPERATURES
from ctlib.transport.navigators import dense_layers

PATIENCE = 60_000  # milliseconds, so that a busy machine fails nothing
expect.set_options(timeout=PATIENCE)


class Playground:
    """A page's playground, as a reader meets it."""

    def __init__(self, page):
        self.page = page
        self.root = page.locator("#ct-playground")
        self.scene = self.root.locator(".ctp-scene")
        self.note = self.root.locator("[data-note]:visible")
        self.reading = self.root.locator("#ctp-reading")

    def __getitem__(self, name):
        return self.root.locator(f"[name={name}]")

    def press(self, label):
        self.root.get_by_role("button", name=label, exact=True).click()

    def frames(self, count=2):
        wait = "async n => { while (n--) await new Promise(requestAnimationFrame) }"
        self.page.evaluate(wait, count)

    def read(self, name):
        self.frames()
        text = self.root.locator(f"[data-value={name}]").text_content()
        return float(re.match(r"[-\d.]+", text)[0])

    def train(self, steps, after="step"):
        """Click ``after``, then Step, with no frame between: the run cannot depend on the clock."""
        script = """(root, [first, count]) => {
            root.querySelector(`[name=${first}], [data-experiment=${first}]`).click();
            while (count--) root.querySelector("[name=step]").click();
        }"""
        self.root.evaluate(script, [after, steps // 20 - (after == "step")])

    def watch(self, steps, *names):
        """Five readings of each name, spread over ``steps``, as one alone may catch a flicker."""
        readings = []
        for _ in range(5):
            self.train(steps // 5)
            readings.append([self.read(name) for name in names])
        return np.transpose(readings)

    def runs_on(self):
        target = self.read("step") + 20
        script = "n => document.querySelector('[data-value=step]').textContent >= n"
        self.page.wait_for_function(script, arg=target, timeout=PATIENCE)

    def rests(self):
        self.frames()
        before = self.read("step")
        self.frames(10)
        return self.read("step") == before

    def picture(self, selector=".ctp-scene"):
        self.frames()
        return self.root.locator(selector).evaluate("canvas => canvas.toDataURL()")

    def spot(self, across, down):
        width = self.scene.bounding_box()["width"]
        return {"x": across * width, "y": down * width}

    def link(self):
        """The page's address, which the release of any key brings up to date."""
        self.page.keyboard.press("Shift")
        return self.page.evaluate("location.href")

    def dots(self):
        return re.findall("....", parse_qs(urlsplit(self.link()).query).get("drawing", [""])[0])

    def message(self, name):
        return self.root.locator(f"[data-message={name}]")

    def drag(self, *places):
        self.scene.hover(position=self.spot(*places[0]))
        self.page.mouse.down()
        for place in places[1:]:
            self.scene.hover(position=self.spot(*place))
        self.page.mouse.up()


@pytest.fixture(scope="module")
def bare(browser, html):
    """A page for calling the scripts directly."""
    with browser.new_context(reduced_motion="reduce") as context:
        page = context.new_page()
        page.goto((html / "book/playground.html").as_uri())
        yield page


@pytest.fixture
def visit(browser, html):
    """Opens a playground offline. Reduced motion, the default here, makes it wait at step 0."""
    problems = []
    with ExitStack() as contexts:

        def visit(query="", name="playground", url=None, **options):
            defaults = {"reduced_motion": "reduce", "viewport": {"width": 1280, "height": 1000}}
            context = browser.new_context(offline=True, **defaults | options)
            page = contexts.enter_context(context).new_page()
            page.set_default_timeout(PATIENCE)
            # MathJax takes most of the time that a page needs to load, and test_book.py covers it.
            page.route("**/mathjax/*", lambda route: route.fulfill(body=""))
            page.on("console", lambda m: m.type == "error" and problems.append(m.text))
            page.on("pageerror", lambda error: problems.append(str(error)))
            page.goto(url or (html / f"book/{name}.html").as_uri() + query)
            return Playground(page)

        yield visit
    assert problems == []


def flat(points):
    return points.flatten().tolist()


def close(got, wanted):
    wanted = wanted.detach().numpy()
    np.testing.assert_allclose(np.reshape(got, wanted.shape), wanted, rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("sizes", [(1, 1), (1, 5), (30, 17)])
@pytest.mark.parametrize(("phi", "rho"), [(1, 0.5), (-1.5, 0), (-1.5, 1), (-4, 0.3), (-8, 0.75)])
def test_the_loss_its_gradients_and_the_plans_are_ctlibs(bare, sizes, phi, rho):
    real, fake = (torch.randn(size, 2, dtype=torch.float64) for size in sizes)
    script = """([real, fake, phi, rho]) => {
        const { byFake, ...numbers } = ctPlayground.ctLoss(real, fake, phi, rho);
        const plan = ([x, y], partners) => [...ctPlayground.planFrom(x, y, partners, phi).plan];
        return { ...numbers, byFake: [...byFake], plans: [plan(real, fake), plan(fake, real)] };
    }"""
    got = bare.evaluate(script, [flat(real), flat(fake), phi, rho])

    navigator = ctlib.GaussianNavigator(phi).double()
    loss = ctlib.ct_loss(real, fake.requires_grad_(), navigator, rho)
    loss.backward()
    costs = ctlib.ct_costs(real, fake, navigator)
    forward_plan, backward_plan = ctlib.ct_plans(real, fake, navigator)
    close(got["loss"], loss)
    close(got["forward"], costs.forward)
    close(got["backward"], costs.backward)
    close(got["byFake"], fake.grad)
    close(got["byPhi"], navigator.log_variance.grad)
    close(got["plans"][0], forward_plan[0])
    close(got["plans"][1], backward_plan[:, 0])


@pytest.mark.parametrize("rho", [0, 0.2, 0.5, 1])
@pytest.mark.parametrize(("twins", "scale"), [(False, 1), (True, 0.5), (True, 5)])
def test_the_debiased_loss_its_gradient_and_its_plan_are_ctlibs(bare, rho, twins, scale):
    real, fake = (torch.randn(size, 2, dtype=torch.float64) for size in (9, 14))
    real, fake = torch.eye(3, 2).double().repeat(4, 1) if twins else real, scale * fake
    script = """([real, fake, rho]) => {
        const { loss, byFake } = ctPlayground.debiasedLoss(real, fake, rho);
        return [loss, [...byFake], [...ctPlayground.heldPlanFrom(3, real, fake).plan]];
    }"""
    got = bare.evaluate(script, [flat(real), flat(fake), rho])
    loss = ctlib.debiased_ct_loss(real, fake.requires_grad_(), rho=rho, sinkhorn_steps=0)
    loss.backward()
    distance = torch.cdist(real, fake)
    plan = sum((-distance[3] / distance.mean() / t).softmax(dim=0) for t in TEMPERATURES) / 2
    for found, due in zip(got, (loss, fake.grad, plan), strict=True):
        close(found, due)


@pytest.mark.parametrize("query", ["rho=1&batch=32", "batch=2", "rho=1&batch=2"])
def test_no_setting_of_debiased_ct_empties_the_picture_for_good(bare, query):
    script = """query => {
        const { settings } = ctPlayground.fromQuery(query);
        const trainer = new ctPlayground.Trainer(settings);
        return [{}, { rho: 0.5, batch: 32 }].map(changes => {
            Object.assign(settings, changes);
            for (let k = 0; k < 1000; k++) trainer.step();
            return [...trainer.samples()].map(value => Math.abs(value) / trainer.reach);
        });
    }"""
    during, after = np.array(bare.evaluate(script, f"debiased=true&{query}"))
    assert during.max() < 30 and (after < 1).mean() > 0.95


def test_the_generators_gradient_and_three_updates_are_torchs(bare):
    batches = torch.randn(3, 2, 12, 2, dtype=torch.float64)
    script = """batches => {
        const { Trainer, ctLoss, fromQuery } = ctPlayground;
        const trainer = new Trainer(fromQuery("rho=0.3&phi=-1&learn=true").settings);
        const { generator, generatorAdam, navigatorAdam } = trainer;
        const steps = batches.map(([real, noise]) => {
            const [weights, trace] = [[...generator.weights], generator.forward(noise)];
            const { byFake } = ctLoss(real, trace.at(-1), trainer.phi, 0.3);
            const gradient = [...generator.backward(trace, byFake)];
            trainer.descend(real, noise);
            return { weights, gradient, updated: [...generator.weights], phi: trainer.phi };
        });
        const adams = [generatorAdam, navigatorAdam].map(adam =>
            ({ lr: adam.rate, betas: [adam.beta1, adam.beta2], weight_decay: adam.decay }));
        return { steps, adams, widths: generator.layers.slice(1).map(layer => layer.inputs) };
    }"""
    got = bare.evaluate(script, batches.flatten(2).tolist())

    generator = dense_layers([2, *got["widths"], 2], batch_norm=False, slope=0.1).double()
    navigator = ctlib.GaussianNavigator(-1).double()
    weights = list(generator.parameters())
    start = torch.tensor(got["steps"][0]["weights"], dtype=torch.float64)
    torch.nn.utils.vector_to_parameters(start, weights)
    groups = zip((weights, navigator.parameters()), got["adams"], strict=True)
    adam = torch.optim.AdamW([{"params": params} | options for params, options in groups])
    for (real, noise), step in zip(batches, got["steps"], strict=True):
        adam.zero_grad()
        ctlib.ct_loss(real, generator(noise), navigator, 0.3).backward()
        close(step["gradient"], torch.cat([weight.grad.flatten() for weight in weights]))
        adam.step()
        close(step["updated"], torch.nn.utils.parameters_to_vector(weights))
        close(step["phi"], navigator.log_variance)


def test_the_arrows_point_down_ctlibs_gradient(bare):
    script = """() => {
        const trainer = new ctPlayground.Trainer(ctPlayground.fromQuery("batch=8").settings);
        const fake = trainer.samples();
        return [trainer.real, fake, trainer.pulls(fake)].map(points => [...points.slice(0, 16)]);
    }"""
    real, fake, pulls = torch.tensor(bare.evaluate(script), dtype=torch.float64).view(3, 8, 2)
    fake = fake.clone().requires_grad_()
    ctlib.ct_loss(real, fake, ctlib.GaussianNavigator(-1.5).double()).backward()
    close(pulls.numpy(), -8 * fake.grad)


@pytest.mark.parametrize("name", [*TOYS_2D, "rare_mode"])
def test_the_data_are_ctlibs(bare, name):
    points = bare.evaluate("name => [...ctPlayground.DATA_SETS[name].make().points]", name)
    points = np.reshape(points, (-1, 2))
    data = load_toy("8gaussians", rare_weight=0.05) if name == "rare_mode" else load_toy(name)
    assert np.quantile(cdist(points, data.items).min(axis=1), 0.99) < 0.04
    if data.mixture:
        metrics = mode_metrics(points, data.mixture)
        assert metrics.weight_error < 0.06 and metrics.spread == pytest.approx(1, abs=0.05)
    else:
        assert sliced_wasserstein(data.items, points, directions=50) < 0.04


def test_the_metrics_are_as_the_page_says(bare):
    ring, rng = toy_mixture("8gaussians"), np.random.default_rng(0)
    real = ring.sample(300)
    fake = np.repeat(ring.means, [200, 100, 60, 30, 8, 2, 0, 0], axis=0)
    fake += rng.normal(0, 0.1, fake.shape)
    script = """([real, fake, radius]) => ({
        ...ctPlayground.modeMetrics(fake, ctPlayground.DATA_SETS["8gaussians"].make().mixture),
        ...ctPlayground.precisionRecall(real, fake, radius),
    })"""
    got = bare.evaluate(script, [flat(real), flat(fake), NEAR])
    wanted, near = mode_metrics(fake, ring), cdist(real, fake) <= NEAR
    assert got["modes"] == wanted.modes_found < 6
    assert got["weightError"] == pytest.approx(wanted.weight_error)
    assert got["precision"] == pytest.approx(near.any(axis=0).mean())
    assert got["recall"] == pytest.approx(near.any(axis=1).mean())


def test_a_reader_drops_modes_and_covers_them_with_the_slider_alone(visit):
    playground = visit(name="index")
    assert playground.watch(600, "modes").max() == 8
    forward = playground.read("forward")
    playground["rho"].press("Home")
    playground.train(800)
    assert playground.read("modes") <= 5 and playground.read("forward") > 2 * forward
    assert playground.read("recall") < playground.read("precision")
    expect(playground.note).to_contain_text("Raise")
    playground["rho"].click()  # the middle of the track
    assert playground.watch(600, "modes").max() == 8
    assert (playground.read("rho"), playground.read("step")) == (0.5, 2000)


def test_the_guided_experiments_do_what_they_say(visit):
    playground = visit("?data=half_moons&batch=4&learn=true")
    playground.train(200, after="collapse")
    assert 1 <= playground.read("modes") <= 3
    expect(playground.root.locator("[data-note=collapse]")).to_be_visible()

    playground.train(500, after="cover")
    modes, kept = playground.watch(500, "modes", "weightError")
    assert modes.max() == 8
    expect(playground.root.locator("[data-note=collapse]")).to_be_hidden()

    playground.train(300, after="forget")
    modes, forgotten = playground.watch(800, "modes", "weightError")
    assert modes.max() == 8 and forgotten.mean() > 1.5 * kept.mean()

    playground.train(300, after="huddle")
    assert playground.read("recall") < 10
    playground.train(400, after="debias")
    recall, error = playground.watch(300, "recall", "weightError")
    assert recall.mean() > 50 and error.mean() < forgotten.mean()
    assert playground["debiased"].is_checked() and playground["phi"].is_disabled()

    playground.press("Make it cover")
    playground.runs_on()


def test_the_note_follows_the_debiased_box_and_the_sliders(visit):
    playground = visit()
    expect(playground.note).to_contain_text("watch it give up")
    playground["debiased"].check()
    expect(playground.note).to_contain_text("keeps its modes at any")
    playground.train(0, after="debias")
    playground.press("Pause")
    playground["debiased"].uncheck()
    expect(playground.note).to_contain_text("toward the middle")
    for name, value, note in [
        ("phi", "-8", "forget"),
        ("phi", "-1.5", "none"),
        ("rho", "0.9", "cover"),
        ("rho", "0", "collapse"),
        ("batch", "1", "small"),
    ]:
        playground[name].fill(value)
        expect(playground.note).to_have_attribute("data-note", note)


@pytest.mark.parametrize("rho", [0, 1])
def test_debiased_ct_keeps_its_modes_at_either_end_of_rho(visit, rho):
    playground = visit()
    playground.train(500)
    playground["debiased"].check()
    playground["rho"].fill(str(rho))
    playground.train(400)
    assert playground.read("modes") == 8


def test_more_to_try_starts_from_the_papers_ct_after_the_guided_experiments(visit):
    playground = visit()
    links = playground.page.locator("#more-to-try td a")
    names, values = (
        ("rho", "batch", "learn", "data", "data"),
        ("1", "1", "", "rare_mode", "drawing"),
    )
    for link, name, value in zip(links.all(), names, values, strict=True):
        playground.press("Debias it")
        with playground.page.expect_navigation(url=re.compile(r"\?\w+=\w+#")):
            link.click()
        control = expect(playground[name])
        control.to_have_value(value) if value else control.to_be_checked()
        expect(playground["debiased"]).not_to_be_checked()
        expect(playground.scene).to_be_in_viewport()


def test_a_huddle_is_in_the_middle_where_ct_is_lower_than_on_the_data(bare):
    phi, samples = bare.evaluate("""() => {
        const { EXPERIMENTS, Trainer, fromQuery } = ctPlayground;
        const { settings } = fromQuery("");
        const trainer = new Trainer(settings);
        for (let k = 0; k < 600; k++) trainer.step();
        trainer.phi = Object.assign(settings, EXPERIMENTS.huddle).phi;
        for (let k = 0; k < 400; k++) trainer.step();
        return [trainer.phi, [...trainer.samples()]];
    }""")
    huddle = torch.tensor(samples).reshape(-1, 2)
    real, other = torch.tensor(ctlib.data.toy_points("8gaussians")).float().chunk(2)
    costs = [ctlib.ct_loss(real, fake, ctlib.GaussianNavigator(phi)) for fake in (huddle, other)]
    assert huddle.norm(dim=1).max() < 0.3 and costs[0] < 0.85 * costs[1]


@pytest.mark.parametrize("name", ["rho", "batch", "phi"])
def test_on_a_phone_the_picture_and_a_slider_fit_together(visit, name):
    playground = visit(viewport={"width": 360, "height": 640}, has_touch=True)
    playground[name].evaluate("input => input.scrollIntoView({block: 'end', behavior: 'instant'})")
    scene, slider = playground.scene.bounding_box(), playground[name].bounding_box()
    assert 48 <= scene["y"] < scene["y"] + scene["height"] < slider["y"] < 640


UNCOVERED = """element => {
    const { left, top, width, height } = element.getBoundingClientRect();
    const hit = (share) => document.elementFromPoint(left + width / 2, top + share * height);
    return [0.1, 0.5, 0.9].every((share) => element.contains(hit(share)));
}"""


def test_on_a_phone_nothing_covers_the_control_that_has_the_focus(visit):
    playground = visit(viewport={"width": 360, "height": 640})
    page, reached = playground.page, []
    playground["copy"].evaluate("button => { button.focus(); button.scrollIntoView() }")
    while "play" not in reached:
        page.keyboard.press("Shift+Tab")
        playground.frames()
        reached.append(page.locator(":focus").get_attribute("name"))
        assert page.locator(":focus").evaluate(UNCOVERED), reached
    assert {"seed", "rho", "data"} < set(reached)


def test_back_to_top_stays_away_while_the_playground_is_in_view(visit):
    playground = visit(viewport={"width": 360, "height": 640})
    page, button = playground.page, playground.page.locator("#pst-back-to-top")
    for place in ("article p >> nth=-1", "#what-you-see h2"):  # it appears on the way up
        page.locator(place).scroll_into_view_if_needed()
        playground.frames()
    expect(button).to_be_visible()
    playground.scene.scroll_into_view_if_needed()
    playground.frames()
    expect(button).to_be_hidden()


def test_it_plays_pauses_and_rests_out_of_view(visit):
    playground = visit(reduced_motion="no-preference")
    playground.runs_on()
    playground.page.locator("article p").last.scroll_into_view_if_needed()
    expect(playground.root).not_to_be_in_viewport()
    assert playground.rests()
    playground.scene.scroll_into_view_if_needed()
    playground.runs_on()

    before = playground.read("step")
    playground["batch"].press("Home")
    assert playground.read("step") > before and playground.read("batch") == 2
    playground.press("Pause")
    assert playground.rests()
    playground["play"].press("Enter")
    playground.runs_on()


def test_reset_repeats_a_run_and_every_setting_changes_it(visit):
    playground = visit()
    assert playground.rests() and playground.read("step") == 0

    def outcome():
        playground.train(40, after="reset")
        return playground.read("forward"), playground.read("backward")

    outcomes = [outcome()]
    assert outcome() == outcomes[0] and playground.read("step") == 40
    charts = [f"[data-chart={name}] canvas" for name in ("costs", "quality", "modes", "weights")]
    pictures = [playground.picture(chart) for chart in charts]
    playground.press("Step")
    assert playground.read("step") == 60
    assert all(playground.picture(c) != old for c, old in zip(charts, pictures, strict=True))

    for name, value in {"rho": "0.9", "batch": "3", "phi": "-1", "seed": "7"}.items():
        playground[name].fill(value)
        playground[name].blur()
        outcomes.append(outcome())
    for name in ("25gaussians", "swiss_roll", "half_moons", "rare_mode"):
        playground["data"].select_option(name)
        outcomes.append(outcome())
    assert len(set(outcomes)) == len(outcomes)


def test_phi_is_learned_only_when_asked(visit):
    playground = visit("?phi=0&batch=16")
    playground.train(200)
    assert playground.read("phi") == 0
    playground["learn"].check()
    playground.train(200)
    learned = playground.read("phi")
    playground["learn"].uncheck()
    playground.train(200)
    assert playground.read("phi") == learned < 0


def test_pointing_shows_each_navigator_and_the_arrows_can_be_hidden(visit):
    playground = visit()  # at step 0 the generated points are all near the middle
    plain = playground.picture()
    playground.scene.hover(position=playground.spot(0.9, 0.5))
    expect(playground.reading).to_contain_text("Forward")
    forward = playground.picture()
    playground.scene.hover(position=playground.spot(0.5, 0.5))
    expect(playground.reading).to_contain_text("Backward")
    assert len({plain, forward, playground.picture()}) == 3
    playground.page.mouse.move(0, 0)
    assert playground.picture() == plain

    playground.scene.press("ArrowLeft")
    expect(playground.reading).to_contain_text("Backward")
    for _ in range(12):
        playground.scene.press("ArrowLeft")
    expect(playground.reading).to_contain_text("Forward")
    playground["pick"].select_option("generated")
    playground.scene.press("ArrowLeft")
    expect(playground.reading).to_contain_text("Backward")
    playground.scene.press("Escape")
    assert playground.picture() == plain

    playground["arrows"].uncheck()
    assert playground.picture() != plain


def test_a_finger_draws_data_on_a_phone_and_a_link_carries_everything(visit):
    playground = visit(viewport={"width": 360, "height": 800}, has_touch=True)
    page = playground.page
    playground.scene.tap(position=playground.spot(0.9, 0.5))
    expect(playground.reading).to_contain_text("Forward")
    playground["data"].select_option("drawing")
    playground["step"].tap()
    assert playground.read("step") == 0  # there is nothing to learn yet
    panel = playground.root.bounding_box()
    for part in playground.root.locator("button, input, select, canvas").all():
        box = part.bounding_box()
        assert box["x"] >= 0 and box["x"] + box["width"] <= panel["x"] + panel["width"] <= 360

    playground.scene.scroll_into_view_if_needed()
    box, touch = playground.scene.bounding_box(), page.context.new_cdp_session(page)
    for kind, share in (("touchStart", 0.2), ("touchMove", 0.5), ("touchMove", 0.8)):
        finger = {"x": box["x"] + share * box["width"], "y": box["y"] + share * box["height"]}
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [finger]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    playground.frames()
    dots = playground.dots()
    cells = np.array([divmod(int(dot), 100) for dot in dots])
    assert np.abs(cells[[0, -1]] - [(20, 80), (80, 20)]).max() <= 1
    playground.scene.tap(position=playground.spot(0.7, 0.6))
    expect(playground.reading).to_contain_text("navigator")
    assert playground.dots() == dots  # a tap only points

    for name, value in {"rho": "0.6", "batch": "5", "phi": "-5", "seed": "3"}.items():
        playground[name].fill(value)
    playground["learn"].check()
    playground.train(300)
    assert min(playground.read("precision"), playground.read("recall")) > 80

    copy = visit(url=playground.link())
    copy.train(300)
    for name in ("rho", "batch", "phi", "forward", "backward", "precision"):
        assert copy.read(name) == playground.read(name)

    copy.press("Clear")
    assert copy.dots() == []
    copy.scene.press("Shift+ArrowUp")
    copy.press("Step")
    assert copy.read("step") == 20


def test_a_bad_link_falls_back_to_the_defaults_and_says_so(visit):
    bad = "?data=constructor&rho=2&batch=1e9&phi=NaN&learn=maybe&drawing=<b>12</b>&seed=5"
    playground = visit(bad)
    alert = playground.root.get_by_role("alert").first
    expect(alert).to_contain_text("no valid data, rho, batch, phi, learn, drawing:")
    playground.press("Step")
    assert playground.read("forward") > 0
    playground["arrows"].uncheck()
    usual = "?data=8gaussians&batch=100&phi=-1.5&learn=false&debiased=false&rho=0.5"
    assert f"{usual}&seed=5&" in playground.link()


@pytest.mark.parametrize("drawing", ["", "20305060"])
def test_a_link_without_the_newer_settings_still_opens(visit, drawing):
    query = f"?data=drawing&batch=16&phi=-3&learn=true&rho=0.25&seed=9&drawing={drawing}"
    playground = visit(query + "#ct-playground")
    expect(playground.root.locator(".ctp-problem")).to_be_hidden()
    assert [playground.read(name) for name in ("batch", "phi", "rho")] == [16, -3, 0.25]
    assert playground["seed"].input_value() == "9" and playground["arrows"].is_checked()
    playground.press("Step")
    assert playground.read("step") == (20 if drawing else 0)


def test_a_bad_seed_is_explained_and_leaves_the_run_alone(visit):
    playground = visit("?seed=5")
    playground.press("Step")
    for text in ("-4", "1.5", "1000000", "seven", ""):
        playground["seed"].fill(text)
        playground["seed"].press("Enter")
        expect(playground.message("seed")).to_contain_text("The run keeps seed 5.")
        expect(playground["seed"]).to_have_attribute("aria-invalid", "true")
        assert playground.read("step") == 20
        playground["seed"].fill(" 5 ")
        playground["seed"].press("Enter")
        expect(playground.message("seed")).to_be_empty()


def test_the_readout_counts_the_modes_in_the_picture_between_two_records(bare):
    script = """() => {
        const { Trainer, fromQuery, showRun } = ctPlayground;
        const root = document.getElementById("ct-playground");
        const pen = root.querySelector(".ctp-scene").getContext("2d");
        const { settings } = fromQuery("batch=32");
        const trainer = new Trainer(settings);
        let drawn;
        pen.fillText = (text) => { if (/modes/.test(text)) drawn = text };
        return Array.from({ length: 40 }, () => {
            for (let k = 0; k < 7; k++) trainer.step();
            showRun(root, { settings, trainer });
            return [drawn, root.querySelector("[data-value=modes]").textContent + " modes"];
        });
    }"""
    drawn, read = zip(*bare.evaluate(script), strict=True)
    assert drawn == read and len(set(drawn)) > 2


def test_the_address_follows_every_control_and_a_reload_keeps_them(visit):
    playground = visit()
    page = playground.page
    entries = page.evaluate("history.length")
    playground["data"].select_option("drawing")
    playground.drag((0.2, 0.2), (0.6, 0.4))
    dots = playground.dots()
    values = {"data": "half_moons", "pick": "data"}
    for name, value in values.items():
        playground[name].select_option(value)
    playground["learn"].check()
    playground["arrows"].uncheck()
    for name, value in (typed := {"seed": "3", "rho": "0.6", "batch": "5", "phi": "-5"}).items():
        playground[name].fill(value)
    page.wait_for_function("location.search.includes('phi=-5&')")  # with no key or click after it

    page.reload()
    assert {name: playground[name].input_value() for name in values | typed} == values | typed
    assert playground["learn"].is_checked() and not playground["arrows"].is_checked()
    assert playground.dots() == dots != [] and page.evaluate("history.length") == entries


def test_back_and_then_reload_keeps_the_drawing(visit):
    playground = visit("?data=drawing")
    page = playground.page
    page.locator(".bd-toc a", has_text="More to try").click()
    playground.drag((0.2, 0.2), (0.6, 0.4))
    dots = playground.dots()
    page.go_back()
    playground.frames()
    page.reload()
    assert "#" not in page.url and playground.dots() == dots != []


def test_every_clicked_dot_of_a_large_drawing_stays_in_the_picture(visit):
    block = "".join(f"{x:02}{y:02}" for x in range(5, 95) for y in range(5, 11))
    playground = visit(f"?data=drawing&arrows=false&drawing={block}")
    is_orange = """(canvas, { x, y }) => {
        const [red, , blue] = canvas.getContext("2d").getImageData(x - 10, y - 10, 20, 20).data
            .reduce((sums, value, k) => (sums[k % 4] += value, sums), [0, 0, 0, 0]);
        return red > blue + 2000;
    }"""
    spots = [playground.spot(0.08 + 0.1 * k, 0.12) for k in range(9)]
    for count, spot in enumerate(spots, start=1):
        playground.scene.click(position=spot)
        playground.page.mouse.move(0, 0)
        playground.frames()
        seen = [playground.scene.evaluate(is_orange, each) for each in spots]
        assert seen == [k < count for k in range(len(spots))]


def test_the_button_copies_the_link_and_the_run_goes_on(visit):
    playground = visit(permissions=["clipboard-read", "clipboard-write"])
    playground["rho"].fill("0.2")
    playground.train(40)
    playground.press("Copy link")
    expect(playground.message("link")).to_have_text("Link copied.")
    link = playground.page.evaluate("navigator.clipboard.readText()")
    assert link == playground.link() + "#ct-playground" and "rho=0.2&" in link
    assert playground.read("step") == 40

    playground.page.evaluate("() => { navigator.clipboard.writeText = () => Promise.reject() }")
    playground.press("Copy link")
    expect(playground.message("link")).to_contain_text(link)


def test_a_full_drawing_says_so_and_undo_takes_back_each_stroke(visit):
    playground = visit("?data=drawing")
    expect(playground["undo"]).to_be_disabled()
    playground.drag((0.1, 0.05), (0.5, 0.05), (0.9, 0.05))
    first = playground.dots()
    playground.drag(*[(0.05 + 0.9 * (k % 2), 0.1 + 0.08 * k) for k in range(10)])
    full = playground.dots()
    expect(playground.reading).to_contain_text("navigator")  # the pointer is still on the picture
    expect(playground.message("drawing")).to_contain_text("full")
    expect(playground.message("drawing")).to_be_in_viewport()
    playground.drag((0.1, 0.95), (0.9, 0.95))  # adds nothing, so there is nothing to undo

    playground.press("Clear")
    for before in (full, first, []):
        playground.press("Undo")
        assert playground.dots() == before
    expect(playground.message("drawing")).to_be_empty()
    expect(playground["undo"]).to_be_disabled()


def test_the_caption_is_announced_when_the_pointer_moves_and_not_as_it_trains(visit):
    playground = visit()
    status = playground.root.get_by_role("status").filter(has_text="navigator")
    playground.scene.press("ArrowLeft")
    expect(status).to_have_count(1)
    said = status.text_content()
    assert said == playground.reading.text_content()
    playground.train(100)
    playground.frames()
    assert status.text_content() == said != playground.reading.text_content()


def test_a_paused_picture_follows_the_theme(visit):
    playground = visit(color_scheme="light")
    light = playground.picture()
    playground.page.emulate_media(color_scheme="dark")
    expect(playground.page.locator("html")).to_have_attribute("data-theme", "dark")
    assert playground.picture() != light


def test_only_two_pages_load_the_scripts(html):
    pages = {p.stem for p in html.rglob("*.html") if "playground/app.js" in p.read_text("utf-8")}
    assert pages == {"index", "playground"}
