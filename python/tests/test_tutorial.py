"""The tutorial's commands run, and give the figures that it quotes."""

import os
import re
import subprocess
import sys
from pathlib import Path

TUTORIAL = Path(__file__).parents[2] / "docs/tutorial.md"

# A block of commands, and the block of output that directly follows it, if there is one.
STEP = re.compile(r"^```bash\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE)

# Only figures are compared, so that a message can be reworded without failing this test.
FIGURE = re.compile(r"(?:RMSE|MAE|R²|the mean alone:|in training|the old model's|exit code) \d+(?:\.\d+)?")

SEPARATOR = "--- next step ---"


def run_in_one_shell(blocks):
    """What each block prints. The blocks share a shell, as later ones use the variables of earlier ones."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    script = f"echo '{SEPARATOR}'\n".join(blocks)
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        env=os.environ | {"PATH": path},
        capture_output=True,
        encoding="utf-8",
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split(SEPARATOR)


def test_the_tutorial_gives_the_figures_that_it_quotes():
    page = TUTORIAL.read_text(encoding="utf-8")
    steps = STEP.findall(page)
    quoted_outputs = [quoted for _, quoted in steps if quoted]
    assert len(quoted_outputs) == page.count("```text\n"), "each block of output must follow its commands"
    assert any(FIGURE.search(quoted) for quoted in quoted_outputs)

    outputs = run_in_one_shell([commands for commands, _ in steps])
    for (commands, quoted), output in zip(steps, outputs, strict=True):
        missing = set(FIGURE.findall(quoted)) - set(FIGURE.findall(output))
        assert not missing, f"{commands}\nprinted\n{output}"
