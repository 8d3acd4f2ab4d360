"""Prints the standard library's reference, from the `##` comments in its files."""
import re
from pathlib import Path

LIBRARY = Path(__file__).resolve().parent.parent / "stdlib"
DECLARATION = re.compile(
    r"function (?P<name>[a-zA-Z]\w*)(?::(?P<result>\w+) )?\((?P<parameters>.*?)\)"
    r"|@define (?P<macro>\w+(?:\(.*?\))?)|(?P<other>(?:probe|global) \w+)"
)


def signature(declaration: re.Match[str]) -> str:
    if declaration["macro"]:
        return f"`@{declaration['macro']}`"
    if declaration["other"]:
        return f"`{declaration['other']}`"
    result = f":{declaration['result']}" if declaration["result"] else ""
    return f"`{declaration['name']}{result}({declaration['parameters'].replace(':long', '')})`"


def section(path: Path) -> str:
    heading, *paragraphs = path.read_text().split("\n\n")
    title, *introduction = [line[2:].strip() for line in heading.splitlines()]
    lines = [f"## {title}", *introduction, "", "| Name | Meaning |", "|---|---|"]
    for paragraph in paragraphs:
        comment = " ".join(line[3:] for line in paragraph.splitlines() if line.startswith("## "))
        found = [DECLARATION.match(line) for line in paragraph.splitlines()]
        if comment:
            names = "<br>".join(signature(declaration) for declaration in found if declaration)
            lines.append(f"| {names} | {comment} |")
    return "\n".join(lines)


def main() -> None:
    print("# Standard library\n")
    print("`make docs` writes this page from the comments in `stdlib/`. A parameter is a `long`")
    print("unless it says otherwise. The [language page](language.md) has `printf` and its kin.")
    for path in sorted(LIBRARY.glob("*.stp*")):
        print(f"\n{section(path)}")


if __name__ == "__main__":
    main()
