"""Batches on a GPU. This needs only torch and NumPy, and also runs as a plain script."""

import contextlib
import time
import unittest

import numpy as np
import torch

import feedmill as fm

# Clock cycles for which `torch.cuda._sleep` keeps a stream busy: about half a second.
LONG = 1_000_000_000


def pipeline(width, rows=8):
    """Every item of a row is the row's id, so a batch that was overwritten shows."""
    records = [{"id": n, "x": np.full(width, n, np.float32), "text": str(n)} for n in range(48)]
    return fm.from_records(records).shuffle().repeat().batch(rows)


def on_gpu(pipe):
    return pipe.load(framework="torch", device="cuda")


def sent_early(loader):
    """Waits until the next batch's copy is started, and gives its tensors and its event."""
    sent = loader._source._early.result()
    assert sent is not None, "the next batch was not sent early"
    return sent[0], sent[2]


@contextlib.contextmanager
def copies():
    """Notes each copy to the GPU: whether its source is pinned, whether it waits, its stream."""
    noted, to = [], torch.Tensor.to

    def noting(tensor, *args, **keywords):
        stream = torch.cuda.current_stream()
        noted.append((tensor.is_pinned(), keywords.get("non_blocking"), stream))
        return to(tensor, *args, **keywords)

    torch.Tensor.to = noting
    try:
        yield noted
    finally:
        del torch.Tensor.to


@unittest.skipUnless(torch.cuda.is_available(), "there is no GPU")
class TestCuda(unittest.TestCase):
    def test_copies_come_from_pinned_memory_on_a_stream_of_their_own(self):
        with copies() as noted:
            loader = on_gpu(pipeline(1024))
            batch = next(loader)
            sent_early(loader)
        assert batch["x"].is_cuda and batch["id"].is_cuda and isinstance(batch["text"], list)
        assert len(noted) == 4
        for pinned, non_blocking, stream in noted:
            assert pinned and non_blocking and stream != torch.cuda.current_stream()

    def test_the_next_batch_arrives_while_the_step_runs(self):
        loader = on_gpu(pipeline(1 << 18))
        # Allocating memory may wait for the GPU, so torch's caches are filled first.
        kept = [next(loader) for _ in range(8)]
        sent_early(loader)
        torch.cuda._sleep(1)
        torch.cuda.synchronize()
        del kept
        torch.cuda._sleep(LONG)
        step = torch.cuda.current_stream().record_event()
        next(loader)
        _, copied = sent_early(loader)
        copied.synchronize()
        assert not step.query(), "the copy waited for the step"
        torch.cuda.synchronize()

    def test_a_step_waits_for_its_batchs_copy(self):
        pipe = pipeline(1 << 18)
        loader, plain = on_gpu(pipe), pipe.load()
        for _ in range(6):
            with torch.cuda.stream(loader._source._converter._stream):
                torch.cuda._sleep(LONG // 10)
            assert np.array_equal(next(loader)["x"].cpu().numpy(), next(plain)["x"])

    def test_batches_stay_right_while_later_ones_are_in_flight(self):
        for stream in [torch.cuda.current_stream(), torch.cuda.Stream()]:
            pipe, found = pipeline(1 << 18), []
            loader, plain = on_gpu(pipe), pipe.load()
            with torch.cuda.stream(stream):
                # The GPU falls far behind, and reads each batch long after Python has dropped it.
                for _ in range(60):
                    torch.cuda._sleep(LONG // 20)
                    found.append(torch.stack(next(loader)["x"].aminmax(dim=1)))
            torch.cuda.synchronize()
            for extremes in found:
                assert (extremes.cpu().numpy() == next(plain)["id"]).all()

    def test_a_batch_may_be_sent_while_the_caller_captures_a_graph(self):
        def grow(batch):
            # It comes during the capture, and is too large for any memory that torch has cached.
            time.sleep(0.3)
            return batch | {"x": np.zeros((int(batch["id"][0]) + 1) << 20, np.float32)}

        pipe = fm.from_records({"id": n} for n in range(9)).batch(1).map(grow)
        loader, graph = (
            pipe.load(framework="torch", device="cuda", threads=1),
            torch.cuda.CUDAGraph(),
        )
        given = next(loader)["x"]
        with torch.cuda.graph(graph):
            result = given + 1
            time.sleep(0.9)
        graph.replay()
        assert result.min() == 1 and next(loader)["id"].tolist() == [1]

    def test_the_state_is_that_of_the_batches_handed_over(self):
        pipe = pipeline(1024)
        loader, plain = on_gpu(pipe), pipe.load()
        start = plain.state_dict()
        for step in range(20):
            assert next(loader)["id"].tolist() == next(plain)["id"].tolist()
            sent_early(loader)
            assert (loader.state_dict(), loader.origins()) == (plain.state_dict(), plain.origins())
            for each in [loader, plain]:
                if step == 5:
                    each.advance(3)
                if step == 10:
                    each.load_state_dict(start)


def waits():
    """Prints how long a step of about 20 ms takes with a batch of 64 MiB, loaded both ways."""
    pipe = pipeline(1 << 21)
    ways = {'device="cuda"': on_gpu(pipe), ".to() in the loop": pipe.load(framework="torch")}
    for name, loader in ways.items():
        for step in range(60):
            if step == 10:
                started = time.perf_counter()
            next(loader)["x"].to("cuda")
            torch.cuda._sleep(LONG // 25)
            torch.cuda.current_stream().synchronize()
        print(f"{name}: {(time.perf_counter() - started) / 50 * 1000:.1f} ms a step")


if __name__ == "__main__":
    passed = unittest.main(verbosity=2, exit=False).result.wasSuccessful()
    if torch.cuda.is_available():
        waits()
    raise SystemExit(not passed)
