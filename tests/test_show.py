"""`feedmill show` and `pipe.show()`: what is drawn is the batch, and users' text stays text."""

import base64
import html
import io
import itertools
import json
import re
import subprocess
import sys
import types

import browser
import numpy as np
import pytest
from PIL import Image

import feedmill as fm
from helpers import ALBERT, BERT, CORPUS, GPT2, ROBERTA, ROOT, T5, texts, write, write_jsonl

EXAMPLES = ROOT / "examples"
TEXT = fm.read(CORPUS).shuffle().repeat()
PHOTOS = fm.read(EXAMPLES / "photos").shuffle().repeat()
PAGES = fm.read(EXAMPLES / "pages").shuffle().repeat()
VIT = "google/vit-base-patch16-224"

TASKS = {
    "bert": TEXT.bert(BERT, 64).batch(4),
    "albert": TEXT.albert(ALBERT, 64).batch(4),
    "masked_lm": TEXT.masked_lm(ROBERTA, 200).batch(4),
    "causal_lm": TEXT.causal_lm(GPT2, 200, packing="best_fit", isolate="flash").batch(4),
    "span_corruption": TEXT.span_corruption(T5, 200).batch(4),
    "word_lm": TEXT.word_lm(str(EXAMPLES / "words.dict")).batch(4),
    "image_text": PHOTOS.image_text("google/siglip-base-patch16-224", crop=True).batch(4),
    "layoutlm": PAGES.layoutlm(ROBERTA, 64, family="v3", tim=0.5).batch(4),
    "layoutlm_v1": PAGES.layoutlm(BERT, 64, family="v1").batch(4),
    "big_vision": PHOTOS.then(
        f"decode_jpeg_and_inception_crop(32) | flip_lr | value_range(-1, 1)"
        f"| tokenize(16, 'sticky', model='{T5}', inkey='text') | keep('image', 'labels')"
    ).batch(4),
    "scenic": PHOTOS.then(
        f"decode | resize(32) | value_range(-1, 1) | t5_tokenize(16, model='{T5}', inkey='text')"
        "| keep('image', 'tokens') | batch(4) | map_generation_split(3, 12, prompt_length=1)",
        dialect="scenic",
    ),
    "mix": fm.mix(TEXT.causal_lm(GPT2, 32), PHOTOS.causal_lm(GPT2, 32)).batch(4),
    "mix_of_batches": fm.mix(*(data.causal_lm(GPT2, 32).batch(4) for data in (TEXT, PHOTOS))),
    "cache": fm.read(CORPUS).bert(BERT, 32).cache(freeze=True).shuffle().repeat().batch(4),
}


@pytest.fixture
def page(tmp_path):
    def make(pipe, *args, **options):
        pipe.show(*args, out=tmp_path / "page.html", **options)
        return (tmp_path / "page.html").read_text(encoding="utf-8")

    return make


@pytest.fixture(scope="module")
def tab():
    program = browser.find()
    if not program:
        pytest.skip("Chromium is not installed")
    with browser.tab(program) as tab:
        yield tab


def rows(page):
    """Each row's drawing, and its steps."""
    return [row.split('<details class="steps">') for row in page.split("<section>")[1:]]


def lines(drawn):
    return dict(re.findall(r'<p class="tokens"[^>]* data-field="(.*?)">(.*?)</p>', drawn))


def numbers(line):
    """The ids and the labels that a line's tokens stand for."""
    ids, labels = [], []
    for first, last, *lists in re.findall(
        r'title="(\d+)-?(\d*): id ([-\d ]+)(?:, label (.*?))?"', line
    ):
        assert int(first) == len(ids)
        count = int(last or first) + 1 - int(first)
        for found, text in zip((ids, labels), lists, strict=True):
            items = [int(item) for item in text.split()]
            found += items * count if len(items) == 1 else items
    return ids, labels


