"""Real JupyterLab and the report's page, in headless Chromium. LAPTIME_SCREENSHOTS names a folder for pictures."""

import json
import os
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from support import ROOT, USES_TCP_PORTS, cli, wait_for, write_notebook
from test_framework_traces import write_known

pytestmark = [pytest.mark.timeout(300), USES_TCP_PORTS]
expect.set_options(timeout=60_000)

HOSTILE = "x = '</script><img src=x onerror=\"window.owned=1\"> $a$ b'\ntime.sleep(0.6)"


@pytest.fixture
def page():
    """Fails the test if a page reaches beyond this machine, raises an error in our script or runs a cell's markup."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--no-sandbox"])
        page = browser.new_page(viewport={"width": 1150, "height": 1500})
        page.outside = []

        def stay_local(route):
            if route.request.url.startswith(("http://127.0.0.1", "file:", "data:", "blob:")):
                route.continue_()
            else:
                page.outside.append(route.request.url)
                route.abort()

        page.route("**/*", stay_local)
        yield page
        assert page.evaluate("window.owned") is None
        browser.close()


@pytest.fixture
def lab(tmp_path):
    token = os.urandom(16).hex()
    options = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", f"--IdentityProvider.token={token}"),
        *("--expose-app-in-browser", "--LabApp.news_url=None", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    runtime = tmp_path / "runtime"
    environment = os.environ | {"JUPYTER_CONFIG_DIR": str(tmp_path / "config"), "JUPYTER_RUNTIME_DIR": str(runtime)}
    settings = tmp_path / "config/lab/user-settings/@jupyterlab"
    for name, values in {
        "apputils-extension/notification": {"fetchNews": "false"},
        "notebook-extension/tracker": {"windowingMode": "none"},
    }.items():
        (settings / name).parent.mkdir(parents=True)
        (settings / f"{name}.jupyterlab-settings").write_text(json.dumps(values))

    # The server finds its own port. One that was free a moment ago may go to another test's kernel.
    def answering_port():
        try:
            port = json.loads(next(runtime.glob("jpserver-*.json")).read_text())["port"]
            urllib.request.urlopen(f"http://127.0.0.1:{port}/api", timeout=5).close()
        except (OSError, StopIteration, ValueError):
            return None
        return port

    with subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options], env=environment, stderr=subprocess.DEVNULL
    ) as server:
        try:
            port = wait_for(answering_port, 90)
            yield lambda name: f"http://127.0.0.1:{port}/lab/tree/{name}?token={token}"
        finally:
            server.terminate()
            # On a busy machine it sometimes never finishes shutting down.
            try:
                server.wait(15)
            except subprocess.TimeoutExpired:
                server.kill()


def command(page, name, **arguments):
    page.evaluate("([name, args]) => { window.jupyterapp.commands.execute(name, args) }", [name, arguments])


def open_notebook(page, url):
    page.goto(url)
    page.wait_for_function(
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'", timeout=90_000
    )


def picture(target, name, **options):
    if folder := os.environ.get("LAPTIME_SCREENSHOTS"):
        target.screenshot(path=f"{folder}/{name}.png", **options)


def hover(page, plot, share):
    plot.scroll_into_view_if_needed()
    box = plot.bounding_box()
    page.mouse.move(box["x"] + box["width"] * share, box["y"] + 90)
    return plot.locator(".laptime-tip")


def x_range(plot):
    return plot.locator(".js-plotly-plot").evaluate("chart => chart.layout.xaxis.range")


def check_zoom(page, plot):
    whole = x_range(plot)
    hover(page, plot, 0.3)
    page.mouse.down()
    hover(page, plot, 0.4)
    hover(page, plot, 0.5)
    page.mouse.up()
    wait_for(lambda: x_range(plot)[1] - x_range(plot)[0] < whole[1] / 3)
    page.wait_for_timeout(600)
    box = plot.bounding_box()
    page.mouse.dblclick(box["x"] + box["width"] / 2, box["y"] + 90)
    wait_for(lambda: x_range(plot) == whole)


def test_the_example_in_jupyterlab(page, lab):
    shutil.copy(ROOT / "examples/tour.ipynb", "tour.ipynb")
    open_notebook(page, lab("tour.ipynb"))
    command(page, "application:toggle-left-area")
    command(page, "notebook:run-all-cells")
    plot = page.locator(".laptime-plot")
    expect(plot.locator(".scatterlayer .trace").first).to_be_attached()
    expect(page.locator(".laptime-table").first).to_contain_text("assign ×5")
    expect(page.locator(".laptime-footer").first).to_contain_text("peak")
    assert page.locator(".laptime-footer img").first.evaluate("image => image.naturalWidth") > 0
    plot.scroll_into_view_if_needed()
    picture(page, "lab-plain")
    expect(hover(page, plot, 0.62)).to_contain_text("CPU: ")
    picture(page, "lab-light")
    check_zoom(page, plot)

    light_text = plot.locator(".js-plotly-plot").evaluate("chart => chart.layout.font.color")
    command(page, "apputils:change-theme", theme="JupyterLab Dark")
    wait_for(lambda: plot.locator(".js-plotly-plot").evaluate("chart => chart.layout.font.color") != light_text)
    expect(page.locator("#jupyterlab-splash")).to_have_count(0)
    picture(page, "lab-dark")
    assert page.outside == []


@pytest.mark.slow
def test_the_library_is_stored_once_and_plots_come_back_with_the_notebook(page, lab):
    book = write_notebook(
        "%load_ext laptime\nimport time", HOSTILE, "%laptime plot", "%laptime plot --metrics cpu", "%laptime history"
    )

    def run_all_and_save():
        before = Path(book).read_text()
        command(page, "notebook:clear-all-cell-outputs")
        expect(page.locator(".laptime-table")).to_have_count(0)
        command(page, "notebook:run-all-cells")
        expect(page.locator(".laptime-table").first).to_contain_text('onerror="window.owned=1"> $a$ b')
        expect(page.locator(".laptime-plot .js-plotly-plot")).to_have_count(2)
        command(page, "docmanager:save")
        # Through the page, since requests wait for Playwright to let them pass.
        wait_for(lambda: page.wait_for_timeout(50) or ((now := Path(book).read_text()) != before and now[-2:] == "}\n"))
        assert Path(book).read_text().count("plotly-library") == 1

    open_notebook(page, lab(book))
    run_all_and_save()
    run_all_and_save()
    open_notebook(page, lab(book))
    expect(page.locator(".laptime-plot .js-plotly-plot")).to_have_count(2)
    expect(hover(page, page.locator(".laptime-plot").first, 0.9)).to_contain_text("</script><img src=x")
    assert page.locator("mjx-container").count() == 0


@pytest.mark.slow
def test_a_wrapped_kernel_has_widgets_and_a_live_view_while_the_gil_is_held(page, lab):
    cli("kernel", "install", "--wrap", "python3")
    slider = "import ipywidgets\nslider = ipywidgets.IntSlider(41); display(slider); slider.value += 1"
    hold = "import ctypes; ctypes.PyDLL(None).sleep(6)"
    open_notebook(page, lab(write_notebook(slider, "%laptime live --every 0.3", hold, kernel="laptime-python3")))
    command(page, "notebook:run-all-cells")
    expect(page.locator(".widget-readout")).to_have_text("42")
    seen = set()
    while not page.locator(".jp-CodeCell").nth(2).locator(".laptime-footer").count():
        seen.update(page.locator(".laptime-strips").all_inner_texts())
        page.wait_for_timeout(100)
    picture(page, "live")
    assert len(seen) >= 4


def test_nbconvert_keeps_footers_and_plots(page):
    book = write_notebook("%load_ext laptime\nimport time", HOSTILE, "%laptime plot", "%laptime plot")
    subprocess.run(
        [sys.executable, "-m", "nbconvert", "--execute", "--to", "html", book], check=True, capture_output=True
    )
    assert Path("book.html").read_text().count("plotly-library") == 1
    page.goto(Path("book.html").resolve().as_uri())
    expect(page.locator(".laptime-footer")).to_have_count(1)
    expect(page.locator(".laptime-plot .js-plotly-plot")).to_have_count(2)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_reports_page_stands_alone(page, scheme):
    work = "from work import *\nimport laptime, time\n"
    work += "with laptime.lap('<b onmouseover=owned=1>'): data = allocate(200); burn(0.7)"
    cli("run", "-o", "run.lap", write_notebook(work, HOSTILE, "burn(0.3); 1 / 0"))
    assert cli("report", "run.lap", "--html", "report.html").returncode == 0
    assert Path("report.html").stat().st_size < 6_000_000
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.emulate_media(color_scheme=scheme)
    page.goto(Path("report.html").resolve().as_uri())
    plot = page.locator(".laptime-plot").first
    expect(plot).to_contain_text("Memory (MiB)")
    expect(page.locator(".laptime-table").first).to_contain_text("<b onmouseover=owned=1>")
    expect(hover(page, plot, 0.15)).to_contain_text("from work import *")
    check_zoom(page, plot)
    page.get_by_role("button", name="Host's cores").click()
    expect(plot).to_contain_text("Host's cores (%)")
    picture(page, f"report-{scheme}")
    page.get_by_title("Level").select_option("system")
    expect(plot).not_to_contain_text("limit")
    assert (errors, page.outside) == ([], [])


CALLS = """import json, re, time
def parse(text): return [json.loads(line) for line in text.splitlines()]
def clean(rows): return [re.sub(r"\\s+", " ", row["note"]) for row in rows]
def load():
    time.sleep(0.05)
    return "\\n".join(json.dumps({"note": "a  b", "n": n}) for n in range(8000))
