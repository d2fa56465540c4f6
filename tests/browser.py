"""Opens a local page in headless Chromium, and asks it a question."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
needs_chromium = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")

_FLAGS = """
    --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --allow-file-access-from-files --dump-dom
"""
# The page's own policy would refuse a script added to it, so ours runs in a frame around it.
_FRAME = """<!DOCTYPE html><pre></pre><script>
function ask(page, window) {{ {script} }}
function answer(frame) {{
  const value = ask(frame.contentDocument, frame.contentWindow);
  document.querySelector("pre").textContent = JSON.stringify(value);
}}
</script><iframe width="1200" src="{name}" onload="answer(this)"></iframe>"""


def ask(page, script):
    """What the JavaScript returns, given the loaded `page` and its `window`."""
    frame = page.with_name("frame.html")
    frame.write_text(_FRAME.format(script=script, name=page.name))
    command = [CHROMIUM, *_FLAGS.split(), f"--user-data-dir={page.parent / 'profile'}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--no-sandbox")
    done = subprocess.run([*command, frame.as_uri()], capture_output=True, text=True, timeout=120)
    answer = re.search("<pre>(.+?)</pre>", done.stdout)
    assert answer, done.stderr
    return json.loads(html.unescape(answer[1]))
