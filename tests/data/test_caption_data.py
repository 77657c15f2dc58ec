import gzip
import io
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from deixis.core.errors import DeixisError
from deixis.data.media import clips
from deixis.data.reading.corpus import list_corpus_files, read_lines
from deixis.data.reading.sources import read_captions, read_word_folders
from deixis.data.splitting.splits import Splitting


def make_clip(path, count, rotation=0, keyframe_every=250, pixel_shape=1):
    """Frame n has the grey level n, and a white top left corner."""
    with av.open(path, "w") as clip:
        stream = clip.add_stream(
            "libx264", rate=10, options={"g": str(keyframe_every), "crf": "4", "preset": "veryfast"}
        )
        stream.width, stream.height = 48, 32
        stream.codec_context.sample_aspect_ratio = Fraction(pixel_shape)
        stream.set_display_rotation(rotation)
        for level in range(count):
            pixels = np.full((32, 48, 3), level, np.uint8)
            pixels[:8, :8] = 255
            clip.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        clip.mux(stream.encode())
    return path


def frames_of(path, count):
    return [np.asarray(Image.open(io.BytesIO(frame)).convert("L")) for frame in clips.read_frames(path, count)]


@pytest.mark.parametrize("keyframe_every", [250, 5])
def test_frames_are_evenly_spaced(tmp_path, keyframe_every):
    path = make_clip(tmp_path / "a b.mp4", 208, keyframe_every=keyframe_every)
    np.testing.assert_allclose([frame[20, 30] for frame in frames_of(path, 4)], [26, 78, 130, 182], atol=4)


def test_a_short_turned_clip_gives_all_its_frames_upright(tmp_path):
    path = make_clip(tmp_path / "phone.MOV", 3, rotation=-90)  # As a phone held upright records: turn clockwise.
    frames = frames_of(path, 8)
    assert [frame.shape for frame in frames] == [(48, 32)] * 3
    assert frames[0][2, -3] > 200
    assert (clips.probe_clip(path).width, clips.is_clip(path)) == (32, True)


@pytest.mark.parametrize(
    ("name", "rotation", "size"), [("a.mp4", 0, (64, 32)), ("a.mkv", 0, (64, 32)), ("a.mov", 90, (32, 64))]
)
def test_an_anamorphic_clip_is_as_wide_as_a_player_shows_it(tmp_path, name, rotation, size):
    path = make_clip(tmp_path / name, 3, rotation, pixel_shape="4/3")
    assert (clips.probe_clip(path).width, clips.probe_clip(path).height) == size
    assert {frame.shape[::-1] for frame in frames_of(path, 2)} == {size}


def test_a_clip_whose_tags_are_not_utf8_is_read(tmp_path):
    content = make_clip(tmp_path / "a.mp4", 3).read_bytes()
    assert b"VideoHandler" in content
    (tmp_path / "a.mp4").write_bytes(content.replace(b"VideoHandler", "Gestion vidé".encode("cp1252")))
    assert len(frames_of(tmp_path / "a.mp4", 3)) == 3


def test_unreadable_and_long_clips_are_refused(tmp_path, make_file, monkeypatch):
    make_clip(tmp_path / "real.mp4", 30)
    playlist = make_file("list.mp4", "ffconcat version 1.0\nfile real.mp4\n")
    for path in (playlist, make_file("empty.mp4", b""), tmp_path / "gone.mp4"):
        with pytest.raises(DeixisError, match="cannot be read as a clip"):
            clips.read_frames(path, 4)
    monkeypatch.setattr(clips, "MAX_CLIP_SECONDS", 2)
    with pytest.raises(DeixisError, match="longer than the limit"):
        clips.read_frames(tmp_path / "real.mp4", 4)


