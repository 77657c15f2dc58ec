import openpyxl
import pytest

from deixis.core.errors import DeixisError
from deixis.data.reading.sources import read_boxes

HEADER = ["Image", "X", "Y", "Width", "Height", "Class"]
ROWS = [["a.jpg", 10, 20.125, 30, 40, "jar"], ["a.jpg", 1.234, "5", 6, 7, 3]]
BOXES = [((1.234, 5, 6, 7), "3"), ((10, 20.125, 30, 40), "jar")]


@pytest.fixture
def save(tmp_path, make_photo):
    make_photo("a.jpg")

    def save(change=lambda book: None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        change(book)
        book.save(tmp_path / "boxes.xlsx")
        return tmp_path / "boxes.xlsx"

    return save


def boxes_in(path):
    return [(region.box, region.category) for photo in read_boxes(path).photos for region in photo.regions]


def test_the_sheet_with_the_columns_is_read_under_a_title_and_beside_excels_lock_file(save, make_file):
    path = save(notes=[["Counted on Monday"]], boxes=[["Shelf 3"], [], HEADER, ROWS[0], [], ROWS[1]])
    make_file("~$boxes.xlsx", b"\0")
    assert boxes_in(path) == boxes_in(path.parent) == BOXES


def test_percent_cells_are_read_as_they_are_shown(save):
    def as_percent(book):
        for cell in book["boxes"][2][1:]:
            cell.number_format = "0%"

    header = ["image", "x (%)", "y (%)", "width (%)", "height (%)"]
    assert boxes_in(save(as_percent, boxes=[header, ["a.jpg", 0.1, 0.25, 0.5, 0.5]])) == [((10, 20, 50, 40), "")]


def test_two_tables_are_refused_until_one_is_hidden(save):
    sheets = {"new": [HEADER, *ROWS], "old": [HEADER, ROWS[0]]}
    with pytest.raises(DeixisError, match="sheets 'new' and 'old'"):
        boxes_in(save(**sheets))
    assert boxes_in(save(lambda book: setattr(book["old"], "sheet_state", "hidden"), **sheets)) == BOXES


def test_a_bad_cell_is_named_by_sheet_and_row(save):
    with pytest.raises(DeixisError, match=r"boxes\.xlsx, sheet 'boxes', row 4: y is 'high'"):
        boxes_in(save(boxes=[HEADER, ROWS[0], [], ["a.jpg", 1, "high", 3, 4]]))


def test_other_workbooks_do_not_disturb_a_folder_with_a_csv_file(save, make_file):
    path = save(boxes=[HEADER, *ROWS])
    make_file("boxes.csv", "image,x,y,width,height\na.jpg,2,3,4,5\n")
    with pytest.raises(DeixisError, match=r"budget\.xlsx can't be read as an Excel workbook"):
        boxes_in(make_file("budget.xlsx", b"locked"))
    assert boxes_in(path.parent) == [((2, 3, 4, 5), "")]
