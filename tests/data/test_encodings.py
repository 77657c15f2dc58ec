import pytest

from deixis.core.text_files import read_text
from deixis.data.reading.corpus import read_lines


def table(phrases, english_rows):
    rows = [*["the red cup on the left"] * english_rows, *phrases]
    return "image,x,y,width,height,text\r\n" + "".join(
        f"images/IMG_{number:04}.jpg,{number},7,20,31,{text}\r\n" for number, text in enumerate(rows)
    )


@pytest.mark.parametrize(
    ("encoding", "phrases"),
    [
        ("cp1252", ["the café"]),
        ("cp1252", ["é [1].jpg"]),
        ("cp1252", ["size 3×4", "½ full"]),
        ("cp1252", ["der größere Bär", "die grüne Tür"]),
        ("cp1252", ["o cão à esquerda", "maçã vermelha"]),
        ("cp1252", ["blåbær på bordet", "rød sko"]),
        ("cp1250", ["żółty kubek po lewej", "mężczyzna w środku"]),
        ("cp1250", ["červený hrnek vlevo", "muž uprostřed", "židle"]),
        ("cp1250", ["a bal oldali bögre", "a nő középen", "piros autó fűben"]),
        ("cp1251", ["красная чашка слева", "собака"]),
        ("cp1251", ["кот"]),
        ("cp1253", ["το κόκκινο φλιτζάνι"]),
        ("cp1254", ["soldaki kırmızı fincan", "köpek başı"]),
        ("cp1255", ["הכוס האדומה משמאל"]),
        ("cp1256", ["الكوب الأحمر على اليسار"]),
        ("cp932", ["左の赤いカップ"]),
        ("gb18030", ["左边的红色杯子"]),
        ("cp949", ["왼쪽의 빨간 컵"]),
        ("big5", ["左邊的紅色杯子"]),
    ],
    ids=ascii,
)
def test_a_table_in_a_code_page_is_read_and_the_guess_is_shown_once(tmp_path, capsys, encoding, phrases):
    (path := tmp_path / "boxes.csv").write_bytes(table(phrases, 0).encode(encoding))
    assert read_text(path) == read_text(path) == table(phrases, 0)
    (said,) = capsys.readouterr().err.splitlines()
    assert said.startswith(f"{path} is not in UTF-8")
    assert any(repr(phrase) in said for phrase in phrases)


@pytest.mark.parametrize("phrase", ["the café", "der größere Bär", "o cão à esquerda", "the man\u2019s hat"], ids=ascii)
def test_a_few_western_accents_in_an_english_table(tmp_path, phrase):
    (path := tmp_path / "boxes.csv").write_bytes(table([phrase], 300).encode("cp1252"))
    assert read_text(path) == table([phrase], 300)


def test_a_corpus_may_have_its_first_accent_late(tmp_path):
    (path := tmp_path / "text.txt").write_text("a cup\n" * 60_000 + "a café")
    assert list(read_lines(path))[-1] == "a café"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
@pytest.mark.parametrize("phrase", ["cup", "é", "łódź", "猫"], ids=ascii)
def test_unicode_is_no_guess(tmp_path, capsys, encoding, phrase):
    (path := tmp_path / "boxes.csv").write_bytes(table([phrase], 2).encode(encoding))
    assert (read_text(path), capsys.readouterr().err) == (table([phrase], 2), "")
