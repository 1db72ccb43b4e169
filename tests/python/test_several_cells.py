"""A trace or a profile that goes on over several cells."""

import json

import pytest


@pytest.fixture
def kernel(start_kernel):
    kernel = start_kernel()
    kernel.run("%load_ext laptime\nimport time")
    return kernel


def run_all(kernel, *cells):
    return ["".join(display["text/plain"] for display in kernel.displays(cell)) for cell in cells]


def rows(kernel, query):
    return [tuple(row.values()) for row in json.loads(kernel.run(f"%laptime sql --json {query}"))]


def test_the_time_between_cells_is_part_of_no_step(kernel):
    kernel.run("import torch\nmodel = torch.nn.Linear(8, 8)\noptimizer = torch.optim.SGD(model.parameters(), 0.1)")
    passes = "model(torch.ones(4, 8)).sum().backward()"
    steps = f"for _ in range(4): {passes}; optimizer.step()"
    wait = "time.sleep(2)"
    run_all(kernel, steps, "%laptime profile on", steps, wait, steps, passes, wait, "optimizer.step()")
    kernel.run("%laptime profile off")
    ((count, wall_s),) = rows(kernel, "SELECT count(*), sum(wall_s) FROM steps WHERE communication_s NOT NULL")
    assert count == 9 and wall_s < 1.5
    # The last one reaches over three cells.
    assert rows(kernel, "SELECT name FROM slices WHERE kind = 'step' AND duration_s > 1.5") == [("step#9",)]
    taken = kernel.displays("%laptime predict --gpu l4")[0]["text/plain"].partition("A step took ")[2].split()
    assert taken[1] == "µs" or (taken[1] == "ms" and float(taken[0]) < 200)


def test_a_step_lies_in_the_cell_that_runs_it_and_warms_up_by_its_own_time(kernel):
    kernel.run("import torch\nmodel = torch.nn.Linear(8, 8)\noptimizer = torch.optim.SGD(model.parameters(), 0.1)")
    step = "model(torch.ones(4, 8)).sum().backward(); time.sleep({}); optimizer.step(); torch.ones(1).item()"
    evaluation = "with torch.no_grad():\n    for _ in range(2): model(torch.ones(4, 8))"
    cells = [step.format(2), *[step.format(0.4)] * 3, evaluation, evaluation]
    run_all(kernel, step.format(0), "%laptime profile on")
    for cell in cells:
        run_all(kernel, cell, "time.sleep(0.7)")
    kernel.run("%laptime profile off")
    kinds = [kind for (kind,) in rows(kernel, "SELECT kind FROM steps WHERE communication_s NOT NULL ORDER BY start_s")]
    assert kinds == ["warm-up", *["train"] * 3, *["eval"] * 4]
    query = """SELECT source, slices.start_s + duration_s <= laps.start_s + wall_s + 0.01
        FROM slices JOIN laps USING (lap_index) WHERE slices.kind = 'step' ORDER BY slices.start_s"""
    assert rows(kernel, " ".join(query.split())) == [(cell, True) for cell in [*cells, evaluation, evaluation]]


def test_a_function_that_is_defined_again_has_the_cell_that_did_so(kernel):
    traced = ["%laptime trace on", "def f(): pass\nf()", "%laptime trace off"]
    run_all(kernel, traced[1], *traced, *traced)
    assert rows(kernel, "SELECT file, calls FROM functions WHERE name = 'f' ORDER BY file") == [
        ("In[4]", 1),
        ("In[7]", 1),
    ]


def test_a_cell_that_runs_again_has_its_own_name_in_each_profile(kernel):
    for number in (3, 6, 9):
        shown = run_all(kernel, "%laptime profile on", "time.sleep(0.3)", "%laptime profile off")[-1]
        assert f"In[{number}]:1" in shown
    query = "SELECT DISTINCT lap, file FROM stack_samples JOIN laps USING (lap_index) WHERE source LIKE 'time.sleep%'"
    assert sorted(rows(kernel, f"{query} AND file NOT NULL")) == [(f"In[{n}]", f"In[{n}]") for n in (3, 6, 9)]


def test_a_trace_has_its_own_cells_and_nothing_of_the_views(kernel):
    traced = ["%laptime trace on", "f()", "%laptime calls", "%laptime trace off"]
    shown = run_all(kernel, "def f(): pass", *traced, *traced)
    assert "In[5]" in shown[3] and ".py" not in shown[3]
    files = dict(rows(kernel, "SELECT file, calls FROM functions WHERE calls > 0"))
    assert files == {"In[2]": 2} | {f"In[{number}]": 1 for number in (4, 5, 6, 8, 9, 10)}
