"""A real cluster on loopback: a head and a second node, of one core each."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import BlobModel, paint, write_image

import rarebird
from rarebird.inference import cluster
from rarebird.io.labels import read_detections

TESTS = Path(__file__).parent
JOB = """
import sys
from helpers import BlobModel
from ray_victim import Doomed
BlobModel(Doomed(notes=sys.argv[4])).detect(sys.argv[1], sys.argv[2], ray=sys.argv[3])
"""
TWO_JOBS = """
import sys, pytest, ray, rarebird.inference.cluster
from helpers import BlobModel
from ray_victim import Fatal, OnLoopback
rarebird.inference.cluster._RETRIES = 1
with pytest.raises(rarebird.RarebirdError, match="The Ray job failed: .*keep dying"):
    BlobModel(Fatal()).detect(sys.argv[1], ray="local")
assert len(BlobModel(OnLoopback()).detect(sys.argv[1], ray="local")) == 1
"""


@pytest.fixture
def two_nodes(monkeypatch):
    for name, value in (cluster._QUIET | cluster._private() | {"PYTHONPATH": str(TESTS)}).items():
        monkeypatch.setenv(name, value)
    from ray.cluster_utils import Cluster  # which reads those settings

    size = {"num_cpus": 1, "object_store_memory": 2**27}
    nodes = Cluster(initialize_head=True, head_node_args=size | {"include_dashboard": False})
    try:
        nodes.add_node(**size, labels={"doomed": "yes"})
        yield nodes.address
    finally:
        nodes.shutdown()


def test_two_nodes_find_what_one_process_does_though_a_worker_and_a_node_are_killed(
    two_nodes, tmp_path
):
    boxes = [(x, y, 120, 30, x + y) for x in range(100, 2200, 190) for y in range(100, 1500, 190)]
    for name in ("a", "b"):
        write_image(tmp_path / f"images/{name}.tif", paint((2300, 1540), boxes), "EPSG:32631")
    BlobModel().detect(tmp_path / "images", tmp_path / "alone.csv")

    (notes := tmp_path / "notes").mkdir()
    subprocess.run(
        [sys.executable, "-c", JOB, "images", "ray.csv", two_nodes, notes],
        cwd=tmp_path,
        check=True,
        timeout=300,
    )
    assert (tmp_path / "ray.csv").read_bytes() == (tmp_path / "alone.csv").read_bytes()
    assert len(list(notes.glob("killed-*"))) == 2
    assert len(list(notes.glob("node-*"))) == 2


def test_a_tile_that_kills_every_worker_ends_the_job_and_the_next_job_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(TESTS), prepend=os.pathsep)
    image = write_image(tmp_path / "a.tif", paint((300, 200), [(150, 100, 60, 20, 0)]))
    subprocess.run([sys.executable, "-c", TWO_JOBS, image], check=True, timeout=300)


def test_local_with_a_real_model(model_folder, site, tmp_path):
    command = [sys.executable, "-m", "rarebird", "detect", model_folder, site / "scene.tif"]
    result = subprocess.run(
        [*command, "-o", tmp_path / "ray.csv", "--ray", "local"],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (result.returncode, result.stdout.split()) == (0, ["class", "count", "block", "12"])
    assert "deprecated" not in result.stderr
    alone = rarebird.detect(model_folder, site / "scene.tif")
    np.testing.assert_allclose(
        read_detections(tmp_path / "ray.csv").corners, alone.corners, atol=0.02
    )
