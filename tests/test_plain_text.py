"""A document of plain text is what its file shows, or what `document=` or `separator=` says."""

import bz2
import gzip
import json

import pytest

import feedmill as fm
from formats import records
from helpers import column, write
from specimens import article

EOT = "<|endoftext|>"
STORIES = [f"Story {n} starts.\n\n  It says {EOT} and é.\n" + "More. " * (n * 9) for n in range(60)]
SAVED = {
    "plain": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
}


def texts(pipe, **options):
    return [record["text"] for record in pipe.load(**options)]


def check_every_way(pipe, expected):
    """The texts come in order, and once each when shuffled on lanes and resumed."""
    assert texts(pipe) == expected
    for lanes in 3, 17:
        assert sorted(texts(pipe, lanes=lanes)) == sorted(expected)
    pipe = pipe.shuffle(buffer=8).keep("text").batch(3, "keep")
    loader = pipe.load(lanes=3)
    steps = [(batch["text"].tolist(), loader.state_dict()) for batch in loader]
    assert sorted(text for batch, _ in steps for text in batch) == sorted(expected)
    resumed = pipe.load()
    resumed.load_state_dict(steps[1][1])
    assert [batch["text"].tolist() for batch in resumed] == [batch for batch, _ in steps[2:]]


@pytest.mark.parametrize("variant", SAVED)
def test_a_file_of_source_code_is_one_document(tmp_path, variant):
    names = ["LICENCE.lib", "Makefile", "a.py", "b.MD", "c.rs", "d.tsx", "e.cs", "requirements.txt"]
    files = {name: f"# {name}\n\n    x = 1\n{EOT}\n" * 9 for name in names}
    files |= {"s.c": '{\n  "a": 1\n}\n', "t.yaml": '[{"a": 1},\n {"a": 2}]\n'}
    for name, text in files.items():
        write(tmp_path / name, SAVED[variant](text))
    check_every_way(fm.read(tmp_path), list(files.values()))


def test_a_corpus_beside_source_code_is_still_a_document_a_line(tmp_path):
    for name in "corpus.txt", "news.cs-en.cs", "prepare.py", "wiki.tokens":
        write(tmp_path / name, "a\nb\n")
    assert texts(fm.read(tmp_path)) == ["a", "b"] * 3
    assert texts(fm.read(tmp_path, format="text")) == ["a", "b", "a", "b", "a\nb\n", "a", "b"]
    assert texts(fm.read(tmp_path / "*.py", document="line")) == ["a", "b"]


@pytest.mark.parametrize("variant", SAVED)
def test_wikiextractor_gives_an_article_a_record(tmp_path, variant):
    for at, name in enumerate(["AA/wiki_00", "AA/wiki_01.xml", "AB/wiki_00"]):
        own = (article(n, f"Title {n}", STORIES[n]) for n in range(20 * at, 20 * at + 20))
        write(tmp_path / name, SAVED[variant]("".join(own)))
    check_every_way(fm.read(tmp_path), [f"Title {n}\n\n{s.strip()}" for n, s in enumerate(STORIES)])
    loader = fm.read(tmp_path).skip(21).load()
    record = next(loader)
    assert (record["id"], record["title"], record["url"][-3:]) == ("21", "Title 21", "=21")
    assert loader.origins() == [[(str(tmp_path / "AA/wiki_01.xml"), 10)]]
    assert texts(fm.read(tmp_path, document="line"))[0].startswith('<doc id="0"')


def test_an_articles_title_and_text_lose_their_escapes(tmp_path):
    path = write(
        tmp_path / "wiki_00",
        '<doc id="1" revid="7" url="u" title=""Big" Al & "Co"">\na &lt; b &amp;lt;\n</doc>\n'
        '<doc id="2" url="u" title="&quot;R&amp;D&quot;">\n</doc>',
    )
    assert records(fm.read(path)) == [
        {"id": "1", "revid": "7", "url": "u", "title": '"Big" Al & "Co"', "text": "a < b &lt;"},
        {"id": "2", "url": "u", "title": '"R&D"', "text": ""},
    ]


def test_an_article_that_is_cut_is_a_bad_record(tmp_path):
    whole = [article(n, "T", "Text.") for n in range(5)]
    parts = [whole[0][-15:], whole[1], whole[2][:-7], whole[3], whole[4][:-12]]
    pipe = fm.read(write(tmp_path / "wiki_00", "".join(parts)))
    with pytest.raises(fm.DataError, match=r"wiki_00, line 2.*in no article"):
        list(pipe)
    loader = pipe.load(errors="skip")
    assert (column(loader), loader.stats()["skipped"]) == (["1", "3"], 3)


