"""Input past a limit is refused before it is loaded. How soon is for `benchmarks/limits.py`."""

import subprocess
import sys

import pytest
from helpers import write_text
from oversized import CASES

from rarebird import RarebirdError
from rarebird.core import limits
from rarebird.io.labels import read_labels

CAPPED = """
import resource, sys
from rarebird.cli import main
import pyogrio, rarebird.api, rarebird.data.preview, rarebird.model
# Data, not address space, which also counts the code of each library that is loaded later.
used = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (used + 2**28,) * 2)
main(sys.argv[1:])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on memory")
@pytest.mark.parametrize("case", CASES)
def test_input_past_a_limit_is_refused_under_a_cap_on_memory(tmp_path, case):
    write, message = CASES[case]
    command = [sys.executable, "-c", CAPPED, "learn", write(tmp_path), "-o", tmp_path / "model"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1), result.stderr
    assert message in result.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_an_entity_never_brings_in_a_file(tmp_path, encoding):
    secret = write_text(tmp_path / "mine.md", "mine")
    text = f'<!DOCTYPE a [<!ENTITY x SYSTEM "{secret.as_uri()}">]><annotation>&x;</annotation>'
    (tmp_path / "a.xml").write_text(text, encoding=encoding)
    with pytest.raises(RarebirdError, match="entities"):
        read_labels(tmp_path / "a.xml")


def test_boxes_are_counted_in_utf_16_before_it_is_parsed(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "BOXES", 3)
    (tmp_path / "a.xml").write_text("<annotation>" + "<object>" * 4, encoding="utf-16")
    with pytest.raises(RarebirdError, match="boxes"):
        read_labels(tmp_path / "a.xml")
