"""Files as people have them give the records of a clean one, or an error that names the cause."""

import bz2
import csv
import gzip
import io
import json
import lzma
import shutil
import tarfile

import numpy as np
import pytest
import zstandard

import feedmill as fm
from formats import example, records, save, tfrecord
from helpers import BERT, ROOT, column, digest, write, write_jsonl
from page_files import grid, response, write_image

WORDS = ["café", 'a "b", {c}]', "\\", "größer; so", "fin"]
ROWS = [{"id": n, "text": f"{WORDS[n % 5]} {n}"} for n in range(60)]
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"


def jsonl(rows=ROWS):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def table(rows=ROWS, **dialect):
    out = io.StringIO()
    writer = csv.DictWriter(out, rows[0], lineterminator="\n", **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return out.getvalue()


def halves(pack):
    return lambda text: pack(text.encode()[:50]) + pack(text.encode()[50:])


def long_window(data):
    parameters = zstandard.ZstdCompressionParameters(window_log=28)
    packer = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
    return packer.compress(data) + packer.flush()


# Each turns a clean file's text into bytes that need no argument.
SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16le": lambda text: ("\ufeff" + text).encode("utf-16-le"),
    "utf-16be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "notepad": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "unended": lambda text: text.rstrip("\n").encode(),
}
PACKED = {
    "gzip": halves(gzip.compress),
    "zstd": halves(long_window),
    "bzip2": halves(bz2.compress),
    "xz": halves(lzma.compress),
    "all": lambda text: bz2.compress(text.replace("\n", "\r").encode("utf-16")),
}
LAID_OUT = {
    "array": lambda rows: json.dumps(rows),
    "indented array": lambda rows: json.dumps(rows, indent=2),
    "array by hand": lambda rows: "[\n" + jsonl(rows).replace("\n", ",\n") + "]\n",
    "indented": lambda rows: "\n".join(json.dumps(row, indent=0) for row in rows),
    "run together": lambda rows: "".join(map(json.dumps, rows)),
    "commas": lambda rows: jsonl(rows).replace("\n", ",\n"),
}
CLEAN = {"jsonl": jsonl(), "csv": table(), "txt": "".join(row["text"] + "\n" for row in ROWS)}


def put(path, data):
    path.write_bytes(data)
    return path


def run(pipe, **options):
    loader = pipe.load(**options)
    return [(batch["text"].tolist(), [n for [(_, n)] in loader.origins()]) for batch in loader]