@pytest.mark.parametrize("variant", SAVED)
def test_a_separator_ends_a_document(tmp_path, variant):
    write(tmp_path / "a.txt", SAVED[variant]("".join(f"{s}\n{EOT}\n" for s in STORIES[:30])))
    write(
        tmp_path / "b.txt", SAVED[variant](f"{EOT}\n" + f"\n\n{EOT} \n{EOT}\n\n".join(STORIES[30:]))
    )
    with pytest.raises(fm.DataError, match=r'a\.txt.*\n.*separator="<\|endoftext\|>"'):
        fm.read(tmp_path).load(errors="skip")
    check_every_way(fm.read(tmp_path, separator=EOT), [story.strip("\n") for story in STORIES])
    assert EOT in texts(fm.read(tmp_path, document="line"))


@pytest.mark.parametrize(
    "marker", [EOT, "<|end_of_text|>", "</s>", "[EOS]", "<eod>", "<|doc_end|>"]
)
def test_a_marker_far_into_the_data_is_not_skipped(tmp_path, marker):
    path = write(tmp_path / "a.txt", "<p>\n[1]\n" * 10_000 + f"{marker}\nb\n")
    with pytest.raises(fm.DataError, match=r"line 20001.*\n.*separator="):
        list(fm.read(path).batch(5000).load(errors="skip"))
    assert texts(fm.read(path, separator=marker))[1:] == ["b"]


def test_a_marker_that_starts_documents_goes_with_the_one_that_ends_them(tmp_path):
    path = write(tmp_path / "a.txt", f"<|startoftext|>\na\nb\n{EOT}\n" * 2)
    with pytest.raises(fm.DataError, match=r'separator="<\|endoftext\|>"'):
        fm.read(path).load()
    assert texts(fm.read(path, separator=EOT)) == ["a\nb"] * 2


def test_a_separator_that_cannot_work_is_refused(tmp_path):
    path = write(tmp_path / "a.txt", f"a{EOT}\nb{EOT}\n")
    for how, message in [
        ({"separator": EOT}, "shares its lines with text"),
        ({"separator": "\n\n"}, 'document="block"'),
        ({"separator": "%", "document": "line"}, "leave out `document`"),
    ]:
        with pytest.raises(fm.Error, match=message):
            fm.read(path, **how).load()


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("width", [50, 70_000])
def test_a_document_past_the_limit_takes_no_other_with_it(tmp_path, suffix, width):
    long = ("x" * width + "\n") * (1_400_000 // width)
    stories = ["a", long, "b", long[:150_000], long, "c"]
    separated = write(tmp_path / f"a.txt{suffix}", f"\n{EOT}\n".join(stories))
    wiki = write(tmp_path / f"wiki_00{suffix}", "".join(article(0, "T", s) for s in stories))
    for pipe in fm.read(separated, separator=EOT), fm.read(wiki):
        for lanes in 1, 3:
            loader = pipe.limits(record_bytes=20_000).load(errors="skip", lanes=lanes)
            assert sorted(record["text"][-1] for record in loader) == ["a", "b", "c"]
            assert loader.stats()["skipped"] == 3


def test_documents_are_the_same_in_a_bucket(s3):
    write(s3.folder / "s/a.txt", f"\n{EOT}\n".join(STORIES))
    write(s3.folder / "w/wiki_00", "".join(article(0, "T", story) for story in STORIES))
    for n, story in enumerate(STORIES[:12]):
        write(s3.folder / f"c/{n:02}.py", story)
    for folder, how in ("s", {"separator": EOT}), ("w", {}), ("c", {}):
        local = texts(fm.read(s3.folder / folder, **how))
        check_every_way(fm.read(f"{s3.bucket}/{folder}", **how), local)


@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz"])
@pytest.mark.parametrize("content", [json.dumps({"text": "a" * 9000}), '[\n {\n  "text": "a"}]'])
def test_json_that_is_named_as_text_is_refused(tmp_path, name, content):
    path = write(tmp_path / name, content)
    with pytest.raises(fm.DataError, match=r'holds JSON.*\n.*format="jsonl"'):
        list(fm.read(path))
    assert texts(fm.read(path, format="jsonl"))[0].startswith("a")
    assert texts(fm.read(path, format="text")) == content.splitlines()
