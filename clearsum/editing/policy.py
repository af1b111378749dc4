"""Check what a user says of reasons, the cut-off, points and actions, and put it into a policy.

A fit's options and a file of changes both come through here.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from clearsum.cells.levels import LevelMatcher, read_level
from clearsum.cells.text import NameMatcher
from clearsum.core.features import CategoricalFeature, Feature, NumericFeature
from clearsum.core.formula import JOINER
from clearsum.core.policy import MISSING_CODE, Action, Policy, Scorecard, Wording, code_name
from clearsum.core.tasks import Task
from clearsum.errors import ClearsumError, quote, suggest
from clearsum.files.yaml_files import NULLS, Text, Texts

Value = TypeVar("Value")
# YAML's words for nothing arrive as text.
OrNull = BeforeValidator(lambda value: None if isinstance(value, str) and value in NULLS else value)


class PolicyChange(BaseModel):
    """What is not given stays as it is. Null removes an entry of a mapping, or the points."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    cutoff: float | None = Field(default=None, gt=0, lt=1)
    reasons: int | None = Field(default=None, ge=1)
    wording: dict[Text, Annotated[Wording | None, OrNull]] = {}
    code_wording: dict[Text, Wording | dict[Text, Wording]] = {}
    groups: dict[Text, Annotated[Texts | None, OrNull]] = {}
    points: Annotated[Scorecard | None, OrNull] = None
    actions: dict[Text, Annotated[Action | None, OrNull]] = {}


def change_policy(
    policy: Policy,
    change: PolicyChange,
    task: Task,
    features: Sequence[Feature],
    joints: Sequence[Sequence[str]],
) -> Policy:
    for option in ("cutoff", "points"):
        if getattr(change, option) is not None and task != "binary":
            raise ClearsumError(f"the option {option} needs a binary task, and this one is {task}")
    names = [feature.name for feature in features]
    new_groups = {
        group: None if members is None else tuple(_find(name, names, "groups") for name in members)
        for group, members in change.groups.items()
    }
    groups = _merged(policy.groups, new_groups)
    _check_groups(groups, names, joints)
    codes = _code_wording(change, features)
    points = change.points if "points" in change.model_fields_set else policy.points
    if change.points and policy.points:
        points = policy.points.model_copy(update=change.points.model_dump(exclude_unset=True))
    return Policy(
        adverse=policy.adverse,
        cutoff=change.cutoff or policy.cutoff,
        reasons=change.reasons or policy.reasons,
        wording=_merged(policy.wording, _wording(change, names, joints, groups)),
        code_wording=policy.code_wording
        | {name: policy.code_wording.get(name, {}) | own for name, own in codes.items()},
        groups=groups,
        points=points,
        actions=_merged(policy.actions, _actions(change, features)),
    )


def policy_for(policy: Policy, features: Collection[str], components: Iterable[str]) -> Policy:
    """Leave out what is said of features that the model no longer has."""
    groups = {
        group: kept
        for group, members in policy.groups.items()
        if (kept := tuple(each for each in members if each in features))
    }
    names = {*features, *components, *groups}
    by_name = {
        field: {name: each for name, each in getattr(policy, field).items() if name in names}
        for field in ("wording", "code_wording", "actions")
    }
    return policy.model_copy(update={"groups": groups, **by_name})


def describe_policy_change(before: Policy, after: Policy) -> str:
    told = []
    for (field, old), (_, new) in zip(before, after, strict=True):
        title = "cut-off" if field == "cutoff" else field.replace("_", " ")
        if isinstance(old, dict) and old != new:
            keys = (key for key in old | new if old.get(key) != new.get(key))
            told.append(f"the {title} of {', '.join(keys)}")
        elif old != new:
            told.append(f"the {title} from {_shown(old)} to {_shown(new)}")
    return f"changed {'; '.join(told)}" if told else "confirmed the policy as it was"


def _shown(value: Any) -> str:
    if isinstance(value, Scorecard):
        odds = f"{value.base_score:g} at odds of {value.base_odds:g}"
        return f"{odds}, with {value.points_to_double:g} to double"
    return "none" if value is None else f"{value:g}"


def _merged(old: Mapping[str, Value], new: Mapping[str, Value | None]) -> dict[str, Value]:
    return {key: each for key, each in {**old, **new}.items() if each is not None}


def _wording(
    change: PolicyChange,
    names: list[str],
    joints: Sequence[Sequence[str]],
    groups: dict[str, tuple[str, ...]],
) -> dict[str, str | None]:
    owners = {name: JOINER.join(joint) for joint in joints for name in joint}
    owners |= {name: group for group, members in groups.items() for name in members}
    wording = {}
    for key, text in change.wording.items():
        name = _find(key, list(dict.fromkeys([*names, *owners.values()])), "wording")
        if name in owners and text is not None:
            raise ClearsumError(
                f"{quote(name)} counts as part of {quote(owners[name])}; word that instead"
            )
        wording[name] = text
    return wording


def _actions(change: PolicyChange, features: Sequence[Feature]) -> dict[str, Action | None]:
    by_name, actions = {feature.name: feature for feature in features}, {}
    for key, action in change.actions.items():
        feature = by_name[_find(key, list(by_name), "actions")]
        actions[feature.name] = action and _checked(action, feature)
    return actions


def _checked(action: Action, feature: Feature) -> Action:
    """Return the action with its levels spelled as the feature spells them."""
    start = f"option actions: {quote(feature.name)}"
    if not isinstance(feature, CategoricalFeature):
        if action.to:
            raise ClearsumError(f"{start} is a number, and has no levels to move to")
        return action
    if action.at_most is not None:
        raise ClearsumError(f"{start} is a category, and at_most is for numbers")
    if action.move != "any" and not feature.monotone:
        raise ClearsumError(f"{start} has no order, so its move can only be any")
    matcher = LevelMatcher(each for each in feature.codes if each not in feature.special)
    found = {name: matcher.find(read_level(name) or "") for name in action.to}
    if absent := [name for name, level in found.items() if level is None]:
        raise ClearsumError(f"{start} has no level {quote(absent[0])} to move to")
    if rare := [name for name, level in found.items() if level in feature.rare]:
        raise ClearsumError(
            f"{start} cannot move to {quote(rare[0])}, which is too rare to have a value of its own"
        )
    return action.model_copy(update={"to": tuple(found.values())})


def _find(name: str, choices: list[str], option: str) -> str:
    if len(found := NameMatcher(choices).candidates(name)) != 1:
        raise ClearsumError(
            f"option {option}: there is no feature {quote(name)}{suggest(name, choices)}"
        )
    return found[0]


def _check_groups(
    groups: dict[str, tuple[str, ...]], names: list[str], joined: Sequence[Sequence[str]]
) -> None:
    grouped = [name for members in groups.values() for name in members]
    if len(set(grouped)) < len(grouped):
        raise ClearsumError(f"{quote(max(grouped, key=grouped.count))} is in groups twice")
    for group, members in groups.items():
        if not group.strip() or group in [*names, *map(JOINER.join, joined)]:
            raise ClearsumError(f"the group {quote(group)} needs a name of its own")
        if any(0 < len(set(joint) & set(members)) < len(joint) for joint in joined):
            raise ClearsumError(f"the group {quote(group)} takes only a part of a joint lattice")


def _code_wording(change: PolicyChange, features: Sequence[Feature]) -> dict[str, dict[str, str]]:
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
        change.code_wording.items(), key=lambda item: isinstance(item[1], dict)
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
