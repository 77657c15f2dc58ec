import apache_beam as beam
import pytest

from deixis.beam_jobs.running import pipeline


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), RuntimeError("a bug")])
def test_ctrl_c_or_an_error_in_a_step_reaches_the_caller_as_itself(fault, tmp_path):
    def fail(_):
        raise fault

    with pytest.raises(type(fault)), pipeline("job", tmp_path, ()) as root:
        _ = root | beam.Create([1]) | beam.Map(fail)
