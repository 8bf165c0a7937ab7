import ast
import json
import math

import pytest
from launch_files import NAME, RUN, keywords_in, megatron_flags, text_of
from launch_scripts import Sandbox, torchrun_call

from sixnd.errors import InputError
from sixnd.launchers.exporting import export
from sixnd.planner.commands.plan import plan

MOE = {"model": "qwen3-235b-a22b", "gpus": 512, "global_batch": 4096, "ep": 32}


@pytest.mark.parametrize(("seq_len", "module"), [(4096, "moe_act"), (16384, "moe")])
def test_megatron_recomputes_whole_experts_where_the_plan_does(tmp_path, seq_len, module):
    pins = {"tp": 4, "pp": 8, "ep": 8, "cp": 1, "micro_batch": 1, "recompute": "selective"}
    flags, _ = megatron_flags(tmp_path, model="qwen3-235b-a22b", gpus=256, seq_len=seq_len, **pins)
    assert flags["--recompute-modules"] == f"layernorm {module}"


def test_megatron_gets_shape_layout_batch_steps_and_saves(tmp_path):
    pins = {"tp": 4, "pp": 4, "vp": 5, "cp": 1, "micro_batch": 1, "precision": "fp8"}
    flags, environment = megatron_flags(tmp_path, **pins)
    expected = {
        "--nnodes": "8",
        "--num-layers": "80",
        "--hidden-size": "8192",
        "--ffn-hidden-size": "28672",
        "--num-query-groups": "8",
        "--swiglu": "",
        "--hidden-dropout": "0.0",
        "--tensor-model-parallel-size": "4",
        "--pipeline-model-parallel-size": "4",
        "--num-layers-per-virtual-pipeline-stage": "4",
        "--fp8-format": "hybrid",
        "--global-batch-size": "256",
        "--train-iters": str(math.ceil(1e12 / (256 * 4096))),
        "--save-interval": str(plan(**RUN | pins).reliability.checkpoint_interval_steps),
    }
    assert {name: flags.get(name) for name in expected} == expected
    assert environment["CUDA_DEVICE_MAX_CONNECTIONS"] == "1"


def test_megatron_gets_latent_attention_experts_and_uneven_stages(tmp_path):
    flags, _ = megatron_flags(
        tmp_path, model="deepseek-v3", gpus=2048, global_batch=8192, pp=16, tp=2
    )
    assert flags["--moe-layer-freq"] == "([0]*3+[1]*58)"
    assert (flags["--qk-head-dim"], flags["--qk-pos-emb-head-dim"]) == ("128", "64")
    assert "--expert-tensor-parallel-size" in flags
    assert flags["--pipeline-model-parallel-layout"].endswith("mL")


def test_megatrons_fsdp_must_not_inherit_one_connection(tmp_path):
    sandbox = Sandbox(tmp_path)
    sandbox.run(text_of("megatron", zero=3, tp=2), "--lr", "a b", CUDA_DEVICE_MAX_CONNECTIONS="1")
    ((words, environment),) = sandbox.calls("torchrun")
    assert "CUDA_DEVICE_MAX_CONNECTIONS" not in environment
    assert words[-2:] == ["--lr", "a b"]
    assert "--init-model-with-meta-device" in words


@pytest.mark.parametrize(
    ("inputs", "overlaps"),
    [
        ({"ep_overlap": False}, False),
        ({"ep_overlap": True}, True),
        ({"cuda_graphs": True, "ep_overlap": True}, True),
        ({"cuda_graphs": True, "ep_overlap": False}, False),
    ],
)
def test_megatron_overlaps_the_all_to_all_where_the_plan_does(tmp_path, inputs, overlaps):
    flags, environment = megatron_flags(tmp_path, **MOE | inputs)
    assert ("--overlap-moe-expert-parallel-comm" in flags) == overlaps
    assert (environment.get("CUDA_DEVICE_MAX_CONNECTIONS") == "32") == overlaps
    assert {"--moe-permute-fusion", "--moe-router-fusion"} <= flags.keys()


