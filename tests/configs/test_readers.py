"""Each tool's keys and defaults. The expected values are those of the tools' own sources."""

import pytest

from sixnd.errors import InputError
from sixnd.planner.assembly.read import notes_on, read_section
from sixnd.planner.configured import configured
from sixnd.planner.problem import Problem
from sixnd.search.search import search

AXOLOTL = "base_model: Qwen/Qwen3-4B\n"
FACTORY = "model_name_or_path: Qwen/Qwen3-4B\nstage: sft\nbf16: true\n"
TRL = "model_name_or_path: Qwen/Qwen3-4B\n"
TUNE = """\
model: {_component_: torchtune.models.llama3_2.llama3_2_1b}
tokenizer: {max_seq_len: 512}
batch_size: 2
epochs: 3
dtype: bf16
"""
TITAN = '[model]\nname = "llama3"\nflavor = "8B"\n[training]\n'
TRAINER = "train.py --model_name_or_path Qwen/Qwen3-4B --per_device_train_batch_size 1 --block_size 512"
SWIFT = "swift sft --model Qwen/Qwen3-4B --max_length 512"
MEGATRON = (
    "pretrain_gpt.py --num-layers 24 --hidden-size 2048 --num-attention-heads 16 "
    "--seq-length 2048 --micro-batch-size 2 --bf16"
)
ON_EIGHT = f"torchrun --nproc_per_node 8 {MEGATRON}"
ACCELERATE = "distributed_type: FSDP\nnum_processes: 4\nmixed_precision: fp16\nfsdp_config:\n  "
DEEPSPEED = TRL + "deepspeed: ds.json"


def files_of(files):
    return files if isinstance(files, dict) else {"job": files}


def read(files, **flags):
    found = configured([files_of(files)], flags)
    section = read_section(found)
    return found, {**found.scenario.given(), **vars(section)}


