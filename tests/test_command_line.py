"""stap(1)'s command line."""
import os
import re

import pytest

from harness import HOTTAP, output, run

HELLO = 'probe oneshot { println("héllo") }'


def test_the_version_gives_a_language_level():
    assert re.search(r"version (\d+\.\d+)", output("-V"))[1] == "5.6"
    assert "-x PID" in output("--help")


@pytest.mark.parametrize(
    "saved",
    [
        f"#!/usr/bin/env stap\r\n// café\r\n{HELLO}\r\n".encode(),
        HELLO.encode("utf-8-sig"),
        b"# caf\xe9\r" + HELLO.encode(),
        HELLO.encode("utf-16"),
    ],
)
def test_scripts_as_people_save_them(tmp_path, saved):
    path = tmp_path / "my script.stp"
    path.write_bytes(saved)
    assert output(path) == "héllo\n"


def test_options_may_follow_the_script_and_its_arguments():
    script = 'global n, s = "a" probe oneshot { println(n + $1, s, @2) }'
    assert output("-", 1, "-G", "n=0x10", "two", "-Gs=b c", input=script) == "17b ctwo\n"


def test_flags_that_need_nothing_are_accepted():
    assert (
        output(
            "-g",
            "--suppress-time-limits",
            "--all-modules",
            "-d",
            "/bin/sh",
            "--ldd",
            "-u",
            "-k",
            "--dyninst",
            "-DSTP_NO_OVERLOAD",
            "-DMAXBACKTRACE=9",
            "-s",
            4,
            "-e",
            HELLO,
        )
        == "héllo\n"
    )


def test_pass_1_only_parses_and_prints_a_script():
    printed = output("-p1", "-e", '@define n %( 4 %) probe oneshot { println(-@n, "\\"") }')
    assert output("-e", printed) == '-4"\n'
    assert output("-p1", "-e", "probe no.such { unknown() }")


@pytest.mark.parametrize(
    "arguments, message",
    [
        ([], "give a script"),
        (["--nonsense"], "'--nonsense'"),
        (["-x"], "needs a value"),
        (["absent.stp"], "cannot read absent.stp"),
        (["/"], "directory"),
        (["-x", "abc", "-e", HELLO], "-x takes a number"),
        (["-DMAXACTION=x", "-e", HELLO], "MAXACTION"),
        (["-G", "q=1", "-e", HELLO], "no global 'q'"),
        (["-c", "no-such-program", "-e", HELLO], "no such"),
        (["-o", "/nonexistent/x", "-e", HELLO], "/nonexistent/x"),
        (["-o", "/dev/full", "-e", HELLO], "space"),
        (["-e", 'probe process("/bin/sh").mark("x")? {}'], "no probe"),
        (["-e", 'probe process("python3.11").mark("*") {}'], "-x PID"),
    ],
)
def test_mistakes(arguments, message):
    result = run(*arguments, env={"PATH": "/usr/bin"})
    assert result.returncode == 1 and message in result.stderr


def test_commands(tmp_path):
    script = "probe begin { print(target() > 0) } probe end { print(3) }"
    assert output("-e", script, "-c", "printf '%s' $WORD", env={**os.environ, "WORD": "2"}) == "123"
    assert run("-e", script, "-c", "false").returncode == 1
    assert run("-e", "probe bad {}", "-c", f"touch {tmp_path}/ran").returncode == 1
    assert not (tmp_path / "ran").exists()


def test_warnings():
    script = 'probe oneshot { warn("w"); warn("w"); println(unset + 1) }'
    assert run("-e", script).stderr.count("WARNING: w\n") == 1
    assert run("-w", "-e", script).stderr == ""
    assert run("-W", "-e", script).returncode == 1


def test_errors_can_be_survived():
    script = (
        'global n probe timer.ms(1) { if (++n == 5) exit(); else error("x") }'
        " probe end { print(n) }"
    )
    assert output("--suppress-handler-errors", "-e", script) == "5"
    assert [run(f"-DMAXERRORS={most}", "-e", script).stdout for most in (3, 4)] == ["", "5"]


def test_truncation_is_reported():
    result = run(
        "-DMAXSTRINGLEN=5", "-e", 'probe oneshot { s = "abc"; println(s . s, errno_str(5)) }'
    )
    assert result.stdout.startswith("abca") and "truncated to 4 bytes" in result.stderr


def test_the_shape_of_histograms():
    script = "global s probe oneshot { s <<< 1; s <<< 8; print(@hist_log(s)) }"
    assert output("-DHIST_WIDTH=3", "-DHIST_ELISION=0", "-e", script) == (
        "value |--- count\n    1 |@   1\n      ~\n    8 |@   1\n\n"
    )


def test_a_long_chain_of_calls_is_no_recursion():
    chain = "".join(f"function f{i}() {{ return f{i + 1}() + 1 }}" for i in range(3000))
    script = chain + "function f3000() { return NULL } probe oneshot { print(f0()) }"
    assert output("-", input=script) == "3000"


def test_timing():
    report = output("-t", "-e", "global n probe timer.ms(1) { if (++n == 3) exit() }")
    assert re.search(r"^timer.ms\(1\), hits: 3, ns: \d+min/\d+avg/\d+max$", report, re.M)


def test_output_files(tmp_path):
    script = (
        'probe oneshot { for (i = 0; i < 2500; i++) printf("%999d\\n", i);'
        " switch_file(); print(1) }"
    )
    assert output("-o", tmp_path / "out", "-S", "1,3", "-e", script) == ""
    assert {path.name: path.stat().st_size for path in tmp_path.iterdir()} == {
        "out.1": 1048000,
        "out.2": 404000,
        "out.3": 1,
    }


def test_a_closed_pipe_ends_the_run(start):
    tracer = start(HOTTAP, "-e", "probe timer.ms(1) { println(1) }")
    tracer.stdout.close()
    assert tracer.wait() == 1 and "Broken pipe" in tracer.stderr.read()


@pytest.mark.parametrize("how", ["-I", "system"])
def test_tapsets(tmp_path, build, how):
    program = build("puppet")
    (tmp_path / "x86_64").mkdir()
    (tmp_path / "x86_64" / "puppet.stp").write_text(
        f"""
        private global base probe begin {{ base = @START }}
        probe puppet.tick = process("{program}").mark("tick") {{
            step = $arg2 + base; unread = $absent }}
        function in_c() %{{ %}}"""
    )
    (tmp_path / "start.stpm").write_text("@define START %( 10 %)")
    (tmp_path / "broken.stp").write_text("probe begin { println(0) } function broken( {")

    def run_with_tapsets(*arguments):
        if how == "-I":
            return run("-I", tmp_path, *arguments)
        return run(*arguments, env={"SYSTEMTAP_TAPSET": tmp_path})

    good = run_with_tapsets("-c", f"{program} 2", "-e", "probe puppet.* { println(step, @START) }")
    assert (good.stdout, good.stderr) == ("1010\n1110\n", "")
    assert (
        run_with_tapsets("-L", "puppet.*").stdout == "puppet.tick step:long $arg1:long $arg2:long\n"
    )
    assert "broken.stp:1:" in run_with_tapsets("-e", "probe begin { broken() }").stderr
    assert "puppet.stp:5:" in run_with_tapsets("-e", "probe begin { in_c() }").stderr
