"""The five classes of state give what one lock round each handler would."""
import itertools
import signal
import time
from collections import Counter

import pytest

from harness import run, output, command

THREADS, KEYS = 3, 8

# For each class: the handler's statements on `v`, and the model's. `value` is a seeded function of
# the thread's count of hits, and `factor` is the timer's count of ticks.
CLASSES = {
    "summed": (
        "v[key, 0] += value",
        lambda v, thread, key, value, factor: v.update({(key, 0): value}),
    ),
    "thread": (
        "v[key, tid()] = v[key, tid()] * 3 % 1009 + value",
        lambda v, thread, key, value, factor: v.__setitem__(
            (key, thread), v[key, thread] * 3 % 1009 + value
        ),
    ),
    "keyed": (
        "v[key, 0] = v[key, 0] + value",
        lambda v, thread, key, value, factor: v.update({(key, 0): value}),
    ),
    "locked": (
        "v[key, 0] = v[key, 0] + value; v[value % 8, 1] = v[value % 8, 1] + 1",
        lambda v, thread, key, value, factor: v.update({(key, 0): value, (value % 8, 1): 1}),
    ),
    "read-mostly": (
        "v[key, 0] += value * factor",
        lambda v, thread, key, value, factor: v.update({(key, 0): value * factor}),
    ),
}


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("name", CLASSES)
def test_against_a_single_lock_model(puppet, trace, name, seed):
    """Each report says how far each thread had got, so the model can replay just those hits."""
    statements, apply = CLASSES[name]
    multiplier = 2654435761 * seed + 12345
    target = puppet()
    tracer = trace(
        f"""
        global v, progress, samples, factor = 1
        probe process.mark("tick") {{
            key = $arg1; value = $arg2 * {multiplier} % 1000003 % 97 + 1
            progress[tid(), 0]++; samples <<< value
            {statements}
        }}
        probe timer.us(300), end {{
            foreach ([t, z] in progress) printf("%d:%d ", t, progress[t, z])
            print("|")
            foreach ([a, b] in v) printf("%d,%d:%d ", a, b, v[a, b])
            println("|", @count(samples), " ", @sum(samples), " ", factor++)
            delete v; delete progress; delete samples
        }}""",
        "-x",
        target.pid,
        "--explain",
    )
    lines = []
    for _ in range(6):
        hits = target.do(f"hit 15000 {THREADS}")
        while (line := tracer.process.stdout.readline()).startswith("|"):
            lines.append(line)
        lines.append(line)
    reports = [line.split("|") for line in lines + tracer.finish().splitlines()]
    assert f"\n{'factor' if name == 'read-mostly' else 'v'}: {name} (" in tracer.errors

    done = Counter()
    for progress, entries, totals in reports:
        count, total, factor = map(int, totals.split())
        model, values = Counter(), []
        for thread, steps in (map(int, pair.split(":")) for pair in progress.split()):
            for step in range(done[thread], done[thread] + steps):
                values.append(step * multiplier % 1000003 % 97 + 1)
                apply(model, thread, step % KEYS, values[-1], factor)
            done[thread] += steps
        assert sorted(entries.split()) == sorted(f"{a},{b}:{n}" for (a, b), n in model.items())
        assert (count, total) == (len(values), sum(values))
    assert sum(done.values()) == hits
    assert sum(1 for progress, _, _ in reports if progress) >= 6