# The files, sixnd's flags, and some of what they mean.
MEANINGS = {
    "axolotl defaults": (
        AXOLOTL,
        {},
        dict(seq_len=512, micro_batch=1, grad_accum=1, epochs=1, packed=False, recompute="none", method="full", precision="bf16", gpus=1),
    ),
    "pyyaml spellings": (
        AXOLOTL + 'sequence_len: 1_536\nmicro_batch_size: &b "5"\nsample_packing: on\ngradient_accumulation_steps: *b\nmax_steps: 1e3',
        {},
        dict(seq_len=1536, micro_batch=5, grad_accum=5, packed=True, steps=1000, epochs=None),
    ),
    "a byte-order mark and CRLF": ({"a.yml": b"\xef\xbb\xbfbase_model: Qwen/Qwen3-4B\r\nsequence_len: 64\r\n"}, {}, dict(seq_len=64)),
    "a template in a key that is not needed": (AXOLOTL + "output_dir: {{ out }}\nhub_model_id: ${ID}", {}, dict(seq_len=512)),
    "a flag fills a template": (AXOLOTL + "sequence_len: {{len}}", {"seq_len": "2k"}, dict(seq_len=2048)),
    "axolotl offloaded checkpoints": (AXOLOTL + "gradient_checkpointing: offload", {}, dict(recompute="full", activation_offload=True)),
    "axolotl fp16 outranks auto": (AXOLOTL + "bf16: auto\nfp16: true", {}, dict(precision="fp16")),
    "axolotl auto on a T4": (AXOLOTL, {"gpu": "t4"}, dict(precision="fp16")),
    "axolotl in FP32": (AXOLOTL + "bf16: false", {}, dict(precision="fp32")),
    "liger without its plugin": (AXOLOTL + "liger_fused_linear_cross_entropy: true", {}, dict(loss_kernel="plain")),
    "liger's unfused loss": (AXOLOTL + "plugins: [axolotl.integrations.liger.LigerPlugin]\nliger_cross_entropy: true", {}, dict(loss_kernel="fused")),
    "cut cross-entropy": (AXOLOTL + "plugins: [a.CutCrossEntropyPlugin]", {}, dict(loss_kernel="chunked")),
    "cut cross-entropy off": (AXOLOTL + "plugins: [a.CutCrossEntropyPlugin]\ncut_cross_entropy: false", {}, dict(loss_kernel="plain")),
    "axolotl 8-bit lora": (
        AXOLOTL + "adapter: lora\nlora_r: 4\nload_in_8bit: true\nlora_target_modules: [q_proj, k_proj, v_proj, o_proj]",
        {},
        dict(method="lora", frozen_dtype="int8", lora_targets="attention"),
    ),
    "axolotl other targets": (AXOLOTL + "adapter: lora\nlora_r: 4\nlora_target_modules: [q_proj, lm_head]", {}, dict(lora_targets="other")),
    "axolotl dpo": (AXOLOTL + "rl: dpo", {}, dict(objective="dpo")),
    "axolotl's zero2 offloads": (AXOLOTL + "deepspeed: deepspeed_configs/zero2.json", {"gpus": 2}, dict(zero=2, optimizer_offload=True, param_offload=False)),
    "axolotl offloads weights": (AXOLOTL + "deepspeed: /w/deepspeed_configs/zero3_bf16_cpuoffload_params.json", {"gpus": 2}, dict(zero=3, optimizer_offload=False, param_offload=True)),
    "axolotl's old fsdp": (AXOLOTL + "fsdp: [full_shard, auto_wrap]\nfsdp_config: {fsdp_offload_params: true, fsdp_sharding_strategy: SHARD_GRAD_OP}", {"gpus": 2}, dict(zero=2, optimizer_offload=True, param_offload=True)),
    "axolotl shard groups": (AXOLOTL + "fsdp_config: {a: 1}\ndp_shard_size: 4\ndp_replicate_size: 2\ntensor_parallel_size: 2", {}, dict(gpus=16, shard_size=4, tp=2, global_batch=8)),
    "axolotl's command": (
        {"a.sh": "CUDA_VISIBLE_DEVICES=0,1,2 axolotl train c/a.yml --micro-batch-size 4", "a.yml": AXOLOTL},
        {},
        dict(format="axolotl", gpus=3, micro_batch=4),
    ),
    "axolotl as a module": (
        {"a.sh": "accelerate launch --num_processes 4 -m axolotl.cli.train a.yml --deepspeed deepspeed_configs/zero1.json", "a.yml": AXOLOTL},
        {},
        dict(format="axolotl", gpus=4, zero=1),
    ),
    "a batch script beside a config": ({"a.sh": "#SBATCH -N 2\n#SBATCH --gres=gpu:l40s:4\nsrun ./go", "a.yml": AXOLOTL}, {}, dict(gpus=8, gpu="l40s", gpus_per_node=4)),
    "factory packs pretraining": (FACTORY.replace("sft", "pt"), {}, dict(objective="pretrain", packed=True)),
    "factory neat packing": (FACTORY + "packing: false\nneat_packing: true", {}, dict(packed=True)),
    "factory liger in dpo": (FACTORY.replace("sft", "dpo") + "enable_liger_kernel: true", {}, dict(loss_kernel="fused")),
    "factory full keeps FP32": (FACTORY + "finetuning_type: full", {}, dict(weight_dtype="fp32")),
    "factory pure bf16": (FACTORY.replace("bf16", "pure_bf16") + "finetuning_type: full", {}, dict(weight_dtype="bf16", precision="bf16")),
    "factory without a precision": ("model_name_or_path: Qwen/Qwen3-4B\nstage: sft", {}, dict(precision="fp32")),
    "factory caps examples": (FACTORY + "dataset: a,b\nmax_samples: 100", {"examples": "5k"}, dict(examples=200)),
    "factory as flags": (
        "deepspeed --include localhost:2,3 src/train.py --stage sft --model_name_or_path /data/Qwen3-8B --fp16 --deepspeed ds_z3_offload_config.json --disable_gradient_checkpointing True",
        {},
        dict(format="llama-factory", gpus=2, layers=36, zero=3, param_offload=True, recompute="none", precision="fp16"),
    ),
    "trl loads FP32": (TRL + "use_peft: true", {}, dict(frozen_dtype="fp32", lora_targets="qv")),
    "trl ignores lora without peft": (TRL + "lora_r: 64\nfp16: true", {}, dict(method="full", lora_rank=None, precision="fp16")),
    "trl qlora": (TRL + "use_peft: true\nload_in_4bit: true\nlora_target_modules: all-linear", {}, dict(method="qlora", lora_targets="all-linear")),
    "beta means dpo": (TRL + "beta: 0.1\nmax_prompt_length: 256", {}, dict(objective="dpo", seq_len=1024)),
    "the script names dpo": ({"r.sh": "accelerate launch --config_file c.yaml run_dpo.py r.yaml --max_length=99", "r.yaml": TRL, "c.yaml": "distributed_type: MULTI_GPU\nnum_processes: 6"}, {}, dict(objective="dpo", gpus=6, seq_len=99, zero=0)),
    "checkpointing's new name": (TRL + "activation_checkpointing: false", {}, dict(recompute="none")),
    "trl's own accelerate configs": ("trl sft --model_name_or_path Qwen/Qwen3-4B --accelerate_config zero3 --num_processes 4 --no_gradient_checkpointing", {}, dict(zero=3, gpus=4, recompute="none")),
    "trl with torchrun's flags": ("trl dpo --model_name_or_path Qwen/Qwen3-4B --nproc_per_node 2 --fsdp", {}, dict(gpus=2, objective="dpo", zero=3)),
    "fsdp by number": ({"a.yaml": TRL, "b.yaml": ACCELERATE + "fsdp_sharding_strategy: 2"}, {}, dict(zero=2, gpus=4, precision="bf16")),
    "fsdp without sharding": ({"a.yaml": TRL, "b.yaml": ACCELERATE + "fsdp_sharding_strategy: NO_SHARD"}, {}, dict(zero=0)),
    "hybrid fsdp": ({"a.yaml": TRL, "b.yaml": ACCELERATE + "fsdp_sharding_strategy: HYBRID_SHARD"}, {"gpus": 16}, dict(zero=3, shard_size=8)),
    "the launcher's precision": ({"a.sh": f"accelerate launch {TRAINER}", "b.yaml": ACCELERATE + "fsdp_reshard_after_forward: false\n  fsdp_activation_checkpointing: true"}, {}, dict(precision="fp16", zero=2, recompute="full")),
    "accelerate's flags": (f"accelerate launch --multi_gpu --use_deepspeed --offload_optimizer_device cpu --num_processes=2 --mixed_precision bf16 {TRAINER}", {}, dict(zero=2, optimizer_offload=True, gpus=2, precision="bf16")),
    "accelerate names a file": ({"a.yaml": TRL, "b.yaml": "distributed_type: DEEPSPEED\ndeepspeed_config: {deepspeed_config_file: x/ds.json}", "ds.json": '{"zero_optimization": {"stage": 1}}'}, {}, dict(zero=1)),
    "fsdp's words": (f"torchrun --nnodes=1:2 --nproc-per-node=2 {TRAINER} --fsdp 'shard_grad_op offload' --fsdp_config '{{\"activation_checkpointing\": true}}'", {}, dict(zero=2, gpus=4, param_offload=True, recompute="full", precision="fp32")),
    "hjson": ({"a.yaml": DEEPSPEED, "ds.json": '{\n// old\n"zero_optimization": {"stage": 2, "cpu_offload": true,},}'}, {}, dict(zero=2, optimizer_offload=True)),
    "offloads need a device and a stage": ({"a.yaml": DEEPSPEED, "ds.json": '{"zero_optimization": {"stage": 2, "offload_optimizer": {}, "offload_param": {"device": "cpu"}}, "activation_checkpointing": {}}'}, {}, dict(optimizer_offload=False, param_offload=False)),
    "deepspeed's optimizer and tp": (TRL + "optim: adafactor\ndeepspeed: {optimizer: {type: AdamW}, tensor_parallel: {autotp_size: 2}}", {"gpus": 4}, dict(optimizer="adamw", tp=2, zero=0, global_batch=16)),
    "a here-document": (f'Z=3\ncat > $TMP/ds.json <<EOT\n{{"zero_optimization": {{"stage": $Z}},\n"bf16": {{"enabled": true}}}}\nEOT\ndeepspeed --num_nodes 2 --num_gpus 4 {TRAINER} --deepspeed $TMP/ds.json', {}, dict(zero=3, gpus=8, precision="bf16")),
    "plain srun": (f"#SBATCH --nodes 2\n#SBATCH --ntasks-per-node 4\nsrun python -u {TRAINER}", {}, dict(gpus=8)),
    "a conversion before training": (f"python convert.py --model_name_or_path x\ntorchrun --standalone {TRAINER}", {}, dict(gpus=1, seq_len=512)),
    "a model under an unknown folder": (f"python {TRAINER} --model_name_or_path $MODELS/Qwen3-8B", {}, dict(hidden=4096)),
    "an uploaded config.json": ({"a.yml": "base_model: ./mine", "config.json": '{"model_type": "llama", "num_hidden_layers": 3}'}, {}, dict(layers=3)),
    "swift defaults": ("swift sft --model Qwen/Qwen3-4B", {}, dict(seq_len=40960, grad_accum=16, method="lora", gpus=1, precision="bf16")),
    "swift follows --gpus": (SWIFT, {"gpus": 8}, dict(grad_accum=2)),
    "swift needs an exported count": (f"NPROC_PER_NODE=4\n{SWIFT}", {}, dict(gpus=1)),
    "swift on two nodes": (f"export NNODES=2 NPROC_PER_NODE=4\n{SWIFT} --fsdp fsdp2 --sequence_parallel_size 2 --torch_dtype float32 --quant_method bnb --quant_bits 4", {}, dict(gpus=8, zero=3, cp=2, precision="fp16", method="qlora")),
    "swift packs longer": (SWIFT + " --packing true --packing_length 4096 --target_modules q_proj v_proj", {}, dict(seq_len=4096, lora_targets="qv")),
    "swift dpo": (SWIFT.replace("sft", "rlhf"), {}, dict(objective="dpo")),
    "swift 2": ("swift sft --model_id_or_path qwen/Qwen2.5-7B --sft_type full --batch_size 4 --deepspeed default-zero3 --dtype fp16", {}, dict(seq_len=2048, epochs=1, micro_batch=4, zero=3, method="full", precision="fp16")),
    "swift's yaml": ({"a.sh": "swift pt a.yaml", "a.yaml": "model: Qwen/Qwen3-4B\nmax_length: 64\nper_device_train_batch_size: 2"}, {}, dict(format="swift", objective="pretrain", seq_len=64)),
    "torchtune alone": (TUNE, {}, dict(layers=16, zero=0, gpus=1, loss_kernel="plain", packed=False)),
    "torchtune on several GPUs": (TUNE + "fsdp_reshard_after_forward: false", {"gpus": 4}, dict(zero=2)),
    "torchtune's references": (TUNE.replace("512", "'${a}'") + "a: ${b.c}\nb: {c: '${oc.env:LEN,256}'}\nd: ${oc.env:D}", {}, dict(seq_len=256)),
    "torchtune's builders": (TUNE.replace("llama3_2_1b", "qlora_qwen3_0_6b_instruct, lora_attn_modules: [q_proj, v_proj]"), {}, dict(hidden=1024, method="qlora", lora_rank=8, lora_targets="qv")),
    "torchtune's qwen2.5": (TUNE.replace("llama3_2_1b", "qwen2_5_1_5b_base"), {}, dict(hidden=1536)),
    "torchtune's data list": (TUNE + "dataset: [{packed: true}]\nmax_steps_per_epoch: 10\ncompile: {model: true}", {}, dict(packed=True, steps=30, epochs=3, compile=True)),
    "torchtune's overrides": (
        {"a.sh": "tune run lora_dpo_single_device --config llama3_2/1B optimizer=bitsandbytes.optim.PagedAdamW8bit", "b.yaml": TUNE + "optimizer: {_component_: torch.optim.AdamW}"},
        {},
        dict(objective="dpo", optimizer="paged-adamw-8bit", zero=0),
    ),
    "titan defaults": (TITAN, {"gpus": 8}, dict(recompute="half", micro_batch=8, global_batch=64, steps=10000, seq_len=2048, zero=3, precision="bf16")),
    "titan's table alone is off": (TITAN + "[quantize.linear.float8]\nenable_fsdp_float8_all_gather = true", {}, dict(precision="bf16", zero=0)),
    "titan replicates": (TITAN + "[parallelism]\ndata_parallel_replicate_degree = 4\ndata_parallel_shard_degree = 1", {}, dict(gpus=4, zero=0)),
    "titan's pipeline": (TITAN + '[parallelism]\npipeline_parallel_degree = 2\ndata_parallel_shard_degree = 4\npipeline_parallel_schedule = "Interleaved1F1B"', {}, dict(gpus=8, micro_batch=1, grad_accum=8, global_batch=32, vp=2)),
    "titan of 2024": (TITAN + "batch_size = 1\ncompile = true\ntensor_parallel_degree = 2\n[experimental]\ncontext_parallel_degree = 2\n[float8]\nenable_float8_linear = true", {"gpus": 8}, dict(tp=2, cp=2, micro_batch=1, precision="fp8", compile=True)),
    "titan's experts": (TITAN.replace("llama3", "deepseek_v3").replace("8B", "16B") + "[parallelism]\ntensor_parallel_degree = 2", {"gpus": 8}, dict(layers=27, tp=2)),
    "titan's script": ({"a.sh": "NGPU=4 CONFIG_FILE=./t/a.toml ./run_train.sh --training.seq-len 128 --activation_checkpoint.mode=full", "a.toml": TITAN}, {}, dict(gpus=4, seq_len=128, recompute="full")),
    "megatron defaults": (ON_EIGHT.removesuffix(" --bf16"), {"gpu": "a100"}, dict(precision="fp32", zero=0, global_batch=16, recompute="none", loss_kernel="plain", steps=None)),
    "megatron fp8 and fsdp": (ON_EIGHT + " --fp8-format hybrid --use-torch-fsdp2 --checkpoint-activations --optimizer muon", {}, dict(precision="fp8", zero=3, recompute="full", optimizer="muon")),
    "megatron's blocks": (ON_EIGHT + " --pipeline-model-parallel-size 2 --recompute-granularity full --recompute-method block --recompute-num-layers 6", {}, dict(recompute="half")),
    "megatron's virtual stages": (ON_EIGHT + " --pipeline-model-parallel-size 4 --num-layers-per-virtual-pipeline-stage 2 --global-batch-size 64", {}, dict(vp=3)),
    "megatron's experts": (ON_EIGHT + " --num-experts 8 --tensor-model-parallel-size 2 --sequence-parallel --expert-model-parallel-size 2 --moe-layer-freq '([0]*2+[1]*22)'", {}, dict(etp=2, ep=2, global_batch=8)),
    "megatron-deepspeed": (f"deepspeed --num_gpus 8 {MEGATRON} --deepspeed --zero-stage 1 --train-tokens 1000000000", {}, dict(format="megatron", framework="deepspeed", zero=1, tokens=1e9)),
    "an unknown node count": (f"torchrun --nnodes $(wc -l <hosts) --nproc_per_node 8 {MEGATRON}", {"gpus": 16}, dict(global_batch=32)),
    "an undecided flag that is harmless": (f'A="--lr 1"\nif [ -d x ]; then A+=" --load x"; fi\n{ON_EIGHT} $A', {}, dict(gpus=8)),
    "a flag replaces an unknown": (ON_EIGHT + " --tensor-model-parallel-size $1", {"tp": 4}, dict(tp=4)),
    "deepspeed alone": ({"ds.json": '{"train_batch_size": 64, "gradient_accumulation_steps": 4, "fp16": {"enabled": true}}'}, {"model": "gpt-2", "seq_len": 512, "gpus": 2}, dict(micro_batch=8, precision="fp16")),
    "flags outrank files": (AXOLOTL + "max_steps: 5\nmicro_batch_size: 4", {"global_batch": 64, "gpus": 2, "tokens": "1B", "model": "gpt-2"}, dict(grad_accum=8, steps=None, tokens=1e9, layers=12)),
}


