"""Beam jobs on two worker processes that have the wheel and a bucket, and no checkout, cache or file of ours."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig

import numpy as np
import pytest
from distributed import Client, LocalCluster

from deixis.core.storage import copy_folder, files_below
from deixis.data.stored.records import read_records
from tests.end_to_end.commands import deixis
from tests.engines.conftest import FAMILIES
from tests.pages import ROOT
from tests.wheel import build_wheel


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    shutil.unpack_archive(build_wheel(folder), folder / "installed", "zip")
    return folder / "installed"


@pytest.fixture
def cluster(installed, bucket, tmp_path):
    with LocalCluster(n_workers=0, host="127.0.0.1", protocol="tcp://", dashboard_address=None) as scheduler:
        # Without `site`, the editable install is not found.
        command = [sys.executable, "-S", "-m", "distributed.cli.dask_worker", scheduler.scheduler_address]
        command += ["--host=127.0.0.1", "--nthreads=1", "--no-nanny", "--no-dashboard", "--memory-limit=0"]
        command += ["--dashboard-address=127.0.0.1:0", "--preload", shutil.copy(ROOT / "tests/bucket.py", tmp_path)]
        paths = os.pathsep.join([str(installed), sysconfig.get_path("purelib")])
        workers = []
        for name in ("worker-1", "worker-2"):
            (tmp_path / name).mkdir()
            own = {"PYTHONPATH": paths, "DEIXIS_CACHE": str(tmp_path / name)}
            workers.append(subprocess.Popen(command, cwd=tmp_path / name, env=os.environ | own))
        try:
            with Client(scheduler, set_as_default=False) as client:
                client.wait_for_workers(2, timeout=120)
                yield client
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


@pytest.mark.parametrize("family", FAMILIES)
def test_a_cluster_and_a_bucket_give_the_local_runners_records(family, request, cluster, installed, bucket, tmp_path):
    local = request.getfixturevalue(family)
    copy_folder(local.folder / "data", bucket / "data")
    arguments = [each.replace(str(local.folder / "data"), str(bucket / "data")) for each in local.arguments]
    options = ["--runner=DaskRunner", f"--dask_client_address={cluster.scheduler.address}"]
    code, out, err = deixis("run", *arguments, "--out", bucket / "run", "--", *options)
    assert (code, f"Published: {bucket}/run/serving/{family}/1" in out, "no option" in err) == (0, True, False), err

    def artifact(run, stage):
        return run / json.loads((run / "run.json").read_text())["artifacts"][stage]

    ours, theirs = (sorted(artifact(run, "feature_gen").glob("*.tfrecord")) for run in (local.out, bucket / "run"))
    assert [shard.name for shard in theirs] == [shard.name for shard in ours] != []
    for expected, found in zip(read_records(ours), read_records(theirs), strict=True):
        assert (found.photo.digest, found.photo.regions) == (expected.photo.digest, expected.photo.regions)
        np.testing.assert_allclose(found.photo_features, expected.photo_features, atol=1e-4)
        np.testing.assert_allclose(found.box_features, expected.box_features, atol=1e-4)
    words = [(artifact(run, "vocabulary_gen") / "vocabulary.txt").read_text() for run in (local.out, bucket / "run")]
    assert words[0] == words[1]

    homes = cluster.run(lambda: sys.modules["deixis"].__file__)
    assert list(homes.values()) == [str(installed / "deixis/__init__.py")] * 2
    assert all(any(tmp_path.glob(f"worker-{number}/v1/*/*/*.npz")) for number in (1, 2))
    assert any(tmp_path.glob("worker-*/copies/*/model.safetensors")) == (family == "caption")
    assert [name for name in files_below(bucket / "run") if ".scratch" in name or ".draft" in name] == []
