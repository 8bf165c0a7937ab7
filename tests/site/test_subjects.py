import pytest

ALL = "--params 70B --tokens 1T --mfu 40% --show failures,site,fabric,cost"
FREE = "--price-per-gpu-hour 0 --gpu-price 0 --electricity-price 0 --storage-price 0"


@pytest.mark.parametrize(
    ("flags", "phrases"),
    [
        (
            "--gpus 4096 --spare-nodes 0",
            ["128 leaf, 128 spine, 64 core", "Young-Daly", "Buying wins if", "(2026-11-28)"],
        ),
        ("--gpus 4096 --topology dragonfly --network roce", ["RoCE", "between groups"]),
        ("--gpus 1152 --gpu gb200 --goodput 90%", ["liquid", "replaces the failure model"]),
        ("--gpus 512 --gpu tpu-v5p", ["No power rating", "No purchase price"]),
        ("--gpus 512 --gpu tpu-v5p --gpu-price 10k", ["needs the GPU's power"]),
        ("--gpus 512 --gpu rubin", ["No rent is known", "placeholder: NVL72 rack"]),
        (f"--gpus 512 {FREE}", ["renting wins"]),
        ("--gpus 1", ["fits in one server"]),
    ],
)
def test_each_subject_says_what_it_knows_and_what_it_lacks(cli, flags, phrases):
    outcome = cli(f"plan {ALL} {flags}")
    text = " ".join(outcome.out.split())
    assert outcome.status == 0, outcome.err
    assert [phrase for phrase in phrases if phrase not in text] == []
