"""Write docs/reference.md from the docstrings: `python -m tests.reference`."""

import importlib
import inspect
import re

from tests.helpers import ROOT

MODULES = ["", ".distributions", ".metrics", ".nn", ".plots", ".causal", ".exceptions"]
PATH = ROOT / "docs" / "reference.md"


def signature(thing):
    parameters = inspect.signature(thing).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return "" if any(p.name.startswith("_") for p in bare) else str(inspect.Signature(bare))


def prose(thing):
    """A docstring in NumPy's style as Markdown."""
    text, *sections = re.split(r"\n(\w+)\n-+\n", inspect.cleandoc(thing.__doc__))
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Returns":
            head, *lines = map(str.strip, body.strip().split("\n"))
            said = "" if head == "self" else f" {' '.join(lines)}"
            text = f"{text.rstrip()}\n\nReturns `{head}`.{said}"
            continue
        text = f"{text.rstrip()}\n\n{title}:\n"
        if title == "Examples":
            text += f"\n```pycon\n{body.strip()}\n```"
            continue
        for entry in re.split(r"\n(?=\S)", body.strip()):
            head, *lines = entry.split("\n")
            text += f"\n- `{head}`: {' '.join(map(str.strip, lines))}"
    return text


def methods(kind):
    """The public methods and properties that this package gives a class."""
    for name in dir(kind):
        member = inspect.getattr_static(kind, name)
        member = getattr(member, "fget", None) or getattr(member, "fn", None) or member
        member = inspect.unwrap(member) if callable(member) or hasattr(member, "__func__") else None
        ours = str(getattr(member, "__module__", "")).startswith("sqr_oc")
        if ours and not name.startswith("_") and not name.endswith("_"):
            yield name, member


def public():
    """Every public class and function, by its full name."""
    for suffix in MODULES:
        module = importlib.import_module(f"sqr_oc{suffix}")
        yield from ((f"{module.__name__}.{name}", getattr(module, name)) for name in module.__all__)


def render():
    parts, described = ["# Reference\n\nThis page is generated from the docstrings."], {}
    for suffix in MODULES:
        module = importlib.import_module(f"sqr_oc{suffix}")
        parts.append(f"## `{module.__name__}`\n\n{prose(module)}")
        for name in sorted(module.__all__, key=lambda name: name != "SQRRegressor"):
            thing = getattr(module, name)
            call = "" if suffix == ".exceptions" else signature(thing)
            parts.append(
                f"### `{name}`\n\n" + (f"`{name}{call}`\n\n" if call else "") + prose(thing)
            )
            shared = {}
            for method, member in methods(thing) if inspect.isclass(thing) else []:
                if described.setdefault(member, name) != name:
                    shared.setdefault(described[member], []).append(f"`{method}`")
                else:
                    parts.append(
                        f"**`{method}{signature(member).replace('cls, ', '')}`**: {prose(member)}"
                    )
            parts += [f"As in `{owner}`: {', '.join(names)}." for owner, names in shared.items()]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PATH.write_text(render())