@pytest.mark.parametrize(
    "handlers, expected",
    [
        (["a[tid(), $arg1]++"], "thread"),
        (["t = tid(); if ($arg1) a[t] = 1", "delete a[tid()]"], "thread"),
        (["put(tid())"], "thread"),
        (["a[$arg1]++; a[$arg2] -= 2"], "summed"),
        (["a[$arg1] <<< 1"], "summed"),
        (["println(a[$arg1] + 1)"], "read-mostly"),
        (["if ($arg1 in a) delete a[$arg1]", "k = $arg1 + 1; a[k] = a[$arg1 + 1] + 1"], "keyed"),
        (["println(a[$arg1]++)"], "keyed"),
        (["t = tid(); if ($arg1) t = 0; a[t] = 1"], "keyed"),
        (["a[$arg1] = a[$arg2]"], "locked"),
        (["for (i = 0; i < 2; i++) a[i] = 1"], "locked"),
        (["a[1] = 1", "delete a"], "locked"),
        (["a = $arg1"], "locked"),
        (["for (i = 0; i < 2; i++) { if (i == $arg1) a[1] = 1; if (!i) b[1] = 1 }"], "locked"),
        (["a[$arg1] = 1; b[$arg1] = 1", "b[$arg1] = 2; a[$arg1] = 2"], "locked"),
    ],
)
def test_classes(build, handlers, expected):
    script = "global a, b function put(k) { a[k] = 1 } probe never { b[1] = 1 }" + "".join(
        f'probe process.mark("tick") {{ {handler} }}' for handler in handlers
    )
    result = run("--explain", "-p4", "-e", script, "-c", build("puppet"))
    assert result.returncode == 0 and f"\na: {expected} (" in result.stderr, result.stderr
    assert 'mark("tick"): in the target, by a' in result.stderr


def test_the_warning_names_the_line_that_costs_a_lock(build):
    script = """global start
        probe process.mark("tick") { start[tid()] = 1 }
        probe timer.s(1) { foreach (t in start) println(t) }
        """
    assert run("-p2", "-e", script, "-c", build("puppet")).stderr == ""
    script += 'probe process.mark("ids") { delete start[$arg1] }'
    warning = run("-p2", "-e", script, "-c", build("puppet")).stderr
    assert warning.startswith("<input>:4:") and "[needs-lock]" in warning


def test_thread_variables(puppet, trace):
    target = puppet()
    tracer = trace(
        """
        thread last, kinds, names
        probe process.mark("tick") {
            last = $arg2; kinds[$arg1]++; names[$arg1 % 2] .= "x"
            foreach (k- in kinds limit 1) top = k
            if ($arg2 == 11) { delete kinds[top]; delete names }
        }
        probe end {
            foreach (t in last) {
                printf("%d %s", last[t], names[t, 0])
                foreach ([u, k+] in kinds[t, *]) printf(" %d=%d", k, kinds[u, k])
                println("")
            }
        }""",
        "-x",
        target.pid,
    )
    target.do("hit 15 3")
    assert tracer.finish() == 3 * "14 xx 0=2 1=2 2=2 3=2 4=2 5=2 6=2\n"


def test_this_variables(puppet, trace):
    target = puppet()
    script = 'probe process.mark("tick") { if (++@this1 == 5) println($arg2) }'
    tracer = trace(script, "-x", target.pid)
    target.do("hit 9 3")
    assert tracer.finish() == 3 * "4\n"


def test_summed_arrays_keep_the_order_of_insertion(build):
    assert (
        output(
            "-c",
            command(build("puppet"), 1000),
            "-e",
            """global a
        probe process.mark("tick") { a[$arg2 * 7919 % 1000]++ }
        probe end { foreach (k in a) println(k) }""",
        ).split()
        == [str(i * 7919 % 1000) for i in range(1000)]
    )


@pytest.mark.parametrize("statement", ["a[$arg2]++", "a[$arg2] = a[$arg2] + 1"])
def test_a_million_keys_in_128_bytes_each(puppet, trace, statement):
    target = puppet()
    tracer = trace(
        f"""global a probe process.mark("tick") {{ {statement} }}
        probe end {{ foreach (k in a-) n += a[k] == 2; println(n) }}""",
        "-x",
        target.pid,
        "--max-memory",
        128 * 10**6,
    )
    target.do("hit 1000000 1")
    target.do("hit 1000000 1")
    assert tracer.finish() == "1000000\n"


