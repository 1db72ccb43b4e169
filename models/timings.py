"""Turns the public GPU timings, credited in docs/predicting.md, into tables for `laptime predict train`."""

from __future__ import annotations

from pathlib import Path

import pandas as pd

CREDITS = [
    "Seonho Lee, Amar Phanishayee and Divya Mahajan for NeuSight (MIT licence)",
    "NVIDIA for AIConfigurator (Apache-2.0)",
    "João Guerreiro, Aleksandar Ilic, Nuno Roma and Pedro Tomás for gpuPTXModel (BSD-3-Clause)",
    "Beau Johnston, Greg Falzon and Josh Milthorpe for AIWC (MIT licence)",
]
SHAPE = ["op", "dtype", "b", "m", "n", "k"]
# NVML's readings of shorter kernels don't repeat.
_SHORTEST_POWER_MS = 0.1
_NEUSIGHT_OPS = {"ln": "layernorm", "linear": "matmul", "bmm": "matmul", "mem": "copy"}
_NEUSIGHT_OPS |= {f"{op}u": f"{op}_scalar" for op in ("add", "mul", "div", "pow")}
# gpuPTXModel gives no launch sizes. With this many threads the launch itself takes no time to speak of.
_CTAS, _THREADS_PER_CTA = 2**16, 256


def _neusight_shapes(rows: pd.DataFrame) -> pd.DataFrame:
    """Their N is the contracted size. `linear` is one product for the whole batch."""
    is_batched, is_product = rows.op == "bmm", rows.op.isin(["bmm", "linear"])
    return pd.DataFrame(
        {
            "op": rows.op.replace(_NEUSIGHT_OPS),
            "dtype": "fp32",
            "b": rows.B.where(is_batched, 1),
            "m": rows.M.where(is_batched, (rows.B * rows.M).where(is_product, rows.B)),
            "n": rows.K.where(is_product, rows.H),
            "k": rows.N.where(is_product, 1),
        }
    )


def operators(data: Path) -> pd.DataFrame:
    rows = pd.read_csv(data / "neusight/ops.csv.xz")
    return _neusight_shapes(rows).assign(gpu=rows.gpu, time_ms=rows.time_ms, timing="eager")


def model_operators(data: Path) -> pd.DataFrame:
    """The operators of each whole model, by `workload`."""
    rows = pd.read_csv(data / "neusight/workload_ops.csv")
    # A memory operation moves so many values in all, and a copy of half as many does too.
    rows.loc[rows.op == "mem", "B"] = 1
    rows.loc[rows.op == "mem", "H"] = (rows.elements + 1) // 2
    return _neusight_shapes(rows).assign(count=rows["count"], workload=rows.workload)


def model_runs(data: Path) -> pd.DataFrame:
    """Those on one GPU, without fusion, whose operators are known."""
    runs = pd.read_csv(data / "neusight/end_to_end.csv")
    return runs[runs.option.isna() & runs.workload.isin(model_operators(data).workload)]


def _gemms(path: Path) -> pd.DataFrame:
    """The fp8 rows are of one GPU, and no faster than bf16 there, so they would mislead about others."""
    return pd.read_csv(path).query("dtype == 'bfloat16'").assign(op="matmul", b=1)


