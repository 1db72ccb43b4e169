"""Imports of Kineto and XPlane files: from the real torch.profiler, with known answers, and recorded on GPUs."""

import collections
import csv
import gzip
import json
import random
import subprocess
import sys
from pathlib import Path

import laptime
import pytest
from made_traces import event, known_trace, known_xplane, known_xplane_as_json
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import TrackEvent
from perfetto_packets import packets_in
from support import cli, report, shared_data

US = 1e-6


def imported(*files):
    result = cli("import", *map(str, files), "-o", "run.lap")
    assert (result.returncode, result.stderr) == (0, "")
    return report()


def by_name(entries):
    return {entry["name"]: entry for entry in entries}


def recorded(name):
    return imported(shared_data(f"traces/{name}"))


def test_a_real_profile_agrees_with_torchs_own_tables():
    # Now and then PyTorch's Python tracer reads a name that is freed, and can't make its own tables.
    runs = (
        subprocess.run([sys.executable, "-m", "profiled_training"], capture_output=True, check=False) for _ in range(10)
    )
    theirs = json.loads(next(run for run in runs if b"UnicodeDecodeError" not in run.stderr).stdout)
    result = imported("trace.json")
    operators = by_name(result["operators"])
    for key, expected in theirs.items():
        assert {name: operators[name][key] for name in expected} == pytest.approx(expected, abs=1e-6)
    assert len(theirs["flops"]) == 2
    # The first layer's input needs no gradient.
    first, second = sorted(shape["flops"] for shape in operators["aten::convolution"]["shapes"])[::-1]
    assert operators["aten::convolution_backward"]["flops"] == first + 2 * second
    assert operators["aten::relu"]["flops"] is None

    layers = by_name(result["layers"])
    assert len(layers) == 6
    assert all(layer["forward_s"] > 0 and layer["backward_s"] > 0 for layer in layers.values())
    assert layers["Sequential_0.Linear_0"]["backward_s"] >= operators["AddmmBackward0"]["total_s"]
    for step in result["steps"][:3]:
        parts = [step[f"{phase}_s"] for phase in ("data_loading", "forward", "backward", "optimizer", "other")]
        assert (min(parts) > 0, sum(parts)) == (True, pytest.approx(step["wall_s"]))
    assert (result["devices"], result["lost"]) == ([], {})


def write_known(name="trace.json", **options):
    Path(name).write_text(json.dumps(known_trace(**options)))
    return name


def in_us(entry):
    return {key[:-2]: round(value / US, 3) for key, value in entry.items() if key.endswith("_s") and value is not None}


def test_a_trace_with_known_answers():
    result = imported(write_known())
    ((device,), (step,), (layer,)) = result["devices"], result["steps"], result["layers"]
    assert in_us(device) == {
        "kernel": 300,
        "copy": 5.125,
        "memset": 0,
        "busy": 285.125,
        "launch_delay": 20,
        "idle": 380,
        "idle_input": 200,
        "idle_host": 60,
        "idle_queued": 20,
        "idle_unknown": 100,
        "exposed_communication": 80,
        "overlapped_communication": 20,
    }
    assert (device["name"], device["kernels"], device["tensor_core_share"]) == ("Test GPU", 3, 0.2)
    assert in_us(step) == {
        "start": 0,
        "wall": 1000,
        "kernel": 300,
        "data_loading": 200,
        "forward": 100,
        "backward": 100,
        "optimizer": 0,
        "communication": 0,
        "other": 600,
    }
    assert in_us(layer) == {"forward": 100, "backward": 100, "device_forward": 60, "device_backward": 140}
    product = by_name(result["operators"])["aten::mm"]
    assert (product["flops"], product["bytes"], product["shapes"][0]["inputs"]) == (60, 124, "float[2,3];float[3,5]")
    assert in_us(product) == {"self": 40, "total": 50, "device_self": 60, "device_total": 60}
    keys = ("name", "operator", "layer", "phase", "bytes", "collective")
    assert [tuple(kernel[key] for key in keys) for kernel in result["kernels"]] == [
        ("plain", "MmBackward0", "Net_0", "backward", None, None),
        ("ncclDevKernel_AllReduce", None, None, "other", 20, "allreduce"),
        ('ampere_s16816gemm "é"', "aten::mm", "Net_0", "forward", None, None),
        ("Memcpy DtoH", None, None, "other", 64, None),
    ]
    assert result["recording"]["started"] == "2023-11-14T22:13:20Z"
    assert all(title in cli("report", "run.lap").stdout for title in ("Devices", "Steps", "Operators", "gpu0 Test GPU"))


