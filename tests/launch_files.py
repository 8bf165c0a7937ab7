"""Exports of one job, and what their flags and keywords say."""

import ast
from functools import cache

from launch_scripts import torchrun_call

from sixnd.launchers.exporting import export

RUN = {"model": "llama-3.1-70b", "tokens": "1T", "gpu": "h100", "gpus": 64, "global_batch": 256}
NAME = (
    "a'b\"c $(touch made) `touch made`; \\\ntouch made\r#SBATCH --nodes=1\n"
    '# coding: rot13 """\u2028x'
)


@cache
def text_of(target, **inputs):
    return export(target, **RUN | inputs).text


def flags_in(words):
    """Each flag with the words up to the next one."""
    flags, name = {}, None
    for word in words:
        if word.startswith("--"):
            name, flags[word] = word, ""
        elif name:
            flags[name] = f"{flags[name]} {word}".strip()
    return flags


def megatron_flags(folder, **inputs):
    words, environment = torchrun_call(text_of("megatron", **inputs), folder)
    return flags_in(words), environment


def keywords_in(source):
    pairs = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.keyword))
    return {pair.arg: ast.unparse(pair.value) for pair in pairs}
