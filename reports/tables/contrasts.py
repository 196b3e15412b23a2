"""The contrasts, and their names."""

from slotlab.reports.contrasts import USUAL_SEEDS
from slotlab.reports.findings import Findings
from slotlab.reports.measures import MEASURES
from slotlab.reports.tables.table import (
    Cell,
    Row,
    Table,
    decimal,
    estimate,
    points,
    records,
    signed,
    small,
)

MANY = 6


def contrasts(findings: Findings) -> list[Table]:
    found = records(findings.contrasts)
    if not found:
        return []
    times = all(MEASURES[row["measure"]].is_time for row in found)
    heading, names = labels(found)
    rows = [
        {
            heading: Cell(name, _pairing(row) * (len(findings.runs) > 1)),
            "Difference" + f" in {findings.unit}" * times: estimate(
                row,
                "difference",
                signed
                if (own := MEASURES[row["measure"]]).is_time
                else points
                if own.is_share
                else small,
            ),
            "Ratio": estimate(row, "ratio", decimal),
            f"Chance of being {'sooner' if times else 'lower'}": estimate(
                row, "chance_sooner", decimal
            ),
            "p (Holm)": Cell("<\xa00.001" if row["p_holm"] < 0.001 else f"{row['p_holm']:.3f}"),
            **{f"Power at {n} seeds": Cell(f"{row[f'power_{n}']:.2f}") for n in USUAL_SEEDS},
        }
        for row, name in zip(found, names, strict=True)
    ]
    if not any(MEASURES[row["measure"]].is_time for row in found):
        rows = [{key: cell for key, cell in row.items() if key != "Ratio"} for row in rows]
    note = (
        "These contrasts were declared in the study."
        if findings.declared
        else "Each condition is compared with its match in the earliest run, or else with the "
        "first condition; treat these as exploratory."
        if findings.namesakes
        else "No contrasts were declared, so each condition is compared with the first; "
        "treat them as exploratory."
    )
    if any(MEASURES[row["measure"]].is_time for row in found):
        note += " Times are compared as restricted means, and tested by the log-rank test."
    if not times:
        note += " Scores and error rates are compared as plain means, and tested by a t test."
    note += (
        " Intervals are bootstrapped, and pair seeds that the conditions share. "
        "The p values have Holm's correction. A difference is called clear only if that is below "
        "0.05 and the interval excludes no difference. Power is that of one uncorrected test, if "
        "the effect is the one seen here."
    )
    if any(row["relative_to"] for row in found):
        note += (
            " An interaction is a difference of two differences and a ratio of two ratios, and is "
            "tested on the logarithm of that ratio."
        )
    return [Table("contrasts", "", note, findings.contrasts, rows)]


def _pairing(row: Row) -> str:
    return f"{row['paired_seeds']:,} seeds paired" if row["paired_seeds"] else "unpaired"


def sides(row: Row) -> tuple[list[str], str]:
    """A contrast's two or four conditions, and the point of the grid that they share."""
    keys = "condition", "against", "relative_to", "relative_against"
    names = [row[key].split(", ") for key in keys if row[key]]
    shared: list[str] = []
    while all(parts[1:] and "=" in parts[-1] and parts[-1] == names[0][-1] for parts in names):
        shared.insert(0, names[0][-1])
        names = [parts[:-1] for parts in names]
    return [", ".join(parts) for parts in names], ", ".join(shared)


def quoted(name: str) -> str:
    return f"“{name}”" if " " in name else name


def labels(found: list[Row]) -> tuple[str, list[str]]:
    """A heading, and each one's name. What many contrasts are all against is said once."""
    against = {(row["against"], row["measure"], row["relative_to"]) for row in found}
    if len(found) > MANY and len(against) == 1 and not found[0]["relative_to"]:
        aside = MEASURES[found[0]["measure"]].aside
        heading = f"Against {quoted(found[0]['against'])}" + f" ({aside})" * bool(aside)
        return heading, [row["condition"] for row in found]
    return "Contrast", list(map(label, found))


def label(row: Row) -> str:
    names, point = sides(row)
    a, b, *rest = map(quoted, names)
    if rest and row["name"]:
        return str(row["name"])
    text = f"{a} against {b}" + (f", relative to {rest[0]} against {rest[1]}" if rest else "")
    asides = ", ".join(filter(None, [MEASURES[row["measure"]].aside, point]))
    return f"{text} ({asides})" if asides else text