def figures(result):
    return {key: result[key] for key in ("operators", "layers", "kernels", "devices", "steps", "lost")}


@pytest.mark.parametrize("way", ["gzip", "windows", "sorted", "shuffled", "comma", "long", "reals", "texts"])
def test_the_way_a_file_is_written_changes_nothing(way):
    expected = figures(imported(write_known()))
    Path("run.lap").rename("plain.lap")
    trace = known_trace()
    if way == "shuffled":
        random.Random(1).shuffle(trace["traceEvents"])
    if way in ("reals", "texts"):
        trace["traceEvents"] = json.loads(json.dumps(trace["traceEvents"]), parse_int=float if way == "reals" else str)
    if way == "long":  # so that events straddle the reader's windows
        for entry in trace["traceEvents"]:
            entry["args"]["padding"] = ['\\"]}' * 60_000]
    text = json.dumps(trace, indent=2, sort_keys=way == "sorted", ensure_ascii=way != "windows")
    text = {"windows": "\ufeff" + text.replace("\n", "\r\n"), "comma": text.replace("}\n  ]", "},\n  ]")}.get(way, text)
    Path("other").write_bytes(gzip.compress(text.encode()) if way == "gzip" else text.encode())
    assert figures(imported("other")) == expected


def test_a_trace_that_is_cut_anywhere_gives_its_whole_events():
    text = Path(write_known()).read_text()
    first_end = text.index("}}", text.index("traceEvents")) + 2
    for length in random.Random(2).sample(range(first_end, len(text)), 12):
        Path("cut.json").write_text(text[:length])
        result = cli("import", "cut.json", "-o", f"{length}.lap")
        assert (result.returncode, "cut.json is cut off" in result.stderr) == (0, True)
        whole = sum('"cat": "kernel"' in part and "}}" in part for part in text[:length].split('{"ph"'))
        found = report(f"{length}.lap")
        assert (sum(device["kernels"] for device in found["devices"]), found["lost"]) == (whole, {"cut_traces": 1})


def test_cut_packing_gives_what_is_whole_and_unknown_events_are_counted():
    trace = known_trace()
    trace["traceEvents"] += [event("novel", "x", 1, 1), {"ph": "X", "cat": "kernel", "ts": "soon"}]
    trace["traceEvents"] += [event("cpu_op", f"op{n}", 2000 + n, 1) for n in range(5000)]
    packed = gzip.compress(json.dumps(trace).encode())
    Path("cut.gz").write_bytes(packed[: len(packed) // 2])
    assert "cut off" in cli("import", "cut.gz", "-o", "run.lap").stderr
    assert report()["lost"] == {"cut_traces": 1, "unknown_events": 2}
    assert 1000 < len(report()["operators"]) < 4000


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"traceEvents": [{"ph": "X", "cat": "v8", "name": "f", "ts": 1, "dur": 1}]}', "holds no operator or kernel"),
        ('{"traceEvents": [{"args": {"deep": ' + "[" * 100_000, "more than 64 levels"),
        ('{"traceEvents": [{"name": "' + "x" * (40 << 20), "larger than 16 MiB"),
        ('{"traceEvents": [{"ph" "X"}]}', "broken at byte 23: a colon was expected"),
        ('{"traceEvents": 3}', "a list of events was expected"),
        ('{"traceEvents": [{"ph": "X", "cat": "cpu_op", "ts": -5, "dur": 1}]}', "before 1970"),
    ],
    ids=range(6),
)
def test_what_is_no_sound_trace_is_refused_by_name(content, cause):
    Path("bad.json").write_text(content)
    result = cli("import", write_known(), "bad.json", "-o", "run.lap", timeout=20)
    assert (result.returncode, "cannot import bad.json" in result.stderr, cause in result.stderr) == (1, True, True)
    assert not Path("run.lap").exists()