@pytest.mark.parametrize(
    "declaration, option, message",
    [
        ("a", "--max-memory=2M", "--max-memory"),
        ("a[100]", "-v", "overflow"),
        ("a", "-DMAXMAPENTRIES=100", "overflow"),
    ],
)
@pytest.mark.parametrize("statement", ["a[$arg2]++", "a[$arg2] = 1", "a[tid(), $arg2] = 1"])
def test_limits_are_errors(puppet, trace, declaration, option, message, statement):
    target = puppet()
    tracer = trace(
        f'global {declaration} probe process.mark("tick") {{ {statement} }}',
        "-x",
        target.pid,
        option,
    )
    assert target.do("hit 1000000") == 1000000
    tracer.finish(interrupt=False, status=1)
    assert message in tracer.errors


def test_output_is_whole_and_in_order_through_a_stalled_reader(puppet, trace):
    target = puppet()
    tracer = trace(
        """global n probe process.mark("tick") { printf("%d %060d\\n", ++n, tid()) }""",
        "-x",
        target.pid,
    )
    hits = target.do("hit 150000 3")
    numbers = (int(line.split()[0]) for line in tracer.finish().splitlines())
    assert all(a == b for a, b in itertools.zip_longest(numbers, range(1, hits + 1)))


def test_a_stopped_tracer_costs_output_but_says_how_much(puppet, trace):
    target = puppet()
    tracer = trace('probe process.mark("tick") { println($arg2) }', "-x", target.pid)
    target.do("hit 1")
    tracer.process.send_signal(signal.SIGSTOP)
    hits = target.do("hit 2000000")
    tracer.process.send_signal(signal.SIGCONT)
    kept = tracer.finish(status=1).count("\n")
    assert f"error: {hits - kept} records of output were dropped" in tracer.errors


def test_a_target_killed_in_a_handler_hangs_nothing(puppet, trace):
    victim, survivor = puppet(), puppet()
    tracer = trace(
        f"""global n, hits
        probe process.mark("tick") {{
            n = n + 1
            if (pid() == {victim.pid}) for (i = 0; i < 1000000; i++) n = n * 3 + i; else hits++
        }}
        probe timer.ms(5) {{ n = 0 }} probe end {{ println(hits) }}""",
        "-x",
        victim.pid,
        "-x",
        survivor.pid,
    )
    victim.do("spin 1")
    time.sleep(0.05)
    victim.process.kill()
    assert survivor.do("hit 1000") == 1000
    assert tracer.finish() == "1000\n"


def test_a_timer_that_adds_threads_records(puppet, trace):
    target = puppet()
    script = """thread a, b global made
        probe process.mark("tick") { a = a + 1 }
        probe timer.ms(1) { for (i = 0; i < 300; i++) b[10000000 + made++] = 1 }
        probe end { foreach (t in a) x += a[t]; foreach (t in b) y++
                    println(x, " ", y == made) }"""
    tracer = trace(script, "-x", target.pid)
    hits = target.do("churn 1500 4")
    assert tracer.finish() == f"{hits} 1\n"


def test_a_thread_that_keeps_retaking_a_lock_starves_no_other(puppet, trace):
    target = puppet()
    script = """global n, x
        probe process.mark("tick") { n++; for (i = 0; i < 50000; i++) x = x * 3 + i }
        probe end { println(n) }"""
    tracer = trace(script, "-x", target.pid)
    target.do("spin 2")
    time.sleep(2)
    hits = target.do("stop")
    assert tracer.finish() == f"{hits}\n"


def test_no_hit_counts_after_a_timer_exits(puppet):
    target = puppet()
    target.do("spin 1")
    script = """global n probe process.mark("tick") { n++ }
        probe timer.ms(20), end { println(n); for (i = 0; i < 100000; i++) {} exit() }"""
    at_exit, at_end = output("-x", target.pid, "-e", script).split()
    assert at_exit == at_end != "0"
