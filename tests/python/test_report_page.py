"""The HTML report, in headless Chromium."""

import itertools
import json
import re

import pytest

import fuseplan
from bench.planning.families import family_path
from browser import Browser
from hostile_names import HOSTILE, hostile_model
from support import EXAMPLE, RELEASE_TOOL, REPOSITORY, output, plan_json, run

# The one thing that `explain` says and the page does not.
MARGIN = re.compile(r" (The best plan with it .*?(slower|faster|time)|No plan has .*? pins)\.")
LEAD = "#explanation .lead"


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.close()


@pytest.fixture
def page(chromium, tmp_path):
    """`page(model, *options)` opens a plan's page. No page may complain or fetch anything."""
    names = (tmp_path / f"plan{number}.html" for number in itertools.count())

    def show(model, *options, window=(), **how):
        path = next(names)
        output("plan", model, *options, "-o", path, **how)
        chromium.open(path, *window)
        return chromium

    yield show
    assert chromium.complaints() == []


def data_of(model, *options):
    html = output("plan", model, *options, "--format", "html", tool=RELEASE_TOOL)
    return json.loads(re.search(r'id="data">(.*?)</script>', html, re.DOTALL)[1])


def explained(model, node, *options):
    """Returns what the page should say of a node, and whether `explain` says more."""
    text = output("explain", model, f"#{node}", *options, tool=RELEASE_TOOL)
    abridged, margins = MARGIN.subn("", " ".join(text.split("\nTarget:")[0].split()))
    return abridged, margins > 0


def on_show(browser):
    return " ".join(browser.texts("#explanation > *")), browser.texts("#left-out") != [""]


def column(browser, number):
    return browser.texts(f"#rows td:nth-child({number})")


def search(browser, words):
    browser.evaluate("document.activeElement.blur()")
    browser.press("/")
    browser.type(words)


@pytest.mark.parametrize(("target", "base"), [("cpu", "from"), ("ort", "runtime alone:")])
def test_the_totals_are_those_of_the_text(page, target, base):
    browser, text = page(EXAMPLE, "--target", target), output("plan", EXAMPLE, "--target", target)
    heading, table, *_ = text.split("\n\n")
    rows = [[*re.split(r"\s\s+", line.strip()), ""][:4] for line in table.splitlines()[1:]]
    assert browser.texts("#totals > div") == [
        f"{n}{b}{base} {a} {change}" for n, a, b, change in rows
    ]
    first = " ".join(heading.partition("Sizes:")[0].split())
    assert ": ".join(browser.texts("#title, #heading :first-child")) == first
    assert browser.texts("#notes p")[0] in text


def test_a_fusion_that_the_runtime_makes_by_itself_saves_nothing(page):
    browser = page(EXAMPLE, "--target", "ort")
    search(browser, "fused kind:layer_norm")
    apart, fused, saves = (column(browser, number)[0] for number in (6, 7, 8))
    assert (apart != fused, saves.split()[0]) == (True, "0")


def test_the_shares_and_the_roofline_hold_every_kernel(page):
    browser, plan = page(EXAMPLE), plan_json(EXAMPLE)
    left_out = re.search(
        r"(?P<before>\d+) before, (?P<after>\d+)", browser.texts("#roofline-note")[0]
    )
    for side in ("before", "after"):
        counts = re.findall(r"×(\d+)", " ".join(browser.texts(f"#time-{side} .clipped")))
        dots = re.findall(r"(\d+) kernel", " ".join(browser.texts(f"circle.{side}")))
        assert sum(map(int, counts)) == plan[side]["kernels"]
        assert sum(map(int, dots)) + int(left_out[side]) == plan[side]["kernels"]
    browser.click("#time-after button")
    assert column(browser, 2) == ["attention"] * 4


def test_a_click_on_a_node_gives_its_explanation(page):
    browser = page(EXAMPLE)
    node = browser.evaluate("document.querySelector('[data-node]').dataset.node")
    browser.click(f"[data-node='{node}']")
    assert on_show(browser) == explained(EXAMPLE, node)
    assert browser.texts(".chips .selected") == browser.texts(f"[data-node='{node}']")
    browser.click("#links button:last-of-type")
    assert on_show(browser) != explained(EXAMPLE, node)


@pytest.mark.parametrize(
    "options", [(), ("--target", "h100"), ("--kernels", "x"), ("--ban", "attention")], ids=str
)
def test_the_page_words_each_node_as_explain_does(options):
    data = data_of(EXAMPLE, *options)
    for node in range(0, len(data["nodes"]), 19):
        entry = data["nodes"][node]
        text = " ".join(data["paragraphs"][id_].strip() for id_ in entry["explanation"])
        assert (text, "abridged" in entry) == explained(EXAMPLE, node, *options)


