"""Policies for `explore`: those that the project hands out, and one with every key."""

import re
import textwrap
from pathlib import Path

from support.cli import invoke

ROOT = Path(__file__).parents[2]
_BLOCK = re.compile(
    r"^(?: *<!-- (?P<marker>[^\n]*) -->\n+)? *(?P<fence>```+)(?P<language>\w*)[^\n]*\n"
    r"(?P<text>.*?)^ *(?P=fence) *$",
    re.MULTILINE | re.DOTALL,
)

REFUND = """
targets = ["cus_*"]
deny_targets = ["*_vip"]
max_text = 40
timeout = "20s"
approval = { field = "amount", over = 200, expires = "1d", approvers = ["ana", "ben", "cy"], count = 2 }
limits = [{ count = 3, per = "1d", each = "target" }, { sum = "amount", max = 1000, per = "12h" }]
requires = [{ operation = "charge", id = "charge:{payload.order}" }]
hours = { days = "mon-fri", from = "09:00", to = "17:00", zone = "Europe/Berlin" }
stop_on_unknown = true
tries = 3
backoff = "2s"
idempotent_for = "23h"
absent_after = "10m"
keep_payload = "2d"
schema = { required = ["amount"], properties.amount = { type = "number", minimum = 1 } }
show = ["amount"]
keep_result = true
mock_result = { id = "re_1" }
adapter = "http"
options = { url = "https://${SHOP_HOST}/refunds/{target}" }
"""  # noqa: E501
CHARGE = '[operations.charge]\ntargets = ["card"]\n'
EVERY_KEY = f'mode = "live"\nowner = "billing"\n{CHARGE}[operations.refund]{REFUND}'


def published(folder):
    """Each policy of the docs and of `init`, as a name and a file under `folder`."""
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]:
        blocks = [*_BLOCK.finditer(page.read_text(encoding="utf-8"))]
        home = folder / f"{page.parent.name}-{page.stem}"
        home.mkdir()
        for block in blocks:
            if (block["marker"] or "").startswith("save as "):
                file = home / block["marker"].removeprefix("save as ")
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(textwrap.dedent(block["text"]), encoding="utf-8")
        for n, block in enumerate(blocks):
            if block["language"] == "toml" and "[operations." in block["text"]:
                (home / f"{n}.toml").write_text(textwrap.dedent(block["text"]), encoding="utf-8")
                # A page may name a template that it does not show.
                for name in re.findall(r'(?:text|html)_file = "(.*?)"', block["text"]):
                    if not (home / name).exists():
                        (home / name).write_text("Dear {{ name }}")
                yield f"{page.name}, block {n + 1}", home / f"{n}.toml"
    for file in sorted(ROOT.glob("docs/examples/**/actlatch.toml")):
        yield f"the example {file.parent.name}", file
    services = sorted(ROOT.glob("engine/actlatch/cli/services/*.toml"))
    for options in [(), *(("--service", file.stem) for file in services)]:
        home = folder / "-".join(("init", *options))
        home.mkdir()
        assert invoke(home, "init", *options).code == 0
        yield " ".join(("init", *options)), home / "actlatch.toml"
