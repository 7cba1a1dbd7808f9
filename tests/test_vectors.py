"""What big_vision and Scenic gave, case for case. A case's `right` value wins."""

import base64
import hashlib
import json

import numpy as np
import pytest

import feedmill as fm
from feedmill.compat import big_vision, scenic
from helpers import BERT, ROOT, T5, hub_file
from tfds_files import write_tfds

pytestmark = pytest.mark.usefixtures("assets")

VECTORS = {
    name: json.loads((ROOT / "tests" / "vectors" / f"{name}.json").read_text(encoding="utf-8"))
    for name in ("text-ops", "prefix-lm")
}
BUILDERS = {"big_vision": big_vision.get_preprocess_fn, "scenic": scenic.get_preprocess_fn}


def cases(kind):
    return [
        pytest.param(case, id=f"{name}-{number}-{(case.get('pp') or case['call']).split('(')[0]}")
        for name, vectors in VECTORS.items()
        for number, case in enumerate(vectors[kind])
    ]


def with_files(text):
    text = text.replace("{model}", str(hub_file(T5, "spiece.model")))
    return text.replace("{vocab}", str(hub_file(BERT, "vocab.txt")))


def decoded(value, kind=None):
    """A value of the vectors, with bytes for base64, and arrays where `kind` names their type."""
    if isinstance(value, dict) and set(value) == {"base64"}:
        return base64.b64decode(value["base64"])
    if isinstance(value, dict):
        return {name: decoded(item, (kind or {}).get(name)) for name, item in value.items()}
    if kind and not kind.startswith("string"):
        return np.array(value, kind.split("[")[0])
    return [decoded(item) for item in value] if isinstance(value, list) else value


def same(found, expected):
    """Equality of values, and of types and shapes where an array is expected."""
    if isinstance(expected, dict):
        return found.keys() == expected.keys() and all(same(found[k], expected[k]) for k in found)
    if isinstance(expected, np.ndarray):
        return np.asarray(found).dtype == expected.dtype and np.array_equal(found, expected)
    return (found.tolist() if isinstance(found, np.ndarray) else found) == expected


def occurs(call, expected, tries=400_000):
    """Whether calls that each draw afresh ever give `expected`."""
    return any(same(call(), expected) for _ in range(tries))


@pytest.mark.parametrize("case", cases("ops"))
def test_an_op_gives_the_references_record(case, shared):
    if "clip_i1k" in case["pp"]:
        shared("data/clip-imagenet-class-names.json")
    record, expected = (
        decoded(case["input"], case["input_types"]),
        case.get("right", case["output"]),
    )

    def build():
        return BUILDERS[case["dialect"]](with_files(case["pp"]))

    if expected == "error":
        with pytest.raises(fm.Error) as raised:
            build()(record)
        assert "there is no op" not in str(raised.value)
        return
    # Scenic's int16 wraps large ids, so its ops give int32 here.
    types = json.loads(json.dumps(case.get("output_types", {})).replace("int16", "int32"))
    function, expected = build(), decoded(expected, types)
    if "draws" in case:
        assert occurs(lambda: function(record), expected)
    else:
        assert same(found := function(record), expected), found


def tokenizer(model, tokensets, extra_pieces=()):
    big_vision.Registry.register("tokensets.of_case", replace=True)(lambda: extra_pieces)
    try:
        return big_vision.SentencepieceTokenizer(with_files(model), [*tokensets, "of_case"])
    finally:
        del big_vision.Registry.global_registry()["tokensets.of_case"]


def check_properties(case, args, expected):
    found = {name: getattr(tokenizer(**args["tokenizer"]), name) for name in expected}
    assert json.loads(json.dumps(found)) == expected


def check_split(case, args, _):
    batch = args.pop("batch")
    batch = {k: np.array(v, np.int32 if k == "image" else np.int16) for k, v in batch.items()}
    results = [scenic.map_generation_split(dict(batch), **args) for _ in range(300)]
    places = {result["encoder_input_tokens"][0].tolist().index(32099) for result in results}
    (draw,) = case["draws"]
    if case.get("fault") == "P1":
        assert case["right"] == "the draw is from [6, 8)" and places == {6, 7}
        return
    assert places == set(range(draw["from"], draw["below"]))
    expected = decoded(case["result"], case["result_types"])
    if case.get("fault") == "P3":
        assert case["right"] == "decoder fields are padded with 0 to width 12"
        target = np.pad(expected["decoder_target_tokens"], [(0, 0), (0, 6)])
        expected["decoder_target_tokens"] = target
        expected["decoder_input_tokens"] = np.insert(target[:, :-1], 0, 32001, axis=1)
    assert any(same(result, expected) for result in results)


def check_crop(case, args, expected):
    image = np.array(args.pop("image"), args.pop("dtype"))
    assert occurs(lambda: scenic.inception_crop(image, **args), np.array(expected, image.dtype))


def check_retrieval_crops(case, args, expected):
    """The draws give each image's box. Both boxes at once are too rare to wait for."""
    images = np.array(args["batch"]["encoder_input_image"], args["dtype"])
    resize, crops = scenic.get_preprocess_fn("resize(224)"), []
    for image, y, x in zip(images, case["draws"][2::4], case["draws"][3::4], strict=True):
        height, width = image.shape[0] - y["below"], image.shape[1] - x["below"]
        crops.append(resize({"image": image[y["value"] :, x["value"] :][:height, :width]})["image"])
    assert hashlib.sha256(np.stack(crops)).hexdigest() == expected["retr_images"]["sha256"]
    for at, crop in enumerate(crops):
        batch = {"encoder_input_image": images}
        assert occurs(lambda: scenic.sample_retr_image(batch)["retr_images"][at], crop, 5000)  # noqa: B023


def check_box(case, args, expected):
    """The box's height occurs. `crates/feedmill/tests/boxes.rs` replays the draws for the rest."""
    image = np.zeros((args.pop("height"), args.pop("width"), 1), np.uint8)
    assert occurs(lambda: len(scenic.inception_crop(image, None, **args)), expected["height"])


CHECKS = {
    "SentencepieceTokenizer.properties": check_properties,
    "map_generation_split": check_split,
    "inception_crop": check_crop,
    "inception_crop_box": check_box,
    "sample_retr_image": check_retrieval_crops,
}


def get_data(folder, records, filter_rejects=(), preprocess_fails_on=(), **args):
    def preprocess(record):
        if record["id"] in preprocess_fails_on:
            raise ValueError("this record fails")
        return record

    write_tfds(folder / "numbers" / "1.0.0", {"train": [[{"id": id} for id in records]]})
    batches = scenic.get_data(
        "numbers",
        "train",
        filter_fn=lambda record: record["id"] not in filter_rejects,
        preprocess_fn=preprocess,
        data_dir=folder,
        **args,
    )
    return [batch["id"].tolist() for batch in batches]


@pytest.mark.parametrize("case", cases("calls"))
def test_a_call_gives_the_references_result(case, tmp_path):
    name, args, expected = case["call"], decoded(case["args"]), case.get("right", case["result"])
    if name in CHECKS:
        return CHECKS[name](case, args, expected)
    if "tokenizer" in args:
        function = getattr(tokenizer(**args.pop("tokenizer")), name.split(".")[1])
    elif name == "get_data":
        function, args = get_data, {"folder": tmp_path, **args}
    else:
        function = getattr(scenic, name)
    if expected == "error":
        with pytest.raises(fm.Error):
            function(**args)
    else:
        assert function(**args) == decoded(expected)
    return None