def check_lanes_and_resume(pipe, texts):
    pipe = pipe.shuffle(buffer=16).keep("text").batch(7, "keep")
    loader = pipe.load(lanes=3)
    steps = [(batch["text"].tolist(), loader.state_dict()) for batch in loader]
    assert sorted(text for batch, _ in steps for text in batch) == sorted(texts)
    for done in (1, len(steps) // 2):
        resumed = pipe.load()
        resumed.load_state_dict(steps[done - 1][1])
        assert [batch["text"].tolist() for batch in resumed] == [b for b, _ in steps[done:]]


@pytest.mark.parametrize("variant", SAVED | PACKED)
@pytest.mark.parametrize("kind", CLEAN)
def test_a_varied_file_gives_the_batches_and_origins_of_a_clean_one(tmp_path, kind, variant):
    clean = fm.read(write(tmp_path / f"a.{kind}", CLEAN[kind]))
    varied = fm.read(put(tmp_path / f"b.{kind.upper()}", (SAVED | PACKED)[variant](CLEAN[kind])))
    assert run(varied.batch(8)) == run(clean.batch(8))
    check_lanes_and_resume(varied, [row["text"] for row in ROWS])


@pytest.mark.parametrize("variant", ["utf-16le", "cr", "notepad"])
def test_another_encoding_or_line_end_leaves_the_draws_alone(tmp_path, variant):
    paths = write(tmp_path / "a.jsonl", jsonl()), put(tmp_path / "b", SAVED[variant](jsonl()))
    assert len({digest(fm.read(path).masked_lm(BERT, 16).batch(4)) for path in paths}) == 1


@pytest.mark.parametrize("layout", LAID_OUT)
def test_json_need_not_be_an_object_a_line(tmp_path, layout):
    clean = fm.read(write_jsonl(tmp_path / "a.jsonl", ROWS))
    for name, content in [("b.json", str.encode), ("c", SAVED["notepad"]), ("d", PACKED["xz"])]:
        varied = fm.read(put(tmp_path / name, content(LAID_OUT[layout](ROWS))))
        assert run(varied.batch(8)) == run(clean.batch(8))
    check_lanes_and_resume(varied, [row["text"] for row in ROWS])


@pytest.mark.parametrize("gap", ["", ",\n"])
def test_a_long_first_object_does_not_hide_that_more_follow(tmp_path, gap):
    # The object ends with, just before, and far past the first look at the file, which is 4 KiB.
    for size in 4084, 4082, 70_000:
        rows = [{"text": "a" * size}, {"text": "b"}]
        for name in "a.jsonl", "a.json.gz":
            path = write(tmp_path / name, gap.join(map(json.dumps, rows)))
            assert records(fm.read(path)) == rows


def test_json_that_is_cut_or_broken_gives_no_part_of_a_record(tmp_path):
    rows = [{"id": n, "inner": [{"id": -1, "text": '}]"'}]} for n in range(3)]
    whole, path = json.dumps(rows, indent=1), tmp_path / "a.json"
    for size in range(1, len(whole)):
        got = []
        with pytest.raises(fm.DataError):
            got.extend(fm.read(write(path, whole[:size])))
        assert got == rows[: len(got)]
    for content, good, cause in [
        ('[{"id": 0}, 5, {"id": 1}]', [0, 1], "record 2.*expected a JSON object"),
        ('[{"id": 0},\n{"id":\n x}, {"id": 1}]', [0, 1], "column 2 of the document's line 2"),
        ('[\n{"id": 0}, "a": [{"id": 5}]}, {"id": 1}]', [0], "record 2"),
        ('[{"id": 0} {"id": 1}]', [0], "expected `,` or `]` at byte 12"),
        ('{"id": 5,\n{"id": 0}\n{"id": 1}', [0, 1], "line 1"),
        ('[{"id": 5}]\n[{"id": 6}]\n{"id": 0}', [0], "line 1.*holds a JSON array"),
    ]:
        with pytest.raises(fm.DataError, match=cause):
            list(fm.read(write(path, content)))
        assert column(fm.read(path).load(errors="skip")) == good


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        ("cp1252", "“café”"),
        ("latin-1", "größer"),
        ("shift_jis", "表示ソ"),
        ("euc-kr", "한국어"),
        ("koi8-r", "привет"),
        ("utf-16le", "привет"),
        ("utf-16be", "plain"),
    ],
)
def test_an_encoding_without_a_mark_is_named_and_the_error_suggests_that(tmp_path, encoding, word):
    rows = [{"text": word * n} for n in (9, 9000)]
    lines = "".join(row["text"] + "\n" for row in rows)
    for name, text in [("a.jsonl", jsonl(rows)), ("a.csv", table(rows)), ("a.txt", lines)]:
        path = put(tmp_path / name, text.encode(encoding))
        assert records(fm.read(path, encoding=encoding)) == rows
        with pytest.raises(fm.DataError, match="encoding="):
            list(fm.read(path))
        assert records(fm.read(put(path, text.encode("utf-8-sig")), encoding=encoding)) == rows


def test_bytes_that_the_encoding_lacks_spoil_one_record(tmp_path):
    pipe = fm.read(put(tmp_path / "a.txt", b"one\ntw\x81 o\nthree"), encoding="shift_jis")
    with pytest.raises(fm.DataError, match=r"line 2.*column 3 are invalid in the file's encoding"):
        list(pipe)
    assert column(pipe.load(errors="skip"), "text") == ["one", "three"]
    with pytest.raises(fm.RecipeError, match="name of an encoding"):
        fm.read(tmp_path, encoding="klingon")


