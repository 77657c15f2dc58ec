import pytest

from deixis.api.converting import convert
from deixis.data.reading.sources import read_grounding
from deixis.data.splitting.splits import ALL_TRAIN
from deixis.data.stored.examples import photo_to_json


@pytest.mark.parametrize(
    ("format", "file", "place"),
    [
        ("table", "annotations.csv", "line 3"),
        ("yolo", "a.txt", "line 2"),
        ("voc", "a.xml", "object 2"),
        ("coco", "instances_train.json", "annotation 2"),
        ("refer", "refs(deixis).p", "entry 1, sentence 1"),
        ("odvg", "train_vg.jsonl", "line 1"),
    ],
)
def test_a_row_knows_where_it_was_read_and_no_digest_does(tmp_path, make_photo, make_file, format, file, place):
    make_photo("data/a.jpg")
    rows = "a.jpg,2,2,9,9,one,cell,train\na.jpg,20,2,9,9,two,cell,train\n"
    make_file("data/mine.csv", f"image,x,y,width,height,text,class,split\n{rows}")
    convert([tmp_path / "data"], format, tmp_path / "out")
    (photo,) = read_grounding([tmp_path / "out"], ALL_TRAIN).photos
    origin = (*photo.regions[1].sentences, photo.regions[1])[0].origin
    assert (origin.file.endswith(f"/{file}"), origin.place) == (True, place)
    assert place not in photo_to_json(photo)
