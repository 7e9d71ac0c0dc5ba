"""Write docs/reference.md from the docstrings: python -m docs.reference"""

import inspect
import re
from importlib import import_module
from pathlib import Path

from briskit.dropin import MODULES

PAGE = Path(__file__).with_name("reference.md")
OTHERS = "auto", "compose", "datasets", "deep", "distributed", "multiclass", "pipeline", "plots"


def call_of(name, thing):
    signature = inspect.signature(thing)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return name + str(signature.replace(parameters=bare, return_annotation=signature.empty))


def entry(name, thing):
    summary, _, details = (inspect.getdoc(thing) or "").partition("\n\n")
    lines = [f"### {name}", "", f"`{call_of(name, thing)}`", "", summary, ""]
    if details:
        details = re.sub(r"\n-{4,}\n", ":\n", details)
        lines += [
            "<details><summary>Details</summary>",
            "",
            "```text",
            details,
            "```",
            "",
            "</details>",
            "",
        ]
    return lines


def page():
    paths = sorted([*MODULES, *OTHERS, "storage"])
    lines = ["# API reference", "", "<!-- python -m docs.reference writes this page. -->", ""]
    lines += [" · ".join(f"[{path}](#briskit{path.replace('.', '')})" for path in paths), ""]
    for path in paths:
        module = import_module(f"briskit.{path}")
        public = {name: getattr(module, name) for name in module.__all__}
        homes = {name: thing.__module__ for name, thing in public.items() if callable(thing)}
        lines += [f"## briskit.{path}", "", module.__doc__.partition("\n")[0], ""]
        if borrowed := [f"`{name}`" for name, home in homes.items() if home.startswith("sklearn")]:
            lines += [f"From scikit-learn: {', '.join(borrowed)}.", ""]
        for name, home in homes.items():
            if home.startswith("briskit") and not name.endswith("Error"):
                lines += entry(name, public[name])
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
