"""The command line and the table that every benchmark here shares."""

import argparse
import json
from pathlib import Path

import numpy as np


def arguments(doc: str, tools: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=doc, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tool", choices=tools, default="graphseg")
    parser.add_argument("--only", nargs="+", help="sets or domains to run")
    parser.add_argument("--data", type=Path, required=True, help="the folder of sets, as README.md describes")
    parser.add_argument("--json", type=Path, help="also write the table here")
    args = parser.parse_args()
    if not any(args.data.glob("*/cases.json")):
        parser.error(f"{args.data} holds no set. Give the folder whose subfolders each have a cases.json.")
    return args


def _centre(column: str, values: list[float]) -> float:
    known = [value for value in values if not np.isnan(value)]
    return float((np.median if column.endswith("_ms") else np.mean)(known)) if known else float("nan")


def summarise(rows: list[dict], target: Path | None) -> None:
    """Print a line a set, then a line a domain, in which each set counts once.

    Columns that end in `_ms` are medians; the others are means.
    """
    if not rows:
        raise SystemExit("None of the chosen sets suits this benchmark and tool.")
    columns = [key for key in rows[0] if key not in ("set", "domain")]
    table: dict[str, dict[str, float]] = {}
    members: dict[str, list[str]] = {}
    for name, domain in dict.fromkeys((row["set"], row["domain"]) for row in rows):
        table[name] = {c: _centre(c, [row[c] for row in rows if row["set"] == name]) for c in columns}
        members.setdefault(domain, []).append(name)
    for domain, names in members.items():
        table[f"= {domain}"] = {c: _centre(c, [table[name][c] for name in names]) for c in columns}
    print(f"{'':18}" + "".join(f"{column:>12}" for column in columns))
    for name, line in table.items():
        print(f"{name:18}" + "".join(f"{line[c]:12.{1 if c.endswith('_ms') else 3}f}" for c in columns))
    if target:
        target.write_text(json.dumps(table, indent=1))
