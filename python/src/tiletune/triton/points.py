"""A point is a config, or a call's constants, as the knobs of an answer."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

from tiletune.kernels.kernel import Knobs, Value, is_knob_value

# The value of a knob that a launch is not given.
UNSET = "None"
# The knob that tells configs apart which differ only in their hooks.
PLACE = "config"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def text_of(value: Any) -> str:
    """Text for any constant that is the same in every process, and so holds no address."""
    function = getattr(value, "fn", value)
    text = getattr(function, "__name__", "") if callable(function) else str(value)
    text = text.removeprefix("torch.")
    return text if is_knob_value(text) else digest(text)


def knob_value(value: Any) -> Value:
    return value if is_knob_value(value) else text_of(value)


def points_of(settings: Sequence[Mapping[str, Any]]) -> list[Knobs]:
    names = list(dict.fromkeys(name for setting in settings for name in setting))
    points = [{name: knob_value(setting.get(name)) for name in names} for setting in settings]
    if len({tuple(point.values()) for point in points}) < len(points):
        return [{**point, PLACE: index} for index, point in enumerate(points)]
    return points


def is_same(point: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """A list that was narrowed may have lost a knob that only its other configs set."""
    return all(point.get(name, UNSET) == other.get(name, UNSET) for name in {**point, **other})


def resolve(
    point: Mapping[str, Any], points: Sequence[Knobs], settings: Sequence[Mapping[str, Any]]
) -> tuple[int, dict[str, Any]]:
    """The place of the listed config nearest to a point, whose hook it shares, and its keywords."""
    nearest = max(
        range(len(points)),
        key=lambda i: sum(point.get(name) == value for name, value in points[i].items()),
    )
    keywords = {}
    for name, value in point.items():
        listed = (own[name] for own in settings if name in own and knob_value(own[name]) == value)
        for found in listed:
            keywords[name] = found
            break
        else:
            if value != UNSET and not (name == PLACE and PLACE in points[0]):
                # Some releases of Protobuf give a knob's integer as a float.
                keywords[name] = int(value) if isinstance(value, float) else value
    return nearest, keywords
