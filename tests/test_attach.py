"""Getting into a process, following it, and getting out."""
import os
import random
import signal
import time
from pathlib import Path

import pytest

from harness import COUNT, HOTTAP, ROOT, command, footprint, output, run, wait_until

BUILDS = [
    "gcc -O0",
    "gcc -O2",
    "gcc -O2 -no-pie -fcf-protection",
    "gcc -O2 -static -w",
    "gcc -O2 -static-pie -w",
    "clang-19 -O2",
    "musl-gcc -O2",
    "musl-gcc -O2 -static -s",
]
READER = 'global r probe process.mark("pointer") { r += user_long($arg1) } probe end { if (r) {} }'


@pytest.mark.parametrize("how", BUILDS)
def test_counts_are_exact_and_the_target_is_restored(puppet, trace, how):
    target = puppet(how)
    before = target.do("hit 10 3")
    original = footprint(target.pid)
    for _ in range(2):
        tracer = trace(COUNT + READER, "-x", target.pid)
        target.do("hit 100000 3")
        after = target.do("fork 4 1000")
        assert tracer.finish() == f"{after - before}\n"
        assert footprint(target.pid)[:2] == original[:2]
        before = target.do("hit 5")


def test_the_task_histogram_without_root(puppet, trace, nobody):
    options, hottap = nobody
    target = puppet(**options)
    script = (ROOT / "demo" / "tasks.stp").read_text().replace("task_start", "tick")
    tracer = trace(script, "-x", target.pid, hottap=hottap, env={}, **options)
    target.do("hit 8000 2")
    rows = [line.split() for line in tracer.finish().splitlines()]
    assert sorted(row[2] for row in rows) == sorted(2 * [hex(key) for key in range(8)])
    assert {row[0] for row in rows} == {"1000"} and len({row[1] for row in rows}) == 2


def test_a_program_with_no_libc(build):
    program = build("bare", "gcc -O2 -nostdlib -static -Wl,-ebegin")
    assert output("-e", COUNT, "-c", program) == "10\n"


def test_the_run_ends_with_the_target(puppet, trace):
    target = puppet()
    tracer = trace(COUNT, "-x", target.pid)
    target.do("hit 7")
    target.process.stdin.close()
    assert tracer.finish(interrupt=False) == "7\n"


def test_exit_in_a_target_detaches(puppet, trace):
    target = puppet()
    target.do("spin 2")
    tracer = trace(
        'global n probe process.mark("tick") { if (++n == 1000) exit() }'
        "probe end { println(n) }",
        "-x",
        target.pid,
    )
    assert tracer.finish(interrupt=False) == "1000\n"
    assert target.do("stop") > 0


def test_many_attachments_to_a_busy_process_leave_nothing(puppet):
    target = puppet()
    target.do("spin 3 1")
    time.sleep(0.1)
    original = footprint(target.pid)
    for _ in range(25):
        assert int(output("-T", 0.02, "-x", target.pid, "-e", COUNT + READER)) > 0
        assert footprint(target.pid) == original
    assert target.do("stop") > 0, "a sleeping thread saw EINTR"


@pytest.mark.parametrize("signals", [0, 1])
def test_attaching_amid_forks_threads_and_signals(puppet, signals):
    target = puppet()
    original = footprint(target.pid)
    target.do(f"storm {signals}")
    for _ in range(15):
        result = run("-T", 0.05, "-x", target.pid, "-e", COUNT + READER)
        assert int(result.stdout) > 0
        assert all(
            signals and "from a signal handler" in line for line in result.stderr.splitlines()
        )
    assert target.do("stop") > 0
    assert footprint(target.pid)[:2] == original[:2]


@pytest.mark.parametrize("key", ["$arg2", "sprint($arg2)"])
def test_a_fork_in_a_signal_handler_above_a_hit(puppet, trace, key):
    target = puppet()
    script = f'global a, n probe process.mark("tick") {{ a[{key}] = 1; delete a[{key}]; n++ }}'
    tracer = trace(script, "-x", target.pid)
    target.do("sigfork 200")
    hits = target.do("stop")
    assert tracer.finish() == f"n={hits}\n"


def test_an_exec_that_kills_a_thread_in_a_hit(puppet, trace):
    target = puppet()
    script = """global x, n
        probe process.mark("tick") { for (i = 0; i < 3000; i++) x = x * 3 + i; n += $arg2 == 99 }
        probe end { println(n) }"""
    tracer = trace(script, "-x", target.pid)
    target.do("restart")
    assert target.do("hit 100") == 100
    assert tracer.finish() == "1\n"


