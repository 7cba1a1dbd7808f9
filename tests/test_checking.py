"""`feedmill check` and `feedmill profile`."""

import io
import json
import time
import unicodedata

import numpy as np
import pytest
from PIL import Image

import feedmill as fm
from helpers import BERT, CORPUS, GPT2, ROOT, texts, write, write_jsonl
from test_cli import feedmill


def places(report):
    return [(bad["path"].rsplit("/", 1)[-1], bad["line"], bad["step"]) for bad in report["bad"]]


def jpeg(seed):
    pixels, out = np.random.default_rng(seed).integers(0, 256, (256, 96, 3), np.uint8), io.BytesIO()
    Image.fromarray(pixels).save(out, "JPEG")
    return out.getvalue()


@pytest.fixture
def dirty(tmp_path):
    """Three files of 3,000 lines. Each has 1,200 broken ones and one whose text is a number."""
    lines = [json.dumps({"text": f"Line {n} is here. It is fine."}) for n in range(3000)]
    lines[1000:2200] = ['{"text": "cut'] * 1200
    lines[6] = '{"text": 5}'
    for name in ("a.jsonl", "b.jsonl.gz", "c.jsonl.zst"):
        write(tmp_path / "dirty" / name, "\n".join(lines))
    return tmp_path / "dirty"


@pytest.mark.parametrize(
    "steps",
    [
        "{task}",
        "shuffle | repeat | {task} | batch(8) | take(2)",
        "shuffle | take(3) | cache(freeze=True) | repeat(4) | {task} | batch(4096, 'drop')",
    ],
)
def test_each_bad_record_is_listed_once_and_in_order(dirty, steps):
    pipe = fm.read(dirty).then(steps.format(task=f"masked_lm('{BERT}', 32)"))
    report = pipe.check()
    each = [(7, "masked_lm"), *((line, "read") for line in range(1001, 2201))]
    names = sorted(path.name for path in dirty.iterdir())
    assert places(report) == [(name, *place) for name in names for place in each]
    assert (report["ok"], report["records"], report["bad_records"]) == (False, 9000, 3603)
    assert report["bad"][0]["cause"] == "`text` holds the number 5, not text"
    assert "and 3,583 more" in str(report)
    assert {**pipe.check(threads=5), "seconds": 0} == {**report, "seconds": 0}


def test_a_take_straight_after_read_says_which_records_are_meant(dirty):
    report = fm.read(dirty).skip(10).take(900).encode(BERT).check()
    assert (report["ok"], report["records"]) == (True, 900)


def test_each_source_of_a_mix_is_read_to_its_end(tmp_path):
    small = write_jsonl(tmp_path / "small.jsonl", [{"text": "one"}, {"text": "two"}])
    large = [{"text": f"text {n}"} for n in range(500)] + [{"text": "two"}, {"text": None}]
    sources = fm.read(small), fm.read(write_jsonl(tmp_path / "large.jsonl", large)).repeat()
    mixed = fm.mix(*sources, fm.read("absent"), weights=[99, 1, 0])
    report = mixed.shuffle().causal_lm(GPT2, 8).batch(2).check()
    assert places(report) == [("large.jsonl", 502, "causal_lm")]
    assert [source["stats"]["records"] for source in report["sources"]] == [2, 502]
    [example] = report["sources"][1]["duplicates"]["examples"]
    assert (example["record"]["line"], example["repeats"]["path"]) == (501, str(small))


def test_the_statistics_are_those_of_the_good_records_that_are_kept():
    words = [*range(1, 101), 7, 7, 500]
    records = [{"id": at, "text": " ".join(["the"] * n)} for at, n in enumerate(words)]
    records[0]["text"] = "\N{SNOWMAN}"
    pipe = fm.from_records(records).where("id", "<", 102).encode(BERT).pad_row(80, truncate=True)
    [source] = pipe.keep("input_ids").batch(4).check()["sources"]
    tokens, stats, kept = source["lengths"]["tokens"], source["stats"], words[:102]
    assert [tokens[name] for name in ("min", "median", "p90", "p99", "max")] == [1, 49, 90, 99, 100]
    assert (tokens["mean"], tokens["longest"]["line"]) == (pytest.approx(np.mean(kept)), 100)
    assert source["lengths"]["characters"]["max"] == 399
    assert (stats["unknown_tokens"], stats["filtered"], stats["rows"]) == (1, 1, 102)
    assert stats["truncated_tokens"] == sum(max(n - 80, 0) for n in kept)
    assert stats["padding"] == sum(max(80 - n, 0) for n in kept)
    assert (source["content"], source["duplicates"]["records"]) == ("text", 2)


