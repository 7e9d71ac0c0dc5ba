"""Run the enrolled test modules of scikit-learn whose name holds one of the given words."""

import itertools
import sys
import tempfile

import pytest

from upstream import plugin

words = list(itertools.takewhile(lambda word: not word.startswith("-"), sys.argv[1:]))
modules = [
    f"sklearn.{listing.stem}"
    for listing in sorted(plugin.EXPECTED.glob("*.txt"))
    if any(word in listing.stem for word in words or [""])
]
if not modules:
    sys.exit(f"No file in {plugin.EXPECTED} has such a name.")
with tempfile.NamedTemporaryFile(suffix=".ini") as no_settings:
    options = ["-c", no_settings.name, "-p", "no:cacheprovider", "-q", "--tb=line", "-rfE"]
    options += ["--disable-warnings", "--continue-on-collection-errors", "-p", "upstream.plugin"]
    options += ["--rootdir", str(plugin.SKLEARN), *sys.argv[1 + len(words) :]]
    sys.exit(pytest.main([*options, "--pyargs", *modules]))
