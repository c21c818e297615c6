"""Numbers in sentences."""

from ..io.project import Certificate


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def certified(certificate: Certificate) -> str:
    bound, gap = certificate.lower_bound, certificate.gap
    proof = "" if bound is None else f"\nlower bound: {bound:,.0f}\ngap: {gap:,.0f} ({certificate.relative_gap:.1%})"
    return f"energy: {certificate.energy:,.0f}{proof}\n{certificate.verdict}"
