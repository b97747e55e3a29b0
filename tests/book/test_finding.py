"""Search, downloads and enlarged figures, in the built book opened from disk."""

import nbformat
import pytest
from playwright.sync_api import expect


@pytest.fixture(scope="module")
def page(browser):
    """A phone, offline."""
    problems = []
    phone = {"viewport": {"width": 390, "height": 800}, "has_touch": True}
    with browser.new_context(offline=True, **phone) as context:
        page = context.new_page()
        page.route("**/mathjax/*", lambda route: route.fulfill(body=""))  # slow to load
        page.on("console", lambda m: m.type == "error" and problems.append(m.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        yield page
    assert problems == []


@pytest.fixture
def search(page, html):
    """Types a query, and returns each result's address and excerpt."""
    if "search.html" not in page.url:
        page.goto((html / "search.html").as_uri())

    def search(query):
        box = page.locator(".bd-search-container input")
        box.fill(query)
        with page.expect_navigation():
            box.press("Enter")
        script = (
            "all => all.map(li => [li.firstChild.getAttribute('href'), li.lastChild.innerText])"
        )
        return page.locator("ul.search li").evaluate_all(script)

    return search


@pytest.mark.parametrize(
    ("typed", "written"), [("figure7", "Fig. 7"), ("frechet", "Fréchet"), ("sinkh", "Sinkhorn")]
)
def test_a_query_need_not_be_spelt_as_in_the_text(search, typed, written):
    loose, exact = ({link.partition("#")[0] for link, _ in search(q)} for q in (typed, written))
    assert loose & exact


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("perceptual CT", "pretrained ResNet-18"),
        ("coverage", "fraction of real images"),
        ("debiased CT", "CT with itself"),
        ("backward cost", "starts from each sample"),
        ("navigator", "rule that chooses"),
        ("frechet distance", "two Gaussians"),
        ("Sinkhorn step", "rescaling"),
    ],
)
def test_a_term_leads_to_its_definition(search, page, query, words):
    assert words in search(query)[0][1]
    page.locator("ul.search a").first.click()
    expect(page.locator("dt:target + dd")).to_contain_text(words)
    expect(page.locator("dt:target")).to_be_in_viewport()


def test_cells_are_separate_words_and_folded_code_is_not_searched(search):
    excerpts = dict(search("generator forward cost backward cost perfect"))
    assert (
        "generator forward cost backward cost perfect"
        in (excerpts["book/navigators.html#two-costs"])
    )
    assert search("legend_above LineCollection") == []
    assert search("CosineAnnealingLR") != []  # in code that is shown


def test_a_query_stays_text(search, page):
    assert search("<i>zzyzx</i> constructor (") == search("the") == []
    search("<i>zzyzx</i>")
    expect(page.locator("#search-results")).to_contain_text("No page matches “<i>zzyzx</i>”")


@pytest.mark.parametrize("link", [".ct-download a", "a.btn-download-notebook-button"])
def test_a_notebook_is_saved_from_disk(page, html, link):
    page.goto((html / "book/from_nothing.html").as_uri())
    with page.expect_download() as download:
        page.locator(link).dispatch_event("click")
    assert download.value.suggested_filename == "from_nothing.ipynb"
    saved = nbformat.read(download.value.path(), as_version=4)
    assert saved == nbformat.read(html / "_sources/book/from_nothing.ipynb", as_version=4)
    assert any(cell.source.startswith("*The loss of each batch") for cell in saved.cells)


@pytest.mark.parametrize("name", ["minibatch", "from_nothing"])
def test_a_tap_enlarges_a_figure_at_the_spot_and_another_closes_it(page, html, name):
    page.goto((html / f"book/{name}.html").as_uri())
    for slider in page.locator(".ct-sliders input").all():
        slider.press("Home")
    small, large = page.locator("article img").first, page.locator("dialog[open] img")
    width = small.bounding_box()["width"]
    small.tap(position={"x": 0.9 * width, "y": 20})
    box = large.bounding_box()
    assert box["width"] > 2 * width and box["x"] < -width
    assert large.evaluate("image => image.src") == small.evaluate("image => image.src")
    page.touchscreen.tap(200, 400)
    expect(large).to_have_count(0)

    page.locator(".ct-enlarge").first.press("Enter")
    page.keyboard.press("ArrowRight")
    expect(large).to_have_attribute("alt", small.get_attribute("alt"))
    page.keyboard.press("Escape")
    expect(large).to_have_count(0)
    assert page.url.endswith(f"{name}.html")
