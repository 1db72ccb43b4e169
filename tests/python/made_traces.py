"""Traces with known answers, in the layouts of Kineto and XPlane."""


def event(category, name, start, length, thread=1, **arguments):
    arguments = {key.replace("_", " "): value for key, value in arguments.items()}
    return {
        "ph": "X",
        "cat": category,
        "name": name,
        "pid": 7,
        "tid": thread,
        "ts": start,
        "dur": length,
        "args": arguments,
    }


def known_trace(rank=None):
    shapes = {"Input_Dims": [[2, 3], [3, 5]], "Input_type": ["float", "float"]}
    collective = {"Collective_name": "allreduce", "In_msg_nelems": 10, "dtype": "Half"}
    events = [
        event("user_annotation", "ProfilerStep#1", 0, 1000),
        event("python_function", "nn.Module: Net_0", 0, 100),
        event("cpu_op", "aten::mm", 10, 50, Sequence_number=5, **shapes),
        event("cuda_runtime", "cudaLaunchKernel", 20, 10, correlation=1),
        event("kernel", 'ampere_s16816gemm "é"', 40, 60, device=0, stream=7, correlation=1),
        event("user_annotation", "enumerate(DataLoader)#next", 100, 200),
        event("cpu_op", "MmBackward0", 340, 100, thread=2, Sequence_number=5, Fwd_thread_id=1),
        event("cuda_runtime", "cudaLaunchKernel", 350, 10, thread=2, correlation=2),
        event("kernel", "plain", 380, 140, device=0, stream=7, correlation=2),
        event("kernel", "ncclDevKernel_AllReduce", 500, 100, device=0, stream=8, correlation=3, **collective),
        event("gpu_memcpy", "Memcpy DtoH", 700, 5.125, device=0, stream=7, correlation=4, bytes=64),
    ]
    facts = {"deviceProperties": [{"id": 0, "name": "Test GPU"}], "distributedInfo": {"rank": rank}}
    return {"schemaVersion": 1, **facts, "traceEvents": events, "baseTimeNanoseconds": 1_700_000_000 * 10**9}


def message(*fields):
    def varint(value):
        return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)

    def encode(number, value):
        value = value.encode() if isinstance(value, str) else value
        return (
            varint(number << 3) + varint(value)
            if isinstance(value, int)
            else varint(number << 3 | 2) + varint(len(value)) + value
        )

    return b"".join(encode(*field) for field in fields)


def plane(name, line, *events):
    """An event is its name, start, length and stats."""
    names, stats = [entry[0] for entry in events], sorted({key for entry in events for key in entry[3]})
    encoded = [
        message(
            *[(1, names.index(text) + 1), (2, start * 10**6), (3, length * 10**6)],
            *[
                (4, message((1, stats.index(key) + 1), (5 if isinstance(value, str) else 4, value)))
                for key, value in own.items()
            ],
        )
        for text, start, length, own in events
    ]
    tables = [
        (field, message((1, n), (2, message((2, text)))))
        for field, texts in ((4, names), (5, stats))
        for n, text in enumerate(texts, 1)
    ]
    return 1, message(
        (2, name), (3, message((1, 9), (2, line), (3, 1000), *[(4, entry) for entry in encoded])), *tables
    )


BACKWARD = "gradient_tape/replica_1/model/dense/MatMul:MatMul"
KNOWN_PLANES = [
    (
        *("/host:CPU", "worker"),
        ("model/dense/MatMul:MatMul", 0, 30, {"shape": "(float[2,3];float[3,5])"}),
        (BACKWARD, 100, 50, {}),
        ("cuLaunchKernel", 110, 5, {"correlation_id": 3}),
        ("Adam/Mul_1:Mul", 160, 10, {}),
        ("fusion.2", 170, 20, {"hlo_op": "fusion.2"}),
        ("train", 0, 200, {"step_num": 1}),
    ),
    (
        *("/device:GPU:2", "Stream #9(Compute)"),
        ("sgemm", 120, 7, {"correlation_id": 3, "tf_op": BACKWARD}),
        ("MemcpyD2H", 130, 2, {"memcpy_details": "kind:device size:64"}),
    ),
]


def known_xplane():
    return message(*(plane(*content) for content in KNOWN_PLANES), (4, "node7"))


def known_xplane_as_json():
    """As XLA's profiler converts it: without categories, with all stats as texts, and an empty event at the end."""
    events = []
    for pid, (name, line, *entries) in zip((701, 3), KNOWN_PLANES, strict=True):
        events.append({"ph": "M", "pid": pid, "name": "process_name", "args": {"name": name}})
        events.append({"ph": "M", "pid": pid, "tid": 9, "name": "thread_name", "args": {"name": line}})
        for text, start, length, stats in entries:
            arguments = {key: str(value) for key, value in stats.items()}
            events.append(
                {"ph": "X", "pid": pid, "tid": 9, "ts": start + 1, "dur": length, "name": text, "args": arguments}
            )
    return {"displayTimeUnit": "ns", "traceEvents": [*events, {}]}
