"""Every printed ``ctlib`` and ``papermill`` command parses, and plans its runs."""

import re
import shlex
from pathlib import Path

import pytest
import typer
from places import ROOT

from ctlib.cli import app
from ctlib.commands.common import split
from ctlib.data.named import NAMES
from ctlib.launch import jobs
from ctlib.runs.recorded import results_root
from ctlib.runs.spec import SETTINGS
from ctlib.study import catalogue, showing
from ctlib.study.pools import pools

COMMANDS = typer.main.get_command(app).commands
SOURCES = ["README.md", "book/*.md", "book/*.py", "*_experiments/*.py"]


def printed():
    for path in sorted(path for pattern in SOURCES for path in ROOT.glob(pattern)):
        text = (
            re.sub(r"(?m)^# ?", "", path.read_text()) if path.suffix == ".py" else path.read_text()
        )
        for block in re.findall(r"```bash\n(.*?)```", text, re.S):
            for name, value in re.findall(r'(?m)^(\w+)="?(.*?)"?$', block)[::-1]:
                block = block.replace(f"${name}", value)
            for line in block.replace("\\\n", " ").splitlines():
                found = re.search(r"(?:^|bin/|-m )((?:ctlib|papermill) .*)", line)
                if found and "my_study" not in line:  # another test writes that one and runs it
                    yield found[1]


def planned(line):
    """The runs that a command would train. It raises what the command would."""
    program, first, *words = shlex.split(line, comments=True)
    if program == "papermill":
        assert (ROOT / first).is_file()
        names, settings = [Path(first).stem], split(words[1:])[1]
        settings = [pair for pair in settings if pair[0] != "output_dir"]
    else:
        given = COMMANDS[first].make_context(first, words).params
        if first not in ("reproduce", "fetch"):
            return []
        names, settings = split(list(given["words"] or ()))
        settings += [("preset", given["preset"])] if given["preset"] else []
    chosen = jobs.plan_jobs(jobs.choose(names), settings, Path()) if names else []
    return [spec for job in chosen for spec in job.plan.runs]


@pytest.mark.parametrize("line", sorted(set(printed())))
def test_a_command_in_the_text(line):
    """Each value that it types for a setting is that of a run."""
    held = {(k, str(v).removesuffix(".0")) for s in planned(line) for k, v in s.values().items()}
    typed = {pair for pair in re.findall(r"-p (\w+) (\S+)", line) if pair[0] in SETTINGS}
    assert typed <= held or not held


@pytest.mark.parametrize("line", ["ctlib sample run --cuont 3", "ctlib reproduce mnist -p roh 1"])
def test_a_wrong_command_is_noticed(line):
    with pytest.raises(Exception, match=r"cuont|roh"):
        planned(line)


@pytest.mark.parametrize("name", catalogue.book_notebooks())
def test_a_records_command_plans_the_recorded_runs_on_data_that_a_reader_can_get(name, monkeypatch):
    shown = []
    monkeypatch.setattr(showing.page, "commands", shown.extend)
    for pool in pools(catalogue.load(name).study, results_root()):
        shown.clear()
        showing.show_commands(pool)
        for (line, _), record in zip(shown, pool.records, strict=True):
            specs, recorded = planned(line), [run.spec for run in record.results.runs]
            for spec, stored in zip(specs, recorded, strict=True):
                assert spec.differences(stored.values()) in ([], ["objective"] * bool(spec.loss))
            assert {s.dataset for s in specs if s.on_images} <= {*NAMES}


def test_a_command_for_the_publishers_set_says_what_the_record_read(monkeypatch):
    shown = []
    monkeypatch.setattr(showing.page, "show_html", lambda _html, text: shown.append(text))
    found = pools(catalogue.load("natural_images").study, results_root())
    showing.show_commands(*(pool for pool in found if pool.parameters.dataset == "celeba-20k"))
    commands, note = shown
    assert "-p dataset celeba " in commands and "celeba-20k" not in commands
    assert "celeba-20k, which holds 20,000" in note and "fetch --have celeba=PATH" in note


def test_the_methods_of_a_page_share_one_fold(monkeypatch):
    shown = []
    monkeypatch.setattr(showing.page, "code", lambda source, _summary: shown.append(source))
    showing.show_methods(study := catalogue.load("stability").study)
    (source,) = shown
    assert all(f"class {spec.kind.__name__}(" in source for spec in study.runs(study.resolve()))