@pytest.mark.parametrize("case", MEANINGS)
def test_meaning(case):
    files, flags, expected = MEANINGS[case]
    found, meant = read(files, **flags)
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
        "--disable-bias-linear --position-embedding-type rope --untie-embeddings-and-output-weights "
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


BOMB = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40))
REFUSALS = {
    "KTO": AXOLOTL + "rl: kto",
    "REWARD": AXOLOTL + "reward_model: true",
    "PPO": FACTORY.replace("sft", "ppo"),
    "ORPO": FACTORY.replace("sft", "dpo") + "pref_loss: orpo",
    "RLOO": "trl rloo --model_name_or_path x",
    "GRPO": SWIFT.replace("sft", "rlhf --rlhf_type grpo"),
    "DISTILLATION": TUNE + "teacher_model: {_component_: x}",
    "'cutoff_len' stands in lines 4 and 5": FACTORY + "cutoff_len: 1\ncutoff_len: 2",
    "--seq-len is needed: tokenizer.max_seq_len": TUNE.replace("512", "null"),
    r"sequence_len depends on \$LEN, which is a template": AXOLOTL + "sequence_len: ${LEN}",
    "micro_batch_size must be a whole number, not 'two'": AXOLOTL + "micro_batch_size: two",
    "micro_batch_size is not usable: must be above zero": AXOLOTL + "micro_batch_size: 0",
    "not valid YAML: .* in line 2": AXOLOTL + "a: b: c",
    "limit of 10,000 keys": AXOLOTL + BOMB,
    "could not determine a constructor": AXOLOTL + "a: !!python/object/apply:os.getcwd []",
    "base_model: unknown model 'nothing'": "base_model: nothing",
    "'mine.json', which was not found": AXOLOTL + "deepspeed: mine.json",
    "'a.yml', which was not found": "axolotl train a.yml",
    "The Trainer stops": TRL + "deepspeed: {gradient_accumulation_steps: 4}",
    "train_batch_size 9 is not": TRL + "deepspeed: {train_batch_size: 9}",
    "--global-batch-size 20 is no multiple": ON_EIGHT + " --global-batch-size 20",
    "--tensor-model-parallel-size 3 must divide the 8 GPUs": ON_EIGHT + " --tensor-model-parallel-size 3",
    r"--fp8-format depends on \$A, .* `\[ -f x \]`": f"A=()\n[ -f x ] && A+=(--fp8-format hybrid)\n{ON_EIGHT} ${{A[@]}}",
    r"--hidden-size depends on \$H, .* `cat h`": f"H=$(cat h)\nW=$((H * 2))\n{ON_EIGHT} --hidden-size $W",
    "Give --gpus": f"torchrun $OPTIONS {MEGATRON}",
    "no training command": f"echo {ON_EIGHT}\nllamafactory-cli export --finetuning_type lora",
    "describes no job": ACCELERATE + "a: 1",
    "names no model": "name: x",
    "each a job's config": {"a.yml": AXOLOTL, "b.yml": TRL},
    "is empty": {"a.yml": "\n"},
    "larger than the limit": {"a.yml": "#" * 2_000_000},
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal(message):
    with pytest.raises(InputError, match=message):
        read(REFUSALS[message])
