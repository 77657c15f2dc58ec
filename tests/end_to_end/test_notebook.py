"""The example notebook in a real kernel, with a tiny random DINOv2 in place of the pretrained networks."""

import json

import nbformat
import pytest
from nbclient import NotebookClient

from tests.models.tiny_dinov2 import tiny_dinov2
from tests.pages import ROOT

pytestmark = pytest.mark.large


def test_it_goes_from_a_yolo_folder_to_a_served_answer(tmp_path):
    notebook = nbformat.read(ROOT / "examples/from_yolo_to_served.ipynb", as_version=4)
    settings = {"detector.weights": str(tiny_dinov2(tmp_path / "dinov2")), "stock_detector": None, "looks": False}
    settings |= {"detector.grid": 16, "detector.views": 1, "detector.steps": 300}
    (parameters,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
    parameters.source += f"\nSETTINGS = {settings!r}"
    notebook.cells.append(nbformat.v4.new_code_cell("import json; print(json.dumps([served, found[0].to_dict()]))"))
    NotebookClient(notebook, startup_timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    nbformat.write(notebook, tmp_path / "executed.ipynb")

    served, in_process = json.loads(notebook.cells[-1].outputs[0].text)
    assert served["box"] == pytest.approx(in_process["box"], abs=0.1)
    x, _, width, _ = served["box"]
    assert (served["verdict"], (x + width / 2) // 80) == ("found", 2)  # The third of four columns.
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in output.get("data", ()) for output in outputs) == 4
