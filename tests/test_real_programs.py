"""Debian's own builds, with the markers that they ship."""
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import command, output, wait_until

PYTHON = "/usr/bin/python3.11"
PROGRAM = """
import gc, os, sys, threading
def visit(): pass
def visit_often():
    for _ in range(1000): visit()
print("waiting", flush=True)
sys.stdin.readline()
threads = [threading.Thread(target=visit_often) for _ in range(3)]
for thread in threads: thread.start()
for thread in threads: thread.join()
if os.fork() == 0:
    visit_often()
    os._exit(0)
os.wait()
sys.audit("hottap.test")
"""
VISITS = """global n
    probe process.mark("function__return") {
        if (user_string($arg2) == "visit") n[user_string($arg1)]++ }
    probe process.provider("python").mark("audit") {
        if (user_string($arg1) =~ "^hottap") n["audit"]++ }"""


def test_python_started_by_hottap():
    assert output("-c", command(PYTHON, "-c", PROGRAM), "-e", VISITS) == (
        'waiting\nn["<string>"]=4000\nn["audit"]=1\n'
    )


def test_python_that_is_running(start, trace):
    python = start(PYTHON, "-c", PROGRAM)
    python.stdout.readline()
    tracer = trace(VISITS, "-x", python.pid)
    python.stdin.close()
    assert tracer.finish(interrupt=False) == 'n["<string>"]=4000\nn["audit"]=1\n'
    assert python.wait() == 0


@pytest.mark.parametrize("program", [PYTHON, "postgres"])
def test_every_marker_can_be_placed_and_read(program):
    path = postgres_folder() / program
    assert (
        output("-W", "-p4", "-e", f'probe process("{path}").mark("*") {{ println($$parms) }}') == ""
    )


def postgres_folder():
    return max(Path("/usr/lib/postgresql").glob("*/bin"))


@pytest.fixture
def postgres(start, nobody):
    """A server on a socket of its own, and a way to send it statements."""
    options, _ = nobody
    tools, folder = postgres_folder(), tempfile.mkdtemp(prefix="hottap-postgres-")
    os.chown(folder, options.get("user", -1), -1)
    subprocess.run(
        [tools / "initdb", "-N", "-U", "test", "-D", f"{folder}/data"],
        check=True,
        capture_output=True,
        **options,
    )
    server = start(
        tools / "postgres",
        "-D",
        f"{folder}/data",
        "-k",
        folder,
        "-h",
        "",
        "-F",
        stderr=subprocess.DEVNULL,
        **options,
    )
    psql = [tools / "psql", "-h", folder, "-U", "test", "-d", "postgres", "-At"]
    wait_until(
        lambda: subprocess.run([*psql, "-c", "select 0"], capture_output=True).returncode == 0
    )
    yield server, psql
    server.terminate()
    server.wait()
    shutil.rmtree(folder)


def test_postgres_backends_old_and_new(postgres, start, trace, nobody):
    server, psql = postgres
    options, hottap = nobody
    old = start(*psql)

    def ask_old(statement):
        old.stdin.write(statement + "\n")
        old.stdin.flush()
        return old.stdout.readline()

    assert ask_old("select 1;") == "1\n"
    for _ in range(2):
        tracer = trace(
            """global queries, others
            probe process.mark("query__start") { queries[user_string($arg1)]++ }
            probe process.mark("*") { others++ } probe end { println(others > 100) }""",
            "-x",
            server.pid,
            hottap=hottap,
            **options,
        )
        assert ask_old("select 2;") == "2\n"
        for _ in range(3):
            assert subprocess.check_output([*psql, "-c", "select 3"]) == b"3\n"
        assert tracer.finish() == '1\nqueries["select 3"]=3\nqueries["select 2;"]=1\n'
    assert ask_old("select 4;") == "4\n"
    old.communicate()