def test_ranks_come_together_and_other_files_are_named():
    files = [write_known(f"rank{rank}.json", rank=rank) for rank in (1, 0)]
    Path("notes.txt").write_text("hello")
    assert "notes.txt is no trace of PyTorch" in cli("import", *files, "notes.txt").stderr
    result = imported(".", *files)
    assert [[entry["rank"] for entry in result[key]] for key in ("ranks", "devices", "steps")] == [[0, 1]] * 3
    assert by_name(result["operators"])["aten::mm"]["calls"] == 2


def test_perfetto_gets_the_spans_the_kernels_and_the_arrows_between_them():
    imported(write_known())
    assert cli("export", "run.lap", "--to", "perfetto", "-o", "out").returncode == 0
    slices, stacks, arrows = {}, collections.defaultdict(list), collections.defaultdict(list)
    for packet in packets_in("out"):
        entry = packet.track_event
        if entry.type == TrackEvent.TYPE_SLICE_BEGIN:
            stacks[entry.track_uuid].append((entry.name, packet.timestamp))
            for flow in entry.flow_ids:
                arrows[flow].append(entry.name)
        elif entry.type == TrackEvent.TYPE_SLICE_END:
            name, start = stacks[entry.track_uuid].pop()
            slices[name] = (start, packet.timestamp)
    assert (slices["aten::mm"], slices["plain"], any(stacks.values())) == ((10_000, 60_000), (380_000, 520_000), False)
    assert ["cudaLaunchKernel", "plain"] in arrows.values()


def test_an_xplane_with_known_answers_whole_cut_and_damaged():
    content = known_xplane()
    Path("logs/plugins/profile/run").mkdir(parents=True)
    Path("logs/plugins/profile/run/node7.xplane.pb").write_bytes(content)
    result = imported("logs")
    assert (result["layers"][1].pop("counters"), result["layers"][1].pop("estimated")) == ({}, [])
    assert result["layers"][1] == pytest.approx(
        {
            "name": "model.dense",
            "type": None,
            "model": None,
            "forward_s": 30 * US,
            "backward_s": 50 * US,
            "device_forward_s": 0,
            "device_backward_s": 7 * US,
            "activation_bytes": None,
        }
    )
    operator, (gpu,), (step,) = result["operators"][0], result["devices"], result["steps"]
    assert [in_us(step)[phase] for phase in ("forward", "backward", "optimizer", "other")] == [30, 50, 10, 110]
    assert (operator["calls"], operator["flops"], operator["shapes"][0]["flops"]) == (2, None, 60)
    assert (gpu["index"], gpu["busy_s"], gpu["launch_delay_s"]) == pytest.approx((2, 9 * US, 5 * US))
    assert (result["kernels"][1]["bytes"], result["recording"]["host"], result["recording"]["started"]) == (
        64,
        "node7",
        None,
    )

    Path("cut.pb").write_bytes(content[:-40])
    assert "cut off" in cli("import", "cut.pb", "-o", "cut.lap").stderr
    assert (len(report("cut.lap")["operators"]), report("cut.lap")["devices"]) == (3, [])
    chance = random.Random(3)
    for attempt in range(12):
        damaged = bytearray(content)
        for _ in range(8):
            damaged[chance.randrange(20, len(content))] = chance.randrange(256)
        Path("damaged.pb").write_bytes(damaged)
        result = cli("import", "damaged.pb", "-o", f"{attempt}.lap")
        assert all(line.startswith("laptime: ") for line in result.stderr.splitlines()), result.stderr
        if result.returncode == 0:
            assert report(f"{attempt}.lap")["schema"] == 1
        else:
            (line,) = result.stderr.splitlines()
            assert (result.returncode, "damaged.pb" in line, Path(f"{attempt}.lap").exists()) == (1, True, False)


def test_the_json_of_jax_gives_what_its_xplane_gives():
    Path("known.xplane.pb").write_bytes(known_xplane())
    expected = figures(imported("known.xplane.pb"))
    Path("run.lap").rename("plane.lap")
    Path("node7.trace.json.gz").write_bytes(gzip.compress(json.dumps(known_xplane_as_json()).encode()))
    assert figures(imported("node7.trace.json.gz")) == expected