def places(drawn):
    found = re.findall(r"<bdi>(.*?)(?:, \w+ (\d+))?</bdi>", drawn)
    return [(html.unescape(path), int(number or 1)) for path, number in found]


def picture(drawn, name):
    data = re.search(f'<figure data-field="{name}">.*?base64,(.*?)"', drawn)[1]
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(data))))


def words(markup):
    return html.unescape(re.sub("<.*?>", "", markup))


def assert_draws(page, batch):
    drawn = [lines(row) for row, _ in rows(page)]
    assert len(drawn) == len(next(iter(batch.values())))
    for at, row in enumerate(drawn):
        assert row
        for name, line in row.items():
            ids, labels = numbers(line)
            assert ids == batch[name][at].tolist()
            assert labels in ([], batch["labels"][at].tolist()) if "labels" in batch else not labels
            assert "labels" not in batch or labels or "labels" in row


def feedmill(*args):
    command = [sys.executable, "-m", "feedmill", "show", *map(str, args)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=60)


@pytest.mark.parametrize("task", TASKS)
def test_the_page_holds_the_batch_that_the_loader_gives(task, page):
    run = {"seed": 3, "rank": 1, "world_size": 2, "lanes": 2}
    run = {"seed": 3} if "layoutlm" in task else run
    loader = TASKS[task].load(**run)
    loader.advance(5)
    batch, shown = next(loader), page(TASKS[task], 5, **run)
    assert_draws(shown, batch)
    named = [places(row) for row, _ in rows(shown)]
    if task == "mix_of_batches":
        named = [list(itertools.chain(*named))]
    assert named == loader.origins()
    assert all("<code>read</code>" in steps for _, steps in rows(shown))


@pytest.mark.parametrize("task", TASKS)
def test_chromium_draws_the_page_with_no_error_and_no_request(task, page, tab, tmp_path):
    page(TASKS[task])
    tab.open(tmp_path / "page.html")
    closed = tab.evaluate("document.body.offsetHeight")
    tab.evaluate("document.querySelectorAll('details').forEach(step => step.open = true)")
    assert tab.evaluate("document.body.offsetHeight") > closed
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
    decoded = (
        """Promise.all([...document.querySelectorAll('image')].map(image => image.decode()))"""
    )
    assert bool(tab.evaluate(decoded)) == (
        task in ("image_text", "layoutlm", "big_vision", "scenic")
    )
    assert tab.evaluate("document.querySelectorAll('section').length") == 4
    assert (tab.messages(), tab.requests()) == ([], [(tmp_path / "page.html").as_uri()])


def test_the_browser_reports_errors_and_requests(tab, tmp_path):
    tab.open(write(tmp_path / "a.html", "<img src='none.png'><script>fail()</script>"))
    assert len(tab.requests()) == 2
    assert any("fail is not defined" in str(message) for message in tab.messages())


MARKUP = "<script>alert(1)</script> </style><img src=x onerror=alert(2)> \"'&amp; $x$"
CODES = "\x1b[2J\x1b]0;title\x07\x9b1m\r\x08\x00\x7f\u202egnp.exe\u2066\u2028"
RAW = re.compile("[\0-\t\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\u2028]")


@pytest.fixture
def awkward(tmp_path):
    """Pipelines with markup and control codes in a file's name, a field's name and the text."""
    name, field = '<img src=x onerror="alert(3)">\x1b[2J\u202e.jsonl', "<i>\"'\x1b[2J"
    write_jsonl(tmp_path / "data" / name, [{"text": MARKUP + CODES, field: [CODES, MARKUP]}])
    data = fm.read(tmp_path / "data")
    words = {"words": [MARKUP, CODES], "boxes": [[0, 0, 500, 99], [0, 500, 900, 600]]}
    tasks = [data.causal_lm(GPT2, 256), data.masked_lm(ROBERTA, 256, probability=0.5)]
    return [
        data.where("text", "!=", MARKUP),
        *(t.batch(1) for t in tasks),
        fm.from_records([words]),
    ]


