"""Check the options for reasons, the cut-off and points, and turn them into the model's policy."""

from collections.abc import Iterable, Sequence

from clearsum.cells.text import NameMatcher
from clearsum.core.features import Feature, NumericFeature
from clearsum.core.formula import JOINER, Component
from clearsum.core.policy import MISSING_CODE, Policy, code_name
from clearsum.errors import ClearsumError, quote, suggest
from clearsum_training.options import Options
from clearsum_training.prepare.adverse import choose_adverse
from clearsum_training.prepare.target import Target


def make_policy(
    options: Options,
    target: Target,
    features: Sequence[Feature],
    joints: Sequence[Component],
    notes: list[str],
) -> Policy:
    task = target.task
    for option in ("cutoff", "points"):
        if getattr(options, option) is not None and task != "binary":
            raise ClearsumError(f"the option {option} needs a binary task, and this one is {task}")

    names = [feature.name for feature in features]
    joined = [[names[each] for each in joint] for joint in joints]
    groups = {
        group: tuple(_find(name, names, "groups") for name in members)
        for group, members in options.groups.items()
    }
    _check_groups(groups, names, joined)
    owners = {name: JOINER.join(joint) for joint in joined for name in joint}
    owners |= {name: group for group, members in groups.items() for name in members}
    wording = {}
    for key, text in options.wording.items():
        name = _find(key, list(dict.fromkeys([*names, *owners.values()])), "wording")
        if name in owners:
            raise ClearsumError(
                f"{quote(name)} counts as part of {quote(owners[name])}; word that instead"
            )
        wording[name] = text
    return Policy(
        adverse=choose_adverse(options.adverse, options.target, target, notes),
        cutoff=options.cutoff or Policy().cutoff,
        reasons=options.reasons,
        wording=wording,
        code_wording=_code_wording(options, features),
        groups=groups,
        points=options.points,
    )


def _find(name: str, choices: list[str], option: str) -> str:
    if len(found := NameMatcher(choices).candidates(name)) != 1:
        raise ClearsumError(
            f"option {option}: there is no feature {quote(name)}{suggest(name, choices)}"
        )
    return found[0]


def _check_groups(
    groups: dict[str, tuple[str, ...]], names: list[str], joined: list[list[str]]
) -> None:
    grouped = [name for members in groups.values() for name in members]
    if len(set(grouped)) < len(grouped):
        raise ClearsumError(f"{quote(max(grouped, key=grouped.count))} is in groups twice")
    for group, members in groups.items():
        if not group.strip() or group in [*names, *map(JOINER.join, joined)]:
            raise ClearsumError(f"the group {quote(group)} needs a name of its own")
        if any(0 < len(set(joint) & set(members)) < len(joint) for joint in joined):
            raise ClearsumError(f"the group {quote(group)} takes only a part of a joint lattice")


def _code_wording(options: Options, features: Sequence[Feature]) -> dict[str, dict[str, str]]:
    """An entry words one code in every feature, or several codes in one feature, which wins."""
    by_name = {feature.name: feature for feature in features}
    result: dict[str, dict[str, str]] = {}

    def word(code: str, text: str, among: Iterable[Feature], where: str) -> None:
        keys = {feature.name: key for feature in among if (key := _code_key(feature, code))}
        if not keys:
            raise ClearsumError(
                f"option code_wording: {quote(code)} is not a special code of {where}"
            )
        for name, key in keys.items():
            result.setdefault(name, {})[key] = text

    for key, entry in sorted(
        options.code_wording.items(), key=lambda item: isinstance(item[1], dict)
    ):
        if isinstance(entry, str):
            word(key, entry, features, "any feature")
            continue
        feature = by_name[_find(key, list(by_name), "code_wording")]
        for code, text in entry.items():
            word(code, text, [feature], quote(feature.name))
    return result


def _code_key(feature: Feature, code: str) -> str | None:
    if code == MISSING_CODE:
        return code
    if not isinstance(feature, NumericFeature):
        return next(iter(NameMatcher(list(feature.special)).candidates(code)), None)
    try:
        return code_name(float(code) + 0.0) if float(code) in feature.special else None
    except ValueError:
        return None