def test_clips_of_one_video_share_a_split(tmp_path, make_file):
    (tmp_path / "clips").mkdir()
    names = [f"video_{video:05}_{start}_99" for video in range(3) for start in range(3)]
    for length, name in enumerate(names, 1):
        make_clip(tmp_path / "clips" / f"{name}.mp4", length)
    make_file("descriptions.tsv", "clip\tdescription\n" + "".join(f"{name}\tA dog.\n" for name in names))
    photos = read_captions([tmp_path], Splitting()).photos
    assert [photo.split for photo in photos] == ["train"] * 3 + ["val"] * 3 + ["test"] * 3
    assert len({(photo.split, photo.id[:11]) for photo in photos}) == 3
    assert all(photo.is_clip and photo.captions[0].text == "A dog." for photo in photos)


def test_coco_captions_take_their_split_from_the_file_name(tmp_path, make_photo, make_file):
    for number, split in enumerate(("train", "val")):
        make_photo(f"{split}2014/1.jpg")
        captions = [
            {"id": number, "image_id": number, "caption": f"A  {split}\n"},
            {"image_id": 9, "caption": "?"},
        ]
        content = {"images": [{"id": number, "file_name": "1.jpg"}], "annotations": captions}
        make_file(f"annotations/captions_{split}2014.json", content)
    dataset = read_captions([tmp_path], Splitting())
    assert [(photo.split, photo.path, photo.captions[0].text) for photo in dataset.photos] == [
        (split, str(tmp_path / f"{split}2014/1.jpg"), f"A {split}") for split in ("train", "val")
    ]
    assert [problem.kind for problem in dataset.problems] == ["captions of unlisted photos"] * 2


def test_word_folders(tmp_path, make_photo, make_file):
    for name in ("fox/a.JPG", "fox/b.png", "fox/winter/c.jpg", "okapi/a.jpg", "stray.jpg", ".cache/a.jpg"):
        make_photo(name)
    for name in ("fox/._a.JPG", "fox/.DS_Store", "fox/notes.txt", "okapi/b.HEIC"):
        make_file(name, b"\0")
    dataset = read_word_folders(tmp_path)
    assert [(photo.word, photo.split) for photo in dataset.photos] == [("fox", "train")] * 3 + [("okapi", "train")]
    assert [each.kind for each in dataset.problems] == [
        "photos outside any word's folder",
        "unreadable photos",
    ]
    assert [photo.word for photo in read_word_folders(tmp_path / "fox").photos] == ["fox"] * 3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_unpaired_text_in_any_encoding(make_file, encoding, pack):
    path = make_file("text.txt", pack("A café near the river.\r\n\r\n A dog’s bowl \r\n".encode(encoding)))
    assert list(read_lines(path)) == ["A café near the river.", "A dog’s bowl"]


def test_a_folder_of_text_and_a_cut_off_file(tmp_path, make_file):
    for name in ("a.txt", "more/news.en-00001-of-00100", "README", ".DS_Store", "cover.jpg"):
        make_file(name, "A dog.")
    cut = make_file("b.txt.gz", gzip.compress(b"A dog.\n" * 99)[:-9])
    assert [path.name for path in list_corpus_files(tmp_path)] == [
        "a.txt",
        "b.txt.gz",
        "news.en-00001-of-00100",
    ]
    with pytest.raises(DeixisError, match=r"b\.txt\.gz cannot be read to its end"):
        list(read_lines(cut))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", '{"image": "a.jpg", "text": ["a dog", "it\'s wet", 7]}\n{"image": "a.jpg", "text": {"en": "x"}}'),
        ("a.csv", 'image,text\na.jpg,"[\'a dog\', ""it\'s wet"", 7]"\na.jpg,nan'),
        (
            "captions.json",
            {
                "images": [{"id": 1, "file_name": "a.jpg"}],
                "annotations": [{"image_id": 1, "caption": each} for each in (None, "a dog", ["it's wet", True])],
            },
        ),
    ],
)
def test_a_list_is_a_sentence_for_each_entry_and_only_text_is_a_sentence(make_photo, make_file, name, content):
    make_photo("a.jpg")
    dataset = read_captions([make_file(name, content)], Splitting())
    assert [caption.text for caption in dataset.photos[0].captions] == ["a dog", "it's wet"]
    assert [problem.kind for problem in dataset.problems] == ["phrases that are not text"] * 2
