"""The commands and their flags."""

import argparse
import re
from collections.abc import Callable
from typing import Any, NoReturn

import xpmetrics as xm
from xpmetrics._intake import limits
from xpmetrics.cli.messages import InputError
from xpmetrics.cli.options import OPTIONS, Uncertainty, at_least, number, numbers, ranks

_SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " "}

# A development file has each of these flags for itself, as in `--calibrate-key`.
DEVELOPMENT_FLAGS = ("key", "filter", "label", "score", "weight")

_EXAMPLES = """examples:
  xpmetrics demo
  xpmetrics evaluate scores.txt --key protocol.txt
  xpmetrics compare baseline.txt ours.txt --key protocol.txt
  xpmetrics embeddings faces.npy --labels names.txt"""

_EMBEDDINGS_EXAMPLES = """\
A pair is positive if its labels are equal. Labels go with rows by id where both
files have ids, and otherwise by position.

examples:
  xpmetrics embeddings faces.npy --labels names.txt
  xpmetrics embeddings faces.parquet --label person --max-fpr 1e-4,1e-6
  xpmetrics embeddings probes.npy --labels p.txt --gallery enrolled.npy --gallery-labels e.txt
  xpmetrics embeddings voices.npz --trials trials.txt --p-target 0.01"""

_EVALUATE_EXAMPLES = """\
COL is a header name, or a number from 1. With --key, the label, weight, filter
and group columns are the key's. A column that you do not name is taken only if
no other could be meant. SYSTEM is a score file, its name, or its number from 1.

examples:
  xpmetrics evaluate scores.csv
  xpmetrics evaluate scores.txt --key protocol.txt --by 4 --asv asv_scores.txt
  xpmetrics evaluate scores.txt --key trial_metadata.txt --filter 8=eval --ci
  xpmetrics evaluate a.txt b.txt c.txt --key protocol.txt --by 4 --ci --format latex
  xpmetrics evaluate eval.csv --threshold-from dev.csv --threshold-by f1
  xpmetrics evaluate windows.parquet --key key.tsv --aggregate mean --plot curves.png
  xpmetrics evaluate trials.txt --p-target 0.01 --json
  xpmetrics evaluate eval.csv --calibrate dev.csv --p-target 0.05
  xpmetrics evaluate run.txt --key qrels.txt --metrics ndcg@10,map,mrr,recall@100
  xpmetrics evaluate --positives genuine.txt --negatives impostor.txt
  xpmetrics evaluate predictions.csv --metrics accuracy,f1 --average macro
  xpmetrics evaluate prices.csv --label price --score estimate --metrics rmse,r2"""

_COMPARE_EXAMPLES = """\
Both systems are scored on the same rows, paired by id. The difference is A minus B.

examples:
  xpmetrics compare baseline.txt ours.txt --key protocol.txt
  xpmetrics compare both.csv both.csv --score old --score-b new --plot curves.pdf"""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(formatter_class=formatter, allow_abbrev=False, **settings)
        # argparse would take `-1e-3` and `-inf` for flags.
        self._negative_number_matcher = re.compile(r"-(\.?[0-9]|inf$)")

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def separator(text: str) -> str:
    character = _SEPARATORS.get(text, text)
    if len(character) != 1 or not character.isascii() or character in '"\n\r':
        raise argparse.ArgumentTypeError("expected comma, semicolon, tab, space or one character")
    return character


def encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"there is no text encoding {name!r}") from None
    return name


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="xpmetrics", description="Exact evaluation metrics.", epilog=_EXAMPLES)
    parser.add_argument("--version", action="version", version=f"xpmetrics {xm.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, summary: str, **settings: Any) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=f"{summary}.", **settings)

    demo = command("demo", "Score generated data whose true AUC and EER are known")
    demo.add_argument(
        "--utterances",
        type=at_least(100, limits.DEMO_UTTERANCES),
        default=500_000,
        metavar="N",
        help="(default: 500000)",
    )
    _add_run_flags(demo)

    evaluate = command(
        "evaluate",
        "Compute metrics from one or more score files",
        usage="%(prog)s (SCORES... | --positives FILE --negatives FILE) [options]",
        epilog=_EVALUATE_EXAMPLES,
    )
    add = evaluate.add_argument
    add(
        "scores",
        nargs="*",
        metavar="SCORES",
        help="a file for each system, or - for standard input",
    )
    add("--positives", metavar="FILE", help="the scores of the positive class")
    add("--negatives", metavar="FILE", help="the scores of the negative class")
    add("--ci", action="store_true", help="add confidence intervals")
    add = evaluate.add_argument_group("the table of a paper").add_argument
    add(
        "--format",
        choices=("text", "markdown", "latex", "csv", "html"),
        help="print a table of systems by metrics (default for several files: text)",
    )
    add("--baseline", metavar="SYSTEM", help="test each other system against this one; or all")
    _add_development_flags(
        evaluate, "calibrate", "--calibrate", "turn the scores into ratios, by a fit to this file"
    )
    evaluate.set_defaults(score_b=None)

    compare = command(
        "compare",
        "Test whether two systems differ",
        usage="%(prog)s SCORES_A SCORES_B [options]",
        epilog=_COMPARE_EXAMPLES,
    )
    for name in ("SCORES_A", "SCORES_B"):
        compare.add_argument("scores", action="append", metavar=name)
    compare.add_argument("--score-b", metavar="COL", help="B's score column (default: as --score)")
    compare.add_argument("--ci", action="store_true", help=argparse.SUPPRESS)  # Always on.
    compare.set_defaults(positives=None, negatives=None, format=None, baseline=None, calibrate=[])
    compare.set_defaults(**{f"calibrate_{name}": None for name in DEVELOPMENT_FLAGS})

    for subparser in (evaluate, compare):
        _add_row_flags(subparser)
        _add_system_flags(subparser)
        _add_metric_flags(subparser)
        choosing = _add_development_flags(
            subparser, "threshold", "--threshold-from", "choose the threshold on this file"
        )
        choosing.add_argument(
            "--threshold-by",
            metavar="METRIC",
            help="what to choose it by, such as f1, min_dcf or tpr_at_fpr (default: eer)",
        )
        calibrating = ["calibrate-", "calibrate-key-"] * (subparser is evaluate)
        _add_format_flags(
            subparser, "", "key-", "asv-", "threshold-", "threshold-key-", *calibrating
        )
        subparser.add_argument("--json", action="store_true", help="print one JSON object")
        subparser.add_argument("--plot", metavar="FILE", help="draw the curves as PNG, SVG or PDF")
        _add_run_flags(subparser)

    embeddings = command(
        "embeddings",
        "Compute EER, TAR at FAR and rank-k from embeddings",
        usage="%(prog)s FILE [--labels FILE] [options]",
        epilog=_EMBEDDINGS_EXAMPLES,
    )
    _add_embedding_flags(embeddings)
    return parser


def _add_embedding_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("embeddings", metavar="FILE", help="a vector for each row, as .npy, .npz or Parquet")
    add("--labels", metavar="FILE", help="a label for each row, unless FILE holds them")
    add("--gallery", metavar="FILE", help="pair each row with those of this file")
    add("--gallery-labels", metavar="FILE", help="the gallery's labels")
    add("--trials", metavar="FILE", help="score just these pairs: two ids or row numbers from 0")
    add("--vectors", metavar="NAME", help="the array or column of the vectors")
    add("--label", metavar="COL", help="the column of the labels")
    add("--id", metavar="COL", help="the column of the ids, or none")
    add("--trials-label", metavar="COL", help="the column of the labels in the trials")
    add("--positive", metavar="VALUE", help="the positive label in the trials")
    _add_letter_case_flag(add)
    similarities = "cosine", "dot", "sqeuclidean"
    add("--similarity", choices=similarities, default="cosine", help="(default: cosine)")
    add("--max-fpr", type=numbers, metavar="X,...", help="FARs (default: 1e-2 down to 1e-6)")
    add("--top-k", type=ranks, metavar="K,...", help="ranks (default: 1,5,10)")
    add("--p-target", type=number, metavar="X", help="the target prior; adds min_dcf")
    add(
        "--clustering",
        choices=("euclidean", "sqeuclidean", "cosine"),
        help="score the labels as clusters instead, with this distance for the silhouette",
    )
    add("--json", action="store_true", help="print one JSON object")
    _add_format_flags(parser, "labels-", "trials-")
    _add_backend_flag(parser)
    parser.set_defaults(plot=None)


def _add_letter_case_flag(add: Callable[..., object]) -> None:
    add(
        "--letter-case",
        choices=("ignore", "keep"),
        help="whether groups or identities such as a1 and A1 are the same",
    )


def _add_development_flags(
    parser: argparse.ArgumentParser, prefix: str, flag: str, summary: str
) -> argparse._ArgumentGroup:
    group = parser.add_argument_group(
        f"a development file, with {flag}",
        f"Give {flag} once for each system. The file is read with the same\nflags, unless it"
        f" has its own: --{prefix}-label, --{prefix}-score, --{prefix}-weight.",
    )
    group.add_argument(flag, metavar="DEV_FILE", action="append", default=[], help=summary)
    group.add_argument(
        f"--{prefix}-key", metavar="FILE", help="its key, unless it holds its labels"
    )
    group.add_argument(
        f"--{prefix}-filter",
        metavar="COL=VALUE",
        action="append",
        help="the rows to use (default: as --filter)",
    )
    for name in ("label", "score", "weight"):
        group.add_argument(f"--{prefix}-{name}", help=argparse.SUPPRESS)
    return group


def _add_system_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("several systems").add_argument
    add("--names", metavar="NAME,...", help="what to call the systems (default: their files)")
    add(
        "--score-of",
        metavar="SYSTEM=COL",
        action="append",
        default=[],
        help="one system's score column; may be repeated",
    )
    add(
        "--direction",
        metavar="SYSTEM=lower",
        action="append",
        default=[],
        help="whether its higher or its lower scores mean positive; also such as higher,lower",
    )
    add("--by-position", action="store_true", help="pair rows by order, in files with no ids")


def _add_backend_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--backend",
        choices=("auto", "numpy", "cupy", "jax"),
        default="auto",
        help="where to compute (default: a working GPU for large jobs, else NumPy)",
    )


