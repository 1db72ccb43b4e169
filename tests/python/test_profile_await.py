"""An event loop's waiting is on the lines that await. A busy machine makes waits longer, hence lower bounds."""

from support import python, report
from test_profile import line_with, profiled


def waiting_on(result, text):
    return sum(line["waiting_s"] for line in result["lines"] if text in (line["code"] or ""))


def test_waiting_is_on_the_innermost_await_of_the_user():
    result, first_task = profiled("""
        import asyncio
        async def ticks():
            await asyncio.sleep(0.31)
            yield
        async def fetch():
            await asyncio.sleep(0.61)
        async def main():
            await fetch()  # first
            async for _ in ticks(): pass
            time.sleep(0.32)
            await asyncio.to_thread(time.sleep, 0.33)
            answer(asyncio.current_task().get_name())
        asyncio.run(main())
    """)
    assert waiting_on(result, "0.61") > 0.45 and line_with(result, "# first")["total_s"] > 0.45
    assert all(waiting_on(result, seconds) > 0.2 for seconds in ("0.31", "0.32", "0.33"))
    run = line_with(result, "asyncio.run")
    assert run["waiting_s"] < 0.25 * run["total_s"]
    assert result["profile"]["waiting_s"] < result["total"]["wall_s"] and first_task == "Task-1"


def test_tasks_share_the_time_and_those_that_wait_for_them_get_none():
    result, _ = profiled("""
        import asyncio
        async def one(): await asyncio.sleep(0.81)
        async def other(): await asyncio.sleep(0.82)
        async def grouped(): await asyncio.sleep(0.43)
        async def main():
            await asyncio.gather(one(), other(), other(), other())
            async with asyncio.TaskGroup() as group: group.create_task(grouped())
            await asyncio.gather(*[asyncio.sleep(0.64) for _ in range(100)])
        asyncio.run(main())
    """)
    assert 2.5 < waiting_on(result, "0.82") / waiting_on(result, "0.81") < 3.5
    assert waiting_on(result, "0.82") > 0.45 and waiting_on(result, "0.43") > 0.3 and waiting_on(result, "0.64") > 0.3
    assert waiting_on(result, "gather(one()") + waiting_on(result, "TaskGroup") < 0.15


def test_each_thread_has_the_tasks_of_its_own_loop():
    result = python("""
        import asyncio, threading
        async def here(): await asyncio.sleep(0.51)
        async def there(): await asyncio.sleep(0.52)
        async def main():
            with laptime.record("run.lap", profile=True):
                thread = threading.Thread(target=asyncio.run, args=[there()])
                thread.start()
                await here()
                thread.join()
        asyncio.run(main())
    """)
    assert result.stderr == ""
    assert min(waiting_on(report(), seconds) for seconds in ("0.51", "0.52")) > 0.35


def test_a_cell_that_awaits(start_kernel):
    kernel = start_kernel()
    kernel.run("%load_ext laptime\nimport asyncio\nasync def fetch():\n    await asyncio.sleep(0.51)")
    kernel.run("%laptime profile on")
    kernel.run("await fetch()\nawait asyncio.sleep(0.32)")
    kernel.run("%laptime profile off")
    result = kernel.report()
    inner, outer = line_with(result, "0.51"), line_with(result, "0.32")
    assert (inner["file"], inner["line"], outer["file"], outer["line"]) == ("In[1]", 4, "In[3]", 2)
    assert inner["waiting_s"] > 0.35 and outer["waiting_s"] > 0.2