@pytest.mark.parametrize("name", ['load "train" split', '"', 'a", "b', 'set {"rate": "low", "steps": 2}', "C:\\"])
def test_names_that_pytorch_does_not_escape(name):
    events = [event("cpu_op", "NAME", 0, 5, note="MORE"), event("cpu_op", "aten::relu", 10, 5)]
    text = json.dumps({"traceEvents": events, "traceName": "MORE"})
    Path("trace.json").write_text(text.replace("NAME", name).replace("MORE", 'say "no", twice'))
    result = imported("trace.json")
    assert (set(by_name(result["operators"])), result["lost"]) == ({name, "aten::relu"}, {})


def test_the_kernels_of_a_replayed_graph_are_in_the_text_largest_first():
    events = [event("cuda_runtime", "cudaGraphLaunch", 0, 20, correlation=1), event("cpu_op", "aten::relu", 30, 20)]
    events += [event("cuda_runtime", "cudaLaunchKernel", 35, 5, correlation=2)]
    kernels = [("of_relu", 100, 2), ("lesser", 1900, 1), ("greater", 4000, 1), ("greater", 4000, 1)]
    events += [
        event("kernel", name, 5000 * n + 50, length, correlation=link) for n, (name, length, link) in enumerate(kernels)
    ]
    Path("trace.json").write_text(json.dumps({"traceEvents": events}))
    imported("trace.json")
    text = cli("report", "run.lap").stdout
    assert text.index("greater") < text.index("lesser") < text.index("aten::relu")
    assert "99% of the time have no operator" in " ".join(text.split())


KERNEL_NAMES = {
    "matrix": [
        "ampere_fp16_s16816gemm_fp16_128x128_ldg8_f2f_stages_32x5_tn",
        "nvjet_tst_128x256_64x4_2x1_v_bz_coopA_TNT",
        "void cutlass::Kernel<cutlass_80_tensorop_s1688gemm_64x64_16x6_nn_align1>(Params)",
        "void cutlass::device_kernel<flash::enable_sm90_or_later<flash::FlashAttnFwdSm90<>>>(Params)",
        "bmm_Bfloat16_MxE2m1MxE4m3_Fp32_t128x8x512u2_s3_et128x8",
        "_matmul_ogs_NNT_bf16xbf16xmxfp4_32x256x128x1_swiglu",
        "_ZN7ck_tile6kentryILi2ENS_38FmhaBatchPrefillWithPagedKVCacheKernel",
        "igemm_fwd_gtcx3_nhwc_bf16_bx0_ex1_bt128x128x32_wt32x32x8",
        "void paged_attention_ll4mi_QKV_mfma16_kernel<0, __hip_bfloat16>()",
        "kernel_unified_attention_2d",
        "gemm_fusion_dot_12",
    ],
    "collective": [
        "ncclDevKernel_Generic(ncclDevKernelArgsStorage<4096ul>)",
        "void rccl_main_kernel<false>(ncclDevComm*, unsigned long, ncclWork*)",
        "void (anonymous namespace)::multimem_all_reduce_kernel<c10::BFloat16, 16>(c10::BFloat16*)",
        "void vllm::cross_device_reduce_2stage<__half, 4>(vllm::RankData*)",
    ],
    "plain": [
        "ampere_sgemm_128x64_tn",
        "sm80_xmma_gemm_f32f32_f32f32_f32_tn_n_tilesize32x32x8_stage3_warpsize1x2x1_ffma_aligna4",
        "void flash::flash_fwd_splitkv_combine_kernel<Traits>(Params)",
        "void vllm::reshape_and_cache_flash_kernel<__hip_bfloat16>()",
        "void softmax<BlockAllReduce<Max>>(ncclDataType_t)",
        "triton_poi_fused_add_all_reduce_0",
    ],
}


@pytest.mark.parametrize("kind", KERNEL_NAMES)
def test_kernels_are_known_by_their_names(kind):
    events = [event("kernel", name, 10 * n, 10, device=n) for n, name in enumerate(KERNEL_NAMES[kind])]
    Path("trace.json").write_text(json.dumps({"traceEvents": events}))
    found = [
        (one["tensor_core_share"], one["exposed_communication_s"] > 0) for one in imported("trace.json")["devices"]
    ]
    assert found == [(kind == "matrix", kind == "collective")] * len(events)


