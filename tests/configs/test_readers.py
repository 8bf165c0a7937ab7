"""Each tool's keys and defaults. The expected values are those of the tools' own sources."""

import tomllib
from pathlib import Path

import pytest

from sixnd.errors import InputError
from sixnd.planner.assembly.read import notes_on, read_section
from sixnd.planner.configured import configured
from sixnd.planner.problem import Problem
from sixnd.search.search import search

MEANINGS, REFUSALS = (
    tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text())
    for name in ("meanings", "refusals")
)
AXOLOTL = "base_model: Qwen/Qwen3-4B\n"
TRL = "model_name_or_path: Qwen/Qwen3-4B\n"
ON_EIGHT = (
    "torchrun --nproc_per_node 8 pretrain_gpt.py --num-layers 24 --hidden-size 2048 "
    "--num-attention-heads 16 --seq-length 2048 --micro-batch-size 2 --bf16"
)


def read(files, **flags):
    found = configured([files if isinstance(files, dict) else {"job": files}], flags)
    return found, found.scenario.given() | vars(read_section(found))


@pytest.mark.parametrize("name", MEANINGS)
def test_meaning(name):
    case = MEANINGS[name]
    found, meant = read(case["files"], **case.get("flags", {}))
    expected = case["means"] | dict.fromkeys(case.get("unset", ()))
    assert {name: meant.get(name) for name in expected} == expected
    problem = Problem.of(found.scenario)
    work = problem.workload()
    ranking = search(work.job, meant["gpus"], work.batch, problem.constraints, problem.constants)
    assert ranking.violation is None, ranking.violation.sentence  # the tool would start it
    assert ranking.searched == 1


def test_megatron_flags_count_a_published_model():
    llama = (
        "--num-layers 32 --hidden-size 4096 --num-attention-heads 32 --group-query-attention "
        "--num-query-groups 8 --ffn-hidden-size 14336 --swiglu --normalization RMSNorm "
        "--disable-bias-linear --position-embedding-type rope "
        "--untie-embeddings-and-output-weights "
        "--tokenizer-model /models/Meta-Llama-3-8B/tokenizer.model"
    )
    found, _ = read(f"{ON_EIGHT} {llama}")
    assert found.job.architecture.params == 8_030_261_248
    assert any("128,256 is assumed" in note for note in notes_on(found, None))


def test_megatron_narrows_a_gated_mlp():
    found, _ = read(f"{ON_EIGHT} --swiglu --hidden-size 4096 --num-query-groups 2")
    block = found.job.architecture.blocks[0]
    assert (block.feed_forward.width, block.mixer.kv_heads) == (10880, 16)


def test_steps_count_pairs_and_mean_lengths():
    found, _ = read(TRL + "beta: 0.1\nmax_steps: 100", mean_len=300, gpus=2)
    assert found.scenario.tokens == 100 * 16 * 2 * 300


def test_keys_without_a_model_are_listed():
    _, meant = read(AXOLOTL + "optimizer: lion_8bit\nunfrozen_parameters: [a]\ntiled_mlp: false")
    assert {each.key for each in meant["not_modelled"]} == {"optimizer", "unfrozen_parameters"}


def test_a_file_saved_on_windows():
    _, meant = read({"a.yml": b"\xef\xbb\xbfbase_model: Qwen/Qwen3-4B\r\nsequence_len: 64\r\n"})
    assert meant["seq_len"] == 64


def test_anchors_that_double_are_not_spelt_out():
    anchors = (f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    _, meant = read(f"{AXOLOTL}a0: &a0 [1]\n{''.join(anchors)}unfrozen_parameters: *a60")
    assert meant["not_modelled"][0].written == "[..., ...]"


def test_a_file_past_the_limit_is_refused():
    with pytest.raises(InputError, match="larger than the limit"):
        read("#" * 2_000_000)


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal(message):
    with pytest.raises(InputError, match=message):
        read(REFUSALS[message]["files"])


def test_flags_after_a_broken_chain_are_pointed_out():
    found, meant = read(f"{ON_EIGHT} \\ \n  --use-distributed-optimizer")
    assert meant["zero"] == 0
    assert any("from line 2 of job on reach no command" in note for note in notes_on(found, None))


def test_a_missing_fsdp_config_is_pointed_out():
    found, _ = read(TRL + "fsdp: full_shard\nfsdp_config: conf/fsdp.json")
    assert any(note.startswith("conf/fsdp.json was not found") for note in notes_on(found, None))
