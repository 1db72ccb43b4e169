import json
import random
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from laptime import _core
from support import ROOT, cli, shared_data

KERNELS = str(ROOT / "tests/kernels/kernels.cu")
TABLE = """op,dtype,b,m,n,k,count
matmul,bf16,1,8192,8192,8192,1
matmul,bf16,1,8192,8192,8192,3
add,fp32,1,16384,16384,1,1
causal_attention,bf16,32,4096,4096,128,1
"""
SAXPY = ["--kernel", "saxpy", "--grid", "4096", "--block", "256", "--arg", "1000000", "--arg", "2"]
SAXPY += ["--arg", "ptr", "--arg", "ptr"]


def predict(*arguments):
    result = cli("predict", *arguments, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def refusal(*arguments):
    result = cli("predict", *arguments)
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (2, "", 1), result.stderr
    return result.stderr


def write(name, text):
    Path(name).write_text(text)
    return name


@pytest.fixture(scope="module")
def ptx(tmp_path_factory):
    path = tmp_path_factory.mktemp("ptx") / "kernels.ptx"
    subprocess.run(["nvcc", "-ptx", "-lineinfo", "-arch=compute_80", KERNELS, "-o", path], check=True)
    return str(path)


def planted_table(gpus, rows=80):
    """Times of a GPU that reaches 2 TFLOP/s, far below any of these data sheets."""
    chance = random.Random(1)
    lines = ["gpu,op,dtype,b,m,n,k,time_ms"]
    for gpu in gpus:
        for _ in range(rows):
            m, n, k = (128 * chance.randint(8, 64) for _ in range(3))
            lines.append(f"{gpu},matmul,fp32,1,{m},{n},{k},{2 * m * n * k / 2e9 * chance.uniform(0.99, 1.01)}")
    return write("timings.csv", "\n".join(lines))


def test_a_table_gets_a_row_each_and_their_sum():
    found = predict("ops", write("ops.csv", TABLE), "--gpu", "H100-SXM")
    rows = found["rows"]
    assert found["gpu"] == "h100-sxm"
    assert rows[1]["time_s"] == pytest.approx(3 * rows[0]["time_s"])
    assert found["time_s"] == pytest.approx(sum(row["time_s"] for row in rows))
    assert found["energy_j"] == pytest.approx(found["time_s"] * found["power_w"])
    assert 1 < rows[0]["time_s"] / (2 * 8192**3 / 989e12) < 2
    assert 1 < rows[2]["time_s"] / (3 * 4 * 16384**2 / 3350e9) < 1.6
    assert [row["basis"] for row in rows[1:]] == ["this-gpu", "other-gpus", "other-gpus"]
    for row in rows:
        assert row["time_low_s"] < row["time_s"] < row["time_high_s"]
        assert 70 < row["power_w"] <= 720


def test_every_gpu_of_the_catalogue_gets_an_answer_above_its_roofline():
    gpus = {gpu["name"]: gpu for gpu in predict("gpus")["gpus"]}
    assert len(gpus) >= 20
    assert {"a100-sxm", "h100-sxm", "l4", "mi300x", "rtx-pro-6000"} <= gpus.keys()
    table = write("ops.csv", "op,dtype,b,m,n,k\nmatmul,fp32,1,8192,8192,8192\n")
    for found in predict("ops", table, "--gpu", *gpus)["gpus"]:
        sheet = gpus[found["gpu"]]
        assert 1 <= found["time_s"] / (2 * 8192**3 / sheet["fp32_tflops"] / 1e12) < 4, found["gpu"]
        assert 0.3 < found["power_w"] / sheet["tdp_w"] <= 1, found["gpu"]


def test_a_lower_clock_takes_longer_and_draws_less():
    table = write("ops.csv", "op,dtype,b,m,n,k\nmatmul,fp32,1,8192,8192,8192\n")
    usual, slow = (predict("ops", table, "--gpu", "a100-sxm", *clock) for clock in ([], ["--core-mhz", "705"]))
    assert slow["time_s"] / usual["time_s"] == pytest.approx(2, rel=0.1)
    assert slow["power_w"] < 0.8 * usual["power_w"]


def test_a_table_reads_the_same_as_a_spreadsheet_saves_it():
    saved = "\ufeff" + TABLE.replace(",", ";").replace("op;dtype", '"Op";"dtype"').replace("\n", "\r\n") + ";;;;;;\r\n"
    Path("saved.csv").write_bytes(saved.encode())
    Path("wide.csv").write_bytes(TABLE.replace(",", "\t").encode("utf-16"))
    plain = predict("ops", write("ops.csv", TABLE), "--gpu", "l4")
    assert predict("ops", "saved.csv", "--gpu", "l4") == plain == predict("ops", "wide.csv", "--gpu", "l4")


@pytest.mark.parametrize(
    ("table", "gpu", "words"),
    [
        (TABLE, "h100-smx", ["h100-sxm"]),
        (TABLE, "t4", ["line 2", "t4 has no bf16"]),
        (TABLE.replace("16384,1,", "0,1,"), "l4", ["line 4", "n is 0"]),
        (TABLE.replace("16384,1,", "many,1,"), "l4", ["line 4", "many"]),
        (TABLE.replace(",k,", ",depth,"), "l4", ["line 1", "no column k"]),
        (TABLE.replace("4096,128", "4.000,128"), "l4", ["line 5", "thousands"]),
        ("op;dtype;b;m;n;k;note\nmatmul;fp32;1;4,000;8;8;0,5\n", "l4", ["line 2", "thousands"]),
        (TABLE.replace("count", "counts"), "l4", ["line 1", "did you mean count"]),
        ("", "l4", ["ops.csv", "header"]),
    ],
)
def test_bad_tables_name_the_cause(table, gpu, words):
    said = refusal("ops", write("ops.csv", table), "--gpu", gpu)
    assert all(word in said for word in words), said


def test_no_output_replaces_an_input():
    assert "also read" in refusal("ops", write("ops.csv", TABLE), "--gpu", "l4", "--html", "./ops.csv")
    assert "also read" in refusal("train", "ops.csv", "-o", "ops.csv")
    assert "--force" in refusal("train", "ops.csv", "-o", write("notes.txt", "mine"))
    assert "--force" in refusal("ops", "ops.csv", "--gpu", "l4", "--html", "notes.txt")
    assert Path("ops.csv").read_text() == TABLE


def test_a_time_in_the_wrong_unit_is_not_learned():
    table = write("timings.csv", "op,dtype,b,m,n,k,time_us\nmatmul,fp32,1,8192,8192,8192,80\n")
    assert "line 2: 8e-05 s is" in refusal("train", table, "--gpu", "l4", "-o", "ours.model")


def test_own_gpus_and_prices_come_from_a_catalogue(monkeypatch):
    monkeypatch.setenv(
        "LAPTIME_GPUS", write("gpus.csv", "name,like,bandwidth_gb_s,price_per_hour\n<b>ours,l4,150,36\n")
    )
    table = write("ops.csv", "op,dtype,b,m,n,k\nadd,fp32,1,16384,16384,1\n")
    ours, l4 = predict("ops", table, "--gpu", "<b>ours", "l4", "--html", "page.html")["gpus"]
    assert ours["time_s"] / l4["time_s"] == pytest.approx(2, rel=0.1)
    assert (ours["cost"], l4["cost"]) == (pytest.approx(ours["time_s"] / 100), None)
    assert "&lt;b&gt;ours" in Path("page.html").read_text()
    assert "<b>" not in Path("page.html").read_text()


def test_a_kernel_is_counted_from_ptx_or_its_source(ptx):
    found = predict("ptx", ptx, *SAXPY, "--gpu", "l4")
    assert (found["features"]["flops"], found["features"]["global_memory_bytes"]) == (2_000_000, 12_000_000)
    assert found["assumptions"] == []
    assert found["time_low_s"] < found["time_s"] < found["time_high_s"]
    assert predict("ptx", KERNELS, *SAXPY, "--gpu", "l4") == found


def test_a_kernel_that_streams_takes_as_long_as_its_bytes(ptx):
    launch = [{"4096": "1000000", "1000000": "256000000"}.get(word, word) for word in SAXPY]
    found, least = predict("ptx", ptx, *launch, "--gpu", "a100-sxm"), 12 * 256e6 / 2039e9
    assert 0.98 * least < found["time_low_s"] < found["time_s"] < 1.5 * least


def test_broken_kernels_name_the_line(ptx):
    lines = Path(ptx).read_text().splitlines()
    place = next(number for number, line in enumerate(lines) if "fma.rn.f32" in line)
    lines[place] = "fma.rn.f32 %f1, [;"
    assert f"line {place + 1}" in refusal("ptx", write("broken.ptx", "\n".join(lines)), *SAXPY, "--gpu", "l4")
    assert "broken.cu(2)" in refusal("ptx", write("broken.cu", "\nnonsense;"), *SAXPY, "--gpu", "l4")


def test_a_trained_model_knows_the_users_gpu():
    learned = predict("train", planted_table(["a40"]), "-o", "ours.model")["learned"]
    assert [(row["gpu"], row["rows"]) for row in learned] == [("a40", 80)]
    table = write("ops.csv", "op,dtype,b,m,n,k\nmatmul,fp32,1,4096,4096,4096\nadd,fp32,1,4096,4096,1\n")
    before, after = (predict("ops", table, "--gpu", "a40", *model)["rows"] for model in ([], ["--model", "ours.model"]))
    assert (before[0]["basis"], after[0]["basis"]) == ("other-gpus", "this-gpu")
    assert after[0]["time_s"] == pytest.approx(2 * 4096**3 / 2e12, rel=0.05)
    assert after[1] == before[1]
    predict("train", "timings.csv", "-o", "again.model")
    assert Path("again.model").read_bytes() == Path("ours.model").read_bytes()


def test_a_damaged_model_is_refused():
    shutil.copy(ROOT / "python/laptime/_predict/gpus.model", "cut.model")
    assert Path("cut.model").stat().st_size < 5_000_000
    Path("cut.model").write_bytes(Path("cut.model").read_bytes()[:-1])
    assert "damaged" in refusal("gpus", "--model", "cut.model")
    assert "no model" in refusal("gpus", "--model", write("other.model", "cos\nsystem\n"))


def test_evaluate_shows_errors_beside_the_roofline_and_a_constant():
    table = planted_table(["a40", "v100-sxm"])
    by_shape, by_gpu = (predict("evaluate", table, "--hold-out", unit)["scores"][-1] for unit in ("shape", "gpu"))
    assert by_shape["rows"] == by_gpu["rows"] == 160
    assert by_shape["mean_error"] < 0.05 < by_gpu["mean_error"]
    assert min(by_shape["roofline_error"], by_shape["constant_error"]) > 0.4
    assert "only one kernel" in refusal("evaluate", table, "--hold-out", "kernel")


def test_a_trace_with_gpu_kernels_teaches_and_is_predicted():
    (trace,) = Path(shared_data("traces/kineto-h100-bert-small")).glob("*.json.gz")
    learned = predict("train", trace, "-o", "ours.model")["learned"]
    assert {row["gpu"] for row in learned} == {"h100-sxm"}
    assert cli("import", trace, "-o", "bert.lap").returncode == 0
    found = predict("run", trace, "--gpu", "h100-sxm", "--model", "ours.model")
    measured = json.loads(cli("report", "bert.lap", "--json").stdout)["devices"][0]["kernel_s"]
    assert found["gpu_time_s"] == pytest.approx(measured, rel=0.3)


def test_the_forest_is_as_good_as_scikit_learns():
    from sklearn.ensemble import ExtraTreesRegressor

    chance = np.random.default_rng(1)
    rows = chance.random((1200, 6), np.float32)
    targets = (10 * np.sin(np.pi * rows[:, 0] * rows[:, 1]) + 20 * (rows[:, 2] - 0.5) ** 2 + 10 * rows[:, 3]).astype(
        float
    )
    forest = _core.Forest.train(rows[:800], targets[:800], 200)
    ours = np.array([forest.predict(row) for row in rows[800:]])
    theirs, again = (
        ExtraTreesRegressor(200, random_state=seed).fit(rows[:800], targets[:800]).predict(rows[800:])
        for seed in (0, 1)
    )
    # No further from theirs than another seed of theirs is.
    assert np.std(ours - theirs) < 1.2 * np.std(again - theirs)
    assert np.std(ours - targets[800:]) == pytest.approx(np.std(theirs - targets[800:]), rel=0.05)
