"""Scripts are followed as Bash would run them. Bash itself gives the expected words."""

import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sixnd.configs.documents import File, Files
from sixnd.configs.shell.script import follow
from sixnd.configs.unknown import is_known, shown, why_unknown
from sixnd.errors import InputError

needs_bash = pytest.mark.skipif(not shutil.which("bash"), reason="bash is not installed")
PRINTER = "train() { printf '%s\\0' \"$@\"; }; export -f train\n"


def words(script, **others):
    files = Files([File(f"{name}.sh", text) for name, text in others.items()])
    commands = follow(File("job.sh", script), files).commands
    return [word for each in commands if each.words[0] == "train" for word in each.words[1:]]


def words_in_bash(script, folder):
    command = [shutil.which("bash"), "-c", PRINTER + script]
    done = subprocess.run(
        command, capture_output=True, text=True, cwd=folder, env={"PATH": "/usr/bin:/bin"}
    )
    return done.stdout.split("\0")[:-1]


SCRIPTS = Path(__file__).with_name("scripts.txt").read_text().split("\n---\n")


@needs_bash
@pytest.mark.parametrize("script", SCRIPTS, ids=range(len(SCRIPTS)))
def test_words_are_those_of_bash(script, tmp_path):
    expected = words_in_bash(script, tmp_path)
    assert expected
    assert words(script) == expected


SIGNS = st.sampled_from(["+", "-", "*", "/", "%", "<", "==", ">>"])
EXPRESSIONS = st.recursive(
    st.sampled_from(["1", "2", "7", "64", "N", "$N", "${N}", "2 ** 3"]),
    lambda inner: st.tuples(inner, SIGNS, inner).map(" ".join) | inner.map("({})".format),
    max_leaves=6,
)


@needs_bash
@given(EXPRESSIONS)
def test_arithmetic_is_that_of_bash(expression):
    script = f"N=12; train $(( {expression} ))"
    (value,) = words(script)
    if is_known(value):
        assert [value] == words_in_bash(script, ".")
    else:
        assert "/" in expression or "%" in expression or ">>" in expression


def test_an_unknown_names_its_first_variable_and_its_command():
    (word,) = words("A=$(nproc); B=$((A * 2)); C=x$B; train $C")
    assert why_unknown(word) == "depends on $A, which is the output of `nproc`"


def test_only_what_an_undecided_branch_sets_is_unknown():
    script = """A=1 B=1 F="--a 1"
    if [ -f x ]; then A=2; B=1; F+=" --b 2"; fi
    if [ "$1" = x ]; then B=3; exit 1; fi
    train $A $B $F"""
    assert list(map(shown, words(script))) == ["$A", "1", "--a", "1", "--b$F"]


def test_a_guard_against_missing_arguments_does_not_end_the_script():
    assert words(
        'if [ $# -lt 1 ]; then echo usage; exit 1; fi\n[ -n "$1" ] || exit 0\ntrain a'
    ) == ["a"]


def test_the_readers_environment_is_ignored(monkeypatch):
    monkeypatch.setenv("TP", "8")
    assert words("train ${TP:-1}") == ["1"]


def test_other_scripts_are_followed_and_missing_ones_skipped():
    script = 'source "$(dirname "$0")/sizes.sh"; . ~/none.sh; bash inner.sh $A'
    assert words(script, sizes="A=4", inner="train $1") == ["4"]


def test_sbatch_lines_count_only_before_the_first_command():
    script = "#SBATCH -N4 # four\n #SBATCH --ntasks-per-node=2\n:\n"
    script += "#SBATCH --nodes=9\ntrain $SLURM_NNODES $SLURM_NTASKS"
    assert words(script) == ["4", "4"]


@pytest.mark.parametrize(
    "script",
    [
        "f() { f; }; f",
        "A=xx\n" + "A=$A$A\n" * 40,
        "A=(1 2 3 4 5 6 7 8 9)\n" + "for i in ${A[@]}; do " * 9 + ":" + "; done" * 9,
        "source job.sh",
    ],
    ids=["recursion", "doubling", "loops", "sources itself"],
)
def test_a_script_without_an_end_is_refused(script):
    with pytest.raises(InputError, match=r"job\.sh: "):
        words(script, job=script)


@pytest.mark.parametrize("array", ["A=( $(hostname) )", "IFS=, read -ra A <<< $B"])
def test_an_array_of_unknown_items_has_an_unknown_length(array):
    (word,) = words(array + "; train ${#A[@]}")
    assert not is_known(word)


def test_a_placeholder_is_one_unknown_word():
    found = words("D=<Specify path>/x\ntrain --port=<your_port> --save <PATH TO DIR> --bf16 $D")
    assert list(map(shown, found)) == ["--port=...", "--save", "...", "--bf16", "$D/x"]
    assert why_unknown(found[2]) == "is the placeholder <PATH TO DIR>"
