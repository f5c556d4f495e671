"""Two worker processes must take the steps of one device with the same batches."""

import pickle
import signal
import time

import numpy as np
import pytest
from keras import ops

import kseq
from tests.helpers import small_model
from tests.training import cluster

WORKER = """
import pathlib, pickle, sys
if sys.argv[1] == "jax":
    sys.modules["tensorflow"] = None
from tests.training.cluster import work
folder = pathlib.Path(sys.argv[2])
weights = pickle.loads((folder.parent / "weights").read_bytes())
folder.with_suffix(".result").write_bytes(pickle.dumps(work(weights, folder)))
"""


def distance(first, second):
    return max(np.abs(one - other).max() for one, other in zip(first, second, strict=True))


@pytest.fixture(scope="module")
def weights():
    model = small_model()
    model.ensure_built()
    return model.get_weights()


@pytest.fixture(scope="module")
def alone(weights):
    return {name: cluster.train(name, weights) for name in cluster.OPTIMIZERS}


class EachHalfAlone(kseq.objectives.Likelihood):
    def compute(self, model, inputs, *arrays):
        middle, compute = (ops.shape(arrays[0])[0] + 1) // 2, super().compute
        halves = [one[:middle] for one in arrays], [one[middle:] for one in arrays]
        return sum(compute(model, None, *half) for half in halves) / 2


@pytest.mark.slow
def test_replicas_that_normalised_alone_would_be_found_out(weights, alone):
    halved = cluster.train("plain", weights, EachHalfAlone())
    assert distance(halved.get_weights(), alone["plain"].get_weights()) > 1e-2


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["tensorflow", "jax"])
def test_two_workers_equal_one_device_and_only_the_chief_writes(backend, weights, alone, tmp_path):
    (tmp_path / "weights").write_bytes(pickle.dumps(weights))
    folders = [tmp_path / "chief", tmp_path / "second"]
    for folder in folders:
        folder.mkdir()
    workers = cluster.start_workers(backend, lambda index: ["-c", WORKER, backend, folders[index]])
    for status, messages in cluster.finish(workers):
        assert status == 0, messages[-4000:]
    for folder in folders:
        results = pickle.loads(folder.with_suffix(".result").read_bytes())
        assert "All need the same checkpoint" in results["refusal"]
        assert "differ in their data or settings" in results["refusal"]
        for name, model in alone.items():
            trained, history = results[name]
            print(backend, name, "differs by", distance(trained, model.get_weights()))
            assert distance(trained, model.get_weights()) < 1e-4
            for figure, values in model.history.history.items():
                assert history[figure] == pytest.approx(values, abs=1e-4)
    expected = {"log.csv", "last.keras", "last.weights.h5", "model.keras", "run"}
    written = [{path.name for path in folder.iterdir()} for folder in folders]
    assert written == [expected | ({"board"} if backend == "tensorflow" else set()), set()]
    saved = kseq.load_model(folders[0] / "model.keras")
    assert distance(saved.get_weights(), alone["plain"].get_weights()) < 1e-4


@pytest.mark.exhaustive
@pytest.mark.parametrize("backend", ["tensorflow", "jax"])
def test_the_command_resumes_after_a_lost_worker_and_after_ctrl_c_on_one(backend, tmp_path):
    (tmp_path / "pairs").write_text("".join(map("{}\t{}\n".format, *cluster.DATA)))
    small_model(dropout=0.1).save(tmp_path / "start.keras")
    often = (
        "from kseq.training import checkpoint as c; c.INTERVAL_SECONDS = 0\n"
        "from kseq.__main__ import main; main()"
    )

    def start(name):
        line = f"train seq2seq {tmp_path}/pairs --valid {tmp_path}/pairs --monitor chrf"
        line += f" --from {tmp_path}/start.keras --out {tmp_path / name}"
        line += " --steps 300 --steps-per-epoch 100 --batch-tokens 100"
        return cluster.start_workers(backend, lambda _: ["-c", often, *line.split()])

    def once_saved(workers):
        def saved():
            return [path.stat().st_mtime for path in tmp_path.glob("broken.keras.*.checkpoint")]

        before = saved()
        while saved() == before:
            assert workers[0].poll() is None, workers[0].stderr.read()
            time.sleep(0.05)
        time.sleep(0.5)
        return workers

    workers = once_saved(start("broken.keras"))
    workers[1].kill()
    status, messages = cluster.finish(workers)[0]
    assert status == 2 and "Traceback" not in messages and "worker was lost" in messages
    workers = once_saved(start("broken.keras"))
    workers[1].send_signal(signal.SIGINT)
    assert [status for status, _ in cluster.finish(workers)] == [130, 130]
    chief, other = cluster.finish(start("broken.keras"))
    assert chief[0] == 0 and "Resuming at step" in chief[1] and other == (0, "")
    assert [status for status, _ in cluster.finish(start("whole.keras"))] == [0, 0]
    broken, whole = (kseq.load_model(tmp_path / name) for name in ("broken.keras", "whole.keras"))
    assert distance(broken.get_weights(), whole.get_weights()) < 1e-5
