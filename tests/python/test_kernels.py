import json
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import zmq
from support import MIB, USES_TCP_PORTS, cli, is_running, monitor_pid, recordings, report, wait_for

pytestmark = USES_TCP_PORTS


@pytest.fixture
def wrapped(start_kernel):
    def start(name):
        result = cli("kernel", "install", "--wrap", name)
        assert result.returncode == 0, result.stderr
        return start_kernel(name=f"laptime-{name}")

    return start


def cells(kernel):
    return [lap for lap in kernel.report()["laps"] if lap["kind"] == "cell"]


def test_the_python_kernel_records_from_its_first_cell(start_kernel):
    assert json.loads(cli("kernel", "install", "--json").stdout)["name"] == "laptime"
    kernel = start_kernel(name="laptime")
    assert len(kernel.displays("import time; time.sleep(0.6)")) == 1
    assert kernel.run("%load_ext laptime") == ""
    assert [cell["name"] for cell in cells(kernel)] == ["In[1]", "In[2]", "In[3]"]


@pytest.mark.parametrize("arguments", [(), ("--wrap", "python3")])
@pytest.mark.parametrize("policy", ["auto", "required"])
def test_kernels_are_encrypted_where_the_plain_one_is(start_kernel, arguments, policy):
    name = json.loads(cli("kernel", "install", "--json", *arguments).stdout)["name"]
    kernel = start_kernel(name=name, transport_encryption=policy)
    assert kernel.manager.curve_publickey
    # Under the wrapper, this is the inner kernel's own connection.
    assert kernel.value("bool(get_ipython().kernel.parent.curve_secretkey)")
    with zmq.Context() as context, context.socket(zmq.REQ) as plain:
        plain.linger = 0
        plain.connect(f"tcp://{kernel.manager.ip}:{kernel.manager.hb_port}")
        plain.send(b"ping")
        assert not plain.poll(300)


def test_installing_refuses_what_makes_no_sense():
    cli("kernel", "install")
    for arguments, cause in [
        ("--wrap absent", "python3"),
        ("--wrap laptime", "records already"),
        ("--name python3", "exists already"),
    ]:
        result = cli("kernel", "install", *arguments.split())
        assert (result.returncode, cause in result.stderr) == (2, True)


def test_r_cells_are_counted(wrapped):
    kernel = wrapped("ir")
    kernel.run("%laptime count on task-clock")
    kernel.run("start <- sum(proc.time()[1:2]); while (sum(proc.time()[1:2]) < start + 0.3) {}")
    (counted,) = [cell for cell in cells(kernel) if cell["counters"]]
    assert 0.29e9 < counted["counters"]["task-clock"] < 1e9 * (counted["wall_s"] + 0.2)


def test_r_cells_are_measured(wrapped):
    kernel = wrapped("ir")
    kernel.run("invisible(gc())")
    (footer,) = kernel.displays("x <- numeric(5e7); x[] <- 1; rm(x); invisible(gc()); Sys.sleep(0.6)")
    assert "peak" in footer["text/plain"]
    truth = kernel.run(
        "used <- function() sum(proc.time()[1:2]); start <- used(); while (used() < start + 1) {}; cat(used() - start)"
    )
    assert "boom" in kernel.run("stop('boom')")
    small, spike, busy, failed = cells(kernel)
    assert [cell["name"] for cell in (small, failed)] == ["In[1]", "In[4]"]
    assert spike["peak_memory_bytes"] - small["peak_memory_bytes"] > 370 * MIB > busy["peak_memory_bytes"]
    assert busy["cpu_s"] == pytest.approx(float(truth), abs=0.3)
    assert (busy["status"], failed["status"]) == ("ok", "error")
    assert "plotly-library" in kernel.displays("%laptime plot")[0]["text/html"]
    assert "cell 2" in kernel.displays("%perfmonitor_perfreport --cell 2")[0]["text/plain"]


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("ir", "cat('go'); flush.console(); Sys.sleep(60)"),
        ("python3", "print('go', flush=True); import time; time.sleep(60)"),
    ],
)
def test_an_interrupt_reaches_the_inner_kernel(wrapped, name, code):
    kernel = wrapped(name)
    request = kernel.client.execute(code, stop_on_error=False)
    while kernel.client.get_iopub_msg(timeout=30)["msg_type"] != "execute_input":
        pass
    wait_for(lambda: report(recordings()[0])["laps"] and report(recordings()[0])["laps"][0]["wall_s"] > 1)
    kernel.manager.interrupt_kernel()
    assert kernel.next_reply()["parent_header"]["msg_id"] == request
    assert cells(kernel)[0]["status"] == "interrupted"


