"""Programs that wait for ever. Those in HANGS can never go on, and those in NO_HANGS could.

Each marks the line that a finding must name with `# here`.
"""

import asyncio
import http.server
import multiprocessing
import os
import queue
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor


def start(target, *arguments):
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread


def crossed_locks():
    def take(first, second):
        with first:
            time.sleep(0.2)
            with second:  # here
                pass

    one, other = threading.Lock(), threading.Lock()
    for thread in [start(take, one, other), start(take, other, one)]:
        thread.join()


def lock_beside_a_server():
    start(http.server.HTTPServer(("127.0.0.1", 0), None).serve_forever)
    lock = threading.Lock()
    lock.acquire()
    lock.acquire()  # here


def empty_queue():
    queue.Queue().get()  # here


def full_pipe():
    child = subprocess.Popen(["cat", "/dev/zero"], stdout=subprocess.PIPE)
    child.wait()  # here


def fill(results):
    results.put(bytes(1 << 20))


def joined_before_drained():
    results = multiprocessing.Queue()
    worker = multiprocessing.Process(target=fill, args=(results,))
    worker.start()
    worker.join()  # here


def wait_for_nothing():
    threading.Event().wait()  # here


def stuck_worker():
    with ProcessPoolExecutor(2) as pool:
        pool.submit(wait_for_nothing).result()


def inside_a_join_of_paths():
    os.path.join("data", queue.Queue().get())  # here


def at_exit():
    def work():
        queue.Queue().get()  # here

    threading.Thread(target=work).start()


def timed_poll():
    multiprocessing.Queue().get(1, 1000)


def timed_task():
    ThreadPoolExecutor(1).submit(threading.Event().wait, 1000).result()


def daemon():
    stopped = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopped.set())
    stopped.wait()


def sleep():
    time.sleep(1000)


def timed_wait():
    threading.Event().wait(1000)


def timer():
    done = threading.Event()
    threading.Timer(1000, done.set).start()
    done.wait()


def sleeping_thread():
    start(lambda: time.sleep(1000)).join()


def sleeping_pool():
    ThreadPoolExecutor(1).submit(time.sleep, 1000).result()


def sleeping_child():
    subprocess.run(["sleep", "1000"], check=False)


def short_children():
    while True:
        subprocess.run(["sleep", "0.6"], check=False)


def slow_producer():
    def produce():
        while True:
            time.sleep(1000)
            items.put(1)

    items = queue.Queue()
    start(produce)
    items.get()


def server():
    socket.create_server(("127.0.0.1", 0)).accept()


def server_in_a_thread():
    start(http.server.HTTPServer(("127.0.0.1", 0), None).serve_forever)
    threading.Event().wait()


def event_loop():
    asyncio.run(asyncio.sleep(1000))


def standard_input():
    sys.stdin.readline()


HANGS = [crossed_locks, lock_beside_a_server, empty_queue, full_pipe, joined_before_drained, stuck_worker]
HANGS += [inside_a_join_of_paths, at_exit]
NO_HANGS = [sleep, timed_wait, timer, sleeping_thread, sleeping_pool, sleeping_child, short_children, slow_producer]
NO_HANGS += [server, server_in_a_thread, event_loop, standard_input, timed_poll, timed_task, daemon]

if __name__ == "__main__":
    globals()[sys.argv[1]]()
