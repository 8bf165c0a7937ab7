import math
import subprocess
import sys

import numpy as np
import pytest
from user_runs import job, layout

from sixnd.calibration.load import load_calibration
from sixnd.calibration.ranges import speed_range
from sixnd.evidence.neighbours import doubt_about_mfu, nearest_runs
from sixnd.evidence.published import DIGEST_FILE, published
from sixnd.evidence.runs import shipped_runs
from sixnd.scenario.resolve import spec_of
from sixnd.validation.held_out import traits_of
from tools.digest import digest_text
from tools.fit_spread import fit_spread


def expected(gpus=512, **what):
    planned = job(**{"model": "llama-3.1-70b"} | what)
    return speed_range(
        planned, layout(gpus), load_calibration((), None, planned.machine, spec_of(planned))
    )


def width(**what):
    found = expected(**what)
    return math.log(found.p90 / found.p10)


def test_the_digest_is_that_of_the_last_fit():
    assert DIGEST_FILE.read_text("utf-8") == digest_text(published().spread), "run `make fit`"


def test_the_fit_recovers_a_known_spread():
    traits = traits_of(shipped_runs())
    errors = np.random.default_rng(1).laplace(0, 0.05, len(traits)) * 3 ** traits["moe"]
    spread = fit_spread(traits, np.arange(len(traits)) % 5, errors, np.ones(len(traits)))
    p90 = 0.05 * math.log(5)  # of a Laplace distribution
    assert (spread.low, spread.high, spread.moe) == pytest.approx((-p90, p90, 3), rel=0.25)


def test_a_well_measured_job_has_a_plain_range():
    found = expected()
    assert (found.factor, found.notes) == (1, ())
    assert 0.75 < found.p10 < 0.97 and 1.03 < found.p90 < 1.25


@pytest.mark.parametrize(
    ("what", "reason"),
    [
        ({"model": "qwen3-235b-a22b"}, "mixtures of experts"),
        ({"gpu": "mi355x"}, "on NVIDIA"),
        ({"gpu": "tpu-v5p"}, "on NVIDIA"),
        ({"gpu": "rubin"}, "provisional"),
        ({"gpu": "h20"}, "no published runs on the H20"),
        ({"gpus": 100_000}, "cluster is larger"),
        ({"seq_len": 2**24}, "sequences are longer"),
        ({"pipeline_schedule": "zero-bubble"}, "zero-bubble"),
    ],
)
def test_thin_evidence_widens_the_range_and_says_why(what, reason):
    assert width(**what) > 1.05 * width()
    assert reason in expected(**what).notes[0]


def test_the_range_changes_gently_with_the_cluster():
    sizes = np.unique(np.geomspace(8, 10**6, 120).astype(int))
    steps = np.diff(np.log([expected(int(gpus)).p10 for gpus in sizes]))
    assert abs(steps).max() < 0.01  # against 10% more GPUs at each step


def test_llama_3_is_held_against_its_own_paper():
    runs = nearest_runs(job("llama-3.1-405b"), 16384)
    assert (runs[0].model, runs[0].gpus, runs[0].precision) == ("llama3-405b", 16384, "bf16")
    assert "2407.21783" in runs[0].source
    # Table 4 has 400 TFLOP/s per GPU, of which about 6% is attention.
    assert runs[0].mfu == pytest.approx(0.94 * 400 / 989, rel=0.03)
    assert len({(run.model, run.gpu, run.gpus, run.precision) for run in runs}) == 3


def test_a_mixture_of_experts_cites_its_own_kind():
    (run,) = nearest_runs(job("deepseek-v3", "h800", 4096, precision="fp8"), 2048, count=1)
    assert (run.model, run.gpu) == ("deepseek-v3", "h800")


@pytest.mark.parametrize(
    ("what", "gpus", "mfu", "doubt"),
    [
        ({"model": "llama-3.1-70b"}, 2048, 0.40, None),
        ({"model": "llama-3.1-405b"}, 16384, 0.38, None),
        ({"model": "llama-3.1-70b", "precision": "fp8"}, 512, 0.65, None),
        ({"model": "llama-3.1-70b"}, 512, 0.65, "above all of"),
        ({"model": "deepseek-v3", "seq_len": 4096}, 2048, 0.55, "mixtures of experts"),
        ({"model": "llama-3.1-70b"}, 2048, 0.04, "far below"),
        ({"model": "llama-3.1-405b"}, 100_000, 0.46, "the largest has 16,384"),
    ],
)
def test_an_mfu_without_precedent_is_doubted(what, gpus, mfu, doubt):
    note = doubt_about_mfu(job(**what), gpus, mfu)
    assert doubt in note if doubt else note is None


def test_a_plan_reads_neither_the_table_nor_the_log_readers():
    code = (
        "import sys, sixnd; sixnd.plan(model='llama-3.1-8b', gpus=8); "
        "print([m for m in sys.modules if m.startswith(('sixnd.evidence.runs', 'sixnd.measure'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
