import json
import os
import sys
from pathlib import Path

import laptime
import pytest
from cgroups import cpu_quota
from support import FAKES, MIB, USES_SHARED_MEMORY, cli, complaints, record, report, with_mounts, write_script


@pytest.fixture
def fake_gpu(monkeypatch):
    def install(**changes):
        gpu = {
            "name": "Fake A100",
            "uuid": "GPU-0",
            "utilization": [75, 10],
            "memory": [5000, 40000],
            "counter_watts": 200,
        }
        monkeypatch.setenv("FAKE_NVML", json.dumps({"gpus": [gpu | changes]}))
        monkeypatch.setenv("LD_LIBRARY_PATH", str(FAKES))
        monkeypatch.setenv("LAPTIME_DEVICE_ROOT", os.getcwd())
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES")

    return install


@USES_SHARED_MEMORY
def test_every_level_is_sampled(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "4711")
    record("""
        import threading
        from multiprocessing.shared_memory import SharedMemory
        shared = SharedMemory(create=True, size=64 * MIB)
        touch(shared.buf)
        for _ in range(3):
            threading.Thread(target=time.sleep, args=(60,), daemon=True).start()
        burn(4)
        shared.unlink()
    """)
    samples = laptime.open("run.lap").samples
    assert samples.time_s.is_monotonic_increasing
    assert set(samples.host) == {os.uname().nodename}
    for level in ("", "user_", "job_", "system_"):
        assert samples[level + "memory_bytes"].max() > 64 * MIB
        assert samples[level + "shm_bytes"].max() >= 64 * MIB
        assert samples[level + "threads"].max() >= 4
        assert samples[level + "swap_bytes"].min() >= 0
        assert (samples[level + "cpu_cores"] * samples.time_s.diff()).sum() > 3.5
    assert samples.job_processes.max() < samples.user_processes.max()
    per_core = samples.filter(regex=r"^core\d+_busy$")
    assert per_core.shape[1] == os.cpu_count()
    assert per_core.sum(axis=1).mean() == pytest.approx(samples.system_cpu_cores.mean(), rel=0.2)


def test_a_kilohertz_is_possible():
    record("time.sleep(1)", "--interval", "0.001")
    assert laptime.open("run.lap").samples.time_s.diff().quantile(0.25) < 0.002


def test_affinity_sets_the_limit_and_threads_queue_behind_it():
    one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    code = """
        with laptime.lap("crowded"):
            for pid in [fork(lambda: burn(0.5)) for _ in range(3)]:
                os.waitpid(pid, 0)
    """
    laps, _ = record(code, launcher=one_core)
    assert report()["limits"]["cpus"] == 1
    # Each of the three waits while the other two run.
    assert laps["crowded"]["run_queue_wait_s"] > 1.5


def test_a_cpu_quota_sets_the_limit_and_shows_as_throttling(enter_cgroup):
    launcher = enter_cgroup(cpu_quota(0.25))
    laps, _ = record("with laptime.lap('held'): burn(0.5)", launcher=launcher)
    assert report()["limits"]["cpus"] == 0.25
    assert laps["held"]["throttled_s"] > 0.5


def test_slurms_allocation_is_the_limit(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "300")
    record("")
    assert report()["limits"] == {"cpus": 1, "memory_bytes": 300 * MIB}


def test_a_gpu_gives_a_lap_its_use_and_energy(fake_gpu):
    fake_gpu()
    laps, _ = record("with laptime.lap('train'): time.sleep(2)")
    train = laps["train"]
    assert train["energy_j"] == pytest.approx(200 * train["wall_s"], rel=0.15)
    assert train["gpu_busy_s"] == pytest.approx(0.75 * train["wall_s"], rel=0.15)
    assert train["gpu_peak_memory_bytes"] == 5000
    assert "energy_j" in train["estimated"]
    assert [gpu["name"] for gpu in report()["gpus"]] == ["Fake A100"]
    assert "gpu0: Fake A100" in cli("report", "run.lap").stdout
    assert "gpu0: Fake A100" in cli("doctor").stdout


