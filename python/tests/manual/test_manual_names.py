"""What the manual links to and names exists, and it leaves out no setting or flag."""

import functools
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from pages import CHECKOUT, PAGES, Page, quoted

import unisono

each_page = pytest.mark.parametrize("page", PAGES.values(), ids=lambda it: it.name)
VARIABLE = re.compile(r"\bUNISONO_[A-Z_]*[A-Z]\b")
FLAG = re.compile(r"(?<![\w-])(?:--[a-z][a-z_-]*|-[a-zA-Z])\b")
# Of cargo, Slurm and Open MPI, where the prose names them without their command.
OTHERS_FLAGS = {"--git", "--path", "--distribution", "--resv-ports", "--enable-recovery", "-x"}


def sources(*patterns: str) -> str:
    return "\n".join(path.read_text() for it in patterns for path in CHECKOUT.glob(it))


@functools.cache
def helps(command: str = "") -> dict[str, str]:
    """The help of this subcommand, and of all beneath it."""
    program = Path(sys.executable).with_name("unisono")
    text = subprocess.check_output([program, *command.split(), "--help"], text=True)
    listing = text.partition("Commands:\n")[2].partition("\n\n")[0]
    found = {command: text}
    for name in set(re.findall(r"^  (\w+)", listing, re.M)) - {"help"}:
        found |= helps(f"{command} {name}".strip())
    return found


def options(text: str) -> list[list[str]]:
    """The spellings of each option in a help."""
    return [FLAG.findall(it) for it in re.findall(r"^ +((?:-\w, )?--[\w-]+)", text, re.M)]


def flags_of(command: str) -> set[str]:
    aliases = re.findall(r"\[alias: (.*)\]", helps()[command])
    return {flag for spellings in [aliases, *options(helps()[command])] for flag in spellings}


@functools.cache
def flags_of_scripts() -> set[str]:
    return set(FLAG.findall(sources("benchmarks/*.py", "scripts/*")))


@each_page
def test_links_lead_somewhere(page: Page) -> None:
    broken = []
    for link in re.findall(r"\]\((?!https://)([^)]+)\)", page.prose):
        path, _, anchor = link.partition("#")
        target = (page.path.parent / path).resolve() if path else page.path
        if not target.exists() or (anchor and anchor not in PAGES[target].anchors):
            broken.append(link)
    assert broken == []


def test_every_page_is_linked_from_another() -> None:
    linked = {
        (page.path.parent / path).resolve()
        for page in PAGES.values()
        for path in re.findall(r"\]\(([^)#]+\.md)", page.prose)
    }
    assert PAGES.keys() - linked <= {CHECKOUT / "README.md"}


def test_variables_exist() -> None:
    named = {name for page in PAGES.values() for name in VARIABLE.findall(page.text)}
    of_tests = {name for name in named if name.startswith("UNISONO_TEST_")}
    tests = sources("crates/**/*.rs", "plugins/**/*.c", "scripts/*")
    assert of_tests - set(VARIABLE.findall(tests)) == set()

    in_c = VARIABLE.findall(sources("crates/*/include/*.h", "plugins/include/*.h"))
    constants = set(in_c) - set(VARIABLE.findall(PAGES[CHECKOUT / "docs/settings.md"].text))
    # The library warns of each variable that it does not know, even of an empty one.
    variables = dict.fromkeys(named - constants | {"UNISONO_NONSENSE"}, "")
    program = [sys.executable, "-c", "import unisono; unisono.Communicator.local(1)"]
    warned = subprocess.run(program, env=os.environ | variables, capture_output=True, text=True)
    assert re.findall(r"(\w+) is not a setting", warned.stderr) == ["UNISONO_NONSENSE"]


def test_every_setting_is_on_its_page() -> None:
    with pytest.raises(unisono.Error) as refusal:
        unisono.Communicator.local(1, nonsense="")
    names = str(refusal.value).lower().split("choose from ")[1].split(", ")
    settings = {"UNISONO_" + name.upper().replace("-", "_") for name in names}
    assert settings - set(VARIABLE.findall(PAGES[CHECKOUT / "docs/settings.md"].text)) == set()


@each_page
def test_command_lines_have_real_subcommands_and_flags(page: Page) -> None:
    shell = [it.commands for it in page.blocks if it.language in ("sh", "console")]
    for line in [*quoted(page.prose), *"".join(shell).replace("\\\n", " ").splitlines()]:
        line = line.split(" #")[0]
        if typed := re.search(r"(?:^|/|(?<!-p) )unisono ([a-z].*?)(?: -- |$)", line):
            commands = [it for it in helps() if f"{typed[1]} ".startswith(f"{it} ")]
            assert commands, f"no such subcommand: {line}"
            assert set(FLAG.findall(typed[1])) <= flags_of(max(commands, key=len)), line
        elif typed := re.match(r"(?:benchmarks/)?\w+\.py (.*)", line):
            assert set(FLAG.findall(typed[1])) <= flags_of_scripts(), line


@each_page
def test_flags_that_stand_alone_exist(page: Page) -> None:
    anywhere = {flag for command in helps() for flag in flags_of(command)}
    anywhere |= OTHERS_FLAGS | flags_of_scripts()
    for section in page.prose.split("\n## "):
        command = re.match(r"`unisono ([a-z ]+)`\n", section)
        named = {it[0] for it in map(FLAG.match, quoted(section)) if it}
        assert named - (flags_of(command[1]) if command else anywhere) == set()


def test_every_flag_is_described() -> None:
    sections = PAGES[CHECKOUT / "docs/command.md"].text.split("\n## ")
    elsewhere = {"synth": "docs/synthesis.md", "topo": "docs/topology.md"}
    missing = []
    for command, text in helps().items():
        pages = [it for it in sections if it.startswith(f"`unisono {command}`")]
        pages += [sources(elsewhere[command])] if command in elsewhere else []
        described = {"--help", "--version", *FLAG.findall("".join(pages))}
        missing += [(command, it) for it in options(text) if described.isdisjoint(it)]
    assert missing == []


def test_the_messages_to_troubleshoot_are_the_librarys() -> None:
    page = PAGES[CHECKOUT / "docs/troubleshooting.md"].prose
    table = page.split("## Error messages")[1].split("\n## ")[0]
    fragments = quoted(" ".join(re.findall(r"^\| (.*?) \|", table, re.M)))
    code = re.sub(r"\\\n *", "", sources("crates/*/src/**/*.rs"))
    assert fragments
    assert [it for it in fragments if it not in code] == []
