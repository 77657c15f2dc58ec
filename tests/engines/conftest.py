import pytest

from tests.end_to_end.small_runs import caption, refexp  # noqa: F401

FAMILIES = [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in ("refexp", "caption")]
