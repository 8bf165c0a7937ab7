"""TRL trains tiny exports by the command that they give, and `sixnd track` reads them back."""

import json
import shlex

import pytest

import sixnd
from oracles.launchers.starting import BATCH, DENSE, SEQ_LEN, STEPS, free_port, run

EPOCHS = 2
EXAMPLES = STEPS * BATCH // EPOCHS
TUNE = {
    "gpus": 2,
    "examples": EXAMPLES,
    "epochs": EPOCHS,
    "seq_len": SEQ_LEN,
    "global_batch": BATCH,
    "micro_batch": 1,
    "objective": "sft",
}
JOBS = {
    "lora": {"method": "lora", "lora_targets": "attention", "zero": 0, "recompute": "full"},
    "zero2": {"backend": "deepspeed", "zero": 2, "packed": False},
    "dpo": {"method": "lora", "objective": "dpo", "gpus": 1},
}


def saved_checkpoint(folder, shape):
    """Random weights, and a tokenizer whose words are numbers."""
    import tokenizers
    import transformers

    words = {str(number): number for number in range(shape["vocab_size"])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "0"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    special = {"eos_token": "510", "pad_token": "511"}
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special).save_pretrained(
        folder
    )
    transformers.set_seed(0)
    config = transformers.AutoConfig.for_model(**shape)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return folder


def save_data(folder, objective):
    """Texts that count to 100 over and over, and are longer than the cap."""

    def counting(start, words, step=1):
        return "".join(f" {(start + step * index) % 100}" for index in range(words))

    def example(start):
        if objective == "sft":
            return {"text": counting(start, 2 * SEQ_LEN)}
        good, bad = (counting(start + 8, 2 * SEQ_LEN, step) for step in (1, 0))
        return {"prompt": counting(start, 8), "chosen": good, "rejected": bad}

    folder.mkdir()
    lines = (json.dumps(example(7 * index)) for index in range(EXAMPLES))
    (folder / "train.jsonl").write_text("\n".join(lines))


@pytest.fixture(scope="module", params=JOBS)
def launch(request, tmp_path_factory):
    folder, inputs = tmp_path_factory.mktemp(request.param), TUNE | JOBS[request.param]
    model = saved_checkpoint(folder / "model", DENSE)
    result = sixnd.export("trl", **inputs, model=model)
    for file in (result, *result.companions):
        (folder / file.file_name).write_text(file.text)
    save_data(folder / "data", inputs["objective"])
    command = shlex.split(result.notes[-1].partition(": ")[2].replace("FILE", result.file_name))
    yours = ["--learning_rate=3e-3", "--use_cpu", f"--master_port={free_port()}"]
    variables = {"WITH_DEEPSPEED": "1"} if result.companions else {}
    return result.plan, run([*command, *yours], folder / "log", **variables)


def test_the_planned_weights_are_trained_for_the_planned_steps(launch):
    from safetensors.torch import load_file

    plan, log = launch
    saved = log.with_name("checkpoints") / f"checkpoint-{STEPS}"
    state = json.loads((saved / "trainer_state.json").read_text())
    losses = [entry["loss"] for entry in state["log_history"]]
    assert state["max_steps"] == plan.work.steps == STEPS
    assert losses[-1] < losses[0] - 0.1
    has_shards = any(saved.glob("global_step*/*zero_pp_rank_1*"))
    assert has_shards == (plan.job.software.backend == "deepspeed")
    (weights,) = saved.glob("*model.safetensors")
    assert sum(each.numel() for each in load_file(weights).values()) == plan.work.trainable_params


@pytest.mark.parametrize("name", ["log", f"checkpoints/checkpoint-{STEPS}/trainer_state.json"])
def test_the_log_reads_back(launch, name):
    plan, log = launch
    seen = sixnd.track(log.parent / name, plan=plan).measured
    assert (seen.last_step, seen.total_steps, seen.restarts) == (STEPS, STEPS, 0)
    assert seen.step_time_s > 0
    assert seen.tokens_seen == plan.work.tokens