def test_ep_overlap_is_faster_and_keeps_to_megatrons_rules():
    pinned = RUN | MOE | {"tp": 2, "pp": 4, "vp": 6, "cp": 1, "micro_batch": 1, "zero": 1}
    plain, overlapped = (plan(**pinned, ep_overlap=on).step.parts_s for on in (False, True))
    assert overlapped["ep"] < plain["ep"] / 2 and overlapped["matmuls"] == plain["matmuls"]
    with pytest.raises(InputError, match="needs virtual stages"):
        plan(**pinned | {"vp": 1}, ep_overlap=True)
    assert not plan(**RUN | MOE, seq_len=16384, ep_overlap=True).step.recomputes_experts


def test_megatron_saves_in_the_background_and_deletes_old_checkpoints(tmp_path):
    flags, _ = megatron_flags(tmp_path, checkpoints_kept=5)
    steps, save, retain = (
        int(flags[name]) for name in ("--train-iters", "--save-interval", "--save-retain-interval")
    )
    assert retain % save == 0 and steps // retain == 4  # and the latest
    assert {"--async-save", "--use-persistent-ckpt-worker"} <= flags.keys()
    assert "nvidia-resiliency-ext" in text_of("slurm")
    assert "nvidia-resiliency-ext" not in text_of("megatron", checkpoint_mode="blocking")
    assert keywords_in(text_of("torchtitan", checkpoints_kept=5))["keep_latest_k"] == "5"


def test_torchtitan_counts_in_tokens():
    found = keywords_in(
        text_of("torchtitan", tp=2, cp=2, pp=1, micro_batch=2, zero=3, shard_size=32)
    )
    assert found["flavor"] == "'70B'"
    assert (found["data_parallel_replicate_degree"], found["data_parallel_shard_degree"]) == (
        "1",
        "16",
    )
    assert found["num_tokens_per_microbatch_per_dp_rank"] == str(2 * 4096)
    assert found["num_tokens_per_train_step"] == str(256 * 4096)


def test_deepspeed_names_what_the_script_must_do():
    result = export("deepspeed", **RUN, tp=2, zero=3, recompute="full")
    config = json.loads(result.text)
    per_replica = config["train_micro_batch_size_per_gpu"] * config["gradient_accumulation_steps"]
    assert config["train_batch_size"] == per_replica * 32 == 256
    assert config["_sixnd"]["steps"] == math.ceil(1e12 / (256 * 4096))
    assert "full recomputation" in result.notes[-1]


@pytest.mark.parametrize(
    ("target", "inputs", "reason"),
    [
        ("megatron", {"model": "gemma-3-27b"}, "norms after"),
        ("megatron", {"model": "bloom-176b", "gpus": 256}, "ALiBi"),
        ("megatron", {"method": "lora"}, "--method lora"),
        ("megatron", {"pipeline_schedule": "zero-bubble", "pp": 4}, "zero-bubble"),
        ("megatron", {"precision": "fp8", "fp8_recipe": "rowwise"}, "rowwise"),
        ("megatron", {"framework": "torchtitan"}, "--framework megatron"),
        ("megatron", {"gpus": 60, "global_batch": 240}, "whole servers"),
        ("megatron", {"model": "nemotron-3-nano-30b-a3b", "ep": 8, "ep_overlap": True}, "Mamba"),
        ("megatron", MOE | {"cuda_graphs": True, "recompute": "full"}, "--cuda-graphs"),
        ("torchtitan", MOE | {"ep_overlap": True}, "--ep-overlap"),
        ("deepspeed", MOE | {"ep_overlap": True}, "--ep-overlap"),
        (
            "megatron",
            {"model": "gpt3-175b", "gpus": 256, "seq_len": 2048, "cuda_graphs": True}
            | {"attention": "unfused", "recompute": "selective"},
            "dropout",
        ),
        ("megatron", {"checkpoint_mode": "in-memory"}, "in-memory"),
        ("torchtitan", {"checkpoint_mode": "in-memory"}, "in-memory"),
        ("torchtitan", {"checkpoints_kept": 1}, "two or more"),
        ("torchtitan", {"model": "mistral-7b"}, "shapes are built in"),
        ("torchtitan", {"precision": "fp8"}, "--precision fp8"),
        ("torchtitan", {"recompute": "half"}, "every second layer"),
        ("torchtitan", {"model": "qwen3-8b", "seq_len": 65536}, "stops at 40,960"),
        ("deepspeed", {"precision": "fp8"}, "FP8"),
        ("deepspeed", {"model": "llama-3.2-1b", "zero": 0, "grad_bytes": 4}, "FP32 gradients"),
        ("deepspeed", {"vp": 2}, "virtual pipeline"),
        ("deepspeed", {"tp": 4, "pp": 4}, "Only Megatron-DeepSpeed"),
        ("megatron", {"optimizer": "adamw-8bit"}, "--optimizer adamw-8bit"),
        ("megatron", {"weight_dtype": "bf16"}, "--weight-dtype bf16"),
        ("megatron", {"objective": "dpo"}, "--objective dpo"),
        (
            "megatron",
            {"model": "llama-3.1-8b", "gpu": "l40s", "precision": "fp8", "fp8_recipe": "blockwise"},
            "Before Hopper",
        ),
        (
            "megatron",
            {"model": "glm-4.5", "gpus": 160, "global_batch": 320, "ep": 5}
            | {"dispatcher": "deepep"},
            "DeepEP takes",
        ),
        ("slurm", {"gpu": "tpu-v5p"}, "TPU"),
        ("slurm", {"gpu": "gaudi3"}, "Gaudi"),
        ("megatorn", {}, "Did you mean megatron"),
    ],
)
def test_what_cannot_be_expressed_is_refused(target, inputs, reason):
    with pytest.raises(InputError, match=reason):
        export(target, **RUN | inputs)


