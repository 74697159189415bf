"""The defaults as YAML. As a program, this prints config/config.yaml."""

import yaml

from flowmap_pipeline.settings.reading import fields

HEADER = """\
# The defaults, which `make settings` writes from flowmap_pipeline/settings/model.py.
# Your own file (--configfile) needs only the keys that you change.

"""


def defaults() -> str:
    """Every setting at its default, with comments."""
    lines = []
    for name, field in fields():
        if field.default_factory:
            about = (field.annotation.__doc__ or "").splitlines()
            lines += ["", *(f"# {line}" for line in about), f"{name}:"]
        else:
            entry = {name.rpartition(".")[2]: field.default}
            line = yaml.safe_dump(entry, default_flow_style=True).strip()[1:-1]  # less its braces
            comment = f" # {field.description}" if field.description else ""
            lines.append("  " * name.count(".") + line + comment)
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(HEADER + defaults(), end="")