def test_markup_stays_text(awkward, page, tab, tmp_path):
    for at, pipe in enumerate(awkward):
        assert not RAW.search(page(pipe))
        tab.open(tmp_path / "page.html")
        assert tab.evaluate("document.querySelectorAll('script, img, i, [onerror]').length") == 0
        assert (tab.messages(), len(tab.requests())) == ([], 1)
        text = tab.evaluate("document.body.textContent")
        assert MARKUP in text
        assert at == 3 or '<img src=x onerror="alert(3)">\\u{1b}[2J\\u{202e}.jsonl, line 1' in text


def test_control_codes_never_reach_a_terminal(awkward, capsys, monkeypatch, tmp_path):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm")
    for pipe, is_terminal in itertools.product(awkward, [False, True]):
        monkeypatch.setattr(sys.stdout, "isatty", lambda on=is_terminal: on)
        pipe.show(steps=True)
        out = capsys.readouterr().out
        plain = re.sub(r"\x1b\[[\d;]+m", "", out)
        assert (plain != out, RAW.search(plain)) == (is_terminal, None)
        assert "\\u{202e}" in plain
    write(next((tmp_path / "data").iterdir()), '{"text": "a"}\n{\n')
    for flags, status in [([], 1), (["--errors", "skip"], 0)]:
        result = feedmill("", tmp_path / "data", *flags)
        assert (result.returncode, RAW.search(result.stderr)) == (status, None)
        assert "\\u{1b}[2J\\u{202e}.jsonl, line 2" in result.stderr


def test_control_codes_stay_out_of_exceptions_warnings_logs_and_explain(tmp_path, caplog):
    path = tmp_path / "a\x1b[2J\u202e.jsonl"
    write(path, '{"text": "a"}\n{\n')
    with pytest.raises(fm.DataError) as caught:
        list(fm.read(path))
    assert (caught.value.path, "\nhelp: " in str(caught.value)) == (str(path), True)
    list(fm.read(path).load(errors="skip"))
    fm.read(path).write(tmp_path / "out", errors="skip")
    fm.Dictionary.from_corpus(fm.read(path), 8, errors="skip")
    table = write(path.with_suffix(".csv"), "n\n1\n2\n3\nTotal\n")
    with pytest.warns(fm.FeedmillWarning) as warned:
        list(fm.read(table))
    explain = [sys.executable, "-m", "feedmill", "explain", "", table]
    explained = subprocess.run(explain, capture_output=True, encoding="utf-8", check=True).stdout
    assert len(caplog.messages) == 3
    for text in [str(caught.value), *caplog.messages, str(warned[0].message), explained]:
        assert "a\\u{1b}[2J\\u{202e}." in text
        assert "\x1b" not in text


def test_masked_tokens_are_drawn_with_their_originals(page):
    pipe, tokenizer = TEXT.bert(BERT, 64, probability=0.5).batch(8), fm.Tokenizer(BERT)
    batch, kinds = next(iter(pipe)), set()
    for at, (row, _) in enumerate(rows(page(pipe))):
        ids, labels = batch["input_ids"][at], batch["labels"][at]
        marked = r'class="(masked|replaced|kept) p\d" title="(\d+):.*?">'
        found = re.findall(marked + "(.*?)(?:<ins>(.*?)</ins>)?</span>", row)
        assert [int(place) for _, place, _, _ in found] == np.flatnonzero(labels != -100).tolist()
        for kind, place, text, original in found:
            id, label = ids[int(place)], labels[int(place)]
            assert kind == ("kept" if id == label else "masked" if id == 103 else "replaced")
            assert words(original or text) == tokenizer.id_to_token(label).removeprefix("##")
            kinds.add(kind)
        meaning = ["B follows A", "B is from another document"][batch["next_sentence_label"][at]]
        second = re.search(r'>B</b> ?<span [^>]*title="(\d+)', row)[1]
        assert meaning in row
        assert int(second) == batch["token_type_ids"][at].argmax()
    assert len(kinds) == 3