def test_a_given_speed_gets_a_searched_layout_on_the_same_cluster():
    inputs = {"model": "llama-3.1-8b", "tokens": "1T", "gpu": "h100", "days": 20, "mfu": "40%"}
    result = export("megatron", **inputs)
    assert f"--nnodes {plan(**inputs).cluster.nodes} " in result.text
    assert "--mfu implies no layout" in result.notes[0]


def test_a_plan_exports_as_its_inputs_do():
    assert export("megatron", plan(**RUN)).text == text_of("megatron")


@pytest.mark.parametrize("target", ["megatron", "slurm"])
def test_a_name_stays_text_in_a_shell(target, tmp_path):
    script = text_of(target, name=NAME)
    words, _ = torchrun_call(script, tmp_path)
    assert not (tmp_path / "made").exists()
    assert words == torchrun_call(text_of(target), tmp_path)[0]
    assert [line for line in script.splitlines() if line.startswith("#SBATCH --nodes")] == [
        "#SBATCH --nodes=8"
    ] * (target == "slurm")


def test_a_name_stays_text_in_python_and_json():
    def code(source):
        return ast.dump(ast.parse(source.encode()))

    assert code(text_of("torchtitan", name=NAME)) == code(text_of("torchtitan"))
    assert "$(touch made)" in json.loads(text_of("deepspeed", name=NAME))["_sixnd"]["plan"][0]


def test_the_command_saves_a_phase_and_never_replaces_the_plan(cli, tmp_path):
    path, saved = tmp_path / "plan.toml", tmp_path / "train.sh"
    content = (
        'model = "llama-3.1-8b"\ngpus = 64\n[[phases]]\nname = "main"\ntokens = "1T"\n'
        '[[phases]]\nname = "long"\ntokens = "10B"\nseq_len = 32768\n'
    )
    path.write_text(content)
    assert "--phase" in cli(["export", "megatron", path]).err
    assert cli(["export", "megatron", path, "--phase", "long", "-o", saved]).out == ""
    assert "--seq-length 32768" in saved.read_text()
    result = cli(["export", "megatron", path, "--phase", "long", "--json"]).json
    assert (result["text"], result["written_for"]) == (saved.read_text(), "megatron-core 0.21.0")
    assert cli(["export", "slurm", path, "--phase", "long", "-o", path]).status == 2
    assert path.read_text() == content


def test_a_launch_file_never_replaces_the_models_config(cli, tmp_path):
    config, content = tmp_path / "config.json", '{"model_type": "llama"}'
    config.write_text(content)
    outcome = cli(["export", "deepspeed", "--model", tmp_path, "--gpus", 8, "-o", config])
    assert (outcome.status, config.read_text()) == (2, content)
    assert "overwrite" in outcome.err
