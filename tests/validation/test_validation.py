import json
import math
from statistics import median

import pytest
from log_samples import dump, iterations, nccl, saved
from user_runs import job, layout, table

from sixnd.evidence.runs import MODELS, shipped_runs
from sixnd.step.inputs.constants import shipped_constants
from sixnd.step.predict import describe
from sixnd.units import GIB
from sixnd.validation.held_out import held_out_fits
from sixnd.validation.validate import validate
from sixnd.views.render.markdown import as_markdown
from sixnd.views.results import validate as view


@pytest.fixture(scope="module")
def shipped():
    return validate()


def predictions(*arguments, **options):
    return [run.predicted for run in validate(*arguments, **options).runs]


def test_the_shipped_table_is_predicted_without_each_run_s_publisher(shipped):
    speeds = [run.predicted.tokens_per_s_per_gpu for run in shipped.runs]
    for run, speed in list(zip(shipped_runs(), speeds, strict=True))[::40]:
        alone = describe(run.job, run.layout, held_out_fits()[run.team].constants)
        assert speed == pytest.approx(alone.tokens_per_s_per_gpu)


def test_the_summary_follows_from_the_runs_in_the_json(shipped):
    result = json.loads(shipped.to_json())
    timed = [
        (run["predicted"], speed)
        for run in result["runs"]
        if (speed := run["measured"]["tokens_per_s_per_gpu"])
    ]
    errors = [abs(said["tokens_per_s_per_gpu"] / speed - 1) for said, speed in timed]
    inside = sum(said["p10"] <= speed <= said["p90"] for said, speed in timed) / len(timed)
    assert result["summary"]["speed_error_median"] == pytest.approx(median(errors))
    assert result["summary"]["inside_range"] == pytest.approx(inside)
    assert sum(group["runs"] for group in result["by_gpu"].values()) == len(result["runs"])


def test_a_long_table_shows_its_misses_unless_all_is_asked_for(shipped):
    worst = max(shipped.points, key=lambda run: abs(run.speed_error)).id
    short, full = (as_markdown(view.describe(shipped, every_run)) for every_run in (False, True))
    assert worst in short.replace("\\", "") and short.count("\n") < 100 < 836 < full.count("\n")


def test_a_row_is_predicted_as_a_plan_would_be_in_its_memory_kind(tmp_path):
    kinds = ("allocated", "reserved", "device")
    found = predictions(table(tmp_path, *({"memory_kind": kind} for kind in kinds)))
    step = describe(job(), layout(), shipped_constants())
    assert found[0].tokens_per_s_per_gpu == pytest.approx(step.tokens_per_s_per_gpu)
    peaks = [step.peak_bytes_by_kind[kind] / GIB for kind in kinds]
    assert [each.peak_memory_gib for each in found] == pytest.approx(peaks)
    assert peaks == sorted(set(peaks))


def test_rows_without_measurements_are_only_predicted(tmp_path, cli):
    result = cli(["validate", table(tmp_path, {"id": "a"}, {"id": "b", "tp": 2}), "--json"]).json
    assert [run["id"] for run in result["runs"]] == ["a", "b"]
    assert (result["summary"]["speed_error_median"], result["summary"]["inside_range"]) == (
        None,
        None,
    )
    assert "no speed to score" in " ".join(cli(["validate", tmp_path / "runs.csv"]).out.split())


def test_neither_provenance_nor_name_nor_measurement_moves_a_prediction(tmp_path):
    (tmp_path / "mine.json").write_text((MODELS / "llama3-8b.json").read_text())
    known = {"model": "llama3-8b", "id": "bridge-26.06-001", "group": "bridge-26.06"}
    unknown = {"model": "mine", "source": "x", "tokens_per_s_per_gpu": 5, "peak_memory_gib": 1}
    first, second = predictions(table(tmp_path, known, unknown), tmp_path)
    assert first == second


def test_odd_and_illegal_layouts_get_a_prediction(tmp_path):
    odd = [
        {"tp": 3},
        {"tp": 64},
        {"pp": 64},
        {"pp": 8, "vp": 16},
        {"vp": 4},
        {"ep": 8},
        {"cp": 7},
        {"global_batch": 1},
        {"global_batch": 100, "micro_batch": 7},
        {"gpus": 1, "zero": 3, "shard_size": 512},
        {"model": "deepseek-v3", "ep": 512, "pp": 3, "pipeline_schedule": "dualpipe"},
        {"framework": "fsdp", "pp": 4, "method": "qlora", "gpu": "rtx-4090"},
    ]
    for each in predictions(table(tmp_path, *odd)):
        assert 0 < each.p10 < each.tokens_per_s_per_gpu < each.p90 < math.inf
        assert 0 < each.peak_memory_gib < math.inf


def test_calibration_moves_the_rows_that_are_like_it(tmp_path):
    rows = table(tmp_path, {}, {"gpus": 128, "global_batch": 512})
    before = predictions(rows)
    slow = 0.8 * before[0].tokens_per_s_per_gpu
    pilot = table(tmp_path, {"tokens_per_s_per_gpu": slow}, name="pilot.csv")
    log = saved(tmp_path, dump() + iterations(10, 80, step_s=4 * 8192 / slow))
    for file in (pilot, log):
        for old, new in zip(before, predictions(rows, calibration=[file]), strict=True):
            assert 0.79 < new.tokens_per_s_per_gpu / old.tokens_per_s_per_gpu < 0.83
            assert new.p90 / new.p10 < old.p90 / old.p10
    assert "proves nothing" in validate(pilot, calibration=pilot).notes[-1]


def test_diagnostics_move_only_the_rows_of_their_gpu(tmp_path):
    rows, network = table(tmp_path, {"gpu": "b200"}, {}), saved(tmp_path, nccl(20, nodes=4))
    before, after = predictions(rows), predictions(rows, calibration=network)
    assert after[0] == before[0]
    assert after[1].tokens_per_s_per_gpu < before[1].tokens_per_s_per_gpu


def test_bad_input_names_its_cause(tmp_path, cli):
    log, mixed = saved(tmp_path, dump() + iterations(10, 80)), table(tmp_path, {}, {"gpu": "b200"})
    for line, message in [
        (f"{tmp_path}/none.csv", "cannot read"),
        (table(tmp_path, {"model": "mine"}, name="other.csv"), "--models"),
        (f"--models {tmp_path}", "name the table too"),
        (f"{mixed} --calibration {log}", "does not name its GPU"),
    ]:
        outcome = cli(f"validate {line}")
        assert outcome.status == 2 and message in outcome.err
