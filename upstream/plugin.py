"""A pytest plugin that swaps briskit in, and counts the tests that reach it.

PYTEST_DONT_REWRITE
"""

import functools
import re
import sys
from collections import Counter, defaultdict
from pathlib import Path

import pytest
import sklearn

import briskit
from briskit import dropin

EXPECTED = Path(__file__).with_name("expected")
SKLEARN = Path(sklearn.__file__).parent
BRISKIT = str(Path(briskit.__file__).parent)
REACHED, LISTED = pytest.StashKey[bool](), pytest.StashKey[bool]()
tallies = defaultdict(Counter)


def pytest_configure(config):
    dropin.swap(lambda path: Path(path).parent.name == "tests")


@functools.cache
def expected_failures(module):
    """(pattern, reason) for each line of the module's listing."""
    failures, reason = [], None
    for line in (EXPECTED / f"{module}.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("#"):
            reason = line.lstrip("# ")
        elif name := line.strip():
            assert reason, f"{module}.txt gives no reason for {name}"
            failures.append((re.escape(name).replace(r"\*", ".*") + r"(\[.*\])?", reason))
    return failures


def module_of(item):
    return item.module.__name__.removeprefix("sklearn.")


def pytest_collection_modifyitems(items):
    for item in items:
        for pattern, reason in expected_failures(module_of(item)):
            if re.fullmatch(pattern, item.name, re.DOTALL):
                item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
                item.stash[LISTED] = True
                break


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    def watch(frame, event, argument):
        source = frame.f_code.co_filename
        if source.startswith(BRISKIT) and source != dropin.__file__:
            item.stash[REACHED] = True
            sys.setprofile(None)

    sys.setprofile(watch)
    try:
        return (yield)
    finally:
        sys.setprofile(None)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if call.when != "call":
        return report
    if REACHED not in item.stash and report.passed:
        report.outcome, report.longrepr = "skipped", (str(item.path), 0, "does not reach briskit")
    elif not report.skipped or (hasattr(report, "wasxfail") and LISTED in item.stash):
        report.user_properties.append(("counts_for", module_of(item)))
    return report


def pytest_runtest_logreport(report):
    if module := dict(report.user_properties).get("counts_for"):
        tallies[module][report.outcome] += 1


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("tests that reach briskit")
    for name, tally in [*sorted(tallies.items()), ("all", sum(tallies.values(), Counter()))]:
        terminalreporter.line(
            f"{name}: {tally['passed']} of {tally.total()} pass "
            f"({tally['passed'] / max(1, tally.total()):.1%}), "
            f"{tally['skipped']} fail as expected, {tally['failed']} otherwise"
        )