def test_denied_nvml_calls_give_one_message_and_nulls(fake_gpu):
    fake_gpu(errors={"nvmlDeviceGetUtilizationRates": 4, "nvmlDeviceGetTotalEnergyConsumption": 4})
    result = cli("run", "-o", "run.lap", write_script("time.sleep(0.5); sys.exit(7)"))
    assert result.returncode == 7
    (message,) = complaints(result.stderr)
    assert "Insufficient Permissions" in message
    total = report()["total"]
    assert (total["gpu_busy_s"], total["energy_j"], total["gpu_peak_memory_bytes"]) == (None, None, 5000)


def test_a_hanging_driver_holds_up_neither_samples_nor_the_end(fake_gpu):
    fake_gpu(delays_ms={"nvmlDeviceGetPcieThroughput": 600_000})
    record("time.sleep(4)")
    samples = laptime.open("run.lap").samples
    assert len(samples) > 20
    assert samples.gpu0_memory_bytes.dropna().iloc[0] == 5000
    assert samples.gpu0_memory_bytes.tail(3).isna().all()


def test_cpu_energy_reaches_a_lap_across_a_wrap_around(monkeypatch):
    zone = Path("sys/class/powercap/intel-rapl:0")
    zone.mkdir(parents=True)
    for name, value in {"name": "package-0", "max_energy_range_uj": 90_000_000, "energy_uj": 80_000_000}.items():
        (zone / name).write_text(f"{value}\n")
    monkeypatch.setenv("LAPTIME_DEVICE_ROOT", os.getcwd())
    laps, _ = record(f"""
        with laptime.lap("used"):
            time.sleep(0.7)
            os.write(os.open("{zone}/energy_uj", os.O_WRONLY), b"20000000")
            time.sleep(0.7)
    """)
    assert laps["used"]["energy_j"] == pytest.approx(30)
    assert report()["energy_sources"] == ["cpu"]


def test_without_sensors_energy_is_null_with_a_reason(monkeypatch):
    monkeypatch.setenv("LAPTIME_DEVICE_ROOT", os.getcwd())
    record("")
    assert report()["total"]["energy_j"] is None
    assert "CPU energy" in [note["topic"] for note in report()["notes"]]
    (check,) = [c for c in json.loads(cli("doctor", "--json").stdout)["checks"] if c["name"] == "CPU energy"]
    assert not check["available"]
    assert "RAPL" in check["detail"]
    assert check["remedy"]


def test_odd_names_and_vanishing_processes_disturb_nothing():
    code = """
        import ctypes
        def odd():
            ctypes.CDLL(None).prctl(15, b") R 1 (x\\n) S")
            burn(0.002)
        with laptime.lap("churn"):
            before = cpu_with_children()
            for _ in range(100):
                pids = [fork(odd) for _ in range(3)]
                with laptime.lap("wait"):
                    [os.waitpid(pid, 0) for pid in pids]
            answer(cpu_with_children() - before)
    """
    laps, truth = record(code, "--interval", "0.001")
    # The program's own clock also has the edges of the hundred inner laps, which count for no lap.
    assert 0.85 * truth < laps["churn"]["cpu_s"] < 1.01 * truth
    samples = laptime.open("run.lap").samples
    assert (samples.cpu_cores * samples.time_s.diff()).sum() == pytest.approx(laps["script.py"]["cpu_s"], abs=0.05)
    assert samples.processes.max() <= 7
    assert report()["lost"] == {}


def test_as_a_containers_first_process_the_monitor_is_not_counted():
    launcher = [*with_mounts("true"), "unshare", "--pid", "--fork", "--mount-proc"]
    code = "with laptime.record('run.lap'), laptime.lap('alone'): time.sleep(0.5)"
    assert os.spawnvp(os.P_WAIT, launcher[0], [*launcher, sys.executable, write_script(code)]) == 0
    assert laptime.open("run.lap").samples.processes.max() == 1
    assert "peak_memory_bytes" not in report()["laps"][0]["estimated"]