def test_a_process_whose_first_thread_has_ended(puppet, trace):
    target = puppet(env={"FIRST_THREAD_ENDS": "1"})
    wait_until(lambda: ") Z " in Path(f"/proc/{target.pid}/stat").read_text())
    tracer = trace(COUNT, "-x", target.pid)
    target.do("hit 9 2")
    assert tracer.finish() == "18\n"
    assert target.do("hit 1") == 19


def test_kill_9_at_any_moment(puppet, start, trace):
    target = puppet()
    target.do("spin 1 1")
    time.sleep(0.1)
    original = footprint(target.pid)
    script = COUNT + 'probe process.mark("guarded") {} probe process.mark("tick") { print(1) }'
    began = time.monotonic()
    output("-x", target.pid, "-o", "/dev/null", "-e", script + "probe begin { exit() }")
    attaching = time.monotonic() - began
    delays = random.Random(1)
    for _ in range(30):
        tracer = start(HOTTAP, "-x", target.pid, "-o", "/dev/null", "-T", 0.01, "-e", script)
        time.sleep(delays.uniform(0.4, 1.4) * attaching)
        tracer.kill()
        tracer.wait()
    tracer = trace(script, "-x", target.pid)
    tracer.process.kill()
    tracer.process.wait()
    target.do("guarded 1")
    assert int(output("-T", 0.05, "-x", target.pid, "-e", COUNT)) > 0
    assert footprint(target.pid) == original
    assert target.do("guarded 1") == 0
    assert target.do("stop") > 0


def test_after_kill_9_the_target_still_forks_and_spawns(puppet, trace):
    target = puppet()
    tracer = trace(COUNT, "-x", target.pid)
    tracer.process.kill()
    tracer.process.wait()
    assert target.do("fork 3 10") == 33
    assert target.do("spawn 2 10") == 53


def test_a_second_tracer_is_refused(puppet, trace):
    target = puppet()
    tracer = trace(COUNT, "-x", target.pid)
    second = run("-x", target.pid, "-e", COUNT)
    assert second.returncode == 1 and f"as process {tracer.process.pid}" in second.stderr
    target.do("hit 5")
    assert tracer.finish() == "5\n"


def test_semaphores(puppet, trace):
    target = puppet()
    tracer = trace('global n probe process.mark("guarded") { n++ }', "-x", target.pid)
    assert target.do("guarded 12") == 1
    assert tracer.finish() == "n=12\n"
    assert target.do("guarded 1") == 0