DOCUMENTS = ["The mill stood by the river for years.", "Salt is made from sea water.", "Bees hum."]


@pytest.mark.parametrize(
    "task",
    [
        f"causal_lm('{GPT2}', 48)",
        f"masked_lm('{ROBERTA}', 48)",
        f"span_corruption('{T5}', 48, 0.3, 1)",
    ],
)
def test_a_packed_row_reads_as_its_documents_and_then_padding(task, page):
    [(row, _)] = rows(page(texts(*DOCUMENTS).then(task).batch(1)))
    line = lines(row)["input_ids"]
    assert re.search(r'class="padding p\d" title="\d+-47:', line)
    line = re.sub(r'<span class="(special|padding)[^>]*>.*?</span>', "", line)
    line = re.sub(r"<span[^>]*>[^<]*<ins>(.*?)</ins></span>", r"\1", line)
    parts = [words(part).strip() for part in re.split('<b class="tag p.">.</b>', line)[1:]]
    assert len(parts) == 3
    assert " ".join(parts).replace(" ", "") == "".join(DOCUMENTS).replace(" ", "")
    # A span that runs across two documents is drawn in the first.
    assert "span" in task or parts == DOCUMENTS


def test_a_character_that_is_cut_into_bytes_is_drawn_whole(page):
    pipe = texts("東京 is 🙂 ünï").causal_lm(GPT2, 32, isolate=False).batch(1)
    shown = page(pipe)
    assert words(lines(rows(shown)[0][0])["input_ids"]).startswith("東京 is 🙂 ünï <|endoftext|>")
    assert_draws(shown, next(iter(pipe)))


@pytest.mark.parametrize(
    ("steps", "name", "undo"),
    [
        (f"image_text('{VIT}')", "pixel_values", lambda x: (x.transpose(1, 2, 0) + 1) * 127.5),
        ("decode | vgg_value_range | resize(40) | keep('image')", "image",
         lambda x: x * (58.395, 57.12, 57.375) + (123.675, 116.28, 103.53)),
        ("decode | resize(40) | randaug | keep('image')", "image", lambda x: x),
    ],
)  # fmt: skip
def test_an_image_is_the_batchs_with_its_scaling_undone(steps, name, undo, page):
    pipe = PHOTOS.then(steps).batch(3)
    for (row, _), image in zip(rows(page(pipe)), next(iter(pipe))[name], strict=True):
        assert np.abs(picture(row, name) - undo(image.astype(float))).max() < 0.51


@pytest.mark.parametrize(
    "steps",
    [
        "decode | flip_lr | random_crop(150) | flip_lr | resize(75) | random_crop(30)",
        "decode_jpeg_and_inception_crop(64) | flip_lr",
    ],
)
def test_the_frame_on_the_source_is_what_the_crops_kept(steps, page):
    file, (y, x) = io.BytesIO(), np.mgrid[:200, :250]
    Image.fromarray(np.dstack([x, y, 0 * x]).astype(np.uint8)).save(file, "PNG")
    pipe = fm.from_records([{"image": file.getvalue()}] * 8).then(steps).batch(8)
    for (row, _), image in zip(rows(page(pipe)), next(iter(pipe))["image"], strict=True):
        frame = re.search(r'class="crop" x="(.*?)" y="(.*?)" width="(.*?)" height="(.*?)"', row)
        left, top, width, height = np.array(frame.groups(), float) * 200 / 224
        kept = [*image[..., :2].min((0, 1)), *image[..., :2].max((0, 1))]
        assert np.allclose([left, top, left + width, top + height], kept, atol=3.5)
        assert ("mirrored" in row) == (image[0, 0, 0] > image[0, -1, 0])


