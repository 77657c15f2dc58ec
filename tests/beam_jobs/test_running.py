from types import SimpleNamespace

import apache_beam as beam
import pytest
from apache_beam.runners.dataflow.dataflow_runner import DataflowPipelineResult, DataflowRuntimeException

from deixis.beam_jobs.running import pipeline
from deixis.beam_jobs.shards import convert_shards, cut_into_shards
from deixis.core.errors import DeixisError
from deixis.data.dataset import Photo


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), RuntimeError("a bug")])
def test_ctrl_c_or_an_error_in_a_step_reaches_the_caller_as_itself(fault, tmp_path):
    def fail(_):
        raise fault

    with pytest.raises(type(fault)), pipeline("job", tmp_path, ()) as root:
        _ = root | beam.Create([1]) | beam.Map(fail)


def test_a_mistyped_option_is_refused_and_a_strange_one_is_named(tmp_path, capsys):
    with (
        pytest.raises(DeixisError, match=r"no option --max_num_wrokers\. Did you mean --max_num_workers\?"),
        pipeline("job", tmp_path, ["--max_num_wrokers=3"]),
    ):
        pass
    with pipeline("job", tmp_path, ["--zebra=3"]) as root:
        _ = root | beam.Create([1])
    assert "Beam has no option --zebra." in capsys.readouterr().err


def test_local_photos_are_refused_before_a_dataflow_job_is_made(bucket):
    paths = [str(bucket / "a.jpg"), "/photos/b.jpg"]
    shards = cut_into_shards([Photo(path, path, "", 9, 9, "train") for path in paths], bucket, "photos", 1)
    with pytest.raises(DeixisError, match=r"can't reach /photos/b\.jpg"):
        convert_shards(None, dict.fromkeys(shards, bucket / "unused"), bucket, ["--runner=DataflowRunner"])


def test_a_failed_dataflow_job_gives_its_link_and_the_workers_error(tmp_path, monkeypatch, capsys):
    class Failed(DataflowPipelineResult):
        def wait_until_finish(self):
            raise DataflowRuntimeException(
                "Dataflow pipeline failed. State: FAILED, Error:\nTraceback (most recent call last):\n"
                "  File \"shards.py\", line 1\nKeyError: 'width' [while running 'features']\n\nWorker ID: w-1",
                self,
            )

    monkeypatch.setattr(beam.Pipeline, "run", lambda _: Failed(SimpleNamespace(id="job-7"), None))
    with pytest.raises(DeixisError) as error, pipeline("job", tmp_path, ["--project=shop", "--region=europe-west4"]):
        pass
    link = "https://console.cloud.google.com/dataflow/jobs/europe-west4/job-7?project=shop"
    assert link in capsys.readouterr().err
    first, second = str(error.value).splitlines()
    assert (first.endswith(link), second.endswith("The error was: KeyError: 'width'")) == (True, True)