def _with_sound_power(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(power_w=rows.power_w.where((rows.time_ms >= _SHORTEST_POWER_MS) & (rows.power_w > 0)))


def bf16_gemm_time(data: Path) -> pd.DataFrame:
    return _gemms(data / "aiconfigurator/gemm_bf16.csv.xz")


def bf16_gemm_power(data: Path) -> pd.DataFrame:
    rows = _with_sound_power(_gemms(data / "aiconfigurator/gemm_power.csv.xz"))
    return rows.dropna(subset="power_w").drop(columns="time_ms")


def attention(data: Path) -> pd.DataFrame:
    rows = pd.read_csv(data / "aiconfigurator/attention_power.csv.xz")
    rows = rows.query("attn_dtype == 'bfloat16' and kv_cache_dtype == 'bfloat16' and window_size == 0")
    rows = rows.assign(
        op=rows.op_name.map({"context_attention": "causal_attention", "generation_attention": "attention"}),
        dtype="bf16",
        b=rows.batch_size * rows.num_heads,
        m=rows.isl,
        n=rows.isl + rows.step,
        k=rows.head_dim,
        group=rows.num_heads // rows.num_key_value_heads,
    )
    return _with_sound_power(rows[[*SHAPE, "group", "gpu", "time_ms", "power_w"]])


def _ptx_features(counts: pd.DataFrame) -> pd.DataFrame:
    name = counts.instruction
    size = name.str.extract(r"(\d+)$")[0].astype(float) / 8

    def matching(pattern: str) -> pd.Series:
        return counts["count"] * name.str.match(pattern)

    calculating = "(add|sub|mul|fma|mad|div|rcp|abs|neg|min|max)"
    features = {
        "total_instructions": counts["count"],
        "special_operations": matching(r"(r?sqrt|sin|cos|lg2|ex2)\."),
        "logic_operations": matching(r"(and|x?or|not|sh[flr])\."),
        "control_operations": matching("bra"),
        "sync_operations": matching("bar"),
        "arithmetic_operations": matching(rf"({calculating}|rem|sad|bfe|brev|mov|prmt|setp|selp|cvta?)\."),
        "global_memory_bytes": matching(r"(ld|st|atom)\.(global|u64)") * size,
        "param_memory_bytes": matching(r"ld\.param") * size,
        "shared_memory_bytes": matching(r"(ld|st)\.shared") * size,
        "global_loads": matching(r"ld\.(global|u64)"),
        "global_stores": matching(r"st\.global"),
        "global_atomics": matching(r"atom\.global"),
        "shared_accesses": matching(r"(ld|st)\.shared"),
    }
    for bits in (32, 64):
        features[f"fp{bits}_instructions"] = matching(rf"{calculating}\.f{bits}")
        features[f"flops_fp{bits}"] = matching(rf"(add|sub|mul|fma|div)\.f{bits}") + matching(rf"fma\.f{bits}")
    return pd.DataFrame(features).groupby(counts.benchmark).sum() * _CTAS * _THREADS_PER_CTA


def kernel_power(data: Path) -> pd.DataFrame:
    """The counts are those in the text, not executed ones, so only their mix means anything."""
    rows = pd.read_csv(data / "gpuptx/measurements.csv").query("benchmark != 'stencil2d'")
    features = _ptx_features(pd.read_csv(data / "gpuptx/ptx_typed_counts.csv"))
    rows = rows.join(features, on="benchmark", how="inner").rename(columns={"mem_mhz": "memory_mhz"})
    family = rows.benchmark.str.replace(r"_(\d.*|double)$", "", regex=True)
    rows = rows.assign(gpu="gtx-titan-x", ctas=_CTAS, threads_per_cta=_THREADS_PER_CTA, kernel=family)
    return rows.drop(columns=["time_ms", "energy_mj", "benchmark", "repeat"])


def kernel_time(data: Path) -> pd.DataFrame:
    """OpenCL kernels, whose instructions have no classes and whose footprint counts addresses, taken as 4 bytes."""
    key = ["application", "kernel", "size"]
    runs = pd.read_csv(data / "aiwc/runs.csv.xz")
    runs = runs[~runs.device.isin(["xeon_es-2697v2", "i7-6700k", "i5-3350", "knl"])]
    rows = runs.groupby([*key, "device"], as_index=False).time_us.median()
    rows = rows.merge(pd.read_csv(data / "aiwc/features.csv"), on=key)
    threads = rows.workitems.clip(upper=_THREADS_PER_CTA)
    return pd.DataFrame(
        {
            "gpu": rows.device,
            "kernel": rows.application + " " + rows.kernel,
            "time_us": rows.time_us,
            "timing": "eager",
            "threads_per_cta": threads,
            "ctas": rows.workitems / threads,
            "total_instructions": rows.total_instruction_count,
            "sync_operations": rows.total_barriers_hit,
            "global_memory_bytes": rows.total_memory_footprint * 4,
        }
    )
