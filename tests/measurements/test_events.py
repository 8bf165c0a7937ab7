"""TensorBoard's event files, written by tensorboardX's own record writer."""

import pytest
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.record_writer import RecordWriter

import sixnd
from sixnd.errors import InputError

START_S = 1.76e9


def events(folder, scalars, name="events.out.tfevents.1.node", *, tensors=False):
    """`scalars` are seconds, step, tag and value."""
    folder.mkdir(parents=True, exist_ok=True)
    writer = RecordWriter(str(folder / name))
    writer.write(Event(wall_time=START_S, file_version="brain.Event:2").SerializeToString())
    for at_s, step, tag, number in scalars:
        event = Event(wall_time=START_S + at_s, step=step)
        value = event.summary.value.add(tag=tag)
        if isinstance(number, bytes):
            value.image.encoded_image_string = number
        elif tensors:
            value.tensor.dtype = 1
            value.tensor.float_val.append(number)
        else:
            value.simple_value = number
        writer.write(event.SerializeToString())
    writer.close()
    return folder / name


def losses(first, last, at_s=0.0, step_s=2.5):
    return [(at_s + step_s * (n - first), n, "train/loss", 2) for n in range(first, last + 1, 10)]


@pytest.mark.parametrize("tensors", [False, True])
def test_megatrons_tags(tmp_path, tensors):
    scalars = [(0, 0, "hp_metric", -1), (0, 0, "picture", bytes(3 * 2**20))]
    for step in range(10, 100, 10):
        figures = {"lm loss": 2, "iteration-time": 4, "batch-size": 256, "world-size": 64}
        figures["mem-max-allocated-bytes"] = 2**35
        scalars += [(4.1 * step, 256 * step, f"{tag} vs samples", 2) for tag in figures]
        scalars += [(4.1 * step, step, tag, value) for tag, value in figures.items()]
    measured = sixnd.track(events(tmp_path, scalars, tensors=tensors), seq_len=8192).measured
    assert (measured.step_time_s, measured.last_step, measured.restarts) == (4, 90, 0)
    assert (measured.tokens_per_s_per_gpu, measured.peak_allocated_gib) == (8192, 32)


def test_deepspeeds_tags_count_samples(tmp_path):
    scalars = [(2 * step, 64 * step, "Train/Samples/train_loss", 2) for step in range(1, 9)]
    measured = sixnd.track(events(tmp_path, scalars)).measured
    assert (measured.samples_per_s, measured.last_step) == (32, None)


def test_a_file_cut_or_damaged_anywhere(tmp_path):
    data = events(tmp_path, losses(10, 200)).read_bytes()
    for at in range(len(data) - 60, len(data)):
        flipped = data[:at] + bytes([data[at] ^ 64]) + data[at + 1 :]
        for damaged in (data[:at], flipped):
            (tmp_path / "damaged").write_bytes(damaged)
            report = sixnd.track(tmp_path / "damaged")
            assert report.measured.step_time_s == 2.5
            assert ("damaged" in " ".join(report.notes)) == (damaged is flipped)


@pytest.mark.parametrize("second", ["", "Mar02"], ids=["one folder", "a folder for each launch"])
def test_a_folder_with_a_restart(tmp_path, second):
    events(tmp_path / ("Mar01" if second else ""), losses(10, 100))
    events(tmp_path / second, losses(60, 150, at_s=900), "events.out.tfevents.2.node")
    events(tmp_path / second, [(2000, 150, "eval/loss", 2)], "events.out.tfevents.3.node")
    measured = sixnd.track(tmp_path).measured
    assert (measured.restarts, measured.repeated_steps, measured.step_time_s) == (1, 50, 2.5)


def test_a_folder_of_several_runs(tmp_path):
    events(tmp_path / "base", losses(10, 100))
    events(tmp_path / "compiled", losses(10, 100, at_s=900, step_s=2))
    assert sixnd.track(tmp_path).measured.runs == 2
    assert sixnd.track(tmp_path, run="compiled").measured.step_time_s == 2


def test_a_file_without_scalars(tmp_path):
    with pytest.raises(InputError, match="holds no scalar"):
        sixnd.track(events(tmp_path, []))


def test_the_trainers_evaluations_are_not_step_time(tmp_path):
    scalars = []
    for n in range(1, 9):  # 10 steps of 3 s, then 45 s of evaluation
        tags = ("train/loss", "train/learning_rate", "train/epoch")
        scalars += [(75 * n - 45, 10 * n, tag, 1) for tag in tags]
        scalars += [(75 * n, 10 * n, "eval/runtime", 45), (75 * n, 10 * n, "train/epoch", 1)]
    report = sixnd.track(events(tmp_path, scalars), gpus=1, global_batch=8, seq_len=512)
    assert (report.measured.step_time_s, report.measured.evaluation_s) == (3, 45)
    assert any("--mean-len" in note for note in report.notes)
