import shlex

import pytest

from tests.end_to_end.commands import deixis


@pytest.mark.large
def test_the_demo_publishes_three_models_and_its_suggestions_work(tmp_path):
    code, out, err = deixis("demo", "--out", tmp_path / "my demo")
    assert (code, out.count("Published: "), "Warning" in out) == (0, 3, False), err
    suggestions = [shlex.split(line)[1:] for line in out.partition("then try:\n")[2].splitlines()]
    assert [words[0] for words in suggestions] == ["locate", "detect", "locate", "describe", "caption", "serve"]
    answers = [deixis(*words) for words in suggestions[:-1]]
    assert [
        (code, bool(said.strip()), "not here" in said or "not understood" in said) for code, said, _ in answers
    ] == [(0, True, False)] * 5
    assert "star" in answers[-1][1].partition("\t")[2]
