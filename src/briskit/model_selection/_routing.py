"""Which extra arguments go to the estimator, the splitter and the scorer."""

from typing import Any, NamedTuple

import sklearn
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing


class Routed(NamedTuple):
    fit: dict[str, Any]
    split: dict[str, Any]
    score: dict[str, Any]


def routing_is_on() -> bool:
    return sklearn.get_config()["enable_metadata_routing"]


def router(owner: Any, estimator: Any, cv: Any, scorer: Any, fit_method: str = "fit") -> Any:
    def on_fit(callee: str) -> MethodMapping:
        return MethodMapping().add(caller="fit", callee=callee)

    scoring = on_fit("score")
    if hasattr(owner, "score"):
        scoring.add(caller="score", callee="score")
    return (
        MetadataRouter(owner=owner)
        .add(estimator=estimator, method_mapping=on_fit(fit_method))
        .add(splitter=cv, method_mapping=on_fit("split"))
        .add(scorer=scorer, method_mapping=scoring)
    )


def route(
    owner: Any,
    estimator: Any,
    cv: Any,
    scorer: Any,
    groups: Any,
    params: Any,
    fit_method: str = "fit",
) -> Routed:
    """By scikit-learn's metadata routing if that is on; or else all but `groups` is for `fit`."""
    if not routing_is_on():
        return Routed(dict(params or {}), {"groups": groups}, {})
    if groups is not None:
        raise ValueError(
            "`groups` can only be passed if metadata routing is not enabled. "
            "With routing, put it in `params`."
        )
    try:
        routed = process_routing(
            router(owner, estimator, cv, scorer, fit_method), "fit", **params or {}
        )
    except UnsetMetadataPassedError as error:
        message = str(error).replace(f"{owner}.fit", str(owner))  # a function has no methods
        details = {name: getattr(error, name) for name in ("unrequested_params", "routed_params")}
        raise UnsetMetadataPassedError(message=message, **details) from None
    return Routed(routed.estimator[fit_method], routed.splitter.split, routed.scorer.score)
