"""A method for each op. scripts/generate.py writes this from the declarations."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from ._dictionary import Dictionary
    from ._pipeline import Pipeline

StrPath = str | os.PathLike[str]


def _changed(**keywords: tuple[object, object]) -> dict[str, object]:
    """Of (value, default) pairs, the values that are not their default."""
    return {k: v for k, (v, default) in keywords.items() if repr(v) != repr(default)}


class Ops:
    """The built-in ops, as the methods of `Pipeline`."""

    def _step(self, name: str, args: Iterable[object], keywords: Mapping[str, object]) -> Pipeline:
        raise NotImplementedError

    @property
    def scenic(self) -> ScenicOps:
        """The ops to which Scenic gives a meaning of its own, as in `pipe.scenic.resize(224)`."""
        return ScenicOps(self)

    def read(
        self,
        paths: StrPath | Sequence[StrPath],
        format: Literal[
            "jsonl",
            "text",
            "images",
            "parquet",
            "arrow",
            "textract",
            "hocr",
            "alto",
            "tesseract",
            "sagemaker",
            "csv",
            "tsv",
            "tfrecord",
            "array_record",
            "webdataset",
            "tfds",
            "coco",
            "megatron",
            "tokens",
        ]
        | None = None,
        document: Literal["line", "block", "file"] | None = None,
        textract_path: StrPath | None = None,
        textract_prefix: str = "",
        images_path: StrPath | None = None,
        images_prefix: str = "",
        split: str | None = None,
        columns: str | Sequence[str] | None = None,
        delimiter: str | None = None,
        quotes: bool = True,
        encoding: str | None = None,
        lists: str | Sequence[str] | None = None,
        separator: str | None = None,
        types: Mapping[str, str | type] | None = None,
        config: str | None = None,
        classes: Sequence[str] | None = None,
        dtype: str | type | None = None,
        eos: int | None = None,
    ) -> Pipeline:
        """Reads files as they are, in sorted order.

        It opens JSON lines, plain text, CSV and TSV, Parquet, Arrow, TFRecord, ArrayRecord,
        WebDataset, image folders, COCO captions, OCR pages, `.npy`, token files, and the folders
        that TFDS and Hugging Face `datasets` prepare. It is an error if nothing matches, or if a
        folder or a glob holds several splits or formats and none is chosen.

        Example: `read("corpus/part-{0..1}.jsonl")`

        Args:
            paths: Files, folders, globs or brace ranges.
            format: The files' format, which also picks its files from mixed ones. By default it
                follows from each file's name and first bytes.
            document: What a document of plain text is: a line, a block of lines between blank ones
                as in BERT's corpus layout, or a whole file. By default it is a file of source code
                or Markdown, an article of WikiExtractor's output, and else a line.
            textract_path: The folder that holds a SageMaker manifest's Textract results. Without
                it, each reference is read from where it points.
            textract_prefix: The start of the S3 keys that `textract_path` stands for.
            images_path: The folder that holds the images of OCR pages or of COCO captions. Without
                it, they are where the manifest says, or else nearby.
            images_prefix: The start of the S3 keys that `images_path` stands for.
            split: The split to read, as Hugging Face `datasets` finds them, or `"all"` for all
                together. For TFDS it may be sliced, as in `train[:90%]+test`.
            columns: The names of the columns of CSV or TSV that has no header.
            delimiter: What separates the cells of CSV. By default the header shows it.
            quotes: Whether `"` quotes a cell of CSV or TSV. If not, it is plain text.
            encoding: The encoding of text that has no byte-order mark, by a label of the Encoding
                Standard. By default it is UTF-8.
            lists: The features of a `tf.Example` that are lists even where they hold one value. By
                default the first records show them.
            separator: A line that ends a document of plain text, such as `<|endoftext|>`.
            types: The types of CSV columns by name, as in `{"version": "str"}`: `"str"`, `"int"`,
                `"float"` or `"bool"`. By default the first rows show them.
            config: A config of the data set's card. By default it is the card's default config.
            classes: The names of the images' class folders in label order, or `[]` for no labels.
                By default they are sorted over all splits.
            dtype: For `format="tokens"`, the type of ids that have no header, such as "uint16".
            eos: For `format="tokens"`, the id that ends a document. By default it is the task's end
                token.
        """
        return self._step(
            "read",
            [paths],
            _changed(
                format=(format, None),
                document=(document, None),
                textract_path=(textract_path, None),
                textract_prefix=(textract_prefix, ""),
                images_path=(images_path, None),
                images_prefix=(images_prefix, ""),
                split=(split, None),
                columns=(columns, None),
                delimiter=(delimiter, None),
                quotes=(quotes, True),
                encoding=(encoding, None),
                lists=(lists, None),
                separator=(separator, None),
                types=(types, None),
                config=(config, None),
                classes=(classes, None),
                dtype=(dtype, None),
                eos=(eos, None),
            ),
        )

    def mix(
        self,
        *pipelines: Pipeline | str,
        weights: Sequence[float] | Literal["size"] | None = None,
        names: Sequence[str] | None = None,
        stop: Literal["all", "first"] = "all",
        temperature: float = 1.0,
        restart_changed: bool = False,
    ) -> Pipeline:
        """Interleaves pipelines in exact proportion.

        The weights are shares of what the pipelines give: of records, after a task of its real
        tokens, or of whole batches. A `shuffle` or `repeat` that follows applies to each pipeline,
        so that each goes through its own epochs.

        Example: `mix(read("corpus/part-0.jsonl"), read("corpus/part-1.jsonl"), weights=[3, 1])`

        Args:
            pipelines: The pipelines, each with its own source.
            weights: One for each, on any scale; equal by default. A pipeline without weight is
                never read. "size" weighs each by what it gives in an epoch.
            names: One for each, for `stats()`, `show`, `plan` and the state. A named source keeps
                its place when its steps change, and from one of `stages` to the next.
            stop: "all" gives every record of every finite source. "first" ends with the first
                source to end.
            temperature: The weights are raised to the power of 1 / temperature, so a higher one
                evens them out.
            restart_changed: Lets a resume with `strict=False` start a source from its beginning, if
                it cannot go on where it was. Its records then come again.
        """
        return self._step(
            "mix",
            [*pipelines],
            _changed(
                weights=(weights, None),
                names=(names, None),
                stop=(stop, "all"),
                temperature=(temperature, 1.0),
                restart_changed=(restart_changed, False),
            ),
        )

    def stages(self, *pipelines: Pipeline | str, batches: Sequence[int] = ()) -> Pipeline:
        """Runs pipelines of batches in turn, as for annealing, a long-context phase or a batch-size
        ramp.

        A source goes on where it was in an earlier stage, whatever the weights, length and batch
        size. It is known by its name in `mix`, or without one by its files. Only `take` and steps
        on whole batches may follow.

        Example: `stages(read("corpus") | repeat | batch(2), read("corpus") | repeat | batch(8),
        batches=[100])`

        Args:
            pipelines: The pipelines, each with its `batch`.
            batches: How many batches each but the last gives, counted over all ranks as by `take`.
        """
        return self._step("stages", [*pipelines], _changed(batches=(batches, ())))

    def load_file(self, key: str, root: StrPath | None = None) -> Pipeline:
        """Replaces a path, or a list of paths, by the file's bytes.

        A path counts from `root`, and may not lead out of it. A file that is missing makes its
        record a bad one. A state does not notice if the files' content changes.

        Example: `read("photos/metadata.jsonl", format="jsonl") | load_file("file_name")`

        Args:
            key: The field. It may also hold a Hugging Face `{bytes, path}` record.
            root: A folder or a bucket's URL; by default, the folder of the file that the record is
                in.
        """
        return self._step("load_file", [key], _changed(root=(root, None)))

    def where(
        self,
        field: str,
        test: Literal["==", "!=", "<", "<=", ">", ">=", "in", "not in", "matches", "not matches"],
        value: object,
    ) -> Pipeline:
        """Keeps the records whose field passes a test.

        `matches` looks for a regular expression anywhere in a text, with the syntax of `replace`.
        Null and NaN pass only `!=` and the tests with `not`. Comparing text with a number is an
        error, and so is a missing field, unless the value is `None`: `where("x", "!=", None)` drops
        such records.

        Example: `where("len(text)", ">", 200)`

        Args:
            field: A field, a nested one such as `json/lang`, or the length of one such as
                `len(text)`.
            test: The comparison.
            value: What the field is compared with; for `in` and `not in` a list, of any length.
        """
        return self._step("where", [field, test, value], {})

    def replace(
        self,
        pattern: str,
        by: str,
        key: str | None = None,
        inkey: str | None = "text",
        outkey: str | None = "text",
    ) -> Pipeline:
        r"""Replaces each match of a regular expression in a text, or in lists of texts.

        The syntax is that of Rust's `regex` crate, whose time is linear in the text. It is close to
        Python's, but has no look-around and no backreference, and `$` does not match before a last
        line feed unless the pattern starts with `(?m)`.

        Example: `replace(r"\s+", " ")`

        Args:
            pattern: The regular expression.
            by: What takes a match's place. As for `re.sub`, `\1` and `\g<name>` stand for its
                groups.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "replace",
            [pattern, by],
            _changed(key=(key, None), inkey=(inkey, "text"), outkey=(outkey, "text")),
        )

    def normalize_text(
        self,
        form: Literal["NFC", "NFKC", "NFD", "NFKD"] = "NFC",
        key: str | None = None,
        inkey: str | None = "text",
        outkey: str | None = "text",
    ) -> Pipeline:
        """Brings a text, or lists of texts, into one of Unicode's normal forms.

        Example: `normalize_text("NFKC")`

        Args:
            form: `"NFC"` joins letters with their accents, and `"NFD"` parts them. The forms with a
                K also make ligatures, wide letters and the like plain.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "normalize_text",
            [],
            _changed(
                form=(form, "NFC"), key=(key, None), inkey=(inkey, "text"), outkey=(outkey, "text")
            ),
        )

    def holdout(
        self, part: Literal["train", "validation"], fraction: float = 0.01, key: str | None = None
    ) -> Pipeline:
        """Keeps one side of a split into training and validation data.

        The side follows from a hash of one field, so it is the same for every seed, epoch and rank,
        and duplicates fall on one side. So do a document's pages, and an image's captions.

        Example: `holdout("train", fraction=0.05)`

        Args:
            part: The side to keep.
            fraction: The share of records on the validation side.
            key: The field to hash. By default it is the record's document (`document`, `doc_id` and
                the like), else its image (`image`, `jpg`, `img.jpg`, `image_id` and the like), else
                its `text`.
        """
        return self._step("holdout", [part], _changed(fraction=(fraction, 0.01), key=(key, None)))

    def shuffle(
        self, buffer: int | None = None, files: int | None = None, resample: bool = False
    ) -> Pipeline:
        """Puts the records in a new order each epoch. Epochs never mix.

        Each epoch permutes the files' blocks, fills a window from many of them and permutes the
        window. The rows that a task makes from a group of records are shuffled too.

        Example: `shuffle(buffer=10_000)`

        Args:
            buffer: About how many records a window holds; by default, as many as take 32 MiB.
            files: How many compressed files fill a window; by default 16, or down to 4 of over 256
                MiB each. More mix sorted shards better, and make a resume slower.
            resample: Lets a later `take` or `skip` pick other records each epoch. Without it their
                second epoch is refused, since a split made that way leaks; `holdout` makes one that
                does not.
        """
        return self._step(
            "shuffle",
            [],
            _changed(buffer=(buffer, None), files=(files, None), resample=(resample, False)),
        )

    def repeat(self, times: int | None = None) -> Pipeline:
        """Runs the steps before it again, epoch after epoch.

        Before `batch`, a batch may span two epochs. After it, each epoch ends its own last batch.

        Example: `repeat(3)`

        Args:
            times: The number of epochs; endless by default.
        """
        return self._step("repeat", [], _changed(times=(times, None)))

    def take(self, n: int) -> Pipeline:
        """Keeps the first `n` records, rows or batches.

        Straight after `read`, or before `shuffle`, these are the first in file order, whatever the
        lanes. Elsewhere `n` is a total, dealt evenly over the lanes.

        Example: `take(10)`

        Args:
            n: How many.
        """
        return self._step("take", [n], {})

    def skip(self, n: int) -> Pipeline:
        """Passes over the first `n` records, rows or batches, counted as by `take`.

        Example: `skip(10)`

        Args:
            n: How many.
        """
        return self._step("skip", [n], {})

    def cache(self, freeze: bool = False, folder: StrPath | None = None) -> Pipeline:
        """Keeps what flows here, so that the steps before it run once, when the pipeline is loaded.

        Without `folder`, each process holds the whole result in memory.

        Example: `where("len(text)", ">", 200) | cache | shuffle | repeat(2)`

        Args:
            freeze: Allows random steps before it, whose first draws then serve every epoch.
            folder: Writes the records there, as `write` does, and reads them from then on. Ranks
                share the work. A folder of other steps or files is an error. Before a text task,
                only the ids and their loss mask are kept.
        """
        return self._step("cache", [], _changed(freeze=(freeze, False), folder=(folder, None)))

    def batch(
        self,
        size: int | None = None,
        remainder: Literal["keep", "drop", "pad"] | None = None,
        pad: Literal["longest"] | None = None,
        multiple: int = 1,
        tokens: int | None = None,
    ) -> Pipeline:
        """Stacks records: each field gains a first axis.

        Numbers and arrays become arrays, and must have one shape. Text and bytes become lists.

        With `pad` or `tokens`, rows may differ in length, and a task does not pad them to its
        `length`. Each per-token field is padded on the right: `input_ids` with the tokenizer's pad
        id, labels with -100, and the others with 0. Rows that no task has finished get an
        `attention_mask`.

        Example: `batch(8, remainder="drop")`

        Args:
            size: The rows in a batch, on each rank. With `tokens` it is the most, and may be left
                out.
            remainder: How a finite stream ends. "keep" yields short batches. "drop" stops all ranks
                together. "pad" fills up until all have ended, with rows whose labels are -100 and
                whose `_mask` is False. Unset, it is "keep" on one rank and an error on several.
            pad: "longest" pads each per-token field to the batch's longest row.
            multiple: Pads further, to a multiple of this.
            tokens: The most positions in a batch, padding included. Rows of like length then share
                a batch, and are padded to its longest. A longer row is a bad record.
        """
        return self._step(
            "batch",
            [] if size is None else [size],
            _changed(
                remainder=(remainder, None),
                pad=(pad, None),
                multiple=(multiple, 1),
                tokens=(tokens, None),
            ),
        )

    def limits(
        self,
        record_bytes: int | None = None,
        decompressed_bytes: int | None = None,
        depth: int | None = None,
        pixels: int | None = None,
        recipe_depth: int | None = None,
    ) -> Pipeline:
        """Adjusts the limits on the input, past which a record is a bad one.

        It holds for the whole pipeline, wherever it stands, and for the pipelines in its `mix`. A
        saved state does not depend on it.

        Example: `limits(record_bytes=1_000_000_000, pixels=400_000_000)`

        Args:
            record_bytes: The size of one record or image file; 256 MiB unless it is set.
            decompressed_bytes: The size of what is decompressed in one piece, such as an OCR
                document; 1 GiB.
            depth: How deep JSON may nest; 128.
            pixels: The pixels of an encoded image; 178,956,970, where Pillow stops too.
            recipe_depth: How deep the brackets after this step may nest in the recipe; 32.
        """
        return self._step(
            "limits",
            [],
            _changed(
                record_bytes=(record_bytes, None),
                decompressed_bytes=(decompressed_bytes, None),
                depth=(depth, None),
                pixels=(pixels, None),
                recipe_depth=(recipe_depth, None),
            ),
        )

    def keep(self, *names: str) -> Pipeline:
        """Keeps these fields alone. Readers then decode no others.

        A name that a record lacks is passed over, but a record must have one of them. One that
        looks like a misspelling of a field is warned of.

        Example: `keep("id", "text")`

        Args:
            names: The fields.
        """
        return self._step("keep", [*names], {})

    def drop(self, *names: str) -> Pipeline:
        """Removes these fields, where a record has them.

        Example: `drop("id")`

        Args:
            names: The fields.
        """
        return self._step("drop", [*names], {})

    def rename(self, **names: str) -> Pipeline:
        """Renames fields, all at once. A nested field, named as `outer/inner`, is copied out.

        Example: `rename(content="text")`

        Args:
            names: Each as `new="old"`.
        """
        return self._step("rename", [], names)

    def cast(self, dtype: str, key: str | Sequence[str] | None = None) -> Pipeline:
        """Converts numbers, lists of numbers and arrays to arrays of `dtype`.

        Floats are cut toward zero. A value that does not fit is an error; nothing wraps around.

        Example: `encode("google-bert/bert-base-uncased") | cast("uint16", key="input_ids")`

        Args:
            dtype: A NumPy type: "bool", "int8" to "int64", "uint8" to "uint32", "float32" or
                "float64".
            key: The field or fields; by default, all that hold numbers.
        """
        return self._step("cast", [dtype], _changed(key=(key, None)))

    def bert(
        self,
        model: StrPath,
        length: int = 128,
        probability: float = 0.15,
        whole_word: bool = False,
        pairs: Literal["segments", "sentences"] = "segments",
        key: str = "text",
        dtype: Literal["int64", "int32"] = "int64",
    ) -> Pipeline:
        """BERT's pretraining: masked tokens and next-sentence prediction.

        A row holds `input_ids`, `token_type_ids`, `attention_mask`, `labels` and
        `next_sentence_label`, which is 0 where B follows A and 1 where it is from another document.

        Example: `bert("google-bert/bert-base-uncased", length=128) | batch(32)`

        Args:
            model: A hub name, a folder or a tokenizer file.
            length: The tokens in a row.
            probability: The share of tokens to predict.
            whole_word: Masks a word's tokens together.
            pairs: "segments" fills the row with runs of sentences; "sentences" pairs single ones.
            key: The field that holds the text, or a list of its sentences.
            dtype: The type of the ids.
        """
        return self._step(
            "bert",
            [model],
            _changed(
                length=(length, 128),
                probability=(probability, 0.15),
                whole_word=(whole_word, False),
                pairs=(pairs, "segments"),
                key=(key, "text"),
                dtype=(dtype, "int64"),
            ),
        )

    def albert(
        self,
        model: StrPath,
        length: int = 128,
        probability: float = 0.15,
        whole_word: bool = False,
        pairs: Literal["segments", "sentences"] = "segments",
        key: str = "text",
        dtype: Literal["int64", "int32"] = "int64",
    ) -> Pipeline:
        """ALBERT's pretraining: masked tokens and sentence-order prediction.

        A row holds `input_ids`, `token_type_ids`, `attention_mask`, `labels` and
        `sentence_order_label`, which is 0 where the segments are in order and 1 where swapped.

        Example: `albert("albert/albert-base-v2", length=128) | batch(32)`

        Args:
            model: A hub name, a folder or a tokenizer file.
            length: The tokens in a row.
            probability: The share of tokens to predict.
            whole_word: Masks a word's tokens together.
            pairs: "segments" fills the row with runs of sentences; "sentences" pairs single ones.
            key: The field that holds the text, or a list of its sentences.
            dtype: The type of the ids.
        """
        return self._step(
            "albert",
            [model],
            _changed(
                length=(length, 128),
                probability=(probability, 0.15),
                whole_word=(whole_word, False),
                pairs=(pairs, "segments"),
                key=(key, "text"),
                dtype=(dtype, "int64"),
            ),
        )

    def masked_lm(
        self,
        model: StrPath,
        length: int = 512,
        probability: float = 0.15,
        whole_word: bool = False,
        packing: Literal["concat", "best_fit", "none"] = "concat",
        isolate: Literal[False, True, "positions", "flash", "mask"] = False,
        document_ids: bool = False,
        key: str = "text",
        dtype: Literal["int64", "int32"] = "int64",
        shares: Sequence[float] = (0.8, 0.1, 0.1),
        wrap: Literal["document", "row"] = "document",
    ) -> Pipeline:
        """Masked language modelling on packed documents, as for RoBERTa and ModernBERT.

        A row holds `input_ids`, `attention_mask` and `labels`. By default each document is wrapped
        in the model's start and end tokens.

        Example: `masked_lm("FacebookAI/roberta-base", length=512) | batch(32)`

        Args:
            model: A hub name, a folder or a tokenizer file.
            length: The tokens in a row.
            probability: The share of tokens to predict.
            whole_word: Masks a word's tokens together.
            packing: How documents share rows; see `pack`.
            isolate: Keeps a row's documents from attending to each other, in place of the 2-D mask;
                see `causal_lm`.
            document_ids: Adds each token's document number; see `number_documents`.
            key: The field that holds the text.
            dtype: The type of the ids.
            shares: The shares of the chosen tokens that are masked, replaced and kept.
            wrap: "row" puts the start and end tokens around each row, and nothing between its
                documents.
        """
        return self._step(
            "masked_lm",
            [model],
            _changed(
                length=(length, 512),
                probability=(probability, 0.15),
                whole_word=(whole_word, False),
                packing=(packing, "concat"),
                isolate=(isolate, False),
                document_ids=(document_ids, False),
                key=(key, "text"),
                dtype=(dtype, "int64"),
                shares=(shares, (0.8, 0.1, 0.1)),
                wrap=(wrap, "document"),
            ),
        )

    def causal_lm(
        self,
        model: StrPath,
        length: int = 1024,
        packing: Literal["concat", "best_fit", "none"] = "concat",
        bos: bool | None = None,
        isolate: Literal[False, True, "positions", "flash", "mask"] = False,
        document_ids: bool = False,
        key: str = "text",
        dtype: Literal["int64", "int32"] = "int64",
        eos: str | int | None = None,
        special: bool = False,
        layout: Literal["hf", "shifted", "megatron", "maxtext"] = "hf",
        fim: float = 0.0,
    ) -> Pipeline:
        """Next-token prediction on packed documents, as for GPT and Llama.

        A row holds `input_ids`, `attention_mask` and `labels`. Each document ends with EOS, and the
        next follows it, as in GPT-2's training. Stored ids may come in place of the text. Their
        loss mask, or each -100 in their `labels`, is kept.

        Example: `causal_lm("openai-community/gpt2", length=1024) | batch(8)`

        Args:
            model: A hub name, a folder or a tokenizer file.
            length: The tokens in a row.
            packing: How documents share rows; see `pack`.
            bos: Whether each document starts with BOS; by default, if the tokenizer adds one.
            isolate: Keeps a row's documents from attending to each other. True adds all that the
                model needs for that, and is refused for a model where it is not known to work.
                "positions", "mask" and "flash" add only `position_ids`, and with them the 4-D mask
                or flash attention's bounds, for code that reads those keys itself.
            document_ids: Adds each token's document number; see `number_documents`.
            key: The field that holds the text.
            dtype: The type of the ids.
            eos: The token that ends a document, or its id. By default it is the tokenizer's EOS, or
                the one in the model's configuration if the tokenizer's ends a chat's turn.
            special: Lets the text spell control tokens, as a rendered chat template does.
            layout: The trainer that the rows are for. "hf" leaves the shift to the model. "shifted"
                gives `input_ids` and next-token `labels`. For the others see `megatron_row` and
                `maxtext_row`.
            fim: The share of documents whose middle is moved to their end; see `fill_in_middle`.
        """
        return self._step(
            "causal_lm",
            [model],
            _changed(
                length=(length, 1024),
                packing=(packing, "concat"),
                bos=(bos, None),
                isolate=(isolate, False),
                document_ids=(document_ids, False),
                key=(key, "text"),
                dtype=(dtype, "int64"),
                eos=(eos, None),
                special=(special, False),
                layout=(layout, "hf"),
                fim=(fim, 0.0),
            ),
        )

    def span_corruption(
        self,
        model: StrPath,
        length: int = 512,
        density: float = 0.15,
        mean_span: float = 3,
        packing: Literal["concat", "best_fit", "none"] = "concat",
        key: str = "text",
        dtype: Literal["int64", "int32"] = "int64",
    ) -> Pipeline:
        """T5's pretraining: spans of the input are replaced by sentinels, and predicted.

        A row holds `input_ids`, `attention_mask` and `labels` (114 long at the defaults). Documents
        run on with no token between them, as in T5, and the input and the labels end with EOS.

        Example: `span_corruption("google-t5/t5-small", length=512) | batch(32)`

        Args:
            model: A hub name, a folder or a tokenizer file.
            length: The tokens in an input row, after the spans are taken out.
            density: The share of tokens in spans.
            mean_span: The mean tokens in a span.
            packing: How documents share rows; see `pack`.
            key: The field that holds the text.
            dtype: The type of the ids.
        """
        return self._step(
            "span_corruption",
            [model],
            _changed(
                length=(length, 512),
                density=(density, 0.15),
                mean_span=(mean_span, 3),
                packing=(packing, "concat"),
                key=(key, "text"),
                dtype=(dtype, "int64"),
            ),
        )

    def word_lm(
        self,
        dictionary: Dictionary | StrPath,
        length: int = 20,
        key: str = "text",
        dtype: Literal["int64", "int32"] = "int64",
    ) -> Pipeline:
        """Next-word prediction with a word dictionary, as for keyboard models.

        A row holds `input_ids`, `labels`, `mask` and `lengths`. A text's inputs are BOS and its
        words, and its labels are its words and EOS, so they are shifted already. A long text goes
        on in further rows. After a row's `lengths` positions, the inputs are EOS, the labels -100
        and the mask False. Words are those of `split_words`.

        Example: `word_lm("words.dict", length=20) | batch(32)`

        Args:
            dictionary: A dictionary's file, or in Python a `Dictionary`. It needs all three special
                ids.
            length: The positions in a row.
            key: The field that holds the text.
            dtype: The type of the ids and the lengths.
        """
        return self._step(
            "word_lm",
            [dictionary],
            _changed(length=(length, 20), key=(key, "text"), dtype=(dtype, "int64")),
        )

    def split_sentences(
        self,
        keep_space: bool = False,
        key: str | None = None,
        inkey: str | None = "text",
        outkey: str | None = "text",
    ) -> Pipeline:
        """Splits a text into a list of its sentences. A list of texts counts as split already.

        The rules know common abbreviations and the full stops of Chinese, Japanese, Indic and
        Arabic scripts. A line break ends a sentence, unless it only wraps one.

        Example: `split_sentences(outkey="sentences")`

        Args:
            keep_space: Starts each sentence with the white space before it, as byte-level
                tokenizers need.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "split_sentences",
            [],
            _changed(
                keep_space=(keep_space, False),
                key=(key, None),
                inkey=(inkey, "text"),
                outkey=(outkey, "text"),
            ),
        )

    def encode(
        self,
        model: StrPath,
        word_starts: bool = False,
        special: bool = False,
        key: str | None = None,
        inkey: str | None = "text",
        outkey: str | None = "input_ids",
    ) -> Pipeline:
        """Turns text into token ids (int32), adding no special tokens.

        A list of texts gives their ids end to end, and in `sentence_ends` the token count after
        each. A record that has ids in place of the text goes on with those, less any padding that
        its `attention_mask` marks. An id beyond the vocabulary is an error.

        Example: `encode("openai-community/gpt2")`

        Args:
            model: A hub name, a folder, or a tokenizer's file, such as a `tokenizer.json`.
            word_starts: Adds `word_starts`, which is True at each word's first token.
            special: Lets text spell control tokens such as `<|im_start|>`, as a rendered chat
                template does. By default such text stays text.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "encode",
            [model],
            _changed(
                word_starts=(word_starts, False),
                special=(special, False),
                key=(key, None),
                inkey=(inkey, "text"),
                outkey=(outkey, "input_ids"),
            ),
        )

    def wrap_document(self, start: Sequence[int] = (), end: Sequence[int] = ()) -> Pipeline:
        """Puts ids around each document's `input_ids`, unless it has them already or has no tokens.

        `sentence_ends` count them with the first and the last sentence. Any other field with a
        value for each token is an error, since only `pack` can extend it.

        Example: `encode("openai-community/gpt2") | wrap_document(end=[50256])`

        Args:
            start: Ids to put before the document.
            end: Ids to put after it.
        """
        return self._step("wrap_document", [], _changed(start=(start, ()), end=(end, ())))

    def fill_in_middle(
        self,
        model: StrPath,
        rate: float = 0.5,
        spm: float | None = None,
        key: str = "text",
        special: bool = False,
    ) -> Pipeline:
        """Turns text into `input_ids`, and in a share of the documents moves the middle to the end.

        The text is cut at two random characters, and the three parts are encoded apart. The tokens
        between them, and their order, are those of the model's family: StarCoder, Qwen, Llama 4,
        DeepSeek, Code Llama or Mistral.

        Example: `fill_in_middle("code/tokenizer.json", rate=0.5)`

        Args:
            model: A hub name, a folder or a tokenizer file.
            rate: The share of documents to rearrange. Each epoch draws them anew.
            spm: The share of those whose suffix comes before their prefix. By default it is 0.5 for
                StarCoder and Code Llama, 1 for Mistral, and 0 for the others.
            key: The field that holds the text.
            special: Lets the text spell control tokens.
        """
        return self._step(
            "fill_in_middle",
            [model],
            _changed(
                rate=(rate, 0.5), spm=(spm, None), key=(key, "text"), special=(special, False)
            ),
        )

    def pack(
        self,
        length: int,
        start: Sequence[int] = (),
        end: Sequence[int] = (),
        packing: Literal["concat", "best_fit", "none"] = "concat",
        end_alone: bool = True,
        wrap: Literal["document", "row"] = "document",
        carry: str | Sequence[str] | None = None,
        overlap: int = 0,
        last: Sequence[int] = (),
        if_missing: bool = False,
        max_images: int | None = None,
    ) -> Pipeline:
        """Packs documents' `input_ids` into rows, splitting long ones and losing no token.

        A row holds `input_ids`, not padded yet, `document_lengths`, and every field that has a
        number or an array for each token, such as `labels` or a loss mask. Any other array is an
        error until `drop` or `keep` removes it. Text, single numbers and `sentence_ends` are
        dropped. A document without tokens is counted and passed over. The `image_spans` of a row's
        documents are joined.

        At a `start` or `end` token a field has the value of the nearest token. Labels have -100
        there, or that token's id if they are the document's own ids and the nearest one counts.

        Example: `encode("openai-community/gpt2") | pack(1024, end=[50256])`

        Args:
            length: The most tokens in a row.
            start: Ids to put before each document.
            end: Ids to put after each document.
            packing: "concat" fills every row but a group's last. "best_fit" splits only documents
                longer than a row. "none" gives each document rows of its own.
            end_alone: Whether a row may hold nothing but `end` ids, which leave nothing to predict.
                If not, such a row takes over the token before them.
            wrap: "row" puts `start` and `end` around each row instead, and nothing between its
                documents.
            carry: The only fields to carry, where a record has them. All others are dropped, and
                not read.
            overlap: Starts each row with so many tokens from the end of the one before, under
                "concat". With 1, a shift of the labels leaves no token without its prediction.
            last: With `overlap` and in place of `end`: ids to put after a group's last document
                alone.
            if_missing: Adds `start` and `end` only to a document that does not have them already.
            max_images: The most images in a row, for documents that have `image_spans`. Those are
                never split.
        """
        return self._step(
            "pack",
            [length],
            _changed(
                start=(start, ()),
                end=(end, ()),
                packing=(packing, "concat"),
                end_alone=(end_alone, True),
                wrap=(wrap, "document"),
                carry=(carry, None),
                overlap=(overlap, 0),
                last=(last, ()),
                if_missing=(if_missing, False),
                max_images=(max_images, None),
            ),
        )

    def pair_sentences(
        self,
        model: StrPath,
        length: int = 128,
        objective: Literal["next_sentence", "sentence_order"] = "next_sentence",
        pairs: Literal["segments", "sentences"] = "segments",
    ) -> Pipeline:
        """Makes rows of two segments from documents' `input_ids` and `sentence_ends`.

        A row holds `input_ids` with the model's special tokens, `token_type_ids`, and either
        `next_sentence_label` (1: the second segment is from another document) or
        `sentence_order_label` (1: the two are swapped). A sentence longer than half a row counts as
        several. Text that can make no pair is counted in `unused_tokens`.

        Example: `split_sentences | encode("albert/albert-base-v2") |
        pair_sentences("albert/albert-base-v2")`

        Args:
            model: The model whose special tokens frame the segments.
            length: The most tokens in a row.
            objective: What the label tells.
            pairs: "segments" fills the row with runs of sentences; "sentences" pairs single ones.
        """
        return self._step(
            "pair_sentences",
            [model],
            _changed(
                length=(length, 128),
                objective=(objective, "next_sentence"),
                pairs=(pairs, "segments"),
            ),
        )

    def mask_tokens(
        self,
        model: StrPath,
        probability: float = 0.15,
        whole_word: bool = False,
        shares: Sequence[float] = (0.8, 0.1, 0.1),
    ) -> Pipeline:
        """Masks `input_ids` as BERT does, and adds `labels`: the original where chosen, else -100.

        A chosen token becomes the mask token or a random ordinary token, or stays, by `shares`. A
        row with any text has a target. Special tokens are never chosen, but for one unknown token
        in a row whose text is all unknown.

        Example: `encode("FacebookAI/roberta-base") | mask_tokens("FacebookAI/roberta-base")`

        Args:
            model: The model whose vocabulary the ids are from.
            probability: The share of ordinary tokens to choose.
            whole_word: Chooses a word's tokens together, by the `word_starts` of `encode`, which it
                uses up.
            shares: The shares of the chosen tokens that are masked, replaced and kept.
        """
        return self._step(
            "mask_tokens",
            [model],
            _changed(
                probability=(probability, 0.15),
                whole_word=(whole_word, False),
                shares=(shares, (0.8, 0.1, 0.1)),
            ),
        )

    def causal_labels(self, isolate: bool = True) -> Pipeline:
        """Adds `labels` for next-token prediction: a copy of `input_ids`, which the model shifts.

        Where the row has `labels` already, each -100 in them is kept, so a prompt stays without
        loss.

        Example: `encode("openai-community/gpt2") | pack(1024, end=[50256]) | causal_labels`

        Args:
            isolate: Puts -100 at each document's first token, which the one before must not
                predict.
        """
        return self._step("causal_labels", [], _changed(isolate=(isolate, True)))

    def corrupt_spans(
        self, model: StrPath, density: float = 0.15, mean_span: float = 3
    ) -> Pipeline:
        """Replaces spans of `input_ids` by sentinels as T5 does, and puts the spans in `labels`.

        Both end with EOS. A span may lie anywhere, the row's ends included.

        Example: `encode("google-t5/t5-small") | pack(568) | corrupt_spans("google-t5/t5-small")`

        Args:
            model: The model whose sentinels and EOS are used.
            density: The share of tokens in spans.
            mean_span: The mean tokens in a span.
        """
        return self._step(
            "corrupt_spans", [model], _changed(density=(density, 0.15), mean_span=(mean_span, 3))
        )

    def apply_loss_mask(self) -> Pipeline:
        """Puts -100 in `labels` wherever a stored loss mask is 0, and drops the mask.

        The mask is `loss_mask`, `label_mask`, `completion_mask` or `assistant_masks`. A row with a
        mask and no `labels` gets a copy of its `input_ids` first. A row without a mask is left as
        it is.

        Example: `encode("openai-community/gpt2") | pack(64) | apply_loss_mask`
        """
        return self._step("apply_loss_mask", [], {})

    def pad_row(
        self,
        length: int,
        pad_id: int = 0,
        label_length: int | None = None,
        mask: bool = True,
        truncate: bool = False,
        fill: bool = True,
    ) -> Pipeline:
        """Pads `input_ids` on the right, and with it the other per-token fields.

        Those are the fields that `pack` has carried, and the usual ones such as `token_type_ids`,
        `labels`, `loss_mask` and a page's `bbox`. Labels are padded with -100, and the others with
        0.

        Example: `encode("openai-community/gpt2") | pad_row(64, 50256, truncate=True)`

        Args:
            length: The length afterwards.
            pad_id: The id to pad `input_ids` with.
            label_length: The length of `labels`, if it is not `length`.
            mask: Adds `attention_mask`, which is 0 on the padding.
            truncate: Cuts a longer row, and counts what is lost. Otherwise such a row is an error.
            fill: False leaves a short row as it is, for `batch(pad="longest")` to pad.
        """
        return self._step(
            "pad_row",
            [length],
            _changed(
                pad_id=(pad_id, 0),
                label_length=(label_length, None),
                mask=(mask, True),
                truncate=(truncate, False),
                fill=(fill, True),
            ),
        )

    def number_positions(self, first: int = 0) -> Pipeline:
        """Adds `position_ids`, which restart at each document of a packed row, and at its padding.

        Example: `encode("openai-community/gpt2") | pack(1024) | number_positions`

        Args:
            first: The model's first position: 2 for RoBERTa.
        """
        return self._step("number_positions", [], _changed(first=(first, 0)))

    def number_documents(self) -> Pipeline:
        """Adds `document_ids`: each token's document, from 1 in each row, and 0 on the padding.

        Document `n` is the `n`th of the row's `origins()`.

        Example: `encode("openai-community/gpt2") | pack(1024) | number_documents`
        """
        return self._step("number_documents", [], {})

    def document_mask(
        self,
        causal: bool = False,
        reach: int | None = None,
        per_layer: bool = False,
        on_batches: bool = False,
        boolean: bool = False,
    ) -> Pipeline:
        """Adds a float32 `attention_mask` of shape [1, L, L] that keeps packed documents apart.

        It is 0 where a token may attend, and the lowest float elsewhere.

        Example: `encode("openai-community/gpt2") | pack(64) | document_mask(causal=True)`

        Args:
            causal: Hides later tokens too.
            reach: The greatest distance between tokens that attend, for sliding-window attention.
            per_layer: Makes two masks, `full_attention` and `sliding_attention`, for a model with
                both layers.
            on_batches: Waits for `batch`, if there is one, and reads the documents from
                `position_ids`. The steps in between then hold no masks.
            boolean: Makes it Megatron's mask of truth values, which is True where a token may not
                attend.
        """
        return self._step(
            "document_mask",
            [],
            _changed(
                causal=(causal, False),
                reach=(reach, None),
                per_layer=(per_layer, False),
                on_batches=(on_batches, False),
                boolean=(boolean, False),
            ),
        )

    def flash_bounds(self) -> Pipeline:
        """Adds the document bounds that flash attention takes, from a batch's `position_ids`.

        They are `cu_seq_lens_q` and `cu_seq_lens_k` (int32, over the flattened batch), and the
        numbers `max_length_q` and `max_length_k`. Written before `batch`, it runs after it.

        Example: `encode("openai-community/gpt2") | pack(64) | pad_row(64) | number_positions |
        keep("position_ids") | flash_bounds | batch(2)`
        """
        return self._step("flash_bounds", [], {})

    def disable_cache(self) -> Pipeline:
        """Adds `use_cache=False` to each batch.

        A decoder of Transformers finds the documents in `position_ids` only when it keeps no cache.
        Written before `batch`, it runs after it.

        Example: `encode("openai-community/gpt2") | pack(64) | pad_row(64) | keep("input_ids") |
        disable_cache | batch(2)`
        """
        return self._step("disable_cache", [], {})

    def megatron_row(
        self, length: int, reset_positions: bool = False, bounds: bool = False
    ) -> Pipeline:
        """Makes a packed row a sample of Megatron's `GPTDataset`.

        `tokens` is the row's first `length` ids, and `labels` the row without its first. Both are
        padded with 0. The float32 `loss_mask` is 0 on the padding of `labels`, and where they had
        -100. `position_ids` count through the row. Other fields are dropped.

        Example: `encode("openai-community/gpt2") | pack(65, end=[50256], overlap=1) |
        megatron_row(64)`

        Args:
            length: The length afterwards, which is one less than that of a full row.
            reset_positions: Restarts `position_ids` at each document, and at the padding.
            bounds: Adds the documents' bounds as `cu_seqlens`, filled up with `length`, and
                `max_seqlen`. The positions restart at those, and padding joins the last document.
        """
        return self._step(
            "megatron_row",
            [length],
            _changed(reset_positions=(reset_positions, False), bounds=(bounds, False)),
        )

    def maxtext_row(self, length: int, pad_id: int = 0) -> Pipeline:
        """Makes a packed row the six int32 arrays that MaxText takes.

        They are `inputs` and `targets`, each with a `_position` and a `_segmentation`. A segment is
        a document, from 1, and padding is 0 throughout. `targets` and `targets_segmentation` are
        one place to the left. The latter is 0 where the row's `labels` had -100. Other fields are
        dropped.

        Example: `encode("openai-community/gpt2") | pack(64, end=[50256]) | maxtext_row(64)`

        Args:
            length: The length afterwards.
            pad_id: The last of `targets`, which has no loss.
        """
        return self._step("maxtext_row", [length], _changed(pad_id=(pad_id, 0)))

    def split_words(
        self, key: str | None = None, inkey: str | None = "text", outkey: str | None = "words"
    ) -> Pipeline:
        """Splits a text, or a list of texts, into one list of words.

        Words are what Python's `str.split()` gives: the runs between white space, with their case
        and punctuation. `word_lm` and `feedmill vocab` split by the same rule.

        Example: `split_words | where("len(words)", ">", 3)`

        Args:
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "split_words",
            [],
            _changed(key=(key, None), inkey=(inkey, "text"), outkey=(outkey, "words")),
        )

    def encode_words(
        self,
        dictionary: Dictionary | StrPath,
        key: str | None = None,
        inkey: str | None = "text",
        outkey: str | None = "input_ids",
    ) -> Pipeline:
        """Turns a text, or a list of texts, into the ids of its words (int32), adding no special
        ids.

        It gives the ids of `split_words | dictionary_lookup`, many times faster.

        Example: `encode_words("words.dict")`

        Args:
            dictionary: A dictionary's file, or in Python a `Dictionary`.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "encode_words",
            [dictionary],
            _changed(key=(key, None), inkey=(inkey, "text"), outkey=(outkey, "input_ids")),
        )

    def dictionary_lookup(
        self,
        dictionary: Dictionary | StrPath,
        key: str | None = None,
        inkey: str | None = "words",
        outkey: str | None = "input_ids",
    ) -> Pipeline:
        """Turns tokens into a dictionary's ids (int64), keeping their shape.

        Tokens are text or bytes, alone or in lists of any depth, and must match exactly. An unknown
        one gives the unknown id, or -1 if there is none. Lists of unequal lengths stay lists.

        Example: `split_words | dictionary_lookup("words.dict")`

        Args:
            dictionary: A dictionary's file, or in Python a `Dictionary`.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "dictionary_lookup",
            [dictionary],
            _changed(key=(key, None), inkey=(inkey, "words"), outkey=(outkey, "input_ids")),
        )

    def dictionary_reverse_lookup(
        self,
        dictionary: Dictionary | StrPath,
        key: str | None = None,
        inkey: str | None = "input_ids",
        outkey: str | None = "words",
    ) -> Pipeline:
        """Turns a dictionary's ids into its tokens, as text in lists of the same shape.

        A special id, a negative one and one beyond the dictionary give "".

        Example: `encode_words("words.dict") | dictionary_reverse_lookup("words.dict")`

        Args:
            dictionary: A dictionary's file, or in Python a `Dictionary`.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "dictionary_reverse_lookup",
            [dictionary],
            _changed(key=(key, None), inkey=(inkey, "input_ids"), outkey=(outkey, "words")),
        )

    def overlap_rows(
        self, length: int, start: Sequence[int] = (), end: Sequence[int] = ()
    ) -> Pipeline:
        """Cuts each document's `input_ids` into rows that overlap by one id, for `shift_labels`.

        Each row starts with the last id of the one before, so every id but the document's first is
        predicted once. Other fields are dropped. A document without ids is counted and passed over.

        Example: `encode_words("words.dict") | overlap_rows(20, start=[1], end=[2])`

        Args:
            length: The most predictions in a row, which holds one id more.
            start: Ids to put before each document.
            end: Ids to put after each document.
        """
        return self._step("overlap_rows", [length], _changed(start=(start, ()), end=(end, ())))

    def shift_labels(
        self, length: int, pad_id: int = 0, fill: bool = True, end: int | None = None
    ) -> Pipeline:
        """Makes each id the label of the one before it, and pads the row.

        `input_ids` loses its last id, and `labels` is all but the first. `lengths` is how many each
        has, and `mask` is True that far. A -100 in `labels` that the row has already is kept.

        Example: `encode_words("words.dict") | overlap_rows(20) | shift_labels(20)`

        Args:
            length: The length afterwards.
            pad_id: The id to pad `input_ids` with. Labels take -100.
            fill: False leaves a short row as it is, for `batch(pad="longest")` to pad.
            end: The label of each document's last token, where a packed row has no id between
                documents. A token that is this id already gets -100.
        """
        return self._step(
            "shift_labels",
            [length],
            _changed(pad_id=(pad_id, 0), fill=(fill, True), end=(end, None)),
        )

    def ignore_ids_mask(
        self,
        ignore_ids: Sequence[int],
        key: str | None = None,
        inkey: str | None = "input_ids",
        outkey: str | None = "mask",
    ) -> Pipeline:
        """Makes a mask that is True where an id is none of `ignore_ids`. The ids may have any
        shape.

        Example: `word_lm("words.dict") | ignore_ids_mask([0, -100], inkey="labels")`

        Args:
            ignore_ids: The ids at which the mask is False.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "ignore_ids_mask",
            [ignore_ids],
            _changed(key=(key, None), inkey=(inkey, "input_ids"), outkey=(outkey, "mask")),
        )

    def mask_and_replace_padding(
        self,
        eos_id: int | None = None,
        special_tokens: Sequence[int] = (),
        lengths_key: str = "lengths",
        mask_key: str = "mask",
        key: str | None = None,
        inkey: str | None = "input_ids",
        outkey: str | None = "input_ids",
    ) -> Pipeline:
        """Makes a mask that is True within each row's length, and can overwrite the ids beyond it.

        It takes one row and its length, or a batch of rows and their lengths. A length may be
        negative, or longer than its row.

        Example: `word_lm("words.dict") | batch(8) | mask_and_replace_padding(2, special_tokens=[0,
        1])`

        Args:
            eos_id: What the ids beyond a row's length become; by default they stay.
            special_tokens: Ids at which the mask is False within the length too.
            lengths_key: The field that holds the lengths.
            mask_key: The field to write the mask to.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "mask_and_replace_padding",
            [],
            _changed(
                eos_id=(eos_id, None),
                special_tokens=(special_tokens, ()),
                lengths_key=(lengths_key, "lengths"),
                mask_key=(mask_key, "mask"),
                key=(key, None),
                inkey=(inkey, "input_ids"),
                outkey=(outkey, "input_ids"),
            ),
        )

    def chat(
        self,
        model: StrPath,
        length: int = 4096,
        loss: Literal["assistant", "last", "all"] = "assistant",
        packing: Literal["best_fit", "none"] | None = None,
        overlong: Literal["error", "drop", "cut"] = "error",
        template: StrPath | None = None,
        variables: Mapping[str, object] | None = None,
        key: str | None = None,
        dtype: Literal["int64", "int32"] = "int64",
        max_images: int | None = None,
        root: StrPath | None = None,
        processor: Mapping[str, object] | None = None,
    ) -> Pipeline:
        """Fine-tuning on conversations, rendered by the model's own chat template.

        A row holds `input_ids`, `labels`, and the keys that keep its conversations apart, as under
        `causal_lm(isolate=True)`. With `packing="none"` it has `attention_mask` instead. A
        conversation is never split over rows. For a vision-language model, a batch also has its
        processor's image keys.

        Example: `read("chats/conversations.jsonl") | chat("HuggingFaceTB/SmolLM2-135M-Instruct",
        length=2048) | batch(8)`

        Args:
            model: A hub name, a folder or a tokenizer file.
            length: The tokens in a row.
            loss: The tokens that have a label: all that the "assistant" generates, its "last" turn,
                or "all".
            packing: How conversations share rows. By default it is "best_fit", and "none" for a
                model that cannot keep them apart.
            overlong: A conversation that is longer than a row is an "error", is dropped, or is cut
                at its end.
            template: Another template: its text, its file, its name among the model's, or a model
                that has it.
            variables: Variables for the template, such as `{"enable_thinking": False}`. `"today"`
                is the date that it reads, by default "2026-01-01".
            key: The field that holds the list of messages. By default the record's fields show its
                layout.
            dtype: The type of the ids.
            max_images: The most images in a row. A conversation with more is overlong.
            root: The folder or bucket that images' paths count from; by default, that of the
                record's file.
            processor: Settings of the model's image processor to change, such as `{"max_pixels":
                200_704}` or `{"do_image_splitting": False}`.
        """
        return self._step(
            "chat",
            [model],
            _changed(
                length=(length, 4096),
                loss=(loss, "assistant"),
                packing=(packing, None),
                overlong=(overlong, "error"),
                template=(template, None),
                variables=(variables, None),
                key=(key, None),
                dtype=(dtype, "int64"),
                max_images=(max_images, None),
                root=(root, None),
                processor=(processor, None),
            ),
        )

    def preference(
        self,
        model: StrPath,
        length: int = 4096,
        overlong: Literal["error", "drop", "cut"] = "error",
        template: StrPath | None = None,
        variables: Mapping[str, object] | None = None,
        key: str | None = None,
        dtype: Literal["int64", "int32"] = "int64",
    ) -> Pipeline:
        """Preference tuning on a chosen and a rejected answer, rendered by the model's chat
        template.

        A batch of B pairs holds `input_ids`, `attention_mask` and `completion_mask`, of 2B rows:
        the chosen ones, and then the rejected. It is padded to its longest row.

        Example: `read("chats/pairs.jsonl") | preference("HuggingFaceTB/SmolLM2-135M-Instruct",
        length=2048) | batch(8)`

        Args:
            model: A hub name, a folder or a tokenizer file.
            length: The most tokens of a prompt with one answer.
            overlong: A longer pair is an "error", is dropped, or is cut at its end.
            template: Another template; see `chat`.
            variables: Variables for the template; see `chat`.
            key: The field that holds the prompt. By default the record's fields show its layout.
            dtype: The type of the ids.
        """
        return self._step(
            "preference",
            [model],
            _changed(
                length=(length, 4096),
                overlong=(overlong, "error"),
                template=(template, None),
                variables=(variables, None),
                key=(key, None),
                dtype=(dtype, "int64"),
            ),
        )

    def encode_chat(
        self,
        model: StrPath,
        length: int | None = None,
        loss: Literal["assistant", "last", "all"] = "assistant",
        overlong: Literal["error", "drop", "cut"] = "error",
        template: StrPath | None = None,
        variables: Mapping[str, object] | None = None,
        key: str | None = None,
        max_images: int | None = None,
        root: StrPath | None = None,
        processor: Mapping[str, object] | None = None,
    ) -> Pipeline:
        """Renders a conversation by the model's chat template, and adds its `input_ids` and
        `labels`.

        A label is its token's id, which the model shifts, or -100. `turns` lists the `role` and the
        `start` of each of the assistant's turns, and of the messages between them. For a
        vision-language model, `image_spans` lists each image with the `start` and `end` of its
        tokens.

        Example: `read("chats/conversations.jsonl") |
        encode_chat("HuggingFaceTB/SmolLM2-135M-Instruct")`

        Args:
            model: A hub name, a folder or a tokenizer file.
            length: The most tokens in a conversation. By default there is no limit.
            loss: The tokens that have a label; see `chat`.
            overlong: What becomes of a longer conversation; see `chat`.
            template: Another template; see `chat`.
            variables: Variables for the template; see `chat`.
            key: The field that holds the list of messages. By default the record's fields show its
                layout.
            max_images: The most images in a conversation.
            root: The folder or bucket that images' paths count from; by default, that of the
                record's file.
            processor: Settings of the model's image processor to change; see `chat`.
        """
        return self._step(
            "encode_chat",
            [model],
            _changed(
                length=(length, None),
                loss=(loss, "assistant"),
                overlong=(overlong, "error"),
                template=(template, None),
                variables=(variables, None),
                key=(key, None),
                max_images=(max_images, None),
                root=(root, None),
                processor=(processor, None),
            ),
        )

    def encode_preference(
        self,
        model: StrPath,
        length: int = 4096,
        overlong: Literal["error", "drop", "cut"] = "error",
        template: StrPath | None = None,
        variables: Mapping[str, object] | None = None,
        key: str | None = None,
        fill: bool = True,
    ) -> Pipeline:
        """Renders a prompt with its chosen answer, and with its rejected one.

        It adds `chosen_ids`, `chosen_labels` and `chosen_length`, and the same for `rejected`. Only
        what the assistant generates after the prompt has labels.

        Example: `read("chats/pairs.jsonl") |
        encode_preference("HuggingFaceTB/SmolLM2-135M-Instruct", length=256)`

        Args:
            model: A hub name, a folder or a tokenizer file.
            length: The most tokens of a prompt with one answer.
            overlong: What becomes of a longer pair; see `preference`.
            template: Another template; see `chat`.
            variables: Variables for the template; see `chat`.
            key: The field that holds the prompt. By default the record's fields show its layout.
            fill: Pads the ids and the labels to `length`. False leaves that to
                `batch(pad="longest")`.
        """
        return self._step(
            "encode_preference",
            [model],
            _changed(
                length=(length, 4096),
                overlong=(overlong, "error"),
                template=(template, None),
                variables=(variables, None),
                key=(key, None),
                fill=(fill, True),
            ),
        )

    def stack_pairs(
        self, dtype: Literal["int64", "int32"] = "int64", trim: bool = True
    ) -> Pipeline:
        """Turns a batch of `encode_preference`'s fields into `input_ids`, `attention_mask` and
        `completion_mask`, with the chosen rows before the rejected ones.

        Written before `batch`, it runs after it.

        Example: `read("chats/pairs.jsonl") |
        encode_preference("HuggingFaceTB/SmolLM2-135M-Instruct", length=256) | stack_pairs |
        batch(2)`

        Args:
            dtype: The type of all three.
            trim: Cuts off the padding that all rows have.
        """
        return self._step("stack_pairs", [], _changed(dtype=(dtype, "int64"), trim=(trim, True)))

    def process_images(
        self, model: StrPath, processor: Mapping[str, object] | None = None
    ) -> Pipeline:
        """Replaces a batch's `image_spans` by `pixel_values` and the other image keys of its
        processor.

        A batch without an image gets none of them. For Qwen, the `position_ids` of packed rows
        become [4, rows, length], and for Gemma 3 such rows get their masks. Written before `batch`,
        it runs after it.

        Example: `read("chats/photos.jsonl") | encode_chat("HuggingFaceTB/SmolVLM-256M-Instruct",
        root="photos") | pack(2560, packing="best_fit") | pad_row(2560) | keep("input_ids",
        "image_spans") | process_images("HuggingFaceTB/SmolVLM-256M-Instruct") | batch(1)`

        Args:
            model: The model that `encode_chat` was given.
            processor: The settings that `encode_chat` was given; see `chat`.
        """
        return self._step("process_images", [model], _changed(processor=(processor, None)))

    def flatten(self, keys: str | Sequence[str] | None = None) -> Pipeline:
        """Turns nested records into fields named `outer/inner`.

        Lists and arrays stay whole, and an empty record vanishes. It is an error if two fields get
        the same name.

        Example: `tuplify(["id", "text"], "pair") | flatten | keep("pair/1")`

        Args:
            keys: The field or fields to flatten; by default, all.
        """
        return self._step("flatten", [], _changed(keys=(keys, None)))

    def copy(self, inkey: str, outkey: str) -> Pipeline:
        """Copies a field.

        Example: `copy("text", "original")`

        Args:
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step("copy", [inkey, outkey], {})

    def find_field(
        self, inkeys: str | Sequence[str], outkey: str, required: bool = True, numeric: bool = False
    ) -> Pipeline:
        """Renames the first of several fields that a record has, and that is not null.

        Example: `find_field(["caption", "text"], "content")`

        Args:
            inkeys: The fields to look for, in order. A nested one, named as `outer/inner`, is
                copied out.
            outkey: The field to write.
            required: Whether a record that has none of them is an error.
            numeric: Whether it is an error if the field holds anything but numbers.
        """
        return self._step(
            "find_field",
            [inkeys, outkey],
            _changed(required=(required, True), numeric=(numeric, False)),
        )

    def setdefault(self, key: str, value: object) -> Pipeline:
        """Fills in a field that is missing, null or an empty list.

        A missing or null field becomes `value`, with numbers as int32 or float32. An empty list or
        array becomes `[value]`. An empty text stays.

        Example: `setdefault("language", "en")`

        Args:
            key: The field.
            value: A number, a text or a list of them.
        """
        return self._step("setdefault", [key, value], {})

    def tuplify(self, inkeys: str | Sequence[str], outkey: str) -> Pipeline:
        """Puts copies of fields into one tuple. In a batch it is a tuple of batched fields.

        Example: `tuplify(["id", "text"], "pair") | keep("pair") | batch(4)`

        Args:
            inkeys: The fields to read.
            outkey: The field to write.
        """
        return self._step("tuplify", [inkeys, outkey], {})

    def choice(
        self,
        n: Literal["single"] | int | Sequence[int] = "single",
        key: str | Sequence[str] | None = None,
        fewer_ok: bool = False,
        inkey: str | Sequence[str] | None = None,
        outkey: str | Sequence[str] | None = None,
    ) -> Pipeline:
        """Draws items along the first axis, the same ones from each field.

        Example: `split_sentences | choice(inkey="text", outkey="sentence")`

        Args:
            n: "single" draws one and drops the axis. A count, or `[least, most]`, draws so many
                different ones, which keep their order.
            key: The field or fields; stands for `inkey` and `outkey` where they are not given.
            fewer_ok: Takes all the items if they are too few, which otherwise is an error.
            inkey: The field or fields to read.
            outkey: The field or fields to write. `{key}` in a name stands for the field that is
                read.
        """
        return self._step(
            "choice",
            [],
            _changed(
                n=(n, "single"),
                key=(key, None),
                fewer_ok=(fewer_ok, False),
                inkey=(inkey, None),
                outkey=(outkey, None),
            ),
        )

    def choice_no_replacement(
        self,
        key: str | Sequence[str] | None = None,
        inkey: str | Sequence[str] | None = None,
        outkey: str | Sequence[str] | None = None,
    ) -> Pipeline:
        """Draws one item along the first axis, and no item again until the record has given them
        all.

        A record of n items gives each once in n epochs, in a new order each time round. That
        follows from the seed, the record's place and the epoch, so unlike in big_vision it needs no
        `_id` and holds across a resume. Under `fm.preprocess`, each call counts as an epoch.

        Example: `repeat(2) | split_sentences | choice_no_replacement(key="text")`

        Args:
            key: The field or fields; stands for `inkey` and `outkey` where they are not given.
            inkey: The field or fields to read.
            outkey: The field or fields to write. `{key}` in a name stands for the field that is
                read.
        """
        return self._step(
            "choice_no_replacement",
            [],
            _changed(key=(key, None), inkey=(inkey, None), outkey=(outkey, None)),
        )

    def getidx(self, inkey: str, index_key: str, outkey: str | None = None) -> Pipeline:
        """Takes the item of a list whose index another field holds. A negative one counts from the
        end.

        Example: `split_sentences | setdefault("at", 0) | getidx("text", "at", "first")`

        Args:
            inkey: The field that holds the list.
            index_key: The field that holds the index.
            outkey: The field to write; by default, `inkey`.
        """
        return self._step("getidx", [inkey, index_key], _changed(outkey=(outkey, None)))

    def majority(
        self, key: str | None = None, inkey: str | None = "image", outkey: str | None = "image"
    ) -> Pipeline:
        """Takes the commonest text or number of a list. The first wins a tie.

        Example: `split_sentences | majority(key="text")`

        Args:
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "majority",
            [],
            _changed(key=(key, None), inkey=(inkey, "image"), outkey=(outkey, "image")),
        )

    def onehot(
        self,
        depth: int,
        key: str = "labels",
        key_result: str | None = None,
        multi: bool = True,
        on: float = 1.0,
        off: float = 0.0,
    ) -> Pipeline:
        """Turns a label, or a list of labels, into a float32 vector with an item for each class.

        A label outside 0 to `depth - 1` is an error.

        Example: `read("photos") | onehot(10, key="label", key_result="labels")`

        Args:
            depth: The number of classes.
            key: The field to read.
            key_result: The field to write; by default, `key`.
            multi: Merges a list of labels into one vector. Otherwise each label has its own.
            on: The value for a label's class.
            off: The value for the other classes.
        """
        return self._step(
            "onehot",
            [depth],
            _changed(
                key=(key, "labels"),
                key_result=(key_result, None),
                multi=(multi, True),
                on=(on, 1.0),
                off=(off, 0.0),
            ),
        )

    def pad_to_shape(
        self,
        shape: Sequence[int | None],
        pad_value: object = 0,
        where: Literal["after", "before", "both"] = "after",
        key: str | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Pads an array, or lists of texts, to a shape. A longer axis is an error.

        Example: `split_sentences | pad_to_shape([64], pad_value="", key="text")`

        Args:
            shape: The size of each axis afterwards; None leaves an axis.
            pad_value: The number or the text to pad with.
            where: The end that is padded. With "both", an odd item goes after.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "pad_to_shape",
            [shape],
            _changed(
                pad_value=(pad_value, 0),
                where=(where, "after"),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def concat(
        self, inkeys: str | Sequence[str], outkey: str | None = None, axis: int = -1
    ) -> Pipeline:
        """Joins arrays, or lists of texts, along an axis. Numbers of two types become int64 or
        float64.

        Example: `split_sentences | concat(["text", "text"], "twice")`

        Args:
            inkeys: The fields to read.
            outkey: The field to write; by default, the first of `inkeys`.
            axis: The axis; a negative one counts from the last.
        """
        return self._step("concat", [inkeys], _changed(outkey=(outkey, None), axis=(axis, -1)))

    def reshape(
        self,
        new_shape: Sequence[int],
        key: str | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Gives the items of an array, or of lists of texts, another shape.

        Example: `split_sentences | reshape([-1, 1], key="text")`

        Args:
            new_shape: The size of each axis. One may be -1, for the size that holds all the items.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "reshape",
            [new_shape],
            _changed(key=(key, None), inkey=(inkey, "image"), outkey=(outkey, "image")),
        )

    def squeeze_last_dim(
        self, key: str | None = None, inkey: str | None = "image", outkey: str | None = "image"
    ) -> Pipeline:
        """Drops the last axis, whose size must be 1.

        Example: `reshape([1], key="text") | squeeze_last_dim(key="text")`

        Args:
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "squeeze_last_dim",
            [],
            _changed(key=(key, None), inkey=(inkey, "image"), outkey=(outkey, "image")),
        )

    def masked_concat(
        self, keys: str | Sequence[str], outkey: str = "text", **masks: Sequence[float]
    ) -> Pipeline:
        """Joins fields end to end, and makes masks that tell which part each item is from.

        Example: `tok('sp("c4_en")', key="text") | setdefault("eos", [1]) | masked_concat(["text",
        "eos"], mask_loss=[1, 0])`

        Args:
            keys: The fields to read.
            outkey: The field to write.
            masks: Each mask as `name=[...]`, with a number for each of `keys`. It is int32, float32
                or bool.
        """
        return self._step("masked_concat", [keys], _changed(outkey=(outkey, "text")) | masks)

    def tolen(
        self,
        length: int | None,
        sticky_end: bool = False,
        pad_value: object | None = None,
        pad_key: str | None = None,
        key: str | None = None,
        inkey: str | None = None,
        outkey: str | None = None,
    ) -> Pipeline:
        """Cuts or pads a list to a length.

        Example: `tok('sp("c4_en")', key="text") | tolen(64, pad_value=0, key="text")`

        Args:
            length: The length afterwards. With None or 0, the list stays as it is.
            sticky_end: Keeps the last item of a list that is cut, such as its EOS.
            pad_value: The number or the text to pad with.
            pad_key: A field whose value, or first item, stands for `pad_value`.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "tolen",
            [length],
            _changed(
                sticky_end=(sticky_end, False),
                pad_value=(pad_value, None),
                pad_key=(pad_key, None),
                key=(key, None),
                inkey=(inkey, None),
                outkey=(outkey, None),
            ),
        )

    def stack_images(self, inkeys: str | Sequence[str], outkey: str = "image") -> Pipeline:
        """Stacks images, or other arrays of one shape and type, along a new first axis.

        Example: `read("photos") | decode | flip_lr(outkey="other") | stack_images(["image",
        "other"])`

        Args:
            inkeys: The fields to read.
            outkey: The field to write.
        """
        return self._step("stack_images", [inkeys], _changed(outkey=(outkey, "image")))

    def replicate(
        self,
        num_replicas: int = 2,
        key: str | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Repeats an image, or any other value, along a new first axis.

        An image op after it draws for each copy apart.

        Example: `read("photos") | decode | replicate(2) | inception_crop(64)`

        Args:
            num_replicas: The number of copies.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "replicate",
            [],
            _changed(
                num_replicas=(num_replicas, 2),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def video_ensure_shape(self, key: str, shape: Sequence[int | None]) -> Pipeline:
        """Refuses a record whose field has another shape. Despite its name, it takes any array.

        Example: `read("photos") | decode | resize(64) | video_ensure_shape("image", (64, 64, 3))`

        Args:
            key: The field.
            shape: The size of each axis; None allows any.
        """
        return self._step("video_ensure_shape", [key, shape], {})

    def lower(
        self, key: str | None = None, inkey: str | None = "text", outkey: str | None = "text"
    ) -> Pipeline:
        """Lower-cases A to Z in a text, or in lists of texts. Other letters stay, as in TensorFlow.

        Example: `lower`

        Args:
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "lower", [], _changed(key=(key, None), inkey=(inkey, "text"), outkey=(outkey, "text"))
        )

    def strfmt(self, template: str, outkey: str = "text") -> Pipeline:
        """Fills a template with the record's fields.

        Numbers and arrays are written as TensorFlow prints them, such as `[1 2 3]`. A field that
        holds a list of texts gives a list of results.

        Example: `strfmt("summarize {id}: {text}", outkey="prompt")`

        Args:
            template: Text with `{field}` in it; `{{` and `}}` stand for braces.
            outkey: The field to write.
        """
        return self._step("strfmt", [template], _changed(outkey=(outkey, "text")))

    def strjoin(
        self,
        glue: str,
        axis: int | None = None,
        key: str | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Joins a list of texts into one.

        Example: `split_sentences | strjoin(" / ", key="text")`

        Args:
            glue: What goes between two texts.
            axis: For nested lists, the axis to join along; by default, all.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "strjoin",
            [glue],
            _changed(
                axis=(axis, None), key=(key, None), inkey=(inkey, "image"), outkey=(outkey, "image")
            ),
        )

    def sci_qa_choices_shuffle(
        self,
        choice_str_inkey: str = "choices",
        ans_inkey: str = "answer",
        indexed_choices_outkey: str = "indexed_choices",
        indexed_answer_outkey: str = "indexed_answer",
    ) -> Pipeline:
        """Letters a question's choices in a random order, and gives the answer's letter.

        The choices become one text such as `(A) red, (B) green`, and the answer one such as `B`.

        Example: `setdefault("choices", ["red", "green"]) | setdefault("answer", 1) |
        sci_qa_choices_shuffle`

        Args:
            choice_str_inkey: The field that lists the choices, of which there may be 26.
            ans_inkey: The field that holds the right one's index.
            indexed_choices_outkey: The field to write the choices to.
            indexed_answer_outkey: The field to write the letter to.
        """
        return self._step(
            "sci_qa_choices_shuffle",
            [],
            _changed(
                choice_str_inkey=(choice_str_inkey, "choices"),
                ans_inkey=(ans_inkey, "answer"),
                indexed_choices_outkey=(indexed_choices_outkey, "indexed_choices"),
                indexed_answer_outkey=(indexed_answer_outkey, "indexed_answer"),
            ),
        )

    def strong_hash(
        self, key: str | None = None, inkey: str | None = "tfds_id", outkey: str | None = "tfds_id"
    ) -> Pipeline:
        """Hashes a text, or each of a list, to an int64 that equals big_vision's.

        Example: `strong_hash(inkey="text", outkey="id")`

        Args:
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "strong_hash",
            [],
            _changed(key=(key, None), inkey=(inkey, "tfds_id"), outkey=(outkey, "tfds_id")),
        )

    def coco_captions(self, outkey: str = "captions") -> Pipeline:
        """Takes the list of texts out of COCO's nested `captions`.

        Example: `read("captions/photos.jsonl") | coco_captions`

        Args:
            outkey: The field to write.
        """
        return self._step("coco_captions", [], _changed(outkey=(outkey, "captions")))

    def clip_i1k_label_names(
        self, key: str | None = None, inkey: str | None = "label", outkey: str | None = "labels"
    ) -> Pipeline:
        """Replaces ImageNet labels by CLIP's names for their classes, in the same shape.

        The names download once, unless `FEEDMILL_ASSETS` has `clip-imagenet-class-names.json`.

        Example: `read("captions/photos.jsonl") | clip_i1k_label_names`

        Args:
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "clip_i1k_label_names",
            [],
            _changed(key=(key, None), inkey=(inkey, "label"), outkey=(outkey, "labels")),
        )

    def tokenize(
        self,
        max_len: int,
        eos: Literal["none", "yes", "sticky"],
        model: StrPath = "c4_en",
        lower: bool = True,
        sample_if_multi: bool = True,
        pad_value: int | str = "<pad>",
        add_bos: bool = False,
        key: str | None = None,
        inkey: str | None = None,
        outkey: str | None = "labels",
    ) -> Pipeline:
        """Turns text into a row of SentencePiece ids (int32), as big_vision does.

        The ids are TensorFlow Text's. A named model downloads once, unless `FEEDMILL_ASSETS` has it
        under a name such as `c4_en.model`.

        Example: `tokenize(16, "sticky", model="google-t5/t5-small", pad_value=1, inkey="text")`

        Args:
            max_len: The length that a row is cut or padded to.
            eos: "yes" appends EOS, which a cut text loses; "sticky" keeps it there too.
            model: "c4_en", "cc_all", "t5", "mc4", "mt5" or "gemma"; or a file, URL, folder or hub
                name.
            lower: Lower-cases A to Z first.
            sample_if_multi: Draws one text from a list. If False, each text of any nested lists
                gives a row.
            pad_value: The id that pads a row, or its piece.
            add_bos: Starts the row with BOS.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "tokenize",
            [max_len, eos],
            _changed(
                model=(model, "c4_en"),
                lower=(lower, True),
                sample_if_multi=(sample_if_multi, True),
                pad_value=(pad_value, "<pad>"),
                add_bos=(add_bos, False),
                key=(key, None),
                inkey=(inkey, None),
                outkey=(outkey, "labels"),
            ),
        )

    def tok(
        self,
        model: StrPath,
        length: int | None = None,
        bos: Literal["no", "yes"] = "no",
        eos: Literal["no", "yes", "sticky"] = "no",
        text: str | None = None,
        key: str | None = None,
        inkey: str | None = None,
        outkey: str | None = None,
    ) -> Pipeline:
        """Turns one text into SentencePiece ids (int32), as PaliGemma and SigLIP 2 do.

        The ids are those of the current `sentencepiece`. Nothing is lower-cased. The tokensets
        `loc` and `seg` add pieces such as `<loc0012>`, which text then matches.

        Example: `tok('sp("google-t5/t5-small", ["loc"])', 16, eos="sticky", key="text")`

        Args:
            model: `sp(model, tokensets)` or `gemma(tokensets)`, as text; or a model as for
                `tokenize`.
            length: The length that the row is cut or padded to.
            bos: Whether the row starts with BOS.
            eos: "yes" appends EOS, which a cut text loses; "sticky" keeps it there too.
            text: A constant to encode, in place of a field.
            key: Stands for whichever of `inkey` and `outkey` is not given.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "tok",
            [model],
            _changed(
                length=(length, None),
                bos=(bos, "no"),
                eos=(eos, "no"),
                text=(text, None),
                key=(key, None),
                inkey=(inkey, None),
                outkey=(outkey, None),
            ),
        )

    def bert_tokenize(
        self,
        vocab_path: StrPath,
        max_len: int,
        sample_if_multi: bool = True,
        key: str | None = None,
        inkey: str | None = None,
        outkey: str | None = "labels",
    ) -> Pipeline:
        """Turns text into `[CLS]` and uncased WordPiece ids (int32), padded with 0, as LiT does.

        The ids are those of TensorFlow Text's `BertTokenizer`. There is no `[SEP]`.

        Example: `bert_tokenize("google-bert/bert-base-uncased", 16, inkey="text")`

        Args:
            vocab_path: A `vocab.txt`, as a file or URL; or a folder or hub name that has one.
            max_len: The length that the row is cut or padded to.
            sample_if_multi: Draws one text from a list. If False, the first is taken.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "bert_tokenize",
            [vocab_path, max_len],
            _changed(
                sample_if_multi=(sample_if_multi, True),
                key=(key, None),
                inkey=(inkey, None),
                outkey=(outkey, "labels"),
            ),
        )

    def t5_tokenize(
        self,
        max_num_tokens: int | None,
        append_eos: bool = True,
        prompt: str | None = None,
        model: StrPath = "t5",
        key: str | None = None,
        inkey: str | None = "texts",
        outkey: str | None = "tokens",
    ) -> Pipeline:
        """Turns a text, or a list's first, into 32001, a prompt and T5's ids (int32), as REVEAL
        does.

        The ids are TensorFlow Text's. Nothing is lower-cased, and a cut text loses its EOS.

        Example: `t5_tokenize(32, prompt="Summarize:", model="google-t5/t5-small", inkey="text")`

        Args:
            max_num_tokens: The length that the text's ids are cut to, or padded to with 0. The
                prompt is extra.
            append_eos: Ends the text with EOS.
            prompt: Text whose ids come before those of the field.
            model: The SentencePiece model, as for `tokenize`.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "t5_tokenize",
            [max_num_tokens],
            _changed(
                append_eos=(append_eos, True),
                prompt=(prompt, None),
                model=(model, "t5"),
                key=(key, None),
                inkey=(inkey, "texts"),
                outkey=(outkey, "tokens"),
            ),
        )

    def list_t5_tokenize(
        self,
        max_num_tokens: int | None,
        prompt: str | None = None,
        model: StrPath = "t5",
        key: str | None = None,
        inkey: str | None = "texts",
        outkey: str | None = "tokens",
    ) -> Pipeline:
        """Makes a row as `t5_tokenize` does of each text in a list. One text gives one row.

        Example: `split_sentences | list_t5_tokenize(32, model="google-t5/t5-small", inkey="text")`

        Args:
            max_num_tokens: The length that each text's ids are cut or padded to; if None, that of
                the longest.
            prompt: Text whose ids come before those of each text.
            model: The SentencePiece model, as for `tokenize`.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "list_t5_tokenize",
            [max_num_tokens],
            _changed(
                prompt=(prompt, None),
                model=(model, "t5"),
                key=(key, None),
                inkey=(inkey, "texts"),
                outkey=(outkey, "tokens"),
            ),
        )

    def multi_t5_tokenize(
        self,
        max_num_tokens: int | None,
        append_eos: bool = True,
        model: StrPath = "t5",
        key: str | None = None,
        inkey: str | None = "texts",
        outkey: str | None = "tokens",
    ) -> Pipeline:
        """Makes a row of T5's ids (int32) of each of a list's first 10 texts, with no 32001 or
        prompt.

        Lists in a list, such as the answers of `get_vqa_pair`, keep their axis. Scenic fails on
        them.

        Example: `split_sentences | multi_t5_tokenize(32, model="google-t5/t5-small", inkey="text")`

        Args:
            max_num_tokens: The length that each row is cut or padded to; if None, that of the
                longest.
            append_eos: Ends each text with EOS.
            model: The SentencePiece model, as for `tokenize`.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "multi_t5_tokenize",
            [max_num_tokens],
            _changed(
                append_eos=(append_eos, True),
                model=(model, "t5"),
                key=(key, None),
                inkey=(inkey, "texts"),
                outkey=(outkey, "tokens"),
            ),
        )

    def filter_text_length(self, filter_len: int) -> Pipeline:
        """Keeps the records whose text has more than `filter_len` bytes.

        The text is the first of `texts`, `caption` and `alt_texts` that the record has, or that
        list's first item. A record with an empty list is dropped, and one with no such field is
        kept.

        Example: `rename(caption="text") | filter_text_length(16)`

        Args:
            filter_len: The greatest length that is dropped.
        """
        return self._step("filter_text_length", [filter_len], {})

    def map_generation_split(
        self,
        span_len: int,
        output_max_len: int,
        split_key: str = "tokens",
        add_retr: bool = False,
        prompt_length: int = 6,
    ) -> Pipeline:
        """Splits a batch's rows of ids into a prefix for an encoder and a target for a decoder.

        One place is drawn for the whole batch, after the prompt and before the end of the shortest
        row. The ids before it and the mask id 32099 become `encoder_input_tokens`, and those after
        it `decoder_target_tokens`; `decoder_input_tokens` is 32001 and then the target. All are
        padded with 0 and keep the ids' type. `image` is renamed `encoder_input_image`.

        Example: `t5_tokenize(48, model="google-t5/t5-small", inkey="text") | batch(4) |
        map_generation_split(5, 16, prompt_length=1)`

        Args:
            span_len: The most ids of the text that go to the prefix.
            output_max_len: The length that targets are cut or padded to.
            split_key: The field of ids, which is removed.
            add_retr: Gives `retr_texts` an axis after the batch's. If there is none, it is made
                from `decoder_input_tokens`, which shows the model its own target.
            prompt_length: How many ids the prompt has, with its 32001.
        """
        return self._step(
            "map_generation_split",
            [span_len, output_max_len],
            _changed(
                split_key=(split_key, "tokens"),
                add_retr=(add_retr, False),
                prompt_length=(prompt_length, 6),
            ),
        )

    def get_qa_pair(self) -> Pipeline:
        """Unpacks OK-VQA's `question/answers` into `question`, `answers`, `answer` and
        `top_answers`.

        `answers` is a flat list, `answer` is its first, and `top_answers` is all of it with commas.

        Example: `read("captions/photos.jsonl") | get_qa_pair`
        """
        return self._step("get_qa_pair", [], {})

    def get_vqa_pair(self) -> Pipeline:
        """Does as `get_qa_pair` for each of an image's five questions in VQA, giving lists of five.

        Example: `read("captions/photos.jsonl") | get_vqa_pair`
        """
        return self._step("get_vqa_pair", [], {})

    def get_vqa_knowledge(self) -> Pipeline:
        """Writes the questions and `top_answers` of `question/answers` as one text, `knowledge`.

        Each reads `Question: What is it? Answer: a cat, a pet,  <extra_id_99> `.

        Example: `read("captions/photos.jsonl") | get_vqa_knowledge`
        """
        return self._step("get_vqa_knowledge", [], {})

    def get_wit_knowledge(self) -> Pipeline:
        """Makes `knowledge` and `caption` from a record of WIT.

        `knowledge` is the section's title, its text and the page's, with `<extra_id_99>` between
        them. `caption` is the first of the reference, alt text and attribution that is not empty.

        Example: `read("captions/articles.jsonl") | get_wit_knowledge`
        """
        return self._step("get_wit_knowledge", [], {})

    def get_table_knowledge(self) -> Pipeline:
        """Makes `knowledge` as `get_wit_knowledge` does, with all three captions at its end.

        Example: `read("captions/articles.jsonl") | get_table_knowledge`
        """
        return self._step("get_table_knowledge", [], {})

    def decode(
        self,
        channels: Literal[0, 1, 3, 4] = 3,
        precise: bool = False,
        exif: bool = False,
        alpha: Literal["drop", "white"] = "drop",
        page: int = 1,
        min_size: int | None = None,
        key: str | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Decodes a JPEG, PNG, WebP, GIF, BMP or TIFF image to uint8, as height x width x channels.

        The format is told by the bytes. The field holds them, or a Hugging Face `{bytes, path}`
        record, or a list of either. An animation gives its first frame, and a 16-bit sample its
        high byte. A file that is cut short or broken is an error.

        Example: `read("photos") | decode`

        Args:
            channels: 3 for RGB, 1 for grey, 4 for RGB with alpha, or 0 for what the file has.
            precise: Gives Pillow's pixels, from JPEG's accurate DCT. Without it they are
                TensorFlow's.
            exif: Turns the image upright as its EXIF orientation says, which TensorFlow does not.
            alpha: Where the result has no alpha: "drop" leaves the colours, "white" lays them over
                white.
            page: The page of a TIFF file, from 1.
            min_size: Decodes a JPEG at a half, a quarter or an eighth of its size, the smallest at
                which both sides have so many pixels, as Pillow's `draft` does. Other formats keep
                their size.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "decode",
            [],
            _changed(
                channels=(channels, 3),
                precise=(precise, False),
                exif=(exif, False),
                alpha=(alpha, "drop"),
                page=(page, 1),
                min_size=(min_size, None),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def resize(
        self,
        size: int | Sequence[int],
        method: Literal[
            "bilinear",
            "nearest",
            "bicubic",
            "area",
            "lanczos3",
            "lanczos5",
            "gaussian",
            "mitchellcubic",
        ] = "bilinear",
        antialias: bool = False,
        key: str | Sequence[str] | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Resizes an image to `size`, with exactly the pixels of `tf.image.resize`.

        The result keeps the image's type: it is clipped to that type's range and cut toward zero,
        as big_vision does, so a uint8 image comes out about half a level darker.

        Example: `read("photos") | decode | resize(224)`

        Args:
            size: Both sides, or (height, width).
            method: How pixels are blended.
            antialias: Widens the filter when shrinking. It has no effect on "nearest" and "area".
            key: Stands for both `inkey` and `outkey`. A list of fields moves them all alike.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "resize",
            [size],
            _changed(
                method=(method, "bilinear"),
                antialias=(antialias, False),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def resize_small(
        self,
        smaller_size: int,
        method: Literal[
            "bilinear",
            "nearest",
            "bicubic",
            "area",
            "lanczos3",
            "lanczos5",
            "gaussian",
            "mitchellcubic",
        ] = "area",
        antialias: bool = False,
        key: str | Sequence[str] | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Resizes an image so that its shorter side is `smaller_size`, keeping its proportions.

        Example: `read("photos") | decode | resize_small(256) | central_crop(224)`

        Args:
            smaller_size: The shorter side afterwards.
            method: How pixels are blended.
            antialias: Widens the filter when shrinking.
            key: Stands for both `inkey` and `outkey`. A list of fields moves them all alike.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "resize_small",
            [smaller_size],
            _changed(
                method=(method, "area"),
                antialias=(antialias, False),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def resize_long(
        self,
        longer_size: int,
        method: Literal[
            "bilinear",
            "nearest",
            "bicubic",
            "area",
            "lanczos3",
            "lanczos5",
            "gaussian",
            "mitchellcubic",
        ] = "area",
        antialias: bool = True,
        key: str | Sequence[str] | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Resizes an image so that its longer side is `longer_size`, keeping its proportions.

        Example: `read("photos") | decode | resize_long(256)`

        Args:
            longer_size: The longer side afterwards.
            method: How pixels are blended.
            antialias: Widens the filter when shrinking.
            key: Stands for both `inkey` and `outkey`. A list of fields moves them all alike.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "resize_long",
            [longer_size],
            _changed(
                method=(method, "area"),
                antialias=(antialias, True),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def central_crop(
        self,
        crop_size: int | Sequence[int] | None = None,
        key: str | Sequence[str] | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Cuts a box from the middle of an image. One that does not fit is an error.

        Example: `read("photos") | decode | resize_small(256) | central_crop(224)`

        Args:
            crop_size: Both sides, or (height, width); by default, the largest square.
            key: Stands for both `inkey` and `outkey`. A list of fields moves them all alike.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "central_crop",
            [],
            _changed(
                crop_size=(crop_size, None),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def random_crop(
        self,
        crop_size: int | Sequence[int],
        key: str | Sequence[str] | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Cuts a box at a random place, uniform among all where it fits.

        Example: `read("photos") | decode | resize_small(256) | random_crop(224)`

        Args:
            crop_size: Both sides, or (height, width).
            key: Stands for both `inkey` and `outkey`. A list of fields moves them all alike.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "random_crop",
            [crop_size],
            _changed(key=(key, None), inkey=(inkey, "image"), outkey=(outkey, "image")),
        )

    def inception_crop(
        self,
        size: int | Sequence[int] | None = None,
        area_min: float = 5,
        area_max: float = 100,
        method: Literal[
            "bilinear",
            "nearest",
            "bicubic",
            "area",
            "lanczos3",
            "lanczos5",
            "gaussian",
            "mitchellcubic",
        ] = "bilinear",
        antialias: bool = False,
        key: str | Sequence[str] | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Cuts a box of random area and shape, and resizes it.

        The boxes are distributed as TensorFlow's: the ratio of width to height is uniform from 0.75
        to 1.33, and then the height is uniform. If no box fits, it is the whole image.

        Example: `read("photos") | decode | inception_crop(224) | flip_lr`

        Args:
            size: Both sides afterwards, or (height, width); by default the box is not resized.
            area_min: The box's least share of the image's area, in percent.
            area_max: Its greatest share.
            method: How pixels are blended, as in `resize`.
            antialias: Widens the filter when shrinking.
            key: Stands for both `inkey` and `outkey`. A list of fields moves them all alike.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "inception_crop",
            [],
            _changed(
                size=(size, None),
                area_min=(area_min, 5),
                area_max=(area_max, 100),
                method=(method, "bilinear"),
                antialias=(antialias, False),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def decode_jpeg_and_inception_crop(
        self,
        size: int | Sequence[int] | None = None,
        area_min: float = 5,
        area_max: float = 100,
        ratio_min: float = 0.75,
        ratio_max: float = 1.33,
        method: Literal[
            "bilinear",
            "nearest",
            "bicubic",
            "area",
            "lanczos3",
            "lanczos5",
            "gaussian",
            "mitchellcubic",
        ] = "bilinear",
        antialias: bool = False,
        key: str | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """`decode` and `inception_crop` in one step, with a choice of ratios.

        Despite its name it takes every format that `decode` does. It is no faster than those two
        steps, which also decode only the box.

        Example: `read("photos") | decode_jpeg_and_inception_crop(224) | flip_lr | value_range(-1,
        1)`

        Args:
            size: Both sides afterwards, or (height, width); by default the box is not resized.
            area_min: The box's least share of the image's area, in percent.
            area_max: Its greatest share.
            ratio_min: The least ratio of its width to its height.
            ratio_max: The greatest ratio.
            method: How pixels are blended, as in `resize`.
            antialias: Widens the filter when shrinking.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "decode_jpeg_and_inception_crop",
            [],
            _changed(
                size=(size, None),
                area_min=(area_min, 5),
                area_max=(area_max, 100),
                ratio_min=(ratio_min, 0.75),
                ratio_max=(ratio_max, 1.33),
                method=(method, "bilinear"),
                antialias=(antialias, False),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def flip_lr(
        self,
        key: str | Sequence[str] | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Mirrors an image left to right, half of the time.

        Example: `read("photos") | decode | flip_lr`

        Args:
            key: Stands for both `inkey` and `outkey`. A list of fields moves them all alike.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "flip_lr",
            [],
            _changed(key=(key, None), inkey=(inkey, "image"), outkey=(outkey, "image")),
        )

    def flip_ud(
        self,
        key: str | Sequence[str] | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Swaps an image's top and bottom, half of the time.

        Example: `read("photos") | decode | flip_ud`

        Args:
            key: Stands for both `inkey` and `outkey`. A list of fields moves them all alike.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "flip_ud",
            [],
            _changed(key=(key, None), inkey=(inkey, "image"), outkey=(outkey, "image")),
        )

    def random_rotate(
        self,
        min_angle: float = 0,
        max_angle: float = 360,
        key: str | Sequence[str] | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Turns an image anticlockwise by a random angle.

        It keeps its size. Each pixel is the nearest one, and the corners are filled with 0.

        Example: `read("photos") | decode | random_rotate(-15, 15)`

        Args:
            min_angle: The least angle, in degrees.
            max_angle: The greatest angle.
            key: Stands for both `inkey` and `outkey`. A list of fields moves them all alike.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "random_rotate",
            [],
            _changed(
                min_angle=(min_angle, 0),
                max_angle=(max_angle, 360),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def random_rotate90(
        self,
        key: str | Sequence[str] | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Turns an image by 0, 90, 180 or 270 degrees, each as likely.

        Example: `read("photos") | decode | random_rotate90`

        Args:
            key: Stands for both `inkey` and `outkey`. A list of fields moves them all alike.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "random_rotate90",
            [],
            _changed(key=(key, None), inkey=(inkey, "image"), outkey=(outkey, "image")),
        )

    def select_channels(
        self,
        channels: Sequence[int],
        key: str | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Keeps some of an image's channels, in the order given.

        Example: `read("photos") | decode | select_channels([2, 1, 0])`

        Args:
            channels: Their numbers. One may come more than once.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "select_channels",
            [channels],
            _changed(key=(key, None), inkey=(inkey, "image"), outkey=(outkey, "image")),
        )

    def randu(self, key: str) -> Pipeline:
        """Draws a float32 from 0 up to 1.

        Example: `read("photos") | decode | randu("fliplr") | det_fliplr`

        Args:
            key: The field to write.
        """
        return self._step("randu", [key], {})

    def det_fliplr(
        self,
        randkey: str = "fliplr",
        key: str | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Mirrors an image left to right if another field's number is above 0.5.

        Example: `read("photos") | decode | randu("fliplr") | det_fliplr`

        Args:
            randkey: The field that holds the number.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "det_fliplr",
            [],
            _changed(
                randkey=(randkey, "fliplr"),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def inception_box(
        self,
        area: Sequence[float] = (0.05, 1.0),
        aspect: Sequence[float] = (0.75, 1.33),
        min_obj_cover: float = 0.0,
        outkey: str = "box",
        inkey: str = "image",
    ) -> Pipeline:
        """Draws a box as `inception_crop` does, and writes it for `crop_box`.

        The box is `((top, left), (height, width))`, as shares of the image.

        Example: `read("photos") | decode | inception_box | crop_box`

        Args:
            area: The box's least and greatest share of the image's area, up to 1.
            aspect: The least and the greatest ratio of its width to its height.
            min_obj_cover: Must be 0: boxes that cover an object are left out.
            outkey: The field to write.
            inkey: The field that holds the image.
        """
        return self._step(
            "inception_box",
            [],
            _changed(
                area=(area, (0.05, 1.0)),
                aspect=(aspect, (0.75, 1.33)),
                min_obj_cover=(min_obj_cover, 0.0),
                outkey=(outkey, "box"),
                inkey=(inkey, "image"),
            ),
        )

    def crop_box(
        self,
        boxkey: str = "box",
        key: str | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Cuts out the box that another field holds, in the form that `inception_box` writes.

        The box is in shares, so it suits images of several sizes. Its pixels are rounded down.

        Example: `read("photos") | decode | inception_box | crop_box`

        Args:
            boxkey: The field that holds the box.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "crop_box",
            [],
            _changed(
                boxkey=(boxkey, "box"),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def draw_bbox(self, image_key: str = "image", bbox_key: str = "bbox") -> Pipeline:
        """Draws the outline of a box in red, one pixel wide. The image becomes float32, from 0 to
        255.

        Example: `read("photos") | decode | setdefault("bbox", [0.1, 0.2, 0.5, 0.9]) | draw_bbox`

        Args:
            image_key: The field that holds the image.
            bbox_key: The field that holds top, left, bottom and right, each from 0 to 1.
        """
        return self._step(
            "draw_bbox", [], _changed(image_key=(image_key, "image"), bbox_key=(bbox_key, "bbox"))
        )

    def random_brightness(
        self,
        max_delta: float = 0.1,
        key: str | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Adds one random amount to all of an image's values.

        A uint8 image counts as 0 to 1, and is clipped. A float32 image is not clipped.

        Example: `read("photos") | decode | random_brightness(0.1)`

        Args:
            max_delta: The most that is added or taken away.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "random_brightness",
            [],
            _changed(
                max_delta=(max_delta, 0.1),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def random_saturation(
        self,
        lower: float = 0.5,
        upper: float = 2.0,
        key: str | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Multiplies the saturation of a uint8 or float32 image, in HSV, by a random factor.

        Example: `read("photos") | decode | random_saturation(0.5, 2)`

        Args:
            lower: The least factor.
            upper: The greatest factor.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "random_saturation",
            [],
            _changed(
                lower=(lower, 0.5),
                upper=(upper, 2.0),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def random_hue(
        self,
        max_delta: float = 0.1,
        key: str | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Turns the hue of a uint8 or float32 image by a random amount.

        Example: `read("photos") | decode | random_hue(0.1)`

        Args:
            max_delta: The greatest turn either way, as a share of the circle, up to 0.5.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "random_hue",
            [],
            _changed(
                max_delta=(max_delta, 0.1),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def random_contrast(
        self,
        lower: float = 0.5,
        upper: float = 2.0,
        key: str | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Multiplies each value's distance from its channel's mean by one random factor.

        A uint8 image is clipped, and a float32 image is not.

        Example: `read("photos") | decode | random_contrast(0.5, 2)`

        Args:
            lower: The least factor.
            upper: The greatest factor.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "random_contrast",
            [],
            _changed(
                lower=(lower, 0.5),
                upper=(upper, 2.0),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def color_distort(
        self, key: str | None = None, inkey: str | None = "image", outkey: str | None = "image"
    ) -> Pipeline:
        """Changes brightness, saturation, hue and contrast at random, in that order, and strongly.

        Brightness moves by up to 128/255 and hue by up to half the circle. The two factors are from
        0.1 to 2.

        Example: `read("photos") | decode | color_distort`

        Args:
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "color_distort",
            [],
            _changed(key=(key, None), inkey=(inkey, "image"), outkey=(outkey, "image")),
        )

    def rgb_to_grayscale_to_rgb(
        self, key: str | None = None, inkey: str | None = "image", outkey: str | None = "image"
    ) -> Pipeline:
        """Makes an RGB image grey in all three channels, with TensorFlow's weights and rounding.

        Example: `read("photos") | decode | rgb_to_grayscale_to_rgb`

        Args:
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "rgb_to_grayscale_to_rgb",
            [],
            _changed(key=(key, None), inkey=(inkey, "image"), outkey=(outkey, "image")),
        )

    def value_range(
        self,
        vmin: float = -1,
        vmax: float = 1,
        in_min: float | Sequence[float] = 0,
        in_max: float | Sequence[float] = 255.0,
        clip_values: bool = False,
        key: str | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Maps values from `in_min` to `in_max` onto `vmin` to `vmax`, as float32.

        It takes an array of any shape, whose last axis holds the channels.

        Example: `read("photos") | decode | resize(224) | value_range(-1, 1)`

        Args:
            vmin: What `in_min` becomes.
            vmax: What `in_max` becomes.
            in_min: The least value that comes in, or one for each channel.
            in_max: The greatest value that comes in, or one for each channel.
            clip_values: Clips the result to the range from `vmin` to `vmax`.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "value_range",
            [],
            _changed(
                vmin=(vmin, -1),
                vmax=(vmax, 1),
                in_min=(in_min, 0),
                in_max=(in_max, 255.0),
                clip_values=(clip_values, False),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def vgg_value_range(
        self,
        mean: float | Sequence[float] = (123.675, 116.28, 103.53),
        std: float | Sequence[float] = (58.395, 57.12, 57.375),
        key: str | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Subtracts `mean` and divides by `std`, as float32. The defaults are ImageNet's.

        Example: `read("photos") | decode | resize(224) | vgg_value_range`

        Args:
            mean: On the image's own scale, such as 0 to 255, for all channels or for each.
            std: Likewise.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "vgg_value_range",
            [],
            _changed(
                mean=(mean, (123.675, 116.28, 103.53)),
                std=(std, (58.395, 57.12, 57.375)),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def clip_value_range(
        self, key: str | None = None, inkey: str | None = "image", outkey: str | None = "image"
    ) -> Pipeline:
        """`vgg_value_range` with the mean and deviation that OpenAI's CLIP was trained with.

        Example: `read("photos") | decode | resize(224) | clip_value_range`

        Args:
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "clip_value_range",
            [],
            _changed(key=(key, None), inkey=(inkey, "image"), outkey=(outkey, "image")),
        )

    def channels_first(
        self, key: str | None = None, inkey: str | None = "image", outkey: str | None = "image"
    ) -> Pipeline:
        """Lays an image out as channels x height x width, as PyTorch's models take it.

        The other image ops take channels last, so this comes after them.

        Example: `read("photos") | decode | resize(224) | value_range(0, 1) | channels_first`

        Args:
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "channels_first",
            [],
            _changed(key=(key, None), inkey=(inkey, "image"), outkey=(outkey, "image")),
        )

    def sample_retr_image(
        self,
        key: str | None = None,
        inkey: str | None = "encoder_input_image",
        outkey: str | None = "retr_images",
    ) -> Pipeline:
        """Gives each image of a batch a random crop of itself, as REVEAL's stand-in for a retrieved
        one.

        The crop holds 10 to 80% of the image's area, and is resized to 224 x 224.

        Example: `read("photos") | decode | resize(64) | batch(2) |
        sample_retr_image(inkey="image")`

        Args:
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "sample_retr_image",
            [],
            _changed(
                key=(key, None),
                inkey=(inkey, "encoder_input_image"),
                outkey=(outkey, "retr_images"),
            ),
        )

    def randaug(
        self,
        num_layers: int = 2,
        magnitude: float = 10,
        transforms: Sequence[str] | None = None,
        key: str | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """RandAugment: applies transforms drawn at random to a uint8 RGB image.

        They are AutoContrast, Equalize, Invert, Rotate, Posterize, Solarize, Color, Contrast,
        Brightness, Sharpness, ShearX, ShearY, TranslateX, TranslateY, Cutout and SolarizeAdd.

        The pixels are those of big_vision and Scenic, whose quirks are kept because recipes were
        tuned on them. A magnitude of 0 is not mild: it darkens, posterizes and greys the most.
        Solarize's threshold wraps around at 256, so at 0, 10 and 20 it inverts every pixel.
        Posterize keeps at least one bit, and only one from 22.5 on. Contrast blends with a grey of
        `pixels / 256`, not with the mean. Shifts and cutouts are in pixels, whatever the image's
        size.

        Example: `read("photos") | decode | randaug(2, 10)`

        Args:
            num_layers: How many transforms are applied in turn, each drawn anew.
            magnitude: Their strength. At 10 they turn by 30 degrees, shear by 0.3, shift by 100
                pixels and cut out a square of 80.
            transforms: The transforms to draw from; by default, all.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "randaug",
            [],
            _changed(
                num_layers=(num_layers, 2),
                magnitude=(magnitude, 10),
                transforms=(transforms, None),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def resize_to_sequence(
        self,
        patch_size: int,
        max_sequence_len: int,
        divisible_by_patch: bool = True,
        eps: float = 1e-05,
        key: str | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Resizes an image to as many patches as fit `max_sequence_len`, in about its proportions.

        The result is float32, bilinear with antialiasing, and at most 100 times as high and wide.

        Example: `read("photos") | decode | value_range(-1, 1) | resize_to_sequence(16, 256)`

        Args:
            patch_size: The side of a patch.
            max_sequence_len: The most patches afterwards.
            divisible_by_patch: Rounds the sides up to whole patches, which bends the proportions a
                little.
            eps: How closely the scale is sought.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "resize_to_sequence",
            [patch_size, max_sequence_len],
            _changed(
                divisible_by_patch=(divisible_by_patch, True),
                eps=(eps, 1e-05),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def central_crop_to_sequence(
        self,
        patch_size: int,
        max_sequence_len: int,
        divisible_by_patch: bool = True,
        eps: float = 1e-05,
        key: str | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Cuts from the middle of an image the size that `resize_to_sequence` would give it.

        An image that is smaller than that is an error.

        Example: `read("photos") | decode | central_crop_to_sequence(8, 4)`

        Args:
            patch_size: The side of a patch.
            max_sequence_len: The most patches afterwards.
            divisible_by_patch: Rounds the sides up to whole patches, which bends the proportions a
                little.
            eps: How closely the scale is sought.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "central_crop_to_sequence",
            [patch_size, max_sequence_len],
            _changed(
                divisible_by_patch=(divisible_by_patch, True),
                eps=(eps, 1e-05),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def patchify(
        self,
        patch_size: int | Sequence[int],
        key: str | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Cuts an image into patches, and gives a nested record of them and their places.

        `patches` has a row for each, of its pixels in order. `yidx` and `xidx` are its row and
        column among the patches, and `type` is 1, so that padding with 0 marks what is no patch;
        these are int32. Pixels beyond the last whole patch are left out.

        Example: `read("photos") | decode | resize(64) | patchify(16) | flatten`

        Args:
            patch_size: Both sides of a patch, or (height, width).
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "patchify",
            [patch_size],
            _changed(key=(key, None), inkey=(inkey, "image"), outkey=(outkey, "image")),
        )

    def image_text(
        self,
        model: StrPath,
        train: bool = True,
        length: int | None = None,
        crop: bool | Sequence[float] | None = None,
        flip: bool | None = None,
        image_key: str | None = None,
        key: str | None = None,
        label_key: str | None = None,
        dtype: Literal["int64", "int32"] = "int64",
        exif: bool = True,
    ) -> Pipeline:
        """Images, and captions if the model reads text, as its Hugging Face processor or timm makes
        them.

        A row holds `pixel_values` (float32, channels first). For CLIP it also holds `input_ids` and
        `attention_mask`, for SigLIP `input_ids` alone, and for a classifier `labels` if the record
        has a label. A caption that is too long is cut, and the loss of tokens counted.

        Example: `read("photos") | image_text("google/vit-base-patch16-224") | batch(4)`

        Args:
            model: A hub name or a folder, of a model such as ViT, CLIP or SigLIP, or of one of
                timm's.
            train: Turns on the family's usual crop and flip, and draws one of several captions.
                Otherwise nothing is random, and the caption is the first.
            length: The tokens in a row; by default, all that the model has positions for.
            crop: Overrides `train` for the random crop. A pair such as `(0.9, 1.0)` asks for an
                `inception_crop` of those shares of the area.
            flip: Overrides `train` for the random flip.
            image_key: The field that holds the encoded image; by default `image`, `jpg`, `jpeg`,
                `png` or `webp`.
            key: The field that holds the caption or a list of them; by default `text`, `txt`,
                `caption` or `captions/text`.
            label_key: The field that becomes `labels`; by default, for a classifier, `labels`,
                `label` or `cls`.
            dtype: The type of the ids.
            exif: Turns each image upright as its EXIF orientation says, as the processor does with
                a path.
        """
        return self._step(
            "image_text",
            [model],
            _changed(
                train=(train, True),
                length=(length, None),
                crop=(crop, None),
                flip=(flip, None),
                image_key=(image_key, None),
                key=(key, None),
                label_key=(label_key, None),
                dtype=(dtype, "int64"),
                exif=(exif, True),
            ),
        )

    def pillow_resize(
        self,
        size: int | Sequence[int],
        method: Literal[
            "nearest", "lanczos", "bilinear", "bicubic", "box", "hamming", "mks2013", "mks2021"
        ] = "bicubic",
        key: str | Sequence[str] | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Resizes a uint8 image to `size`, with exactly the pixels of Pillow's `Image.resize`.

        Unlike `resize`, it always widens the filter when shrinking, and it rounds. Alpha is treated
        as any other channel.

        Example: `read("photos") | decode(precise=True) | pillow_resize(224, "bilinear")`

        Args:
            size: Both sides, or (height, width).
            method: How pixels are blended.
            key: Stands for both `inkey` and `outkey`. A list of fields moves them all alike.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "pillow_resize",
            [size],
            _changed(
                method=(method, "bicubic"),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def pillow_resize_small(
        self,
        smaller_size: int,
        method: Literal[
            "nearest", "lanczos", "bilinear", "bicubic", "box", "hamming", "mks2013", "mks2021"
        ] = "bicubic",
        key: str | Sequence[str] | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """`pillow_resize` to a shorter side of `smaller_size`. The longer side is rounded down.

        Example: `read("photos") | decode(precise=True) | pillow_resize_small(256) |
        central_crop(224)`

        Args:
            smaller_size: The shorter side afterwards.
            method: How pixels are blended.
            key: Stands for both `inkey` and `outkey`. A list of fields moves them all alike.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "pillow_resize_small",
            [smaller_size],
            _changed(
                method=(method, "bicubic"),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def normalize(
        self,
        mean: float | Sequence[float],
        std: float | Sequence[float],
        rescale: float = 0.00392156862745098,
        key: str | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Makes each value `(value * rescale - mean) / std`, with the bits of Hugging Face's
        processors.

        The product is rounded from float64, and the rest is float32.

        Example: `read("photos") | decode | normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))`

        Args:
            mean: On the scale after `rescale`, such as 0 to 1, for all channels or for each.
            std: Likewise.
            rescale: The factor that comes first; by default, 1/255.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "normalize",
            [mean, std],
            _changed(
                rescale=(rescale, 0.00392156862745098),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def pick_text(
        self,
        sample: bool = False,
        key: str | None = None,
        inkey: str | None = "text",
        outkey: str | None = "text",
    ) -> Pipeline:
        """Takes one text of a list. A single text stays, and bytes are read as UTF-8.

        Example: `split_sentences | pick_text(sample=True)`

        Args:
            sample: Draws the text afresh each epoch. Otherwise it is the first.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "pick_text",
            [],
            _changed(
                sample=(sample, False),
                key=(key, None),
                inkey=(inkey, "text"),
                outkey=(outkey, "text"),
            ),
        )

    def clean_text(
        self,
        lower: bool = True,
        key: str | None = None,
        inkey: str | None = "text",
        outkey: str | None = "text",
    ) -> Pipeline:
        """Cleans a text as SigLIP's tokenizer does: no ASCII punctuation, single spaces, lower
        case.

        Example: `clean_text`

        Args:
            lower: Lowers the case of all Unicode letters.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "clean_text",
            [],
            _changed(
                lower=(lower, True), key=(key, None), inkey=(inkey, "text"), outkey=(outkey, "text")
            ),
        )

    def wrap_row(self, length: int, start: Sequence[int] = (), end: Sequence[int] = ()) -> Pipeline:
        """Puts `input_ids` between special ids, cut so that the whole fits `length`.

        The tokens that are cut off are counted in `truncated_tokens`.

        Example: `encode("google-bert/bert-base-uncased") | wrap_row(16, start=[101], end=[102])`

        Args:
            length: The most ids afterwards.
            start: The ids to put first.
            end: The ids to put last.
        """
        return self._step("wrap_row", [length], _changed(start=(start, ()), end=(end, ())))

    def random_resized_crop(
        self,
        size: int | Sequence[int],
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (0.75, 1.3333333333333333),
        interpolation: Literal[
            "nearest", "bilinear", "bicubic", "box", "hamming", "lanczos", "random"
        ] = "bilinear",
        key: str | Sequence[str] | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """torchvision's and timm's `RandomResizedCrop`: cuts a random box, and resizes it as Pillow
        does.

        The area is uniform and the ratio log-uniform. If ten tries find no box that fits, it is the
        largest one of an allowed ratio, in the middle. For TensorFlow's boxes, see
        `inception_crop`.

        Example: `read("photos") | decode | random_resized_crop(224) | flip_lr`

        Args:
            size: Both sides afterwards, or (height, width).
            scale: The box's least and greatest share of the image's area, as fractions.
            ratio: The least and the greatest ratio of its width to its height.
            interpolation: How pixels are blended. "random" draws bilinear or bicubic.
            key: Stands for both `inkey` and `outkey`. A list of fields moves them all alike.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "random_resized_crop",
            [size],
            _changed(
                scale=(scale, (0.08, 1.0)),
                ratio=(ratio, (0.75, 1.3333333333333333)),
                interpolation=(interpolation, "bilinear"),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def center_crop(
        self,
        size: int | Sequence[int],
        key: str | Sequence[str] | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """torchvision's `CenterCrop`, whose box can lie one pixel past that of `central_crop`.

        An offset that is not whole is rounded to the even one. A box that does not fit is an error.

        Example: `read("photos") | decode | pillow_resize_small(256) | center_crop(224)`

        Args:
            size: Both sides, or (height, width).
            key: Stands for both `inkey` and `outkey`. A list of fields moves them all alike.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "center_crop",
            [size],
            _changed(key=(key, None), inkey=(inkey, "image"), outkey=(outkey, "image")),
        )

    def rand_augment(
        self,
        config: str = "rand-m9-mstd0.5-inc1",
        interpolation: Literal["nearest", "bilinear", "bicubic", "random"] = "random",
        fill: int | Sequence[int] = (124, 116, 104),
        transforms: Sequence[str] | None = None,
        key: str | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """timm's RandAugment: applies transforms drawn at random to a uint8 RGB image.

        They are AutoContrast, Equalize, Invert, SolarizeAdd, Rotate, ShearX, ShearY, TranslateXRel,
        TranslateYRel, Posterize, Solarize, Color, Contrast, Brightness and Sharpness. With `inc1`
        the last six grow stronger with the magnitude, and their names end in Increasing. For
        big_vision's, see `randaug`.

        Example: `read("photos") | decode | rand_augment("rand-m9-mstd0.5-inc1")`

        Args:
            config: timm's string: "rand", and any of `m` (the magnitude, 10), `n` (the draws, 2),
                `p` (the chance that each is applied, 0.5), `mstd` (the noise on the magnitude, 0),
                `mmax` (its limit, 10) and `inc` (0 or 1).
            interpolation: How a moved image is sampled. "random" draws bilinear or bicubic.
            fill: The colour of what a move leaves empty; by default, ImageNet's mean.
            transforms: The transforms to draw from, in place of the usual fifteen.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "rand_augment",
            [],
            _changed(
                config=(config, "rand-m9-mstd0.5-inc1"),
                interpolation=(interpolation, "random"),
                fill=(fill, (124, 116, 104)),
                transforms=(transforms, None),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def trivial_augment(
        self,
        num_magnitude_bins: int = 31,
        interpolation: Literal["nearest", "bilinear", "bicubic", "random"] = "nearest",
        fill: int | Sequence[int] = 0,
        key: str | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """torchvision's `TrivialAugmentWide`: one of 14 transforms, at a uniform strength.

        Example: `read("photos") | decode | trivial_augment`

        Args:
            num_magnitude_bins: How many strengths there are.
            interpolation: How a moved image is sampled. "random" draws bilinear or bicubic.
            fill: The colour of what a move leaves empty.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "trivial_augment",
            [],
            _changed(
                num_magnitude_bins=(num_magnitude_bins, 31),
                interpolation=(interpolation, "nearest"),
                fill=(fill, 0),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def color_jitter(
        self,
        brightness: float | Sequence[float] = 0,
        contrast: float | Sequence[float] = 0,
        saturation: float | Sequence[float] = 0,
        hue: float | Sequence[float] = 0,
        p: float = 1.0,
        key: str | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """torchvision's `ColorJitter`: changes brightness, contrast, saturation and hue in a random
        order.

        Example: `read("photos") | decode | color_jitter(0.4, 0.4, 0.2, 0.1, p=0.8)`

        Args:
            brightness: How far its factor may be from 1, or the least and the greatest factor.
            contrast: Likewise.
            saturation: Likewise.
            hue: How far it may turn either way, as a share of the circle up to 0.5, or the least
                and the greatest turn.
            p: The chance that an image is changed.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "color_jitter",
            [],
            _changed(
                brightness=(brightness, 0),
                contrast=(contrast, 0),
                saturation=(saturation, 0),
                hue=(hue, 0),
                p=(p, 1.0),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def grayscale(
        self,
        p: float = 1.0,
        key: str | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Makes an RGB image grey, as Pillow does. It keeps three channels.

        Example: `read("photos") | decode | grayscale(p=0.2)`

        Args:
            p: The chance that an image is changed.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "grayscale",
            [],
            _changed(p=(p, 1.0), key=(key, None), inkey=(inkey, "image"), outkey=(outkey, "image")),
        )

    def gaussian_blur(
        self,
        kernel_size: int,
        sigma: float | Sequence[float] = (0.1, 2.0),
        p: float = 1.0,
        key: str | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """torchvision's `GaussianBlur`, which mirrors the image at its edges.

        Example: `read("photos") | decode | gaussian_blur(23, p=0.5)`

        Args:
            kernel_size: The kernel's side, in pixels.
            sigma: The standard deviation in pixels, or the least and the greatest of a uniform
                draw.
            p: The chance that an image is changed.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "gaussian_blur",
            [kernel_size],
            _changed(
                sigma=(sigma, (0.1, 2.0)),
                p=(p, 1.0),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def solarize(
        self,
        threshold: float = 128,
        p: float = 1.0,
        key: str | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Inverts the values of an RGB image that are `threshold` or more.

        Example: `read("photos") | decode | solarize(128, p=0.2)`

        Args:
            threshold: A level, where white is 255.
            p: The chance that an image is changed.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "solarize",
            [],
            _changed(
                threshold=(threshold, 128),
                p=(p, 1.0),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def random_erasing(
        self,
        p: float = 0.5,
        scale: Sequence[float] = (0.02, 0.3333333333333333),
        ratio: Sequence[float] = (0.3, 3.3333333333333335),
        mode: Literal["const", "rand", "pixel"] = "const",
        max_count: int = 1,
        key: str | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """timm's `RandomErasing`: paints over a random box. It goes after `normalize`.

        Example: `read("photos") | decode | normalize(0.5, 0.5) | random_erasing(0.25,
        mode="pixel")`

        Args:
            p: The chance that an image is changed.
            scale: The box's least and greatest share of the image's area, as fractions.
            ratio: The least and the greatest ratio of its height to its width.
            mode: "const" paints zeros, "rand" one colour of standard normal values, and "pixel"
                such noise.
            max_count: The most boxes. Their number is drawn, and they share the area.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "random_erasing",
            [],
            _changed(
                p=(p, 0.5),
                scale=(scale, (0.02, 0.3333333333333333)),
                ratio=(ratio, (0.3, 3.3333333333333335)),
                mode=(mode, "const"),
                max_count=(max_count, 1),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def mixup(
        self,
        mixup_alpha: float = 1.0,
        cutmix_alpha: float = 0.0,
        prob: float = 1.0,
        switch_prob: float = 0.5,
        label_smoothing: float = 0.1,
        num_classes: int = 1000,
        key: str | None = None,
        label_key: str | None = None,
    ) -> Pipeline:
        """timm's `Mixup`: mixes each row of a batch with the one as far from its other end.

        A batch has one draw. Mixup blends the images, and CutMix swaps a box between them. The
        labels become float32 vectors with each class's share. Filler rows take no part, and their
        vectors are zeros.

        Example: `read("photos") | decode | resize(32) | batch(2) | mixup(0.8, 1.0, num_classes=3)`

        Args:
            mixup_alpha: Mixup's share is drawn from Beta(alpha, alpha). 0 turns it off.
            cutmix_alpha: Likewise for CutMix, whose share is then corrected to that of its box.
            prob: The chance that a batch is mixed.
            switch_prob: The chance of CutMix, if both are on.
            label_smoothing: The share of each label that is spread over all classes.
            num_classes: The number of classes. Labels that are vectors of floats keep their own
                length.
            key: The images, as float32 or uint8 in either layout; by default `pixel_values` or
                `image`.
            label_key: The labels; by default `labels` or `label`.
        """
        return self._step(
            "mixup",
            [],
            _changed(
                mixup_alpha=(mixup_alpha, 1.0),
                cutmix_alpha=(cutmix_alpha, 0.0),
                prob=(prob, 1.0),
                switch_prob=(switch_prob, 0.5),
                label_smoothing=(label_smoothing, 0.1),
                num_classes=(num_classes, 1000),
                key=(key, None),
                label_key=(label_key, None),
            ),
        )

    def views(
        self,
        n: int,
        steps: str | Pipeline | Sequence[str | Pipeline],
        key: str | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Runs image steps `n` times on one decoded image, with fresh draws, and stacks the
        results.

        The field gains a first axis of `n`, so a batch is rows x views x the image's shape.

        Example: `read("photos") | decode | views(2, random_resized_crop(96) | flip_lr)`

        Args:
            n: How many views there are.
            steps: The image steps of all views, or a list with those of each. They name no fields.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "views",
            [n, steps],
            _changed(key=(key, None), inkey=(inkey, "image"), outkey=(outkey, "image")),
        )

    def collate_views(
        self,
        steps: str | Pipeline | None = None,
        key: str | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Joins a batch's rows and views into one axis: all first views, then all second ones, and
        so on.

        Scaling and `channels_first` are fastest here, since the rows stay uint8 until then.

        Example: `read("photos") | decode | views(2, inception_crop(96)) | batch(2) | collate_views`

        Args:
            steps: Image steps that are done to each view on the way. They name no fields.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "collate_views",
            [],
            _changed(
                steps=(steps, None),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def dino(
        self,
        model: StrPath | None = None,
        global_size: int = 224,
        local_size: int | None = None,
        local_crops: int = 8,
        global_scale: Sequence[float] = (0.32, 1.0),
        local_scale: Sequence[float] = (0.05, 0.32),
        blur: Sequence[float] = (0.0, 0.9, 0.5),
        patch_size: int | None = None,
        mask_ratio: Sequence[float] = (0.1, 0.5),
        mask_probability: float = 0.5,
        image_key: str | None = None,
        exif: bool = True,
    ) -> Pipeline:
        """DINO's global and local crops from one decode, and iBOT's masks, as DINOv3 makes them.

        A batch holds `collated_global_crops` and `collated_local_crops` (float32, channels first,
        crop by crop), and the fields of `ibot_masks`.

        Example: `read("photos") | dino(local_crops=4) | batch(2)`

        Args:
            model: A hub name or a folder, whose patch size, mean and deviation are taken; by
                default they are 16 and ImageNet's.
            global_size: The side of the two global crops.
            local_size: The side of the local crops; by default 96, rounded up to whole patches.
            local_crops: How many local crops there are. With 0, their field is left out.
            global_scale: A global crop's least and greatest share of the image's area.
            local_scale: Likewise for a local crop.
            blur: The chances of blur for the first global crop, the second, and the local ones. The
                default is what DINOv2's and DINOv3's code does. The papers have (1.0, 0.1, 0.5).
            patch_size: Overrides the model's patch size.
            mask_ratio: The least and the greatest share of a masked crop's patches.
            mask_probability: The share of a batch's global crops that are masked.
            image_key: The field that holds the encoded image; by default `image`, `jpg`, `jpeg`,
                `png` or `webp`.
            exif: Turns each image upright as its EXIF orientation says.
        """
        return self._step(
            "dino",
            [],
            _changed(
                model=(model, None),
                global_size=(global_size, 224),
                local_size=(local_size, None),
                local_crops=(local_crops, 8),
                global_scale=(global_scale, (0.32, 1.0)),
                local_scale=(local_scale, (0.05, 0.32)),
                blur=(blur, (0.0, 0.9, 0.5)),
                patch_size=(patch_size, None),
                mask_ratio=(mask_ratio, (0.1, 0.5)),
                mask_probability=(mask_probability, 0.5),
                image_key=(image_key, None),
                exif=(exif, True),
            ),
        )

    def ibot_masks(
        self,
        patch_size: int,
        ratio: Sequence[float] = (0.1, 0.5),
        probability: float = 0.5,
        key: str = "collated_global_crops",
    ) -> Pipeline:
        """Masks patches of some of a batch's images, for iBOT's objective, as DINOv3 does.

        It adds `collated_masks` (bool, images x patches), `mask_indices_list` (where that is True,
        flat), `masks_weight` (for each of those, one over its image's count), and their number as
        `upperbound` and in the array `n_masked_patches`. The masks' sizes are evenly spaced. Each
        grows by rectangles, and single patches complete it.

        Example: `read("photos") | decode | resize(224) | batch(4) | ibot_masks(16, key="image")`

        Args:
            patch_size: The side of a patch, in pixels.
            ratio: The least and the greatest share of a masked image's patches.
            probability: The share of the images that are masked.
            key: The images, in either layout.
        """
        return self._step(
            "ibot_masks",
            [patch_size],
            _changed(
                ratio=(ratio, (0.1, 0.5)),
                probability=(probability, 0.5),
                key=(key, "collated_global_crops"),
            ),
        )

    def layoutlm(
        self,
        model: StrPath,
        length: int = 512,
        probability: float = 0.15,
        tim: float = 0.2,
        tia: float = 0.15,
        family: Literal["v1", "v2", "xlm", "v3"] | None = None,
        dtype: Literal["int64", "int32"] = "int64",
        boxes: Literal["pixels", "fractions", "thousandths"] | None = None,
        label_key: str | None = None,
    ) -> Pipeline:
        """LayoutLM's pretraining on pages: masked tokens, text-image matching and alignment.

        A page has `words`, their `boxes`, and an `image`, as the readers of OCR formats give it. A
        row holds `input_ids`, `bbox`, `attention_mask` and `labels`. But for "v1" it also holds the
        image (`image`, or `pixel_values` for "v3"), with `tim` `image_mask_label`, and with `tia`
        `imline_mask_label`.

        Example: `read("pages") | layoutlm("FacebookAI/roberta-base", family="v3") | batch(2)`

        Args:
            model: A hub name, a folder or a tokenizer file.
            length: The tokens in a row.
            probability: The share of tokens to predict. The image is black under them.
            tim: The share of rows whose image does not match: in 3 of 4 it is another document's,
                and else black.
            tia: The share of lines to cover in the image.
            family: The kind of model; by default what its `config.json` says.
            dtype: The type of the ids, the boxes and the labels.
            boxes: The unit of the boxes: pixels of the upright image, or fractions or thousandths
                of the page. By default they are thousandths, and a page on which they could be
                pixels is an error, unless it comes from a reader of OCR formats or from
                `scale_boxes`.
            label_key: A field with a class number for each word, for token classification. Each
                word's first token gets it in `labels`, once, in place of the three pretraining
                objectives.
        """
        return self._step(
            "layoutlm",
            [model],
            _changed(
                length=(length, 512),
                probability=(probability, 0.15),
                tim=(tim, 0.2),
                tia=(tia, 0.15),
                family=(family, None),
                dtype=(dtype, "int64"),
                boxes=(boxes, None),
                label_key=(label_key, None),
            ),
        )

    def scale_boxes(self, size: Literal["image"] | float | Sequence[float] = "image") -> Pipeline:
        """Brings `boxes` from pixels or fractions to the grid from 0 to 1000 that layout models
        use.

        The readers of OCR formats give that grid already.

        Example: `read("pages") | scale_boxes((2000, 1000))`

        Args:
            size: The page's size in the boxes' unit: "image" for pixels of the upright `image`, 1
                for fractions, or a width and a height.
        """
        return self._step("scale_boxes", [], _changed(size=(size, "image")))

    def check_boxes(self) -> Pipeline:
        """Refuses a page whose `boxes` may be in pixels, and not in thousandths of the page.

        That is so if they fit the page's image, or its `width` and `height`, and would mean other
        places there, or if many lie past 1000. After a reader of OCR formats or `scale_boxes` the
        unit is known, and this step is left out.

        Example: `read("pages") | check_boxes`
        """
        return self._step("check_boxes", [], {})

    def encode_page(self, model: StrPath, label_key: str | None = None) -> Pipeline:
        """Turns a page's `words` into `input_ids`, and gives each token its word's box in `bbox`.

        `boxes` are left, top, right and bottom, from 0 to 1000. One that is not is clamped and put
        in order, and counted in `repaired_boxes`; a page of mostly such boxes is an error. Each
        word is encoded alone, with a space before it if the tokenizer tells, and never gives a
        special token.

        It also adds `word_lengths`, `line_boxes` and each token's index among those, `token_lines`.
        Lines are the words' `line_ids`; without these, a line is a run of words side by side.

        Example: `read("pages") | encode_page("FacebookAI/roberta-base")`

        Args:
            model: A hub name, a folder or a tokenizer file.
            label_key: A field with a class number for each word. It adds `labels`, which has that
                number at the word's first token, and -100 at its others.
        """
        return self._step("encode_page", [model], _changed(label_key=(label_key, None)))

    def page_image(self, size: int | None = 224) -> Pipeline:
        """Makes a page's `image` square, as the layout models' processors do, in RGB of `uint8`.

        The image may be a file's bytes, pixels, or a path, also in `image_path`. It is laid over
        white, turned upright by its EXIF unless the OCR engine saw it as stored, and stretched with
        Pillow's bilinear filter. `image_page` picks a page of a TIFF file, from 1.

        Example: `read("pages") | page_image(224)`

        Args:
            size: The side afterwards, or None for the image's own size.
        """
        return self._step("page_image", [], _changed(size=(size, 224)))

    def split_page(
        self,
        length: int = 512,
        start: Sequence[int] = (),
        end: Sequence[int] = (),
        end_box: Sequence[int] = (0, 0, 0, 0),
        carry: str | Sequence[str] = ("image", "document"),
    ) -> Pipeline:
        """Makes rows of what `encode_page` gives, splitting a long page between two words.

        A row takes words while they fit. One that is under half full reaches back into the row
        before. A word longer than a row is left out and counted in `truncated_tokens`, and a page
        without tokens is counted in `empty`.

        A row holds `input_ids`, `bbox`, `token_lines`, `line_boxes` and the fields in `carry`. It
        also has the `labels` of `encode_page`, where a word that comes again has -100.

        Example: `read("pages") | encode_page("FacebookAI/roberta-base") | split_page(64, [0], [2])`

        Args:
            length: The most tokens in a row.
            start: Ids to put before the words. Their box is empty.
            end: Ids to put after the words.
            end_box: The box of those.
            carry: Fields that each row gets from its page, if the page has them.
        """
        return self._step(
            "split_page",
            [],
            _changed(
                length=(length, 512),
                start=(start, ()),
                end=(end, ()),
                end_box=(end_box, (0, 0, 0, 0)),
                carry=(carry, ("image", "document")),
            ),
        )

    def swap_images(self, probability: float = 0.2, dropped: float = 0.25) -> Pipeline:
        """Text-image matching: gives some rows another document's `image`, or a black one.

        It adds `image_mask_label`, which is 1 for those rows and else 0. Rows are of one document
        if their `document` is equal, or their image. The other image comes from the row's group, or
        if that is all one document from up to 16 pages spread over the data. If the data is one
        document, the image is dropped, which is counted in `lone_images`.

        Example: `read("pages") | page_image | swap_images(0.2)`

        Args:
            probability: The share of rows whose image does not match.
            dropped: The share of those whose image is black.
        """
        return self._step(
            "swap_images", [], _changed(probability=(probability, 0.2), dropped=(dropped, 0.25))
        )

    def cover_masked(self) -> Pipeline:
        """Blackens the `image` under each token that has a label, so that it cannot be read there.

        Example: `read("pages") | page_image | encode_page("FacebookAI/roberta-base") |
        mask_tokens("FacebookAI/roberta-base") | cover_masked`
        """
        return self._step("cover_masked", [], {})

    def cover_lines(self, probability: float = 0.15) -> Pipeline:
        """Text-image alignment: blackens some of a row's lines in its `image`, and labels the
        tokens.

        A line is covered over all its words on the page, by a pixel or more each way. The new
        `imline_mask_label` is 1 for the tokens of a covered line, and for all if `image_mask_label`
        is set; -100 for special tokens and those that have `labels`; else 0.

        Example: `read("pages") | page_image | encode_page("FacebookAI/roberta-base") |
        cover_lines(0.15)`

        Args:
            probability: The share of lines to cover.
        """
        return self._step("cover_lines", [], _changed(probability=(probability, 0.15)))

    def page_pixels(
        self, outkey: str = "image", bgr: bool = False, normalize: bool = False
    ) -> Pipeline:
        """Replaces the RGB `image` by its three planes, as a layout model takes them.

        Example: `read("pages") | page_image | page_pixels("pixel_values", normalize=True)`

        Args:
            outkey: The field to write.
            bgr: Puts blue first, as LayoutLMv2 and LayoutXLM need.
            normalize: Gives `float32` from -1 to 1 in place of `uint8`, as LayoutLMv3 needs.
        """
        return self._step(
            "page_pixels",
            [],
            _changed(outkey=(outkey, "image"), bgr=(bgr, False), normalize=(normalize, False)),
        )


class ScenicOps:
    """The ops whose names start with `scenic.`."""

    def __init__(self, pipeline: Ops) -> None:
        self._step = pipeline._step

    def delete_field(self, key: str) -> Pipeline:
        """`drop`, for one field.

        Example: `scenic.delete_field("id")`

        Args:
            key: The field.
        """
        return self._step("scenic.delete_field", [key], {})

    def onehot(
        self,
        depth: int,
        key: str = "labels",
        key_result: str | None = None,
        multi: bool = True,
        on: float = 1.0,
        off: float = 0.0,
    ) -> Pipeline:
        """As `onehot`, but the vector of a single label must sum to 1.

        Example: `read("photos") | scenic.onehot(10, key="label", on=0.91, off=0.01)`

        Args:
            depth: The number of classes.
            key: The field to read.
            key_result: The field to write; by default, `key`.
            multi: Merges a list of labels into one vector. Otherwise each label has its own.
            on: The value for a label's class.
            off: The value for the other classes.
        """
        return self._step(
            "scenic.onehot",
            [depth],
            _changed(
                key=(key, "labels"),
                key_result=(key_result, None),
                multi=(multi, True),
                on=(on, 1.0),
                off=(off, 0.0),
            ),
        )

    def coco_captions(
        self,
        sample: bool = False,
        key: str | None = None,
        inkey: str | None = "captions",
        outkey: str | None = "texts",
    ) -> Pipeline:
        """Takes the longest of COCO's captions, with A to Z lower-cased, as a list of one.

        Length is counted in bytes, and the first wins a tie.

        Example: `read("captions/photos.jsonl") | scenic.coco_captions`

        Args:
            sample: Draws a caption instead; an image without any then gets an empty one.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "scenic.coco_captions",
            [],
            _changed(
                sample=(sample, False),
                key=(key, None),
                inkey=(inkey, "captions"),
                outkey=(outkey, "texts"),
            ),
        )

    def clip_i1k_label_names(
        self, key: str | None = None, inkey: str | None = "label", outkey: str | None = "texts"
    ) -> Pipeline:
        """Replaces ImageNet labels by CLIP's names for their classes, as a flat list.

        Example: `read("captions/photos.jsonl") | scenic.clip_i1k_label_names`

        Args:
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "scenic.clip_i1k_label_names",
            [],
            _changed(key=(key, None), inkey=(inkey, "label"), outkey=(outkey, "texts")),
        )

    def resize(
        self,
        resize_size: int | Sequence[int],
        method: Literal[
            "bilinear",
            "nearest",
            "bicubic",
            "area",
            "lanczos3",
            "lanczos5",
            "gaussian",
            "mitchellcubic",
        ] = "bilinear",
        antialias: bool = False,
        key: str | Sequence[str] | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Scenic's `resize`, whose first argument has another name.

        Where a filter overshoots, the value is clipped; in Scenic it wraps around.

        Example: `read("photos") | decode | scenic.resize(resize_size=224)`

        Args:
            resize_size: Both sides, or (height, width).
            method: How pixels are blended.
            antialias: Widens the filter when shrinking.
            key: Stands for both `inkey` and `outkey`. A list of fields moves them all alike.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "scenic.resize",
            [resize_size],
            _changed(
                method=(method, "bilinear"),
                antialias=(antialias, False),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def resize_small(
        self,
        smaller_size: int,
        method: Literal[
            "bilinear",
            "nearest",
            "bicubic",
            "area",
            "lanczos3",
            "lanczos5",
            "gaussian",
            "mitchellcubic",
        ] = "area",
        antialias: bool = True,
        key: str | Sequence[str] | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Scenic's `resize_small`, which antialiases by default.

        Example: `read("photos") | decode | scenic.resize_small(256, "bilinear")`

        Args:
            smaller_size: The shorter side afterwards.
            method: How pixels are blended.
            antialias: Widens the filter when shrinking.
            key: Stands for both `inkey` and `outkey`. A list of fields moves them all alike.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "scenic.resize_small",
            [smaller_size],
            _changed(
                method=(method, "area"),
                antialias=(antialias, True),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def inception_crop(
        self,
        resize_size: int | Sequence[int] | None = None,
        area_min: float = 5,
        area_max: float = 100,
        resize_method: Literal[
            "bilinear",
            "nearest",
            "bicubic",
            "area",
            "lanczos3",
            "lanczos5",
            "gaussian",
            "mitchellcubic",
        ] = "bilinear",
        resize_antialias: bool = False,
        key: str | Sequence[str] | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Scenic's `inception_crop`, whose arguments have other names.

        Example: `read("photos") | decode | scenic.inception_crop(resize_size=224)`

        Args:
            resize_size: Both sides afterwards, or (height, width); by default the box is not
                resized.
            area_min: The box's least share of the image's area, in percent.
            area_max: Its greatest share.
            resize_method: How pixels are blended, as in `resize`.
            resize_antialias: Widens the filter when shrinking.
            key: Stands for both `inkey` and `outkey`. A list of fields moves them all alike.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "scenic.inception_crop",
            [],
            _changed(
                resize_size=(resize_size, None),
                area_min=(area_min, 5),
                area_max=(area_max, 100),
                resize_method=(resize_method, "bilinear"),
                resize_antialias=(resize_antialias, False),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def decode_jpeg_and_inception_crop(
        self,
        resize_size: int | Sequence[int] | None = None,
        area_min: float = 5,
        area_max: float = 100,
        aspect_ratio_range: Sequence[float] | None = None,
        resize_method: Literal[
            "bilinear",
            "nearest",
            "bicubic",
            "area",
            "lanczos3",
            "lanczos5",
            "gaussian",
            "mitchellcubic",
        ] = "bilinear",
        resize_antialias: bool = False,
        key: str | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Scenic's `decode_jpeg_and_inception_crop`, whose arguments have other names.

        Example: `read("photos") | scenic.decode_jpeg_and_inception_crop(resize_size=224)`

        Args:
            resize_size: Both sides afterwards, or (height, width); by default the box is not
                resized.
            area_min: The box's least share of the image's area, in percent.
            area_max: Its greatest share.
            aspect_ratio_range: The least and the greatest ratio of its width to its height; by
                default 0.75 and 1.33.
            resize_method: How pixels are blended, as in `resize`.
            resize_antialias: Widens the filter when shrinking.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "scenic.decode_jpeg_and_inception_crop",
            [],
            _changed(
                resize_size=(resize_size, None),
                area_min=(area_min, 5),
                area_max=(area_max, 100),
                aspect_ratio_range=(aspect_ratio_range, None),
                resize_method=(resize_method, "bilinear"),
                resize_antialias=(resize_antialias, False),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def decode_grayscale(
        self,
        channels: Literal[0, 1, 3, 4] = 1,
        key: str | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """`decode`, to one channel by default.

        Example: `read("photos") | scenic.decode_grayscale`

        Args:
            channels: As in `decode`.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "scenic.decode_grayscale",
            [],
            _changed(
                channels=(channels, 1),
                key=(key, None),
                inkey=(inkey, "image"),
                outkey=(outkey, "image"),
            ),
        )

    def decode_jpeg_and_center_crop(
        self,
        crop_size: int | Sequence[int],
        key: str | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """`decode` and `central_crop` in one step.

        Example: `read("photos") | scenic.decode_jpeg_and_center_crop(32)`

        Args:
            crop_size: Both sides, or (height, width).
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "scenic.decode_jpeg_and_center_crop",
            [crop_size],
            _changed(key=(key, None), inkey=(inkey, "image"), outkey=(outkey, "image")),
        )

    def decode_jpeg_and_random_crop(
        self,
        crop_size: int | Sequence[int],
        key: str | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """`decode` and `random_crop` in one step.

        Example: `read("photos") | scenic.decode_jpeg_and_random_crop(32)`

        Args:
            crop_size: Both sides, or (height, width).
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "scenic.decode_jpeg_and_random_crop",
            [crop_size],
            _changed(key=(key, None), inkey=(inkey, "image"), outkey=(outkey, "image")),
        )

    def central_crop_longer(
        self,
        key: str | Sequence[str] | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Cuts the largest square from the middle of an image.

        It can lie one pixel further down or right than `central_crop`'s.

        Example: `read("photos") | decode | scenic.central_crop_longer`

        Args:
            key: Stands for both `inkey` and `outkey`. A list of fields moves them all alike.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "scenic.central_crop_longer",
            [],
            _changed(key=(key, None), inkey=(inkey, "image"), outkey=(outkey, "image")),
        )

    def pad(
        self,
        pad_size: int | Sequence[int],
        key: str | Sequence[str] | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Surrounds an image with zeros.

        Example: `read("photos") | decode | resize(32) | scenic.pad(4) | random_crop(32)`

        Args:
            pad_size: The pixels on each side, or (above and below, left and right).
            key: Stands for both `inkey` and `outkey`. A list of fields moves them all alike.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "scenic.pad",
            [pad_size],
            _changed(key=(key, None), inkey=(inkey, "image"), outkey=(outkey, "image")),
        )

    def rotate(self, create_labels: Literal["rotation", "supervised"] | None = None) -> Pipeline:
        """Stacks the square `image` in its four turns, anticlockwise, and numbers them in
        `rot_label`.

        Example: `read("photos") | decode | resize(64) | scenic.rotate("rotation")`

        Args:
            create_labels: "rotation" also writes those numbers to `label`. "supervised" repeats
                `label` four times.
        """
        return self._step("scenic.rotate", [], _changed(create_labels=(create_labels, None)))

    def standardize(
        self,
        mean: float | Sequence[float],
        std: float | Sequence[float],
        key: str | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """`vgg_value_range`, without its defaults.

        Example: `read("photos") | decode | value_range(0, 1) | scenic.standardize(0.45, 0.22)`

        Args:
            mean: On the image's own scale, for all channels or for each.
            std: Likewise.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "scenic.standardize",
            [mean, std],
            _changed(key=(key, None), inkey=(inkey, "image"), outkey=(outkey, "image")),
        )

    def value_range_mc(self, vmin: float, vmax: float, *args: float) -> Pipeline:
        """`value_range` on `image`, with `in_min` and `in_max` as one run of arguments.

        Example: `read("photos") | decode | scenic.value_range_mc(-1, 1, 0, 0, 0, 255, 250, 245)`

        Args:
            vmin: What each channel's least value becomes.
            vmax: What its greatest becomes.
            args: The least value of each channel, and then the greatest of each.
        """
        return self._step("scenic.value_range_mc", [vmin, vmax, *args], {})

    def patchify(
        self,
        patch_size: int | Sequence[int],
        stride: int | Sequence[int],
        key: str | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Cuts an image into patches, and gives an array with a row for each.

        That holds for patches that overlap too, where Scenic fails or runs the rows together.

        Example: `read("photos") | decode | resize(64) | scenic.patchify((16, 16), (16, 16))`

        Args:
            patch_size: Both sides of a patch, or (height, width).
            stride: How far apart patches start, or that down and across.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "scenic.patchify",
            [patch_size, stride],
            _changed(key=(key, None), inkey=(inkey, "image"), outkey=(outkey, "image")),
        )

    def extract_patches(
        self,
        patch_size: int,
        stride: int,
        key: str | None = None,
        inkey: str | None = "image",
        outkey: str | None = "image",
    ) -> Pipeline:
        """Cuts an image into square patches, as an array of patches x height x width x channels.

        That holds for patches that overlap too, where Scenic fails.

        Example: `read("photos") | decode | resize(64) | scenic.extract_patches(16, 16)`

        Args:
            patch_size: The side of a patch.
            stride: How far apart patches start.
            key: Stands for both `inkey` and `outkey`.
            inkey: The field to read.
            outkey: The field to write.
        """
        return self._step(
            "scenic.extract_patches",
            [patch_size, stride],
            _changed(key=(key, None), inkey=(inkey, "image"), outkey=(outkey, "image")),
        )
