"""The config's methods: built-in estimators with their options, and users' own functions."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from aqcfa.errors import ConfigError, suggestion
from aqcfa.estimation.catalogue import ESTIMATORS, find_estimator
from aqcfa.estimation.options import Options
from aqcfa.estimation.quadrature.rules import check_order
from aqcfa.model.identification import check_completed, check_identified
from aqcfa.study.design.conditions import AUTOMATIC, Condition, Method, stored_order
from aqcfa.study.design.config import Config, naming_the_key
from aqcfa.study.design.options import completed
from aqcfa.study.design.user_source import FunctionSource, read_source
from aqcfa.study.design.values import FUNCTION, order

_OPTIONS = ("link", "quadrature", "se", "robust", "likelihood", "parameterization", "missing")


def estimator_name(entry: str) -> str:
    """Return what an entry of `estimators` is called in the tables."""
    if found := FUNCTION.fullmatch(entry):
        return "_".join(re.findall("[a-z0-9]+", Path(found["file"]).stem.lower()))
    return entry


def _entries(config: Config) -> dict[str, tuple[str, dict[str, Any]]]:
    """Return by name each estimator or function, and its options."""
    entries = {}
    for entry in config.estimators:
        options = dict(config.methods.get(entry, {}))
        name, target = estimator_name(entry), str(options.pop("estimator", entry))
        with naming_the_key(f"estimators: {entry}"):
            if name in entries or name in ("", "data") or (name != entry and name in ESTIMATORS):
                raise ConfigError(f"the name {name!r} is taken; give it another under methods")
            entries[name] = (
                target if FUNCTION.fullmatch(target) else find_estimator(target).name,
                options,
            )
    return entries


def read_function_sources(config: Config) -> dict[str, FunctionSource]:
    with naming_the_key("estimators"):
        functions = [target for target, _ in _entries(config).values() if target not in ESTIMATORS]
        return {function: read_source(function) for function in functions}


def methods_for(
    config: Config, condition: Condition, sources: Mapping[str, FunctionSource]
) -> list[Method]:
    methods: list[Method] = []
    for name, (target, options) in _entries(config).items():
        wanted = [
            m
            for m in config.measures
            if m != "c2" or target not in ESTIMATORS or ESTIMATORS[target].integrates
        ]
        method = Method(name, measures=tuple(sorted(wanted)))
        if target not in ESTIMATORS:
            given = tuple(sorted(options.items()))
            methods.append(replace(method, **sources[target]._asdict(), options=given))
            continue
        with naming_the_key(f"methods.{name}"):
            for key in options.keys() - set(_OPTIONS):
                raise ConfigError(f"a study takes no option {key}.{suggestion(key, _OPTIONS)}")
            if options.get("link") == "generating":
                options["link"] = condition.population.link
            checked = Options.of(options | {"estimator": target})
            if checked.missing_codes:
                raise ConfigError("missing can only be listwise, or the estimator's default")
        with naming_the_key(f"estimators: {name}"):
            _check_model(condition, checked)
        given = tuple(sorted(pair for pair in options.items() if pair[0] not in _OPTIONS[:2]))
        method = replace(method, built_in="" if name == target else target, options=given)
        if not checked.method.integrates:
            methods.append(method)
            continue
        links = [checked.link] if "link" in options else config.links
        with naming_the_key(f"methods.{name}" if "quadrature" in options else "quadrature"):
            asked = [order(options["quadrature"])] if "quadrature" in options else config.quadrature
            orders = _orders(
                asked, int(condition.fitted.integrated.sum()), config.most_nodes, target
            )
        methods += [replace(method, link=link, quadrature=q) for q in orders for link in links]
    if len(names := [method.name for method in methods]) > len(set(names)):
        with naming_the_key("methods"):
            raise ConfigError(f"two methods would share the folder {max(names, key=names.count)}")
    return methods


def _check_model(condition: Condition, options: Options) -> None:
    model = condition.analysis.specified(condition.population, options.parameterization == "theta")
    check_identified(model, options.method.metric)
    if model.groups:
        check_completed(completed(condition, options))


def _orders(asked: list[Any], factors: int, most_nodes: int | None, estimator: str) -> list[int]:
    orders = [
        stored_order(q) for q in asked if q == "auto" or not most_nodes or q**factors <= most_nodes
    ]
    if not orders:
        raise ConfigError(f"with {factors} factors, every order is past most_nodes")
    for points in sorted(set(orders) - {AUTOMATIC}):
        check_order(points, factors, adaptive=estimator == "aq")
    return orders
