import dataclasses
import gzip
from pathlib import Path

import pytest

from deixis import DeixisError
from deixis.core.files import atomically, local_copy, read_stored, write_text
from deixis.core.storage import absolute, copy_folder, files_below, is_file, location, one_or_many, remove, states
from deixis.data.reading.corpus import list_corpus_files, read_lines
from deixis.data.reading.sources import read_captions, read_grounding, read_word_folders
from deixis.data.splitting.splits import Splitting
from deixis.demo.datasets import write_caption_data, write_refexp_data
from deixis.pipeline.recipe_files import load_recipe
from tests.bucket import Bucket


def without_paths(dataset):
    return [dataclasses.replace(photo, path=Path(photo.path).name) for photo in dataset.photos]


def test_a_location_is_local_or_in_a_bucket_and_nothing_else(bucket):
    assert location(Path("gs://bucket/my work/")) == absolute("gs://bucket/other/../my work") == bucket
    assert location("~photo.jpg") == Path("~photo.jpg")
    with pytest.raises(DeixisError, match="local path or a gs://"):
        location("s3://bucket/runs")


def test_an_object_appears_whole_or_not_at_all(bucket):
    write_text(bucket / "[1] é.txt", "old")
    with pytest.raises(KeyboardInterrupt), atomically(bucket / "[1] é.txt") as draft:  # noqa: PT012
        draft.write_text("half")
        raise KeyboardInterrupt
    assert (list(files_below(bucket)), (bucket / "[1] é.txt").read_text()) == (["[1] é.txt"], "old")


def test_removing_a_folder_spares_those_whose_names_begin_alike(bucket):
    for name in ("1/a", "1/b/c", "10/a"):
        write_text(bucket / name, "")
    remove(bucket / "1")
    assert list(states([bucket, bucket / "1", bucket / "1/a"]).values()).count(None) == 2
    assert list(files_below(bucket)) == ["10/a"]


def test_a_local_copy_is_made_once_and_follows_changes(bucket):
    write_text(bucket / "model/a.txt", "first")
    copy = local_copy(bucket / "model")
    assert (local_copy(bucket / "model"), (copy / "a.txt").read_text()) == (copy, "first")
    write_text(bucket / "model/a.txt", "later")
    assert (
        (local_copy(bucket / "model") / "a.txt").read_text()
        == local_copy(bucket / "model/a.txt").read_text()
        == "later"
    )


def test_every_reader_gives_the_same_from_a_bucket(bucket, tmp_path):
    write_refexp_data(tmp_path / "refexp", {"train": 3, "val": 1})
    write_caption_data(tmp_path, {"train": 3, "val": 1}, sentences=5, examples=2)
    (tmp_path / "refexp/images/0001.jpg").unlink()
    (tmp_path / "text").mkdir()
    (tmp_path / "text/a.txt.gz").write_bytes(gzip.compress("café\n".encode("cp1252")))
    (tmp_path / "mine.yaml").write_text("base: refexp-small\ntraining: {epochs: 3}")
    (tmp_path / "refexp/mine.csv").write_text("image,x,y,width,height,text\n0002.jpg,1,2,30,40,it")
    copy_folder(tmp_path, bucket)

    def read(root):
        sets = [read_grounding([root / name], Splitting()) for name in ("refexp/toys", "refexp/mine.csv")]
        sets += [read_captions([root / "captions"], Splitting()), read_word_folders(root / "objects")]
        lines = [line for file in list_corpus_files(root / "text") for line in read_lines(file)]
        problems = [(each.kind, each.detail) for dataset in sets for each in dataset.problems]
        return list(map(without_paths, sets)), problems, lines, load_recipe(str(root / "mine.yaml"))

    photos, problems, lines, _ = found = read(bucket)
    assert found == read(tmp_path)
    assert (all(photos), problems[0][0], lines) == (True, "missing photos", ["café"])


def test_a_local_table_may_name_photos_in_a_bucket_and_an_outage_loses_none(bucket, tmp_path, monkeypatch):
    write_refexp_data(tmp_path, {"train": 1})
    copy_folder(tmp_path / "images", bucket)
    (photo,) = bucket.iterdir()
    (tmp_path / "mine.csv").write_text(f"image,text\n{photo},some toys")
    assert [each.path for each in read_captions([tmp_path / "mine.csv"], Splitting()).photos] == [str(photo)]

    def lost(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(Bucket, "_open", lost)
    with pytest.raises(ConnectionError):
        read_captions([tmp_path / "mine.csv"], Splitting())


@pytest.mark.parametrize("look", [read_stored, is_file, files_below, lambda path: states([path])])
def test_an_outage_is_never_taken_for_absence(bucket, look):
    Bucket.is_down = True
    with pytest.raises(ConnectionError):
        look(bucket / "artifact.json")


def test_a_path_in_a_bucket_is_one_path(bucket):
    assert one_or_many(bucket) == one_or_many((bucket,)) == [bucket]
