"""A damaged file gives a clear message or the part that is sound, never a wrong speed."""

import gzip
import random
import re

import pytest
from log_samples import CASES, DIAGNOSTICS, NAMES, REPORTS, SAMPLES, saved, text_of

from sixnd.errors import InputError
from sixnd.tracking.auditor import audit
from sixnd.tracking.tracker import track
from sixnd.views.results import audit as audit_view
from sixnd.views.results import track as track_view

ROUNDS = 4
SPEEDS = ("step_time_s", "tokens_per_s_per_gpu", "tokens_per_s", "samples_per_s")
# Sound lines of these give other speeds too: a smaller batch, a stall or an evaluation.
UNEVEN = {
    "megatron_2021_rampup_fp16.log": ("step_time_s",),
    "tensorboard_loss_sampled.csv": SPEEDS,
}
# Without one of its lines, an evaluation or the batch that shows a false rate is not seen.
ONE_LINE_DECIDES = ("state-evaluation", "deepspeed-clock")


def cut_end(data, rng):
    return data[: rng.randrange(len(data))]


def cut_start(data, rng):
    return data[rng.randrange(len(data)) :]


def cut_gzip(data, rng):
    return cut_end(gzip.compress(data), rng)


def cut_a_line(data, rng):
    """One line ends early, as when another process writes across it."""
    at = rng.randrange(len(data))
    return data[:at] + data[at:].partition(b"\n")[2]


def lose_lines(data, rng):
    return b"".join(line for line in data.splitlines(keepends=True) if rng.random() > 0.15)


def double_lines(data, rng):
    return b"".join(line * rng.choice((1, 1, 2)) for line in data.splitlines(keepends=True))


def insert_binary(data, rng):
    at = rng.randrange(len(data))
    return data[:at] + b"\0" + rng.randbytes(40) + b"\0" + data[at:]


DAMAGES = (cut_end, cut_start, cut_gzip, cut_a_line, lose_lines, double_lines, insert_binary)


def report_on(path, name):
    is_diagnostic = name.startswith(DIAGNOSTICS)
    report = (audit if is_diagnostic else track)(path)
    assert (audit_view if is_diagnostic else track_view).describe(report)
    assert report.to_json()
    return report


def assert_sound(name, found, whole):
    if not name.startswith(DIAGNOSTICS):
        for speed in set(SPEEDS) - set(UNEVEN.get(name, ())):
            if getattr(found, speed) and getattr(whole, speed):
                assert getattr(found, speed) == pytest.approx(getattr(whole, speed), rel=0.06)
        return
    printed = {float(number) for number in re.findall(r"\d+\.\d\d", text_of(name))}
    assert found.busbw_gb_s in printed | {None}
    assert found.collective in (whole.collective, None)
    assert found.min_unidirectional_gb_s in (whole.min_unidirectional_gb_s, None)
    if isinstance(whole.total_gib, float) and isinstance(found.total_gib, float):
        assert found.total_gib == whole.total_gib


@pytest.mark.parametrize("name", NAMES)
def test_damage(tmp_path, name):
    whole = report_on(SAMPLES / name, name).measured
    data = (SAMPLES / name).read_bytes()
    for damage in DAMAGES:
        for round_ in range(ROUNDS):
            rng = random.Random(f"{name} {damage.__name__} {round_}")
            path = saved(tmp_path, damage(data, rng), name)
            try:
                found = report_on(path, name).measured
            except InputError as error:
                assert name in str(error)
                continue
            assert_sound(name, found, whole)


@pytest.mark.parametrize("name", CASES)
def test_damage_to_other_formats(tmp_path, name):
    """Where the failure itself is cut away, a test may pass; it must never get faster."""
    command, file = CASES[name]["run"].split()[:2]
    read = {"track": track, "audit": audit}[command]
    whole, data = read(REPORTS / file).measured, (REPORTS / file).read_bytes()
    for damage in DAMAGES:
        for round_ in range(2):
            rng = random.Random(f"{name} {damage.__name__} {round_}")
            try:
                report = read(saved(tmp_path, damage(data, rng), "damaged"))
            except InputError as error:
                assert "damaged" in str(error)
                continue
            assert str(report)
            assert report.to_json()
            for figure in SPEEDS if command == "track" else ("port_gbps", "busbw_gb_s"):
                found, sound = getattr(report.measured, figure), getattr(whole, figure)
                if found and sound and command == "audit":
                    assert found <= 1.01 * sound
                elif found and sound and name not in ONE_LINE_DECIDES:
                    assert found == pytest.approx(sound, rel=0.12), (damage.__name__, round_)


def test_two_logs_in_one_file_give_the_speed_of_one(tmp_path):
    logs = [name for name in NAMES if name.endswith(".log")]
    alone = {name: track(SAMPLES / name).measured for name in logs}
    for first, second in random.Random(0).sample([(a, b) for a in logs for b in logs], 80):
        mixed = track(saved(tmp_path, text_of(first) + text_of(second))).measured
        for speed in ("step_time_s", "tokens_per_s_per_gpu"):
            possible = [getattr(alone[name], speed) or 0 for name in (first, second)]
            found = getattr(mixed, speed)
            assert found is None or any(
                found == pytest.approx(each, rel=0.02) for each in possible
            ), (first, second)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b" \n\n", "is empty"),
        (gzip.compress(b""), "is empty"),
        (random.Random(1).randbytes(5000), "is not a text file"),
        (b"\x1f\x8b" + b"rubbish" * 20, "damaged gzip"),
        (b"PK\x03\x04 and so on", "zip archive"),
        (b"Dear diary\n", "holds no measurement. sixnd reads logs of Megatron-LM"),
        (b"elapsed time per iteration " * 100_000, "holds no measurement"),
        (b"JobID    JobName  State\n------ ------ -----\n7001 pretrain FAILED\n", "without -P"),
        (b"JobID|JobName|State\n7001|pretrain|FAILED\n", "without times"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_without_measurements_gets_a_message(cli, tmp_path, content, message):
    outcome = cli(["track", saved(tmp_path, content)])
    assert outcome.status == 2
    assert message in outcome.err


def test_a_missing_file_and_a_folder(cli, tmp_path):
    assert "No such file" in cli(["track", tmp_path / "absent.log"]).err
    assert "Is a directory" in cli(["audit", tmp_path]).err