def test_the_page_gives_the_command_for_what_it_leaves_out(page):
    browser = page(EXAMPLE)
    search(browser, "overlap add_layer_norm")
    browser.press("Enter")
    node = column(browser, 4)[0]
    assert browser.texts("#left-out code") == [f"fuseplan explain MODEL '{node}'"]
    assert "The best plan with it" in " ".join(output("explain", EXAMPLE, node).split())
    browser.press("Escape")
    assert browser.texts("#left-out") == [""]


@pytest.mark.parametrize(("options", "is_above"), [((), False), (("--kernels", "x"), True)])
def test_a_dot_above_the_roof_is_explained(page, options, is_above):
    note = page(EXAMPLE, *options).texts("#roofline-note")[0]
    assert ("above the roof" in note) == is_above


def test_the_table_is_searched_and_sorted(page):
    browser, plan = page(EXAMPLE, "--target", "ort"), plan_json(EXAMPLE, "--target", "ort")
    entries = plan["fusions"] + plan["rejected"]
    while len(column(browser, 1)) < len(entries):
        browser.click("#more")
    assert sorted(zip(column(browser, 1), column(browser, 2), strict=True)) == sorted(
        (entry.get("reason", "fused"), entry["kind"]) for entry in entries
    )

    search(browser, "LAYER.2 layer_norm")
    assert 0 < len(column(browser, 1)) < 50
    assert all("layer_norm" in row for row in browser.texts("#rows td:nth-child(2)"))
    search(browser, "layer.2/")
    for descending in (True, False):
        browser.click("th:nth-child(5) button")
        sizes = [int(size) for size in column(browser, 5)]
        assert len(set(sizes)) > 1
        assert sizes == sorted(sizes, reverse=descending)
    search(browser, "no such thing")
    assert (column(browser, 1), browser.texts("#matches")) == ([], ["Nothing matches."])


def test_a_refusal_gives_its_reason_and_a_removed_node_can_be_found(page):
    browser = page(EXAMPLE, "--ban", "attention")
    search(browser, "banned attention")
    browser.click("#rows tr")
    assert on_show(browser)[0].startswith("This attention was refused (banned): ")
    assert len(browser.texts(".marked")) > 1
    search(browser, "constant_1")
    browser.press("Enter")
    assert "follows from weights and sizes alone" in on_show(browser)[0]


def check_fit(browser):
    """Nothing scrolls sideways, and no box of the graph lies on another."""
    for part in ("document.documentElement", "byId('graph')"):
        assert browser.evaluate(f"{part}.scrollWidth") == browser.evaluate(f"{part}.clientWidth")
    frames = "[...document.querySelectorAll('#graph, .box')].map(e => e.getBoundingClientRect())"
    view, *boxes = browser.evaluate(f"{frames}.map(frame => frame.toJSON())")
    assert len(boxes) > 8
    assert all(view["left"] <= box["left"] and box["right"] <= view["right"] for box in boxes)
    for a, b in itertools.combinations(boxes, 2):
        gaps = (a[start] - b[end] for start, end in (("left", "right"), ("top", "bottom")))
        assert max(*gaps, b["left"] - a["right"], b["top"] - a["bottom"]) > 0


@pytest.mark.parametrize("name", ["llama-dynamo", "llama-torchscript", "xenova-minilm"])
@pytest.mark.parametrize("options", [("--kernels", "x"), ("--strategy", "none")], ids=str)
def test_a_transformer_fits_across_the_window(page, zoo_path, name, options):
    check_fit(page(zoo_path(name), *options, tool=RELEASE_TOOL))