def resident_kilobytes(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return sum(int(line.split()[1]) for line in status.splitlines() if line.startswith("Rss"))


def test_thousands_of_threads_reuse_their_memory(puppet, trace):
    target = puppet()
    tracer = trace(
        """
        global n, by_key, started
        probe process.mark("tick") {
            n++; by_key[$arg1]++; started[tid()] = 1; delete started[tid()] }
        probe end {
            foreach (k in by_key) sum += by_key[k]; println(n, " ", sum, " ", [1] in started) }
        """,
        "-x",
        target.pid,
        "--max-memory",
        "1M",
    )
    target.do("churn 50 8")
    before = resident_kilobytes(target.pid)
    hits = target.do("churn 3000 8")
    assert resident_kilobytes(target.pid) - before < 3000
    assert tracer.finish() == f"{hits} {hits} 0\n"


def test_children_have_their_own_ids(puppet, trace):
    target = puppet()
    tracer = trace(
        """
        global hits
        probe process.mark("tick") { hits[pid(), tid() == pid()]++ }
        probe end { foreach ([p, main] in hits) println(p == target(), main, " ", hits[p, main]) }
        """,
        "-x",
        target.pid,
    )
    target.do("fork 200 30")
    assert sorted(tracer.finish().splitlines()) == 100 * ["00 30"] + 100 * ["01 30"] + ["11 200"]


@pytest.mark.parametrize("born", ["before", "after"])
def test_children_are_traced_and_restored(puppet, trace, born):
    target = puppet()
    original = footprint(target.pid)
    child = target.do("child") if born == "before" else None
    tracer = trace(
        'global seen probe process.mark("tick") { if (!seen++) println(pid()) }', "-x", target.pid
    )
    child = child or target.do("child")
    assert tracer.process.stdout.readline() == f"{child}\n"
    tracer.finish()
    assert footprint(child) == original
    assert target.do("stop") > 0


def test_the_run_outlasts_a_parent(puppet, trace):
    target = puppet()
    tracer = trace(COUNT, "-x", target.pid)
    child = target.do("child")
    target.process.kill()
    target.process.wait()
    time.sleep(0.2)
    assert tracer.process.poll() is None
    os.kill(child, signal.SIGKILL)
    assert int(tracer.finish(interrupt=False)) > 0


@pytest.mark.parametrize("how", ["gcc -O2", "gcc -O2 -static -w", "musl-gcc -O2"])
def test_children_are_followed_through_exec(puppet, trace, how):
    target = puppet(how)
    tracer = trace(COUNT, "-x", target.pid)
    assert target.do("spawn 5 100") == 500
    assert tracer.finish() == "500\n"


def test_a_command_that_needs_a_shell(build):
    program = build("puppet")
    assert output("-e", COUNT, "-c", f"{program} 3 | cat; {program} 4") == "7\n"


def test_several_targets(puppet, trace):
    first, second = puppet(), puppet("clang-19 -O2")
    tracer = trace(
        COUNT + f'probe process({second.pid}).mark("tick") {{ n += 100 }}',
        "-x",
        first.pid,
        "-x",
        second.pid,
    )
    first.do("hit 3")
    second.do("hit 4")
    assert tracer.finish() == "407\n"


def test_libraries_that_come_and_go(puppet, trace, build):
    plugin = build("plugin", "gcc -O2 -shared -fPIC")
    target = puppet(env={"PLUGIN": plugin})
    target.do("plugin 1 1")
    original = footprint(target.pid)
    tracer = trace(f'global n probe process("{plugin}").mark("inside") {{ n++ }}', "-x", target.pid)
    target.do("plugin 10 7")
    assert tracer.finish() == "n=70\n"
    assert footprint(target.pid) == original


def test_a_stopped_process_stays_stopped(puppet):
    target = puppet()
    target.process.send_signal(signal.SIGSTOP)
    stat = Path(f"/proc/{target.pid}/stat")
    wait_until(lambda: ") T " in stat.read_text())
    assert output("-T", 0.01, "-x", target.pid, "-e", COUNT) == "0\n"
    wait_until(lambda: ") T " in stat.read_text())
    target.process.send_signal(signal.SIGCONT)
    assert target.do("hit 1") == 1


def test_a_hit_makes_no_system_call(puppet, trace, start, tmp_path):
    target = puppet()
    tracer = trace(
        """
        global seen, spent
        probe process.mark("tick") {
            seen[pid(), tid()]++; spent <<< gettimeofday_ns() - local_clock_ns() }
        probe process.mark("pointer") { try { seen[strlen(user_string($arg1)), 0]++ } catch {} }
        """,
        "-x",
        target.pid,
    )
    target.do("hit 1")
    log = tmp_path / "calls"
    strace = start("strace", "-o", log, "-p", target.pid)
    assert "attached" in strace.stderr.readline()
    target.do("hit 100000")
    target.do("point 100000")
    strace.terminate()
    strace.wait()
    assert len(log.read_text().splitlines()) < 40
    assert "seen[8,0]=100001\n" in tracer.finish()


def refusal(target, *arguments, **options):
    original = footprint(target.pid)
    result = run(*arguments, **options)
    assert (result.returncode, result.stdout, result.stderr.count("error:")) == (1, "", 1)
    assert footprint(target.pid) == original
    return result.stderr


def test_a_missing_pid(start):
    gone = start("true")
    gone.wait()
    result = run("-x", gone.pid, "-e", COUNT)
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1 and f"no running process {gone.pid}" in result.stderr


def test_an_unknown_marker(puppet):
    target = puppet()
    message = refusal(target, "-x", target.pid, "-e", 'probe process.mark("tikc") {}')
    assert "did you mean 'tick'?" in message
    assert " -l " in refusal(target, "-x", target.pid, "-e", 'probe process.mark("absent") {}')


@pytest.mark.skipif(os.geteuid() != 0, reason="needs two users")
def test_ptrace_denied_to_another_user(puppet, nobody):
    options, hottap = nobody
    target = puppet()
    message = refusal(target, "-x", target.pid, "-e", COUNT, executable=hottap, **options)
    assert "run hottap as that user, or as root" in message


def test_ptrace_denied_by_a_debugger(puppet, start):
    target = puppet()
    strace = start("strace", "-o", "/dev/null", "-p", target.pid)
    assert "attached" in strace.stderr.readline()
    assert f"by process {strace.pid}" in refusal(target, "-x", target.pid, "-e", COUNT)


def test_a_32_bit_target(puppet, build):
    target = puppet("gcc -O2 -m32")
    assert "32-bit" in refusal(target, "-x", target.pid, "-e", COUNT)
    result = run("-e", COUNT, "-c", command(build("puppet", "gcc -O2 -m32"), 1))
    assert result.returncode == 1 and "32-bit" in result.stderr
