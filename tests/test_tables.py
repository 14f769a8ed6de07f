import pytest

from kindsort import InputError
from kindsort.output import write_csv
from kindsort.tables import read_table


def table_of(tmp_path, content, required=("image", "band_length")):
    path = tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, required)


@pytest.mark.parametrize(
    "text",
    [
        "image,band_length\na b.png,1.5\nc.png,20\n",
        "\ufeffImage;Band Length\r\na b.png;1,5\r\n;\r\nc.png;20",
        "Lab 3, March\n\n IMAGE \tband-length\t\na b.png\t1.5\t\n\nc.png\t20.0\t\n",
        'sep=,\nnote,band_length, image\nx,"1,50", "a b.png"\n,20,c.png\n',
    ],
)
def test_tables_saved_in_other_ways_read_the_same(tmp_path, text):
    table = table_of(tmp_path, text)
    assert table["image"] == ["a b.png", "c.png"]
    assert table.numbers("band_length") == [1.5, 20]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("image,size\na,1\n", "no column named band_length"),
        ("image,band_length\n", "no rows"),
        ("image,band_length,Image\na,1,b\n", "two columns named image"),
        ("image,band_length\n\na,1,5\n", "line 3: the row has more fields"),
        ("image;band_length\na;1,234\n", "line 2: the comma .* thousands"),
        ("image;band_length\na;1,5\nb;1.234\n", "thousands"),
        ("image,band_length\na,1\nb,nan\n", "line 3: band_length is 'nan'"),
        ("image,band_length\na\n", "line 2: band_length is empty"),
        (b"image,band_length\n\xe9,1\n", "UTF-8"),
    ],
)
def test_unusable_tables_name_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        table_of(tmp_path, content).numbers("band_length")


def test_guarded_text_comes_back_as_it_was(tmp_path):
    names = ["=1+1", "-a", "@b", "'quoted", 'c,"d"']
    write_csv(tmp_path / "out.csv", {"image": names})
    assert read_table(tmp_path / "out.csv", ["image"])["image"] == names