def test_the_fullest_rows_fit_and_follow_the_window(page):
    browser = page(family_path("tree", 1000), "--strategy", "none", window=(1600, 800))
    check_fit(browser)
    size = {"width": 1280, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.call("Emulation.setDeviceMetricsOverride", **size)
    browser.settle()
    check_fit(browser)


@pytest.mark.parametrize("target", ["ort", "h100"])
def test_a_generated_fusion_shows_the_kernel_of_the_dump(page, target):
    options = "--target", target, "--kernels", "x"
    browser, dump = page(EXAMPLE, *options), run("plan", EXAMPLE, *options, "--dump-after=kernels")
    search(browser, "fused kind:add_layer_norm")
    browser.press("Enter")
    browser.click("#show-kernel")
    arrays, schedule = (
        re.sub(r"(?m)^", "#   ", text) for text in browser.texts("dialog[open] pre")
    )
    assert re.search(
        r"# kernel add_layer_norm .*\n" + re.escape(f"{arrays}\n# schedule\n{schedule}\n# kernel"),
        dump.stderr + "# kernel",
    )
    browser.press("Escape")
    assert (browser.texts("dialog[open]"), len(browser.texts(".box.selected"))) == ([], 1)
    browser.evaluate("selectBox(boxes[0])")
    assert browser.texts("#show-kernel:not([hidden])") == []


def test_only_a_time_that_a_profile_measured_is_marked(page, model_file):
    model = model_file("""
        linear (float[8, 64] x, float[64, 32] w) => (float[8, 32] y) {
            product = MatMul(x, w)
            y = Softmax(product)
        }""")
    profile = "--profile", REPOSITORY / "tests/formats/profile-v1.json", "--hardware", "any"
    browser = page(model, *profile)
    browser.evaluate("listKind('nodes', 'MatMul')")
    assert browser.texts(".box:has(.measured) b") == ["MatMul"]
    assert (column(browser, 6), column(browser, 9)) == (
        browser.texts(".box .measured"),
        ["measured"],
    )
    browser = page(model)
    assert browser.texts(".box .measured, th:nth-child(9), #time-basis") == ["estimated"]


def test_the_page_of_a_tuning_shows_what_was_measured(chromium, model_file, tmp_path):
    model = model_file("""
        chain (float[64, 64] x) => (float[64, 64] y) {
            a = Abs(x)  b = Sqrt(a)  c = Neg(b)  y = Exp(c)
        }""")
    path = tmp_path / "tune.html"
    result = fuseplan.tune(model, tmp_path / "<!--<script>.onnx", seconds=0.05, report=path)
    found = result.to_dict()
    chromium.open(path)
    chromium.click(".box.fusion")

    assert chromium.texts("#tuning-heading p")[0] == str(result).splitlines()[0]
    assert str(result).endswith(chromium.texts("#loading")[0])
    assert sorted(chromium.texts("#measured-before .clipped")) == sorted(
        f"{op['op']} ×{op['before']['kernels']}" for op in found["ops"] if op["before"]
    )
    (timed,) = found["candidates"]
    assert float(column(chromium, 9)[0][:-1]) == pytest.approx(timed["speedup"], abs=0.006)
    assert chromium.texts(".box .measured") == [chromium.evaluate(f"inTime({timed['after_ns']})")]
    assert chromium.texts("#timed")[0].startswith("Measured alone, such a fusion takes ")
    assert chromium.complaints() == []


def test_layers_fold_and_unfold(page):
    browser = page(EXAMPLE, window=(1280, 4000))
    height = "document.getElementById('extent').offsetHeight"
    folded = browser.evaluate(height)
    assert browser.texts(".fold")[0].startswith("▸ 3 more like this")
    assert browser.texts(".box:has(mark) b") == ["generic"]
    browser.click(".fold")
    assert browser.evaluate(height) > 2 * folded
    browser.click("#fold-all")
    assert browser.evaluate(height) == folded

    search(browser, "attention layer.3/attention/self/softmax")
    browser.press("Enter")
    assert browser.texts(".box.selected b") == ["attention"]
    assert browser.evaluate(height) > 2 * folded


def test_everything_works_by_keyboard(page):
    browser = page(EXAMPLE)

    def tab_to(selector):
        for _ in range(30):
            browser.press("Tab")
            if browser.evaluate(f"document.activeElement.matches('{selector}')"):
                return
        pytest.fail(f"Tab does not reach {selector}")

    tab_to("circle")
    browser.press("ArrowRight", "Enter")
    assert browser.texts("circle.selected:focus")
    assert browser.texts(LEAD)
    tab_to("#graph")
    browser.press("Home")
    assert browser.texts(LEAD)[0] in ("input_ids", "token_type_ids")
    browser.press("ArrowDown", "ArrowLeft")
    assert "LayerNorm/Mul " in browser.texts(LEAD)[0]
    browser.press("Home", "ArrowDown", "ArrowDown", "Enter")
    was = browser.texts("#fold-all")
    browser.press("Enter")
    assert {*was, *browser.texts("#fold-all")} == {"Fold all", "Unfold all"}
    browser.press("End")
    assert len(browser.texts(".port.selected")) == 1
    tab_to("th button")
    browser.press("Enter")
    assert browser.texts("th[aria-sort=ascending]") == ["Decision"]
    tab_to("tbody tr")
    browser.press("ArrowDown", "Enter")
    assert browser.texts(LEAD)[0].startswith(column(browser, 3)[1])
    browser.press("Escape")
    assert browser.texts(LEAD) == []


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_narrow_window_fits_and_text_stands_out(page, scheme):
    browser = page(EXAMPLE, window=(380, 700, scheme))
    browser.click("#rows td")
    assert browser.evaluate("document.documentElement.scrollWidth") <= 380
    assert 0 < browser.evaluate("document.querySelector('.lead').getBoundingClientRect().y") < 700

    def luminance(name):
        colour = browser.evaluate(
            f"document.body.style.color = 'var(--{name})'; getComputedStyle(document.body).color"
        )
        linear = [((int(c) / 255 + 0.055) / 1.055) ** 2.4 for c in re.findall(r"\d+", colour)]
        return sum(c * weight for c, weight in zip(linear, (0.2126, 0.7152, 0.0722), strict=True))

    assert (luminance("page") > 0.5) == (scheme == "light")
    inks, papers = ("text", "quiet", "after", "good", "bad"), ("page", "card", "fused")
    for pair in itertools.product(map(luminance, inks), map(luminance, papers)):
        assert (max(pair) + 0.05) / (min(pair) + 0.05) >= 4.5


def test_hostile_names_stay_text(page, tmp_path):
    model = hostile_model(tmp_path)
    browser = page(model)
    for node, shown in enumerate(HOSTILE.values()):
        browser.evaluate(f"selectNode(nodes[{node}])")
        assert browser.texts(LEAD)[0].startswith(f"{shown} (#{node}, ")
    assert browser.texts("#title") == [str(model)]
    assert browser.evaluate("document.querySelectorAll('script, img, iframe').length") == 3


@pytest.mark.parametrize(
    "text",
    ["(float[2] x) => (float[2] x) {}", "(float[2] x) => (float[2] y) { y = made.up.Op(x) }"],
    ids=["empty", "unknown"],
)
def test_a_model_with_no_kernel_has_a_page(page, model_file, text):
    header = '<ir_version: 8, opset_import: ["" : 17, "made.up" : 1]>'
    browser = page(model_file(f"{header} g {text}"))
    assert len(browser.texts(".port")) == 2
    assert browser.texts("circle") == []


def test_ten_thousand_nodes_keep_the_page_small(page):
    browser = page(family_path("transformer", 10_000), tool=RELEASE_TOOL)
    browser.evaluate("document.getElementById('fold-all').click()")
    browser.click("#graph")
    browser.press("End")
    assert len(browser.texts(".port.selected")) == 1
    search(browser, "#9990")
    browser.press("Enter")
    assert browser.texts(LEAD)
    assert browser.evaluate("document.querySelectorAll('*').length") < 5000


def check_layout(data):
    boxes, taken = data["boxes"], {}
    for box in boxes:
        for step, x in enumerate([box["x"], *box["lane"]]):
            taken.setdefault(box["row"] + step, []).append(x)
        assert all(boxes[consumer]["row"] > box["row"] for consumer in box["consumers"])
    assert sorted(taken) == list(range(len(taken)))
    for row in taken.values():
        assert all(right - left >= 99 for left, right in itertools.pairwise(sorted(row)))


@pytest.mark.parametrize("family", ["random-local", "random-far", "fan-out", "tree", "all-outputs"])
def test_no_box_hides_another_and_edges_go_down(family):
    check_layout(data_of(family_path(family, 1000), "--strategy", "none"))


@pytest.mark.parametrize("options", [("--target", "h100"), ("--kernels", "x")], ids=str)
def test_every_fusion_of_the_zoo_is_a_box(zoo_entry, options):
    data = data_of(zoo_entry.path(), *options)
    check_layout(data)
    drawn = {}
    for id_, node in enumerate(data["nodes"]):
        if "box" in node and "kind" in data["boxes"][node["box"]]:
            drawn.setdefault(node["box"], []).append(id_)
    fusions = plan_json(zoo_entry.path(), *options, tool=RELEASE_TOOL)["fusions"]
    assert sorted(drawn.values()) == sorted(fusion["nodes"] for fusion in fusions)


def test_a_notebook_shows_the_page_apart_from_its_own(chromium, tmp_path):
    plan = fuseplan.plan(EXAMPLE, "cpu")
    assert plan.to_html() == output("plan", EXAMPLE, "--format", "html")
    host = tmp_path / "notebook.html"
    frame = plan._repr_html_()
    host.write_text(f'<!DOCTYPE html><meta charset="utf-8"><h1>Notes</h1>{frame}', "utf-8")
    chromium.open(host)
    assert chromium.texts("h1") == ["Notes"]
    assert chromium.evaluate("document.querySelector('iframe').srcdoc") == plan.to_html()
    assert chromium.evaluate("document.querySelector('iframe').contentDocument") is None
    assert chromium.complaints() == []