def test_a_page_has_its_boxes_its_covered_lines_and_the_image_that_was_swapped_in(page):
    pipe = PAGES.layoutlm(BERT, 64, family="v2", tim=0.6, tia=0.4).batch(4)

    def kinds(batch):
        return set(zip(batch["image_mask_label"], batch["image"].any((1, 2, 3)), strict=True))

    run = enumerate(itertools.islice(pipe, 100))
    (number, batch), seen = next(found for found in run if len(kinds(found[1])) == 3), set()
    for at, (row, _) in enumerate(rows(page(pipe, number))):
        image = batch["image"][at][::-1].transpose(1, 2, 0)
        assert np.array_equal(picture(row, "image"), image)
        swapped = "another document&#39;s image" if image.any() else "image dropped"
        seen.add(badge := swapped if batch["image_mask_label"][at] else "its own image")
        assert badge in row
        covered = [int(place) for place in re.findall(r' covered" title="(\d+)', row)]
        assert covered == np.flatnonzero(batch["imline_mask_label"][at] == 1).tolist()
        corners = np.array(re.findall(r'class="word \w+" x="(.*?)" y="(.*?)"', row), float)
        boxes = batch["bbox"][at][1 : batch["attention_mask"][at].sum() - 1].tolist()
        own = [box[:2] for box, _ in itertools.groupby(boxes)]
        assert np.allclose(corners / (352, 440) * 1000, own, atol=0.1)
    assert len(seen) == 3


def test_the_steps_lead_from_the_record_to_the_row(page):
    pipe = texts(*DOCUMENTS).map(lambda r: {"text": r["text"].upper()}).causal_lm(GPT2, 64).batch(1)
    [(_, steps)] = rows(page(pipe))
    names = [name.split("(")[0] for name in re.findall("<code>(.*?)</code>", steps)]
    assert [names[at] for at in (0, 2, 3, 8, 9, -1)] == ["read", "encode"] * 2 + ["pack", "batch"]
    assert all(text in steps and text.upper() in steps for text in DOCUMENTS)
    raw = re.findall(r'class="numbers" data-field="(\w+)">(.*?)</p>', steps.split("<code>batch")[1])
    assert {k: [json.loads(v)] for k, v in raw} == {
        k: v.tolist() for k, v in next(iter(pipe)).items()
    }


def test_a_function_that_is_not_pure_loses_its_steps_and_nan_does_not(page):
    calls, data = itertools.count(), fm.from_records([{"x": np.array([np.nan, 1.0])}])
    with pytest.warns(fm.FeedmillWarning, match="not pure|two results") as warned:
        assert "<code>read" not in page(data.map(lambda r: {"n": next(calls)}).batch(1))
    assert any("not pure" in str(warning.message) for warning in warned)
    [(row, steps)] = rows(page(data.batch(1)))
    assert "1 NaN" in row
    assert "<code>read" in steps


def test_a_state_gives_the_run_and_the_place_to_count_from(page, tmp_path):
    steps = f"shuffle | repeat | bert('{BERT}', 32) | batch(4)"
    pipe = fm.read(CORPUS).then(steps)
    loaders = [pipe.load(seed=7, rank=rank, world_size=2, lanes=4) for rank in range(2)]
    for loader in loaders:
        loader.advance(40)
    states = [loader.state_dict() for loader in loaders]
    loaders[1].advance(3)
    batch, out = next(loaders[1]), tmp_path / "out.html"
    assert_draws(page(pipe, 3, state=states[1]), batch)
    write(tmp_path / "checkpoint" / "feedmill_state.json", json.dumps(states))
    flags = ["--state", tmp_path / "checkpoint", "--batch", 3, "--out", out]
    assert feedmill(steps, CORPUS, *flags, "--rank", 1).returncode == 0
    assert_draws(out.read_text(encoding="utf-8"), batch)
    with pytest.raises(fm.StateError, match="seed has changed"):
        pipe.show(state=states, seed=1)


def test_the_count_goes_on_into_later_epochs_and_filler_is_named(page):
    pipe = fm.read(CORPUS).shuffle().causal_lm(GPT2, 256).batch(8, remainder="pad")
    loader = pipe.load()
    run = [*loader, *loader]
    shown = page(pipe, len(run) - 1)
    assert_draws(shown, run[-1])
    assert "ended once" in shown
    assert ["filler" not in row for row, _ in rows(shown)] == run[-1]["_mask"].tolist()


