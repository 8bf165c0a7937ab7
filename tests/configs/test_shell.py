"""Scripts are followed as Bash would run them. Bash itself gives the expected words."""

import shutil
import subprocess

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


SCRIPTS = r"""
A=1 B=2; export C=3 D="x $A  y"; train $A$B "$D" $D 'a b' \$A "\$A" a\ b "" ''x
---
B=b C=c; A=$B/$C-x.json; train $A $B/$C/d $B-$C ${B}_$C $B,$C $B.$C:$B --k=$B/$C/e
---
: "${A:=1}"; E=; train $A ${B:-2 3} "${B:-2 3}" ${E:-4} ${E-5} ${A:+--x 6} ${B:+7} ${1:-0} ${B:-${C:-8}}x
---
A=(a "b c" # note
  # --off 1
  --k=v); A+=(z); N=(); train ${A[@]} "${A[@]}" "${A[*]}" ${#A[@]} ${A[1]} ${A[-1]} "${N[@]}" $A
---
S=" \
  --a 1 \
  --b \"2\"
  --c"; S+=" $S"; train $S
---
train a \
  b#1 \
  # c \
  d
---
train a \

train b
---
P=/a/b.c.yaml; train ${P##*/} ${P%.*} ${P%%.*} ${P#*/} ${P//./-} ${P/a/x} ${P^^} ${#P}
---
N=8; M=N; train $((256 / N / 2)) $(($N * (N + 1) ** 2)) $((M + 1)) $((N > 4 ? 1 : 2)) $[N-1] $((-7 / 2)) "$((N%3))"
---
N=8; train $(expr 256 / $N / 2) `expr $N \* 2 + 1` $(expr \( 1 + 2 \) '*' 3)
---
N=1; ((N++)); ((N *= 4)); let N=N+1; let "M = N * 2"; declare -i K=3; train $N $M $K
---
S=7B
if [ "$S" = 1B ]; then L=1; elif [[ $S == 7* && -z "$U" ]]; then L=2; else L=3; fi; train $L
if [ ! -z "$S" ] && [ $L -ge 2 ]; then train a; fi
if [ ! "$S" = 7B ]; then train b; else train c; fi
if test $L -lt 2 || ((L == 2)); then train d; fi
if [ $L -eq 2 -a "$S" != x ]; then train e; fi
if ! [ -n "$U" ]; then train f; fi
T=true; if $T; then train g; fi; if [ $T = false ]; then train h; fi
[ $L = 2 ] && train i || train j
[ $L = 3 ] && train k || train l
---
for S in 7B 13B x; do case $S in 1B|7B) L=1;; "13"*) L=2 ;; *) L=3;; esac; train $L; done
---
go() { local N=$1; shift; train $N "$@" $#; }; go 1 "2 3" 4; (N=9; train $N)
---
export C="train --a \$R 'x y'"; R=1; export R; bash -c "$C b"; eval $C; eval "$C" c; $C
---
A=1; A=2 true; train $A; unset A; train ${A:-3} > /dev/stdout x 2>&1 | cat
---
while [ $# -gt 0 ]; do A=2; shift; done; train ${A:-1}; exit; train 2
---
A="--x 1"
A="$A
--y 2"
B="${A}  ${A}"
train "$B" "a $A $A b" 5$
""".split("\n---\n")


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