def test_input_display_updates_comms_and_laps_pass_through(wrapped):
    kernel = wrapped("python3")
    kernel.client.execute_interactive("name = input()", stdin_hook=lambda _: kernel.client.input("Ada"), timeout=30)
    assert kernel.run("print(name)") == "Ada\n"
    assert kernel.displays("display(1, display_id=True).update(2)", kind="update_display_data") == [{"text/plain": "2"}]
    kernel.run("""
        import comm, laptime
        def echo(channel, message): channel.send(message["content"]["data"], buffers=message["buffers"])
        comm.get_comm_manager().register_target("echo", echo)
        with laptime.lap("inner"): pass
    """)
    content = {"comm_id": "1", "target_name": "echo", "data": {"n": 1}}
    kernel.client.session.send(kernel.client.shell_channel.socket, "comm_open", content, buffers=[b"\0\xff"])
    while (message := kernel.client.get_iopub_msg(timeout=30))["msg_type"] != "comm_msg":
        pass
    assert (message["content"]["data"], bytes(message["buffers"][0])) == ({"n": 1}, b"\0\xff")
    kernel.run("%load_ext laptime\nx = 1")
    laps = kernel.report()["laps"]
    assert [lap["name"] for lap in laps] == ["In[1]", "In[2]", "In[3]", "In[4]", "inner", "In[5]"]
    assert laps[4]["parent"] == 3


def test_the_wrappers_own_messages_carry_the_kernels_session_id(wrapped):
    kernel, messages = wrapped("python3"), []
    for code in ("%laptime history", "import time; time.sleep(0.6)"):
        kernel.client.execute_interactive(code, output_hook=messages.append, timeout=60)
    assert len({message["header"]["session"] for message in messages}) == 1


def test_queued_cells_keep_their_order_and_stop_after_an_error(wrapped):
    kernel = wrapped("python3")
    codes = [
        "import time; time.sleep(0.3)",
        "time.sleep(0.6)",
        "%laptime history",
        "time.sleep(0.5); 1 / 0",
        "pass",
        "%laptime history",
    ]
    requests = [kernel.client.execute(code) for code in codes]
    replies = [kernel.next_reply() for _ in codes]
    assert [reply["parent_header"]["msg_id"] for reply in replies] == requests
    assert [reply["content"]["status"] for reply in replies] == ["ok", "ok", "ok", "error", "aborted", "aborted"]
    assert [cell["source"] for cell in cells(kernel)] == [codes[0], codes[1], codes[3]]


def test_a_dead_inner_kernel_is_reported_and_the_wrapper_ends(wrapped):
    kernel = wrapped("ir")
    assert "The kernel ir was killed by SIGKILL. In[1]" in kernel.run("tools::pskill(Sys.getpid(), 9)")
    wait_for(lambda: not kernel.manager.is_alive())
    assert report(recordings()[0])["laps"][0]["status"] == "died"


@pytest.mark.parametrize("orderly", [True, False])
def test_nothing_outlives_the_wrapper(wrapped, orderly):
    kernel = wrapped("ir")
    inner = int(kernel.run("cat(Sys.getpid())"))
    kernel.manager.shutdown_kernel() if orderly else os.kill(kernel.pid, signal.SIGKILL)
    wait_for(lambda: not is_running(inner) and not is_running(monitor_pid(recordings()[0])))
    assert report(recordings()[0])["recording"]["status"] == ("ok" if orderly else "died")


def test_the_wrappers_magics_list_and_switch_kernels(wrapped):
    kernel = wrapped("python3")
    assert "ir: R (R)" in kernel.run("%list_kernels")
    assert "Installed" in kernel.run("%wrap_kernel ir --save my-r")
    assert kernel.run("cat(R.version$language)") == "R"
    assert Path(os.environ["JUPYTER_DATA_DIR"], "kernels/my-r/kernel.json").exists()


@pytest.mark.slow
def test_the_wrapper_passes_jupyter_kernel_test():
    for name in ("python3", "ir"):
        cli("kernel", "install", "--wrap", name)
    suite = """
        import jupyter_kernel_test

        class Python(jupyter_kernel_test.KernelTests):
            kernel_name, language_name, file_extension = "laptime-python3", "python", ".py"
            code_hello_world, code_stderr = "print('hello, world')", "import sys; print('x', file=sys.stderr)"
            completion_samples = [{"text": "zi", "matches": {"zip"}}]
            complete_code_samples, incomplete_code_samples, invalid_code_samples = ["1"], ["def f():"], ["import = 7q"]
            code_page_something, code_generate_error, code_inspect_sample = "zip?", "raise", "zip"
            code_execute_result = [{"code": "1+2+3", "result": "6"}]
            code_display_data = [{"code": "from IPython.display import HTML; display(HTML('x'))", "mime": "text/html"}]
            code_history_pattern, supported_history_operations = "1?2*", ("tail", "search")
            code_clear_output = "from IPython.display import clear_output; clear_output()"

        class R(jupyter_kernel_test.KernelTests):
            kernel_name, language_name, file_extension = "laptime-ir", "R", ".r"
            code_hello_world, code_generate_error = "cat('hello, world')", "stop('x')"
            completion_samples = [{"text": "zi", "matches": {"zip"}}]
            complete_code_samples, incomplete_code_samples = ["1"], ["f <- function() {"]

        class Welcome(jupyter_kernel_test.IopubWelcomeTests):
            kernel_name, support_iopub_welcome = "laptime-python3", True
    """
    Path("suite.py").write_text(textwrap.dedent(suite))
    result = subprocess.run([sys.executable, "-m", "unittest", "suite"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