def test_records_are_shown_without_batch(shards, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "500")
    fm.read(shards).repeat().show(3, rows=slice(1, 3))
    out = capsys.readouterr().out
    assert re.findall(r"Record (\d+)\s+\S+/(\w).jsonl, line (\d)", out.replace("\n", " ")) == [
        ("4", "a", "5"),
        ("5", "b", "1"),
    ]
    assert "This is text 5. It has two sentences." in out


def test_the_command_prints_rows_that_fit_the_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    result = feedmill(EXAMPLES / "bert.mill", "--rows", "30:", "--steps")
    assert re.findall(r"^Row (\d+)", result.stdout, re.MULTILINE) == ["30", "31"]
    assert re.search(r"⟦\[MASK\]→\w+⟧", result.stdout)
    assert max(map(len, result.stdout.splitlines())) <= 60
    assert "\x1b" not in result.stdout
    assert "m▀" in feedmill("decode", EXAMPLES / "photos", "--color", "always").stdout


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--rows", "5:"], 2, "there is no row 5 in a batch of 2 rows"),
        (["--rows", "0"], 2, "give a count such as 8"),
        (["--state", EXAMPLES / "bert.mill"], 2, "bert.mill: cannot be read as a state"),
        (["--state", EXAMPLES / "pages" / "invoice.json"], 1, "this is no Feedmill state"),
        (["--out", EXAMPLES / "none" / "page.html"], 1, "page.html: No such file"),
    ],
)
def test_a_bad_call_says_what_is_wrong(flags, status, message):
    result = feedmill("batch(2)", CORPUS, *flags)
    assert (result.returncode, message in result.stderr) == (status, True), result.stderr


def test_files_need_no_recipe():
    assert feedmill(EXAMPLES / "photos").stdout == feedmill("", EXAMPLES / "photos").stdout != ""


def test_a_stream_without_batches_is_an_error():
    with pytest.raises(fm.DataError, match="nothing to show"):
        texts("a").take(0).show(5)


def test_a_notebook_gets_the_page_as_an_element(monkeypatch, capsys):
    shown = []
    shell = types.SimpleNamespace(
        kernel=None, display_pub=types.SimpleNamespace(publish=shown.append)
    )
    monkeypatch.setitem(sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell))
    TASKS["bert"].show()
    [forms] = shown
    assert forms["text/html"].startswith('<div class="feedmill')
    assert_draws(forms["text/html"], next(iter(TASKS["bert"])))
    assert ("Row 3" in forms["text/plain"], capsys.readouterr().out) == (True, "")


def test_a_urls_secrets_stay_off_the_page(page):
    shown = page(texts("a").where("text", "!=", "https://me:hunter2@localhost/a?token=hunter2"))
    assert "localhost" in shown
    assert "hunter2" not in shown


def test_stored_ids_are_spelt_by_the_tokenizer_that_the_task_names(tmp_path, capsys):
    texts(*DOCUMENTS).encode(GPT2).keep("input_ids").write(tmp_path / "ids", "npy")
    fm.read(tmp_path / "ids").causal_lm(GPT2, 64, isolate=False).batch(1).show()
    assert "Salt is made" in capsys.readouterr().out


def test_empty_and_odd_values_are_drawn(page):
    odd = {"empty": np.zeros((0, 3)), "input_ids": [], "labels": [], "none": None, "bytes": b"BM\0"}
    odd |= {"thin": np.zeros((2, 5000, 3), np.uint8), "nan": np.full((4, 4, 3), np.nan)}
    [(row, _)] = rows(page(fm.from_records([odd])))
    assert all(name in row for name in odd.keys() - {"labels"})
    assert picture(row, "nan")[0, 0].tolist() == [255, 0, 255]
