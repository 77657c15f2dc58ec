"""Properties of the readers and writers: whatever is saved, however it is saved, comes back the same."""

import csv
import gzip
import io
import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deixis.data.dataset import Box
from deixis.data.formats.coco import read_caption_results, write_caption_results
from deixis.data.formats.gref import Comprehension, Generation, read_results, write_comprehension, write_generation
from deixis.data.formats.tabular import read_rows, write_csv
from deixis.data.reading.corpus import read_lines

ids = st.integers() | st.text()
numbers = st.integers(0, 999_999).map(lambda hundredths: hundredths / 100)
cells = st.text(st.characters(categories=("L", "N", "P", "S")) | st.sampled_from(" ,;\"'=@\t\n"), min_size=1)
cells = cells.map(str.strip).filter(bool)
encodings = st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"])
line_ends = st.sampled_from(["\n", "\r\n", "\r"])


@pytest.fixture(scope="module")
def path():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder, "é [1].csv")


@given(st.lists(st.tuples(numbers, cells), min_size=1), st.sampled_from(",;\t"), encodings, line_ends, st.booleans())
def test_a_table_reads_alike_in_any_dialect(path, rows, delimiter, encoding, line_end, is_continental):
    text = io.StringIO()
    quoting = csv.QUOTE_ALL if line_end == "\r" else csv.QUOTE_MINIMAL  # Or Python leaves a cell's \n bare.
    table = csv.writer(text, delimiter=delimiter, lineterminator=line_end, quoting=quoting)
    table.writerows([["My boxes"], [], ["X", "Text"]])
    table.writerows([str(x).replace(".", "," if is_continental else "."), cell] for x, cell in rows)
    path.write_bytes(text.getvalue().encode(encoding))
    found = read_rows(path, {"x": (), "text": ()}, {}, numeric=["x"])
    assert [(float(row.cells["x"]), row.cells["text"]) for row in found] == rows


@given(st.lists(cells.map(lambda cell: " ".join(cell.split()))), encodings, line_ends, st.booleans())
def test_a_corpus_reads_alike_in_any_encoding(path, sentences, encoding, line_end, is_packed):
    content = (2 * line_end).join(sentences).encode(encoding)
    path.write_bytes(gzip.compress(content) if is_packed else content)
    assert list(read_lines(path)) == sentences


@given(st.lists(cells, min_size=1))
def test_a_spreadsheet_shows_every_cell_and_runs_none(path, texts):
    write_csv(path, ["text"], [[text] for text in texts])
    with path.open(encoding="utf-8-sig", newline="") as file:
        shown = [row["text"] for row in csv.DictReader(file)]
    assert all(cell in (text, f"'{text}") and cell[0] not in "=+-@" for cell, text in zip(shown, texts, strict=True))


@given(
    st.lists(st.tuples(ids, ids, st.lists(st.builds(Box, numbers, numbers, numbers, numbers)), st.text())), encodings
)
def test_result_files_keep_ids_boxes_and_text(path, entries, encoding):
    def saved_again():
        path.write_text(json.dumps(json.loads(path.read_bytes()), indent=2, ensure_ascii=False), encoding)
        return path

    boxes = [Comprehension(annotation, sentence, tuple(found)) for annotation, sentence, found, _ in entries]
    write_comprehension(path, boxes)
    assert read_results(saved_again()) == boxes
    texts = {annotation: text for annotation, *_, text in entries}
    write_generation(path, generations := [Generation(*each) for each in texts.items()])
    assert read_results(saved_again()) == generations
    write_caption_results(path, texts)
    assert read_caption_results(saved_again()) == texts
