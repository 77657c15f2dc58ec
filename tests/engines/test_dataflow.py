import socket

import pytest
from apache_beam.runners.dataflow.internal import apiclient

from deixis import DeixisError
from deixis.beam_jobs.features import ExtractFeatures
from deixis.beam_jobs.shards import run_job
from deixis.beam_jobs.text import count_words, shard_text
from deixis.core.storage import files_below
from deixis.models.encoders.settings import BackboneSettings

IMAGE = "registry.example/deixis:1"
OPTIONS = ["--runner=DataflowRunner", "--project=project", "--region=europe-west4", "--no_auth", "--dry_run=true"]
JOBS = {
    "features": lambda file, *rest: run_job(ExtractFeatures(BackboneSettings(weights=file)), {file: file}, *rest),
    "vocabulary": lambda file, *rest: count_words([file], 1, *rest),
    "text": lambda file, *rest: shard_text([file], file.parent, 1, *rest),
}


@pytest.fixture
def file(tmp_path, monkeypatch):
    def offline(*_, **__):
        pytest.fail("The network was used.")

    monkeypatch.setattr(socket, "getaddrinfo", offline)
    monkeypatch.setattr(socket.socket, "connect", offline)
    (tmp_path / "local.txt").write_text("a red ball")
    return tmp_path / "local.txt"


@pytest.mark.parametrize("name", JOBS)
def test_the_job_graph_is_built_offline_with_the_users_options(name, file, bucket, monkeypatch):
    jobs, job_class = [], apiclient.Job
    monkeypatch.setattr(apiclient, "Job", lambda *parts: jobs.append(job_class(*parts)) or jobs[-1])
    with pytest.raises(DeixisError, match="ended without writing gs://"):
        JOBS[name](file, bucket, [*OPTIONS, f"--sdk_container_image={IMAGE}", "--max_num_workers=7"])
    (job,) = jobs
    options, parts = job.options.get_all_options(), job.proto_pipeline.components
    assert (options["max_num_workers"], options["temp_location"].startswith(f"{bucket}/beam/")) == (7, True)
    assert options["job_name"].startswith(f"deixis-{name}-")
    assert all(IMAGE.encode() in environment.payload for environment in parts.environments.values())
    assert "beam:transform:pardo:v1" in {transform.spec.urn for transform in parts.transforms.values()}
    assert any(each.endswith("/local.txt") for each in files_below(bucket))


def test_a_job_whose_workers_would_lack_the_package_or_the_files_is_refused(file, bucket):
    with pytest.raises(DeixisError, match="--sdk_container_image"):
        count_words([file], 1, bucket, OPTIONS)
    with pytest.raises(DeixisError, match="gs:// paths for --out"):
        count_words([file], 1, file.parent, [*OPTIONS, f"--sdk_container_image={IMAGE}"])