def test_a_lone_cr_ends_a_line_only_in_a_file_without_lf(tmp_path):
    long = "x" * 20_000
    for content, expected in [
        (f"a\r{long}\r\n", ["a", long]),
        ("a\rb\n", ["a", "b"]),
        (f"a\rb\n{long}", ["a\rb", long]),
        (f"{long}\ra\nb", [f"{long}\ra", "b"]),
        ("a\n\ufeffb\n", ["a", "b"]),
    ]:
        assert column(fm.read(write(tmp_path / "a.txt", content)), "text") == expected
    # The first 4 KiB of these suggest the wrong line end.
    for content in f"{long}\rb\r", f"{long}\rb\n", f"a\r{long}\nb":
        for name in "b.txt", "b.txt.gz":
            with pytest.raises(fm.DataError, match=r"b\.txt.*may or may not end a line"):
                list(fm.read(write(tmp_path / name, content)))
    rows = [{"text": long}, {"text": "b"}]
    for name, text in ("a.jsonl", jsonl(rows)), ("a.csv", table(rows)):
        assert records(fm.read(put(tmp_path / name, SAVED["cr"](text)))) == rows
    path = write(tmp_path / "a.txt", "a\rb\r\rc")
    assert column(fm.read(path, document="block"), "text") == ["a\nb", "c"]
    assert column(fm.read(path, document="file"), "text") == ["a\nb\n\nc"]


@pytest.mark.parametrize(
    "content",
    [
        "Sales\n\nid,text\n1,a\n2,b\n",
        "Sales, 2024\nid;text\n1;a\n2;b\n",
        "Sales\nid,text\n1,a\n2,b\n",
        "Sales,\n,\nid,text\n1,a\n2,b\n",
        "Exported today\nby the shop\nid\ttext\n1\ta\n2\tb\n",
        'id, text\n1, "a"\n2, b\n',
        "id,text\n1,a\n\ufeffid,text\n2,b\n",
        "sep=;\nid;text\n1;a\n2;b\n",
        'id,text\r\r\n1,"a"\r\r\n2,b\r\r\n',
    ],
)
def test_each_csv_file_shows_its_own_header_and_delimiter(tmp_path, content):
    rows = [{"id": 1, "text": "a"}, {"id": 2, "text": "b"}]
    assert records(fm.read(write(tmp_path / "b.csv", content))) == rows
    write(tmp_path / "a.csv", table(rows, delimiter="|"))
    assert records(fm.read(tmp_path)) == rows * 2


@pytest.mark.parametrize("content", ['t,n\r\n"a\r\nb",1\r\n', 't,n\r"a\nb",1\r', 't,n\r"a\rb",1'])
def test_the_lines_of_a_cell_end_with_lf(tmp_path, content):
    assert records(fm.read(write(tmp_path / "a.csv", content))) == [{"t": "a\nb", "n": 1}]


@pytest.mark.parametrize("delimiter", ",;")
@pytest.mark.parametrize(("inner", "end"), [("\n", "\r"), ("\n", "\n"), ("\r\n", "\r\n")])
def test_a_cell_of_the_header_may_have_lines_too(tmp_path, delimiter, inner, end):
    for more in "", "b" * 5000:
        rows = [f'\ufeff"a ""x""{inner}b{more}",n', "c,1", "d,2", ""]
        path = write(tmp_path / "a.csv", end.join(rows).replace(",", delimiter))
        name = f'a "x"\nb{more}'
        assert records(fm.read(path)) == [{name: "c", "n": 1}, {name: "d", "n": 2}]


def test_a_title_that_is_a_cell_short_of_the_header_needs_a_blank_line(tmp_path):
    path = write(tmp_path / "a.csv", "Shop,North\nMonth,May\n\nid,text,n\n1,a,2\n")
    assert records(fm.read(path)) == [{"id": 1, "text": "a", "n": 2}]


@pytest.mark.parametrize(
    "cells", ["1 2 3 Total", "1 2 #DIV/0! 4", "3 1.250,5 0,5 2,5", "1 - 2 3", "1 2 . 3"]
)
def test_a_column_that_is_nearly_numbers_stays_text_with_a_warning(tmp_path, cells):
    path = write(tmp_path / "a.csv", "n;zip\n" + "".join(f"{n};007\n" for n in cells.split()))
    with pytest.warns(fm.FeedmillWarning, match="`n` holds numbers, but is read as text"):
        assert column(fm.read(path), "n") == cells.split()