def _add_run_flags(parser: argparse.ArgumentParser) -> None:
    _add_backend_flag(parser)
    parser.add_argument(
        "--seed",
        type=at_least(0),
        default=Uncertainty().seed,
        metavar="N",
        help="for random draws (default: %(default)s)",
    )


def _add_row_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("columns and rows").add_argument
    add("--key", metavar="FILE", help="a file with the labels, joined by id")
    add("--id", metavar="COL", help="the score file's id columns, with commas between; or none")
    add("--key-id", metavar="COL", help="the key's id columns")
    add("--score", metavar="COL", help="the scores or predictions; for multiclass, one per class")
    add("--label", metavar="COL", help="the true labels or values")
    add("--same", metavar="COL,COL", help="a row is positive where these two are equal")
    add("--query", metavar="COL", help="the query of each row, for the retrieval metrics")
    add("--weight", metavar="COL", help="a weight for each row; or none")
    add(
        "--predicted",
        metavar="COL",
        action="append",
        default=[],
        help="the score is the confidence in this class; or none",
    )
    add("--positive", metavar="VALUE", help="the positive label; all others are negative")
    add("--lower-is-positive", action="store_true", help="a low score means positive")
    add(
        "--filter",
        metavar="COL=VALUE",
        action="append",
        default=[],
        help="keep these rows; also COL=A,B and COL!=VALUE; may be repeated",
    )
    add("--by", metavar="COL", help="also report each group, such as each attack")
    add("--clusters", metavar="COL", help="what intervals resample, such as the speakers")
    _add_letter_case_flag(add)
    add("--all-rows", action="store_true", help="keep rows that look like totals or another subset")
    add("--aggregate", choices=("mean", "max", "min", "median"), help="combine each id's scores")
    add("--drop-missing", action="store_true", help="drop unmatched, repeated and empty rows")


def _add_metric_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("metrics").add_argument
    add(
        "--metrics",
        metavar="NAME,...",
        help="function names, or such as ndcg@10 (default: auc,ap,eer)",
    )
    add("--asv", metavar="FILE", help="a speaker verifier's scores; adds min_tdcf")
    add("--asv-by", metavar="COL", help="its attacks, for --by; or none for its pooled rates")
    for name in ("label", "score"):
        add(f"--asv-{name}", help=argparse.SUPPRESS)
    add("--attack", metavar="COL", help="the attack types, for apcer_bpcer")
    add("--event", metavar="COL", help="1 for an event and 0 if censored, for concordance_index")
    add("--spoof", metavar="VALUE", help="the spoof label, for min_adcf (default: spoof)")
    for option in OPTIONS:
        if option.parse is None:
            add(option.flag, action="store_true", default=None, help=option.help)
            continue
        metavar = None if option.choices else "X"
        add(
            option.flag,
            type=option.parse,
            choices=option.choices,
            metavar=metavar,
            help=option.help,
        )
    usual, shown = Uncertainty(), "(default: %(default)s)"
    add(
        "--confidence",
        type=number,
        default=usual.confidence,
        metavar="X",
        help=f"of intervals {shown}",
    )
    add(
        "--resamples",
        type=at_least(2, limits.RESAMPLES),
        default=usual.resamples,
        metavar="N",
        help=shown,
    )


def _add_format_flags(parser: argparse.ArgumentParser, shown: str, *hidden: str) -> None:
    """The arguments are the prefixes of the flags, one for each file."""
    others = ", ".join(f"--{prefix}separator" for prefix in hidden[:2])
    group = parser.add_argument_group(
        "reading files",
        f"Needed only where a message asks. For the other files, write\n{others} and so on.",
    )
    flags: dict[str, dict[str, Any]] = {
        "separator": {
            "type": separator,
            "metavar": "NAME",
            "help": "comma, semicolon, tab, space, or one character",
        },
        "header": {"choices": ("yes", "no"), "help": "whether the first row names the columns"},
        "decimal": {"choices": ("point", "comma"), "help": "the decimal mark"},
        "skip-lines": {
            "type": at_least(0),
            "metavar": "N",
            "help": "lines to ignore at the top",
        },
        "encoding": {"type": encoding, "metavar": "NAME", "help": "such as utf-8 or cp1250"},
        "comments": {
            "choices": ("yes", "no"),
            "help": "whether to skip lines that start with '# '",
        },
        "sheet": {"metavar": "NAME", "help": "a workbook's sheet, by its name or its number"},
    }
    for name, settings in flags.items():
        group.add_argument(f"--{shown}{name}", **settings)
        for prefix in hidden:
            group.add_argument(f"--{prefix}{name}", **settings).help = argparse.SUPPRESS
