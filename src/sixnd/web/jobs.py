"""What the page can do: each job with its own few fields, its questions and its examples."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from sixnd.messages import Message, flags
from sixnd.scenario.inputs import GROUPS
from sixnd.scenario.shape import MODEL_AND_SIZES
from sixnd.scenario.work import BUDGETS

# Inputs of which one must be given. The page asks for the first.
Need = tuple[str, ...]

_MODEL: Need = (*MODEL_AND_SIZES, "flops", "tokens_per_param")
_CLUSTER: Need = ("gpus", *BUDGETS, "power_mw", "flops")
_TIME: Need = ("days", *BUDGETS, "flops")


@dataclass(frozen=True)
class Question:
    label: str
    solves: tuple[str, ...]
    needs: tuple[Need, ...]
    aim: str


@dataclass(frozen=True)
class Job:
    """The first preset is where the job opens. Presets are places to start, and no records."""

    label: str
    about: str
    in_view: tuple[str, ...]
    groups: Collection[str]  # of further inputs; a search finds those of the others too
    questions: Mapping[str, Question] = field(default_factory=dict)
    needs: tuple[Need, ...] = ()
    implied: Mapping[str, str] = field(default_factory=dict)
    presets: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    launchers: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    takes_files: str = ""  # which ones

    def lacking(self, solve: str, given: Collection[str]) -> Message | None:
        """A request for the inputs without which the planner would answer another question."""
        question = self.questions.get(solve)
        needs = question.needs if question else self.needs
        names = [need[0] for need in needs if not any(name in given for name in need)]
        aim = question.aim if question else "plan this"
        return Message("To {}, give {}.", aim, flags(names, " and ")) if names else None


def _pretraining(model: str, tokens: str, seq_len: str, days: int) -> dict[str, str]:
    work = {"model": model, "tokens": tokens, "seq_len": seq_len}
    return work | {"days": f"{days} days", "gpu": "h100-sxm"}


def _tuning(model: str, method: str, gpu: str, **more: str) -> dict[str, str]:
    data = {"examples": "50k", "mean_len": "600", "seq_len": "2048"}
    return {"model": model, "method": method, **data, "gpu": gpu, **more}


_TUNING_GROUPS = [title for title in GROUPS if title.startswith("Fine-tuning")]
_JOB_GROUPS = ("Work", "Shape", "Cluster", "Machine and quote", "Limits", "Software", "Layout")
_ANY_LAUNCHER = {"deepspeed": ("DeepSpeed", "config"), "slurm": ("Slurm", "batch script")}

JOBS = {
    "finetune": Job(
        "Fine-tune",
        "Will it fit my GPU, how long will it take, and where is it cheapest?",
        in_view=(
            *("model", "params", "active_params", "method", "framework", "examples", "epochs"),
            *("mean_len", "seq_len", "gpu", "gpus", "micro_batch", "days"),
            *("machine", "price_per_gpu_hour"),
        ),
        groups=(*_JOB_GROUPS, *_TUNING_GROUPS, "Speed"),
        needs=(MODEL_AND_SIZES, ("examples", "tokens")),
        implied={"objective": "sft"},
        presets={
            "QLoRA, 8B": _tuning("llama-3.1-8b", "qlora", "rtx-4090", gpus="1"),
            "LoRA, 32B": _tuning("qwen3-32b", "lora", "h100-sxm", gpus="2"),
            "QLoRA, 70B": _tuning("llama-3.1-70b", "qlora", "a100-sxm-80gb", gpus="1"),
            "Full, 8B": _tuning("llama-3.1-8b", "full", "h100-sxm", gpus="8"),
            "DPO, 8B": _tuning("qwen3-8b", "lora", "h100-sxm", gpus="1", objective="dpo"),
        },
        launchers={"trl": ("TRL", "config"), "axolotl": ("Axolotl", "config"), **_ANY_LAUNCHER},
    ),
    "pretrain": Job(
        "Pre-train",
        "How many GPUs, for how long, at what cost, and how sure is that?",
        in_view=(
            *("model", "params", "active_params", "tokens", "days", "gpu", "gpus"),
            *("budget", "confidence", "machine", "price_per_gpu_hour", "execution"),
            *("precision", "seq_len", "mfu"),
        ),
        groups=[title for title in GROUPS if title not in _TUNING_GROUPS],
        questions={
            "gpus": Question("GPUs", ("gpus",), (_MODEL,), "solve for GPUs"),
            "days": Question("Time", ("days",), (_MODEL,), "solve for time"),
            "tokens": Question(
                "Tokens", ("tokens",), (_MODEL, _CLUSTER, _TIME), "solve for tokens"
            ),
            "model": Question(
                "Model size", MODEL_AND_SIZES, (("tokens",), _CLUSTER, _TIME), "solve for a size"
            ),
            "both": Question(
                "Size and tokens",
                (*MODEL_AND_SIZES, "tokens"),
                (_CLUSTER, _TIME),
                "solve for a size and its tokens",
            ),
            "verdict": Question(
                "Check a plan",
                (),
                (_MODEL, ("tokens", "tokens_per_param", "flops"), ("gpus",), ("days", *BUDGETS)),
                "check a plan",
            ),
            "budget": Question(
                "The best model for a budget",
                (*MODEL_AND_SIZES, "tokens", "gpus"),
                (BUDGETS,),
                "find the best model",
            ),
        },
        presets={
            "Llama 3.1 70B": _pretraining("llama-3.1-70b", "15T", "8192", 60),
            "Llama 3.1 8B": _pretraining("llama-3.1-8b", "15T", "8192", 30),
            "Llama 3.1 405B": _pretraining("llama-3.1-405b", "15.6T", "8192", 120),
            "DeepSeek-V3": _pretraining("deepseek-v3", "14.8T", "4096", 90) | {"precision": "fp8"},
            "500B on B200": {"params": "500B", "tokens": "10T", "days": "90 days", "gpu": "b200"},
            "$10M in 90 days": {
                "budget": "$10M",
                "days": "90 days",
                "gpu": "b200",
                "confidence": "90%",
            },
        },
        launchers={
            "megatron": ("Megatron-LM", "launch script"),
            "torchtitan": ("TorchTitan", "recipe"),
            **_ANY_LAUNCHER,
        },
    ),
    "check": Job(
        "Check a config",
        "Will this job fit, and what should change?",
        in_view=("model", "gpu", "gpus", "examples", "mean_len", "tokens", "machine"),
        groups=(*_JOB_GROUPS, *_TUNING_GROUPS),
        takes_files="A config or launch script for Axolotl, TRL, LLaMA-Factory, torchtune, "
        "ms-swift, Megatron or TorchTitan, and the files that it names",
    ),
    "track": Job(
        "Track a run",
        "When will it finish, and is its speed normal?",
        in_view=("model", "gpu", "gpus", "tokens", "days", "budget", "price_per_gpu_hour"),
        groups=_JOB_GROUPS,
        takes_files="A training log, trainer_state.json, TensorBoard events, a W&B export or "
        "sacct output; and a plan.toml to hold the run against",
    ),
}
