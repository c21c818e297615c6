"""The many spellings of units of length and time."""

MICROMETRE = "µm"
IN_MICROMETRES = {"pm": 1e-6, "Å": 1e-4, "nm": 1e-3, MICROMETRE: 1.0, "mm": 1e3, "cm": 1e4, "inch": 25400.0, "m": 1e6}
PATIENT_UNITS = ("mm", "cm", "m")  # A volume in a finer unit is a specimen, whatever its format.
IN_SECONDS = {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": 86400.0}

# As OME-Zarr spells them.
LONG_NAMES = {
    "pm": "picometer",
    "Å": "angstrom",
    "nm": "nanometer",
    MICROMETRE: "micrometer",
    "mm": "millimeter",
    "cm": "centimeter",
    "inch": "inch",
    "m": "meter",
    "ns": "nanosecond",
    "µs": "microsecond",
    "ms": "millisecond",
    "s": "second",
    "min": "minute",
    "h": "hour",
    "d": "day",
}
_SYMBOLS = {
    **{name: symbol for symbol, long in LONG_NAMES.items() for name in (symbol.lower(), long)},
    **dict.fromkeys(("um", "μm", "\\u00b5m", "micron"), MICROMETRE),
    **{"\\u00c5": "Å", "in": "inch", "inches": "inch", "us": "µs", "usec": "µs", "msec": "ms", "sec": "s", "hr": "h"},
}


def length_unit(name: object) -> str | None:
    """The symbol of a unit of length; None for pixels and anything else."""
    symbol = _symbol(name)
    return symbol if symbol in IN_MICROMETRES else None


def in_ascii(unit: str | None) -> str:
    """For a header of plain text."""
    return {MICROMETRE: "um", "Å": "angstrom", None: "pixel"}.get(unit, str(unit))


def seconds(amount: object, unit: object) -> float | None:
    """None unless both are known."""
    factor = IN_SECONDS.get(_symbol(unit) or "")
    return None if factor is None or amount is None else float(str(amount)) * factor


def conversion(unit: str | None, target: str | None) -> float:
    """What takes a length in `unit` to `target`; 1 if either is unknown."""
    return IN_MICROMETRES[unit] / IN_MICROMETRES[target] if unit and target else 1.0


def _symbol(name: object) -> str | None:
    word = str(name).strip().lower().replace("metre", "meter")
    return _SYMBOLS.get(word) or _SYMBOLS.get(word.removesuffix("s"))