def test_tables_keep_their_columns_and_types_without_rows():
    imported(write_known())
    Path("bare.json").write_text(json.dumps({"traceEvents": [event("user_annotation", "note", 0, 5)]}))
    assert cli("import", "bare.json", "-o", "bare.lap").returncode == 0
    full, bare = laptime.open("run.lap"), laptime.open("bare.lap")
    for name in ("layers", "operators", "kernels", "devices", "steps"):
        with_rows, without = getattr(full, name), getattr(bare, name)
        assert (len(with_rows) > 0, len(without), dict(without.dtypes)) == (True, 0, dict(with_rows.dtypes))
    assert {"file", "line", "self_s"} <= set(bare.lines) and {"symbol", "time_s"} <= set(bare.hotspots)


@pytest.mark.parametrize(
    ("name", "kernels", "kernel_us", "device"),
    [
        ("kineto-a100-alexnet", [79], [10692], "NVIDIA A100-PG509-200"),
        ("kineto-a100-event-sync", [4], [49], "NVIDIA A100-PG509-200"),
        ("kineto-mi250-toy", [14], [110.881], "AMD Radeon Graphics (104 CUs, 64 GiB)"),
        ("kineto-nccl-2of128-ranks", [1154, 1104], [606519, 651026], None),
        (
            "kineto-v100-dlrm-8ranks",
            [245, 310, 246, 315, 251, 245, 246, 246],
            [6832, 12582, 4560, 11014, 7713, 7292, 4609, 2805],
            "Tesla V100-SXM2-32GB",
        ),
    ],
)
def test_recorded_kernels(name, kernels, kernel_us, device):
    result = recorded(name)
    assert [entry["kernels"] for entry in result["devices"]] == kernels
    assert [entry["kernel_s"] / US for entry in result["devices"]] == pytest.approx(kernel_us)
    assert ({entry["name"] for entry in result["devices"]}, result["lost"]) == ({device}, {})


@pytest.mark.parametrize("gpu", ["h100", "mi300"])
def test_bert_agrees_with_tracelens(gpu):
    result = recorded(f"kineto-{gpu}-bert-small")

    def table(name):
        path = shared_data(f"traces/kineto-{gpu}-bert-small/expected/{name}.csv")
        return list(csv.DictReader(Path(path).read_text().splitlines()))

    timeline = {row["type"]: float(row["time ms"]) / 1000 for row in table("gpu_timeline")}
    (device,) = result["devices"]
    # TraceLens adds microseconds up as doubles, which blurs the last nanosecond.
    expected = [timeline[key] for key in ("busy_time", "idle_time", "computation_time", "total_memcpy_time")]
    assert [device[key] for key in ("busy_s", "idle_s", "kernel_s", "copy_s")] == pytest.approx(expected, abs=5e-9)
    operators = by_name(result["operators"])
    for row in table("ops_summary"):
        assert operators[row["name"]]["device_self_s"] == pytest.approx(
            float(row["total_direct_kernel_time_sum"]) * US, abs=5e-9
        )
    for row in [*table("GEMM"), *table("SDPA_fwd"), *table("BinaryElementwise")]:
        # It counts adding a bias too, which torch.profiler and we do not.
        bias = int(row["param: M"]) * int(row["param: N"]) if "param: M" in row else 0
        wanted = (float(row["GFLOPS_first"]) * 1e9 - bias, float(row["Data Moved (MB)_first"]) * 2**20)
        costs = [
            (shape["flops"] / shape["calls"], shape["bytes"] / shape["calls"])
            for shape in operators[row["name"]]["shapes"]
        ]
        assert pytest.approx(wanted) in costs
    assert all(kernel["layer"].startswith("BertLMHeadModel_0") for kernel in result["kernels"])
    assert 0.7 < device["tensor_core_share"] < 0.8


