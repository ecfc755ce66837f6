"""Starts the real CLIs against a scripted model, with nothing of the user's."""

import json
import os
import subprocess
from pathlib import Path

from tests.adapters.scenario import ENVIRONMENT

CODEX_CONFIG = """
model_provider = "scripted"
check_for_update_on_startup = false
allow_login_shell = false
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"

[features]
apps = false
plugins = false
remote_plugin = false
daemon_auto_start = false
daemon_updates = false

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
wire_api = "responses"
env_key = "SCRIPTED_KEY"
"""
GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "tools": {"useRipgrep": False},
}


def environment(home, model):
    """A whole environment: a throw-away home, dummy keys, and no telemetry or updates."""
    home.mkdir(exist_ok=True)
    return ENVIRONMENT | {
        "HOME": str(home),
        "SHELL": "/bin/bash",
        # Any other request meets the scripted model as its proxy, and is turned down.
        **dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY"], model.url),
        "NO_PROXY": "127.0.0.1",
        **dict.fromkeys(["ANTHROPIC_API_KEY", "SCRIPTED_KEY", "GEMINI_API_KEY"], "dummy"),
        **dict.fromkeys(["ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"], model.url),
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_TELEMETRY": "1",
        "DISABLE_AUTOUPDATER": "1",
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
        "GEMINI_CLI_NO_RELAUNCH": "true",
    }


def run_cli(host, root, home, model, settings, *options, prompt="Mend the tests."):
    """Run one prompt in `root`, with `settings` as the user's own."""
    env = environment(home, model)
    folder = home / f".{host}"
    folder.mkdir(exist_ok=True)
    if host == "claude":
        (folder / "settings.json").write_text(json.dumps(settings))
        arguments = ["-p", prompt, *options]
    elif host == "codex":
        (folder / "hooks.json").write_text(json.dumps(settings))
        (folder / "config.toml").write_text(CODEX_CONFIG.format(url=model.url))
        # A user trusts the hooks once, in Codex's own dialog.
        arguments = ["exec", "--skip-git-repo-check", "--dangerously-bypass-hook-trust", *options, prompt]
    else:
        (folder / "settings.json").write_text(json.dumps(GEMINI_SETTINGS | settings))
        arguments = ["-p", prompt, *options]
    program = Path(os.environ["AGENTSENSORS_CLIS"], host)
    done = subprocess.run(
        [program, *arguments], cwd=root, env=env, input="", capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done