def test_the_types_of_columns_come_from_the_first_shard_that_has_rows(tmp_path):
    for n in range(20):
        write(tmp_path / f"part-{n:02}.csv", "id,text\n")
    write(tmp_path / "part-20.csv", table())
    assert records(fm.read(tmp_path)) == ROWS


def test_fields_may_change_their_type_or_be_missing_in_a_later_shard(tmp_path):
    write_jsonl(tmp_path / "a.jsonl", [{"x": 1, "y": [1], "note": "a"}])
    write_jsonl(tmp_path / "b.jsonl", [{"y": [0.5], "x": 2.5, "note": None}, {"x": 3, "y": [2]}])
    (batch,) = fm.read(tmp_path).keep("x", "y").batch(3)
    assert (batch["x"].tolist(), batch["y"].tolist()) == ([1, 2.5, 3], [[1], [0.5], [2]])
    with pytest.raises(fm.DataError, match=r"b\.jsonl, line 1.*`note` holds null"):
        list(fm.read(tmp_path).encode(BERT, key="note"))


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """More files than are looked at before a run. The last is not among those."""
    folder = tmp_path_factory.mktemp("many")
    for n in range(1031):
        write_jsonl(folder / f"{n:04}.jsonl", [{"text": "plain"}])
    return folder


@pytest.mark.parametrize("variant", ["notepad", "cr", "bzip2", "array", "indented"])
def test_an_odd_file_among_many_is_read_when_it_is_reached(many, variant):
    saved = SAVED | PACKED
    data = saved[variant](jsonl()) if variant in saved else LAID_OUT[variant](ROWS).encode()
    put(many / "1031.jsonl", data)
    texts = [row["text"] for row in ROWS]
    assert run(fm.read(many).skip(1041).take(30).batch(30)) == [(texts[10:40], [*range(11, 41)])]
    assert sorted(column(fm.read(many).skip(1031).load(lanes=5), "text")) == sorted(texts)
    check_lanes_and_resume(fm.read(many).skip(1020), ["plain"] * 11 + texts)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (POINTER.encode(), "Git LFS pointer"),
        (jsonl().encode("utf-16-le"), "UTF-16 without a byte-order mark"),
        (b"PAR1\x15" + b"x" * 5000, "is parquet, but is read as jsonl"),
        (b"<!DOCTYPE html>\n<p>Not found", "failed download"),
        (gzip.compress(b'{"text": "%s"}\n' % (b"x" * 99_999) * 100), "too large to be read among"),
    ],
    ids=["pointer", "wide", "parquet", "page", "large"],
)
def test_an_unreadable_file_among_many_is_one_bad_record(many, data, cause):
    put(many / "1031.jsonl", data)
    with pytest.raises(fm.DataError, match=rf"1031\.jsonl.*{cause}"):
        list(fm.read(many).batch(500))
    loader = fm.read(many).shuffle().batch(500).load(errors="skip", lanes=2)
    assert (column(loader, "text"), loader.stats()["skipped"]) == (["plain"] * 1031, 1)


def test_a_signature_counts_for_more_than_a_name(tmp_path):
    assert records(fm.read(save(tmp_path / "a.parquet", ROWS).rename(tmp_path / "a.csv"))) == ROWS
    with pytest.raises(fm.DataError, match="zip archive or an Excel workbook"):
        fm.read(write(tmp_path / "a.csv", "PK\x03\x04[Content_Types].xml")).load()


def test_a_feature_that_turns_out_to_be_a_list_is_never_of_two_types(tmp_path):
    path = write(tmp_path / "a.tfrecord", tfrecord(example({"ids": [7]})) * 1024)
    write(path, path.read_bytes() + tfrecord(example({"ids": [8, 9]})))
    with pytest.raises(fm.DataError, match=r'record 1025.*2 values.*\n.*lists="ids"'):
        list(fm.read(path))
    assert records(fm.read(path, lists="ids")) == [{"ids": [7]}] * 1024 + [{"ids": [8, 9]}]


ENCODED = {**SAVED, "cp1252": lambda text: text.encode("cp1252")}


def named(variant):
    return {"encoding": variant} if variant == "cp1252" else {}