def pipeline(): return clean(parse(load()))
hostile = lambda: time.sleep(0.03)
hostile.__code__ = hostile.__code__.replace(co_qualname="</script><img src=x onerror=window.owned=1> $a$")"""


def check_calls(page):
    flame, lower = page.locator(".laptime-flame"), page.locator(".laptime-calls")
    expect(flame).to_contain_text("</script><img src=x")
    expect(page.locator(".laptime-key span")).to_contain_text(["your code", "json"])
    lower.get_by_text("Show more").click()
    expect(lower.locator("tr", has_text="loads").first).to_contain_text("8,000")
    flame.get_by_text("parse", exact=True).hover()
    expect(flame.locator("..").locator(".laptime-tip")).to_contain_text("2  def parse(text)")
    flame.get_by_text("parse", exact=True).click()
    expect(flame.get_by_text("load", exact=True)).to_have_count(0)
    flame.get_by_text("all", exact=True).click()
    expect(flame.get_by_text("load", exact=True)).to_have_count(1)
    lower.get_by_text("calls", exact=True).click()
    expect(lower.locator("tbody tr").first).to_contain_text("8,000")
    page.get_by_role("button", name="Tree").click()
    expect(lower.locator("tr", has_text="pipeline")).to_contain_text("In[1]:7")
    return lower


def test_a_traced_cell_in_jupyterlab_links_to_the_cell_of_each_function(page, lab):
    filler = "\n".join(["pass"] * 90)
    open_notebook(
        page, lab(write_notebook(CALLS, "%load_ext laptime", filler, "%%laptime trace\npipeline(); hostile()"))
    )
    command(page, "notebook:run-all-cells")
    expect(page.locator(".laptime-flame")).to_contain_text("pipeline")
    picture(page.locator(".jp-CodeCell").last, "calls-table")
    lower = check_calls(page)
    picture(page.locator(".jp-CodeCell").last, "calls-tree")
    prompt = page.locator(".jp-InputPrompt").first
    expect(prompt).not_to_be_in_viewport()
    lower.get_by_text("In[1]:7").click()
    expect(prompt).to_be_in_viewport()


def test_the_reports_page_holds_the_calls(page):
    cli("run", "-o", "run.lap", "--trace", write_notebook(CALLS, "pipeline(); hostile()"))
    cli("report", "run.lap", "--html", "report.html")
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.emulate_media(color_scheme="dark")
    page.goto(Path("report.html").resolve().as_uri())
    picture(page, "report-calls", full_page=True)
    check_calls(page)
    expect(page.get_by_text("Tracing added at least")).to_be_visible()
    assert (errors, page.outside) == ([], [])


def test_an_imported_traces_layers_open_to_operators_and_kernels(page):
    cli("import", write_known(), "-o", "run.lap")
    cli("report", "run.lap", "--html", "report.html")
    page.goto(Path("report.html").resolve().as_uri())
    tree = page.locator(".laptime-calls")
    expect(tree.locator("tr", has_text="plain")).to_contain_text("140 µs")
    for name in ("forward", "Net_0", "aten::mm"):
        tree.locator("tr", has_text=name).last.get_by_role("button").click()
    expect(tree.locator("tr", has_text='s16816gemm "é"')).to_contain_text("60.0 µs")
    expect(page.get_by_text("gpu0 Test GPU")).to_be_visible()


@pytest.mark.slow
def test_a_profiled_cell_in_jupyterlab_runs_from_line_to_native_kernel(page, lab):
    cell = f"%%laptime profile --rate 499\ntrain(model, 12)\n{HOSTILE.replace(chr(10), '; ')}"
    open_notebook(
        page, lab(write_notebook("%load_ext laptime\nfrom models import *\nmodel = Net(); train(model, 1)", cell))
    )
    command(page, "application:toggle-left-area")
    command(page, "notebook:run-all-cells")
    flame, lower = page.locator(".laptime-flame").first, page.locator(".laptime-calls").first
    for part in ("train(model, 12)", "backward", "Net.blocks.0.self_attn", "(waiting)"):
        expect(flame).to_contain_text(part)
    expect(lower).to_contain_text("In[2]:3  x = '</script><img")
    expect(page.get_by_text("GFLOP/s")).to_be_attached()
    picture(page, "profile-lines")
    page.get_by_role("button", name="Hotspots").click()
    expect(lower.locator("tr", has_text="libtorch_cpu").first).to_contain_text("aten::")
    layers = page.locator(".laptime-calls").last
    expect(layers).to_contain_text("blocks (ModuleList)")
    picture(page.locator(".jp-CodeCell").last, "profile")
    assert page.outside == []


@pytest.mark.slow
def test_a_prediction_in_jupyterlab_is_a_table_and_a_chart(page, lab):
    cells = [
        "%load_ext laptime\nimport torch, laptime",
        'with torch.device("meta"):\n'
        "    model = torch.nn.Transformer(2048, 16, 12, 12, 8192, batch_first=True)\n"
        "    batch = torch.empty(8, 1024, 2048)",
        'prices = {"l4": 0.8, "a100-sxm": 1.6, "h100-sxm": 2.5, "mi300x": 2.3}\n'
        'laptime.predict(model, (batch, batch), list(prices), training=True, dtype="bf16", prices=prices)',
    ]
    open_notebook(page, lab(write_notebook(*cells)))
    command(page, "application:toggle-left-area")
    command(page, "notebook:run-all-cells")
    cell = page.locator(".jp-CodeCell").nth(2)
    expect(cell.locator("tr", has_text="l4").first).to_contain_text("no (21.9 GiB)")
    assert cell.get_by_alt_text("figures as bars").evaluate("image => image.naturalWidth") > 0
    picture(cell, "prediction")


@pytest.mark.slow
def test_a_rewritten_cell_in_jupyterlab_is_held_against_its_advice(page, lab):
    slow = "%%laptime profile\ntotal = 0\nfor number in range(20_000_000):\n    total += number"
    open_notebook(page, lab(write_notebook("%load_ext laptime", slow)))
    command(page, "notebook:run-all-cells")
    cell = page.locator(".jp-CodeCell").nth(1)
    expect(cell).to_contain_text("python-overhead in line")
    picture(cell, "advice")
    cell.locator(".cm-content").fill("20_000_000 * 19_999_999 // 2")
    page.keyboard.press("Control+Enter")
    expect(cell).to_contain_text("faster than In[2]")
