"""Measures hottap beside bpftrace, and prints each figure with its target. It must run as root."""
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from demo.run import HOTTAP, PIPE, ROOT, SCRIPT, compare

LOOP = ROOT / "build" / "loop"
MILLION = 10**6
MARK = 'probe process.mark("task_start")'
USDT = f"usdt:{LOOP}:bench:task_start"
HISTOGRAM = SCRIPT.read_text()
PEER_HISTOGRAM = f"{USDT} {{ @[tid, arg0] = count(); }}"


@dataclass
class Load:
    hits: int
    keys: int = 8
    threads: int = 1
    rounds: int = 7
    mode: str = "mark"


@dataclass
class Result:
    ns: float  # the median round's, for each hit
    report_seconds: float  # from Ctrl-C to the tracer's exit
    seconds: float  # from the first hit to that exit
    heap_bytes: int  # the most that hottap had for variables
    output: str


@dataclass
class Row:
    work: str
    own: str
    peer: str
    figure: float
    target: float

    def __str__(self) -> str:
        verdict = "met" if self.figure <= self.target else "MISSED"
        return (
            f"| {self.work} | {self.own} | {self.peer} | {self.figure:.3g} | {self.target:.3g} "
            f"| {verdict} |"
        )


def hottap(script: str) -> list[str]:
    return [str(HOTTAP), "-e", script + ' probe begin { println("ready") }', "-x"]


def bpftrace(script: str) -> list[str]:
    # Its BEGIN runs before its other probes are attached, but its timers start after.
    return [
        "bpftrace",
        "-B",
        "line",
        "-e",
        script + ' i:ms:50 /!@ready/ { printf("ready\\n"); @ready = 1; }',
        "-p",
    ]


def measure(tracer: list[str], load: Load) -> Result:
    """With no tracer, times the bare program."""
    words = [str(word) for word in (LOOP, load.mode, load.threads, load.hits, load.keys)]
    with subprocess.Popen(
        words, stdin=PIPE, stdout=PIPE, text=True
    ) as target, tempfile.NamedTemporaryFile("w") as file:
        assert target.stdin and target.stdout and target.stdout.readline()
        environment = {
            **os.environ,
            "BPFTRACE_PERF_RB_PAGES": "16384",
            "BPFTRACE_MAP_KEYS_MAX": str(max(4096, 2 * load.keys)),
        }
        process = subprocess.Popen(
            [*tracer, str(target.pid)] if tracer else ["true"],
            stdout=file,
            stderr=subprocess.DEVNULL,
            env=environment,
        )
        deadline = time.monotonic() + 30
        while tracer and "ready" not in Path(file.name).read_text():
            assert process.poll() is None and time.monotonic() < deadline, f"{tracer} failed"
            time.sleep(0.01)
        heaps = [
            path.open("rb")
            for path in Path(f"/proc/{process.pid}/fd").glob("*")
            if tracer[:1] == [str(HOTTAP)] and "hottap-heap" in os.readlink(path)
        ]
        start, rounds = time.monotonic(), []
        for _ in range(load.rounds):
            print(file=target.stdin, flush=True)
            rounds.append(float(target.stdout.readline()))
        interrupted = time.monotonic()
        process.send_signal(signal.SIGINT)
        process.wait()
        end = time.monotonic()
        return Result(
            statistics.median(rounds),
            end - interrupted,
            end - start,
            sum(os.fstat(heap.fileno()).st_size for heap in heaps),
            Path(file.name).read_text().partition("ready\n")[2],
        )


def added_ns(tracer: list[str], load: Load) -> float:
    return measure(tracer, load).ns - measure([], load).ns


def ratio(work: str, own: float, peer: float, unit: str, target: float) -> Row:
    return Row(work, f"{own:,.1f} {unit}", f"{peer:,.1f} {unit}", own / peer, target)


def hits() -> Iterator[Row]:
    peer = added_ns(bpftrace(PEER_HISTOGRAM), Load(300_000))
    yield ratio(
        "Task histogram on a marker",
        added_ns(hottap(HISTOGRAM), Load(30 * MILLION)),
        peer,
        "ns",
        1 / 100,
    )
    on_entry = HISTOGRAM.replace('mark("task_start")', 'function("task")').replace(
        "$arg1", "long_arg(1)"
    )
    yield ratio(
        "The same on a function's entry, against that marker",
        added_ns(hottap(on_entry), Load(30 * MILLION, mode="call")),
        peer,
        "ns",
        1 / 100,
    )

    mixed = hottap(f"global last, n, s {MARK} {{ last[tid()] = $arg1; n[$arg1]++; s <<< $arg1 }}")
    pairs = [
        [measure(mixed, Load(10 * MILLION, threads=threads)).ns for threads in (2, 1)]
        for _ in range(5)
    ]
    two, one = (statistics.median(times) for times in zip(*pairs))
    yield ratio("A hit with two threads, against hottap with one", two, one, "ns", 1.25)

    load = Load(10 * MILLION, threads=2)
    counted = sum(
        int(line.split()[0]) for line in measure(hottap(HISTOGRAM), load).output.splitlines()
    )
    made = load.hits * load.threads * load.rounds
    yield Row("Hits not counted", f"{counted:,}", f"{made:,} made", abs(made - counted), 0)

    plain, probed, _ = compare(turns=40)
    yield Row(
        "Throughput that the demo server loses, in per cent",
        f"{probed:,.0f}/s",
        f"{plain:,.0f}/s untraced",
        100 * (1 - probed / plain),
        2,
    )