@pytest.mark.parametrize("variant", ENCODED)
def test_lists_of_images_and_tar_members_vary_too(tmp_path, variant):
    def read(name, text):
        folder = write_image(tmp_path / name / "images" / "é 1.png").parent
        path = put(folder.parent / name, ENCODED[variant](text))
        return fm.read(folder.parent if "metadata" in name else path, **named(variant))

    rows = [{"file_name": "images/é 1.png", "text": "café"}]
    for name, text in [("metadata.jsonl", jsonl(rows)), ("metadata.csv", table(rows))]:
        assert records(read(name, text).drop("image")) == rows
    coco = {
        "images": [{"id": 1.0, "file_name": "é 1.png", "score": float("nan")}],
        "annotations": [{"id": 7, "image_id": 1, "caption": "café"}],
    }
    (record,) = read("captions.json", json.dumps(coco, indent=1, ensure_ascii=False))
    assert record["captions"]["text"] == ["café"]
    assert record["image"].startswith(b"\x89PNG")

    with tarfile.open(tmp_path / "a.tar.xz", "w:xz") as archive:
        for name, text in [("a.txt", "café\nnoir"), ("a.json", '{"é":\n1}'), ("a.cls", "3\n")]:
            archive.add(put(tmp_path / name, ENCODED[variant](text)), name)
    assert records(fm.read(tmp_path / "a.tar.xz", **named(variant))) == [
        {"__key__": "a", "txt": "café\nnoir", "json": {"é": 1}, "cls": 3}
    ]


HOCR = """<html><body>\n<div class='ocr_page' title='bbox 0 0 100 100'>
<span class='ocrx_word' title='bbox 10 10 20 20'>{}</span>\n</div></body></html>\n"""
ALTO = """<?xml version="1.0" encoding="{}"?>\n<alto><Layout><Page WIDTH="100" HEIGHT="100">
<TextLine><String CONTENT="café" HPOS="10" VPOS="10" WIDTH="10" HEIGHT="10"/></TextLine>
</Page></Layout></alto>\n"""
PAGES = {
    "a.json": json.dumps(response([grid(["café"])]), indent=1, ensure_ascii=False),
    "a.hocr": HOCR.format("café"),
    "a.xml": ALTO.format("UTF-8"),
    "a.tsv": "level page_num block_num par_num line_num left top width height text\n"
    "1 1 0 0 0 0 0 100 100 \n5 1 1 1 1 10 10 10 10 café\n".replace(" ", "\t"),
}


@pytest.mark.parametrize("variant", ENCODED | PACKED)
def test_pages_and_their_manifests_vary_too(tmp_path, variant):
    saved = (ENCODED | PACKED)[variant]
    for name, text in PAGES.items():
        (clean,) = records(fm.read(write(tmp_path / name, text)))
        assert records(fm.read(put(tmp_path / name, saved(text)), **named(variant))) == [clean]
        assert clean["words"] == ["café"]
    lines = [{"textract-ref": name, "note": "é"} for name in PAGES]
    for text in jsonl(lines), json.dumps(lines, indent=1):
        path = put(tmp_path / "manifest", saved(text))
        loader = fm.read(path, format="sagemaker", **named(variant)).load()
        pages = [(page["words"], page["note"], loader.origins()[0][0][1]) for page in loader]
        assert pages == [(["café"], "é", line) for line in (1, 2, 3, 4)]


@pytest.mark.parametrize("delimiter", ["\t", ";", ","])
@pytest.mark.parametrize("titles", [[], [["Scan of 3 May"], ["", "", ""]]])
def test_tesseracts_table_may_have_been_through_a_spreadsheet(tmp_path, delimiter, titles):
    header, page, word = (line.split("\t") for line in PAGES["a.tsv"].splitlines())
    words, out = ["so;", "1,5", '"a",', "b"], io.StringIO()
    rows = [*titles, header, page, *([*word[:-1], each] for each in words)]
    csv.writer(out, delimiter=delimiter).writerows(rows)
    (found,) = fm.read(write(tmp_path / "a.tsv", out.getvalue()))
    assert found["words"] == words
    with pytest.raises(fm.DataError, match="more cells than columns"):
        list(fm.read(write(tmp_path / "a.tsv", out.getvalue() + delimiter.join([*word, "c"]))))
    with pytest.raises(fm.DataError, match="does not start with Tesseract's header"):
        text = delimiter.join(word) + "\n" + out.getvalue()
        list(fm.read(write(tmp_path / "a.tsv", text), format="tesseract"))