def test_the_padding_is_that_of_a_run():
    pipe = fm.read(CORPUS).where("len(text)", ">", 50).causal_lm(GPT2, 64, "best_fit").batch(8)
    loader = pipe.load()
    list(loader)
    [source] = pipe.check()["sources"]
    assert all(source["stats"][name] == loader.stats()[name] for name in ("tokens", "padding"))


@pytest.mark.parametrize(("usual", "odd"), [(1, None), ([1, 2], [1]), ("a", 5), ({"y": 1}, {})])
def test_rows_that_cannot_be_stacked_are_told_from_the_usual_ones(usual, odd):
    data = fm.from_records({"x": odd if n in (0, 17) else usual} for n in range(40))
    assert places(data.batch(8).check()) == [("<records>", 1, "batch"), ("<records>", 18, "batch")]
    assert data.batch(1).check()["ok"]
    with pytest.raises(fm.DataError, match=r"record 1\b(?s:.*)`feedmill check` lists"):
        list(data.batch(8).load(errors="skip"))


def test_python_steps_are_checked_before_and_after_batch():
    data = fm.from_records({"n": n} for n in range(10))
    report = data.map(lambda record: {"n": 6 // (record["n"] - 3)}).check()
    assert [(bad["line"], "ZeroDivision" in bad["cause"]) for bad in report["bad"]] == [(4, True)]
    for remainder, lines in [("keep", [9]), ("drop", [])]:
        report = data.batch(4, remainder).map(lambda b: {"n": b["n"].reshape(2, 2)}).check()
        assert [bad["line"] for bad in report["bad"]] == lines


@pytest.mark.parametrize(
    "steps", ["", "decode | central_crop(8) | batch(2)", "decode_jpeg_and_inception_crop(8, 5, 6)"]
)
def test_damage_below_a_crop_is_found(tmp_path, steps):
    for n in range(12):
        write(tmp_path / f"{n:02}.jpg", jpeg(n)[: -300 if n % 2 else None])
    write(tmp_path / "copy.jpg", jpeg(0))
    report = fm.read(tmp_path).then(steps).check()
    assert [name for name, *_ in places(report)] == [f"{n:02}.jpg" for n in range(1, 12, 2)]
    [source] = report["sources"]
    assert [source["lengths"][side]["max"] for side in ("width", "height")] == [96, 256]
    assert (source["content"], source["duplicates"]["records"]) == ("image", 1)


def test_a_source_of_which_nothing_survives_fails():
    report = texts("a", "b").where("text", "==", "c").check()
    assert not report["ok"]
    assert "2 records read, 2 filtered out" in report["sources"][0]["error"]


def test_the_command_takes_files_alone_and_exits_by_what_it_found(tmp_path):
    good = write_jsonl(tmp_path / "good.jsonl", [{"x": 1}, {"x": "1"}, {"x": 2, "y": 0}])
    bad = write(tmp_path / "bad.jsonl", '{"x": 1}\n{"x": \n')
    result = feedmill("check", good)
    assert (result.returncode, result.stderr) == (0, "")
    assert f"`x`: number; text in 1 ({good}, line 2)" in result.stdout
    assert "`y`: number; absent from 2" in result.stdout
    for data in ([good, bad], [tmp_path], [tmp_path / "*.jsonl"], ["keep('x')", good, bad]):
        result = feedmill("check", *data)
        assert (result.returncode, result.stderr) == (1, "error: 1 of 5 records is bad\n")
        assert result.stdout.startswith(f"{bad}, line 2, in `read`: ")
    for path in (good, bad):
        printed = json.loads(feedmill("check", path, "--json").stdout)
        assert {**printed, "seconds": 0} == {**fm.read(path).check(), "seconds": 0}
    assert feedmill("check", ROOT / "examples" / "bert.mill").returncode == 0
    assert feedmill("check", tmp_path / "absent.jsonl").returncode == 1
    for call in (["shufle", good], ["absent.mill"], ["keep('z')", good], ["shuffle"]):
        assert feedmill("check", *call).returncode == 2


def test_control_codes_never_reach_the_terminal(tmp_path):
    codes = "\x1b[2J\x9b\x07\x7f\u202e"
    write(tmp_path / f"a{codes}.jsonl", 2 * (json.dumps({codes: "text"}) + "\n") + codes)
    for call in (["check"], ["check", "--json"], ["profile", ""], ["run", "", "--errors=skip"]):
        result = feedmill(*call, tmp_path)
        printed = (result.stdout + result.stderr).replace("\n", "")
        assert "[2J" in printed
        assert not [c for c in printed if unicodedata.category(c) in ("Cc", "Cf")]
    assert codes in json.loads(feedmill("check", tmp_path, "--json").stdout)["bad"][0]["path"]


def test_a_profile_has_each_part_of_the_fused_plan():
    recipe = "repeat | decode | resize(32) | value_range | keep('image') | batch(4)"
    photos = ROOT / "examples" / "photos"
    report = json.loads(feedmill("profile", recipe, photos, "--seconds=0.2", "--json").stdout)
    shares = {step["ops"]: step["share"] for step in report["steps"]}
    assert {"fetch and decompress", "parse", "decode + resize", "value_range", "stack"} < {*shares}
    assert sum(shares.values()) == pytest.approx(1)
    assert report["per_second"]["rows"] == pytest.approx(
        report["stats"]["rows"] / report["seconds"]
    )
    assert feedmill("profile", "", CORPUS, "--seconds=-1").returncode == 2


def test_a_profile_reaches_into_a_mix_and_ends_with_the_data():
    part = fm.read(CORPUS).causal_lm(GPT2, 32)
    report = fm.mix(part, part).batch(8).profile(seconds=600)
    assert ("causal_lm", "encode") in [(step["step"], step["ops"]) for step in report["steps"]]
    assert report["stats"]["batches"] == fm.mix(part, part).batch(8).count()
    assert " tokens/s" in str(report)


def test_a_function_that_sleeps_after_batch_takes_no_time_from_the_ops_before_it():
    def doze(batch):
        time.sleep(0.1)
        return batch

    photos = fm.read(ROOT / "examples" / "photos").repeat(8)
    pipe = photos.then("decode | resize(512) | value_range | keep('image') | batch(6)").map(doze)
    # Ops share a task's time by the wall clock, which a busy machine can skew in a short run.
    reports = (pipe.profile(threads=1)["steps"] for _ in range(3))
    seconds = ({step["step"]: step["cpu_seconds"] for step in steps} for steps in reports)
    # Copying the batch back from Python takes about twice as long as scaling it.
    assert any(cpu["map(doze)"] < 20 * cpu["value_range"] for cpu in seconds)


def test_a_function_is_charged_what_it_computes_and_not_what_it_sleeps():
    def spin(record):
        start = time.thread_time()
        while (now := time.thread_time()) < start + 0.002:
            pass
        spun.append(now - start)
        return record

    def doze(record):
        time.sleep(0.002)
        return record

    data, spun = fm.from_records({"n": n} for n in range(100)), []
    report = data.map(spin).map(doze).batch(10).profile(threads=1)
    steps = {step["step"]: step for step in report["steps"]}
    assert 0.2 <= steps["map(spin)"]["cpu_seconds"] < sum(spun) + 0.1
    assert steps["map(doze)"]["cpu_seconds"] < 0.1 < steps["map(doze)"]["waited_seconds"]
    report = data.map(spin).batch(10).profile(threads=1)
    assert report["bottleneck"].startswith("`map(spin)`")
    assert "Python" in report["advice"][0]