def many_keys() -> Iterator[Row]:
    load = Load(MILLION, keys=MILLION, rounds=1)
    by_count = hottap(HISTOGRAM.replace("in hist", "in hist-"))
    own = sorted((measure(by_count, load) for _ in range(5)), key=lambda result: result.ns)[2]
    peer = measure(bpftrace(PEER_HISTOGRAM), load)
    assert own.output.count("\n") == MILLION <= peer.output.count("\n")
    yield ratio("A million distinct keys", own.ns, peer.ns, "ns", 1 / 10)
    each = own.heap_bytes / MILLION
    yield Row("Bytes for each of those keys, with their report", f"{each:.0f}", "", each, 128)
    yield ratio(
        "A sorted report of them",
        own.report_seconds * 1000,
        peer.report_seconds * 1000,
        "ms",
        1 / 2,
    )


def text() -> Iterator[Row]:
    building = f'global n {MARK} {{ n[sprintf("%s:%d", user_string($arg2), $arg1) . "!"]++ }}'
    yield ratio(
        "Building a string as a key, against bpftrace's copying one",
        added_ns(hottap(building), Load(2 * MILLION)),
        added_ns(bpftrace(f"{USDT} {{ @[str(arg1), arg0] = count(); }}"), Load(300_000)),
        "ns",
        1 / 2,
    )
    load = Load(300_000, rounds=1)
    own = measure(
        hottap(f'{MARK} {{ printf("%d %d %s\\n", tid(), $arg1, user_string($arg2)) }}'), load
    )
    peer = measure(bpftrace(f'{USDT} {{ printf("%d %d %s\\n", tid, arg0, str(arg1)); }}'), load)
    assert own.output.count("\n") == load.hits
    yield ratio(
        "`printf` to a file, until it is written",
        own.seconds * 1e9 / load.hits,
        peer.seconds * 1e9 / load.hits,
        "ns",
        1 / 2,
    )


def long_script(lines: int) -> str:
    """Ten lines at a time, with a global, a function, a handler in the target and a report."""
    return "".join(
        f"""global seen{i}, costs{i}
        function label{i}(key) {{
            if (key % {i + 2} == 0) return sprintf("round %d", key / {i + 1})
            return "other " . substr(sprint(key), 0, 2) }}
        {MARK} {{
            seen{i}[label{i}($arg1), tid()]++
            for (n = 0; n < 2; n++) costs{i} <<< $arg1 + n }}
        probe end {{
            foreach ([name, t] in seen{i}- limit 5) printf("%-20s %d\\n", name, seen{i}[name, t])
            if (@count(costs{i})) print(@hist_log(costs{i})) }}
        """
        for i in range(lines // 10)
    )


def milliseconds_to_run(words: list[str], script: str) -> float:
    times = []
    with tempfile.NamedTemporaryFile("w") as file:
        print(script, file=file, flush=True)
        for _ in range(5):
            start = time.monotonic()
            subprocess.run(
                [*words, file.name, "-c", f"{LOOP} mark 1 1 1"],
                input=b"\n",
                capture_output=True,
                check=True,
            )
            times.append(1000 * (time.monotonic() - start))
    return statistics.median(times)


def start_up() -> Iterator[Row]:
    peer = milliseconds_to_run(["bpftrace"], PEER_HISTOGRAM)
    one, long, longer = (
        milliseconds_to_run([str(HOTTAP)], script)
        for script in (HISTOGRAM, long_script(500), long_script(5000))
    )
    yield ratio("From command line to exit, with one probe", one, peer, "ms", 1 / 2)
    yield ratio("A script of 500 lines, against that one probe", long, peer, "ms", 1)
    yield ratio("One of 5,000 lines, against hottap's 500", longer, long, "ms", 12)


def main() -> None:
    if os.geteuid() != 0:
        sys.exit("bpftrace needs root, so run 'sudo make bench'")
    if sys.argv[1:] != ["--inside"]:
        os.execvp("unshare", ["unshare", "--mount", sys.executable, "-m", "bench.run", "--inside"])
    for kind, folder in (("debugfs", "/sys/kernel/debug"), ("tracefs", "/sys/kernel/tracing")):
        if not os.path.ismount(folder):
            subprocess.run(["mount", "-t", kind, "nodev", folder], check=True)
    print("| Work | hottap | Compared with | Figure | At most | |\n|---|---|---|---|---|---|")
    for group in (hits, many_keys, text, start_up):
        for row in group():
            print(row, flush=True)


if __name__ == "__main__":
    main()
