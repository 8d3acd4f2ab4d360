"""Generated programs print the same in the tracer as inside a target."""
import random

import pytest

from harness import command, output


class Generator:
    """Writes programs that always end, over every kind of variable."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.visited = set()

    def fill(self, depth, leaves, branches=()):
        """Picks a form, and fills its $n, $s and $b with numbers, strings and statements."""
        form = self.random.choice(branches if depth > 0 and branches else leaves)
        parts = form.split("$")
        makers = {"n": self.number, "s": self.string, "b": self.statement}
        return parts[0] + "".join(
            makers[part[0]](depth - self.random.randint(1, 2)) + part[1:] for part in parts[1:]
        )

    def number(self, depth):
        operator = self.random.choice("+ - * / % << >> >>> & | ^ < <= == != > >= && ||".split())
        small = str(self.random.randint(-3, 9))
        return self.fill(
            depth,
            [small, small, "x", "y", "g", "0x7fffffffffffffff", "(-1 << 63)"],
            [
                f"($n {operator} $n)",
                f"($n {operator} $n)",
                "($n ? $n : $n)",
                "(!$n)",
                "(~$n)",
                "strlen($s)",
                "numbers[$n % 4]",
                "([$n % 3, $s] in names)",
                "($s < $s)",
                "($s == $s)",
                "x++",
                "(y ^= $n)",
                '($s =~ "^-?[0-9]|b+c")',
                "@count(stats[$n % 2])",
                "@avg(stats[$n % 2])",
                "strpos($s, $s)",
                "fold($n % 5, $n)",
            ],
        )

    def string(self, depth):
        return self.fill(
            depth,
            ['""', '"abc"', '"b"', "s", "text"],
            [
                "($s . $s)",
                'sprintf("%d:%5s", $n, $s)',
                'sprintf("%x", $n)',
                "substr($s, $n % 3, 4)",
                "names[$n % 3, $s]",
                "($n ? $s : $s)",
            ],
        )

    def statement(self, depth):
        changes = {
            "numbers": ["numbers[$n % 4] = $n", "numbers[$n % 4] += $n", "delete numbers[$n % 4]"],
            "names": ["names[$n % 3, $s] .= $s", "delete names[$n % 3, *]"],
            "stats": ["stats[$n % 2] <<< $n % 1000"],
        }
        leaves = [
            "x = $n",
            "g -= $n",
            "s = $s",
            "text = $s",
            'println($n, " ", $s)',
            "counts[$n % 3]++",
        ]
        leaves += [form for name in changes if name not in self.visited for form in changes[name]]
        choice = self.random.random()
        if depth <= 1 or choice < 0.3:
            return self.fill(3, leaves) + ";"
        if choice < 0.45:
            name, keys = self.random.choice([("numbers", "y"), ("names", "[y, s]"), ("stats", "y")])
            outer, self.visited = self.visited, self.visited | {name}
            loop = (
                f"foreach ({keys} in {name}{self.random.choice(['', '+', '-'])} limit 3) {{ $b }}"
            )
            text, self.visited = self.fill(depth, [loop]), outer
            return text
        return self.fill(
            depth,
            [
                "{ $b $b $b }",
                "if ($n) { $b } else { $b }",
                "try { $b $b } catch (s) { $b }",
                f"for (i{depth} = 0; i{depth} < 3; i{depth}++) {{ $b if ($n) continue; $b }}",
            ],
        )

    def program(self, point, depth):
        body = "\n".join(
            f"try {{ {self.statement(depth)} }} catch (s) {{ println(s) }}" for _ in range(2)
        )
        return f"""global g, text, numbers, names, stats, counts
            function fold(n, x) {{
                return {"n <= 0 ? x : fold(n - 1, x * 3 + n)" if depth > 3 else "n + x"} }}
            probe never {{
                g = 0; text = ""; numbers[0] = 0; names[0, ""] = ""; stats[0] <<< 0; counts[0]++ }}
            probe {point} {{ x = 2; y = 5; s = "s"; {body} println(x, y, s) }}
            probe end {{
                println(g, text)
                foreach (k+ in numbers) println(k, " ", numbers[k])
                foreach ([k, t+] in names) {{}}
                    foreach ([k+, t] in names) println(k, t, names[k, t])
                foreach (k+ in stats) println(k, " ", @count(stats[k]), " ", @sum(stats[k]))
                foreach (k in counts) println(k, " ", counts[k])
            }}"""


@pytest.mark.parametrize("depth", [2, 3, 6], ids=["tiny", "small", "large"])
@pytest.mark.parametrize("seed", range(40))
def test_the_places_agree(build, seed, depth):
    in_tracer = (
        Generator(seed).program("begin(1), begin(2), begin(3)", depth) + "probe begin(4) { exit() }"
    )
    in_target = Generator(seed).program('process.mark("tick")', depth)
    assert output("-e", in_target, "-c", command(build("puppet"), 3)) == output("-e", in_tracer)