@pytest.mark.parametrize("spelling", [" Num", "Num", "-num", ".NUM"])
def test_tesseracts_columns_may_be_respelt(tmp_path, spelling):
    text = PAGES["a.tsv"].replace("page", "Page").replace("_num", spelling)
    (page,) = fm.read(write(tmp_path / "a.tsv", text))
    assert page["words"] == ["café"]


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ("WORD", "word", "`BlockType` in capitals"),
        ("LINE", "LINE ", "`BlockType` in capitals"),
        ("CHILD", "child", "`Type` in capitals"),
        ("LINE", "LIME", "no LINE has one as its child"),
    ],
)
def test_a_garbled_block_type_gives_no_blank_page(tmp_path, right, wrong, cause):
    with pytest.raises(fm.DataError, match=cause):
        list(fm.read(write(tmp_path / "a.json", PAGES["a.json"].replace(right, wrong))))


def test_markup_is_decoded_as_other_text_is_and_may_use_htmls_entities(tmp_path):
    def words(name, data, **options):
        return next(iter(fm.read(write(tmp_path / name, data), **options)))["words"]

    alto = ALTO.format("ISO-8859-1")
    assert words("a.xml", alto) == ["café"]
    assert words("a.xml", alto.encode("latin-1"), encoding="latin-1") == ["café"]
    with pytest.raises(fm.DataError, match="encoding="):
        words("a.xml", alto.encode("latin-1"))
    assert words("a.hocr", HOCR.format("caf&eacute;&mdash;&#233;&amp;AT&T;")) == ["café—é&AT&T;"]


@pytest.mark.parametrize("variant", SAVED)
def test_recipes_and_word_lists_vary_too(tmp_path, variant):
    write(tmp_path / "a.txt", "né\n")
    put(tmp_path / "vocab.txt", SAVED[variant]("[UNK]\n[CLS]\n[SEP]\nne\n"))
    text = '# é\nread("a.txt")  # one\n| encode("vocab.txt")\n'
    recipe = put(tmp_path / "a.mill", SAVED[variant](text))
    assert [record["input_ids"].tolist() for record in fm.Pipeline(recipe)] == [[3]]
    assert fm._native.main(["feedmill", "run", str(recipe)]) == 0


def test_a_git_lfs_pointer_is_named_in_place_of_any_file(tmp_path):
    binary = ["parquet", "arrow", "tfrecord", "array_record", "tar", "npy"]
    for kind in "jsonl", "txt.bz2", "csv", "hocr", *binary:
        with pytest.raises(fm.DataError, match="Git LFS pointer"):
            list(fm.read(write(tmp_path / f"a.{kind}", POINTER)))
    shutil.copy(ROOT / "examples" / "pages" / "invoice.json", write(tmp_path / "p/a.json", ""))
    for load, name in [
        (lambda path: list(fm.read(path).decode()), "a.jpg"),
        (lambda path: list(fm.read(path, format="coco")), "captions.json"),
        (lambda path: list(fm.read(path.parent)), "p/b.json"),
        (fm.Dictionary.load, "words.dict"),
        (fm.Tokenizer, "tokenizer.json"),
        (fm.Tokenizer, "spiece.model"),
    ]:
        with pytest.raises(fm.Error, match="Git LFS pointer"):
            load(write(tmp_path / name, POINTER))


@pytest.mark.parametrize(("suffix", "pack"), [("bz2", bz2.compress), ("xz", lzma.compress)])
def test_bzip2_and_xz_cut_anywhere_are_errors(tmp_path, suffix, pack):
    whole, path = pack(jsonl(ROWS[:5]).encode()), tmp_path / f"a.jsonl.{suffix}"
    for size in np.unique([*range(16), *range(0, len(whole), 7), len(whole) - 1]):
        with pytest.raises(fm.DataError, match="archive is truncated"):
            list(fm.read(put(path, whole[:size])))