def test_resnet_agrees_with_the_tensorboard_plugin():
    result = recorded("kineto-v100-resnet50-workers0")
    steps, (device,) = result["steps"], result["devices"]
    mean = lambda key: sum(step[key] for step in steps) / len(steps) / US  # noqa: E731
    assert [step["name"] for step in steps] == [f"ProfilerStep#{n}" for n in range(5, 11)]
    assert [mean("kernel_s"), device["copy_s"] / 6 / US, device["memset_s"] / 6 / US] == pytest.approx(
        [98589, 1915, 89], abs=0.6
    )
    assert len({kernel["name"] for kernel in result["kernels"] if kernel["kind"] == "kernel"}) == 67
    operator = by_name(result["operators"])["aten::cudnn_convolution_backward_weight"]
    assert (operator["calls"], operator["device_self_s"] / US) == (318, pytest.approx(142461))
    # The plugin stretches a step until its last kernel has ended, and leaves out the data loading that kernels
    # overlap. We give the host's own times, and the device's wait for input apart.
    assert mean("wall_s") == pytest.approx(177592, rel=0.02)
    assert device["kernel_s"] / US / (6 * 177592) == pytest.approx(0.5551, abs=1e-4)
    assert device["idle_input_s"] / US / 5 == pytest.approx(59262, rel=0.05)


def test_collectives_and_counters_and_a_job_without_gpus():
    result = recorded("kineto-a100-nccl-metadata")
    collectives = [kernel for kernel in result["kernels"] if kernel["name"].startswith("ncclKernel")]
    assert sum(kernel["calls"] for kernel in collectives) == 21
    assert {kernel["collective"] for kernel in collectives} == {"allreduce", "broadcast"}
    (device,) = result["devices"]
    assert (device["kernels"], device["kernel_s"]) == (2700, pytest.approx(162532.340 * US))
    together = device["exposed_communication_s"] + device["overlapped_communication_s"]
    assert together == pytest.approx(sum(kernel["time_s"] for kernel in collectives))

    Path("run.lap").rename("nccl.lap")
    result = recorded("kineto-a100-cupti-counters")
    assert (sum(kernel["calls"] for kernel in result["kernels"]), result["devices"]) == (77, [])
    # Upstream checks one run of this kernel. We add up its runs in each operator.
    (file,) = Path(shared_data("traces/kineto-a100-cupti-counters")).glob("*.gz")
    runs = sorted(
        (
            e
            for e in json.loads(gzip.decompress(file.read_bytes()))["traceEvents"]
            if e.get("cat") == "cuda_profiler_range"
        ),
        key=lambda e: e["ts"],
    )
    counter = "smsp__sass_thread_inst_executed_op_fadd_pred_on.sum"
    kernel = by_name(result["kernels"])[runs[5]["name"]]
    assert (kernel["operator"], kernel["time_s"], runs[5]["args"][counter]) == (
        "aten::cudnn_convolution",
        None,
        86114304,
    )
    assert kernel["counters"][counter] == sum(run["args"][counter] for run in runs if run["name"] == kernel["name"])

    Path("run.lap").rename("counters.lap")
    result = recorded("kineto-cpu-gloo")
    assert ([rank["rank"] for rank in result["ranks"]], result["devices"], result["lost"]) == ([34], [], {})
    assert result["steps"][0]["communication_s"] > 0


def test_recorded_xplanes():
    result = recorded("xplane-jax-mi300-conv")
    # Upstream's converter numbers the devices from 1.
    assert [(d["index"], d["kernels"], d["copies"]) for d in result["devices"]] == [(0, 0, 53), (7, 25, 0)]
    assert [device["busy_s"] for device in result["devices"]] == pytest.approx([0.889028e-3, 3.586493e-3], rel=1e-5)
    assert result["operators"][0]["name"] == "conv_general_dilated"

    Path("run.lap").rename("jax.lap")
    result = recorded("xplane-tf-gpu")
    # The planes' other events, which the folder's README counts, are summaries of these.
    assert [(d["index"], d["kernels"] + d["copies"]) for d in result["devices"]] == [(1, 19), (4, 759), (6, 778)]
    assert by_name(result["layers"])["bert_span_labeler.bert_encoder_1.transformer.layer_4"]["device_forward_s"] > 0
